/* The memory layout and contents that anymul and ggml_peer share for graph nodes. */
#include "assertions.h"
#include "core/half.h"
#include "tools/bench/node_operands.h"

#include <stdlib.h>

static uint64_t get_end_offset(const anymul_tensor_view *view) {
    return view->offset_bytes + view->stride_bytes[3];
}

static void test_output_overlaps_only_the_end_of_the_first_input(void **state) {
    (void)state;
    struct bench_list list = {0};
    assert_int_equal(
        list_suites("fused-attention,memory", NULL, (struct bench_overrides){0}, 0, &list, NULL),
        ANYMUL_OK);
    for (size_t i = 0; i < list.count; i++) {
        const struct node_operands operands = describe_node_operands(&list.cases[i]);
        const anymul_tensor_view *x = &operands.inputs[0].view;
        const uint64_t output_offset = operands.output.offset_bytes;
        assert_uint_in_range(output_offset, x->offset_bytes, get_end_offset(x) - 1);
        assert_true(get_end_offset(x) - output_offset <= ANYMUL_ALIGNMENT_BYTES);
        assert_true(get_end_offset(&operands.output) <= operands.copy_bytes);
        for (uint32_t j = 1; j < operands.input_count; j++) {
            assert_true(get_end_offset(&operands.inputs[j].view) <=
                        operands.inputs[j - 1].view.offset_bytes);
        }
    }
    free(list.cases);
}

static void test_attention_mask_is_causal(void **state) {
    (void)state;
    const struct bench_case test = {"", ATTENTION, ANYMUL_F16, .m = 4, .k = 8, .n = 3, 1, 1};
    const float expected[] = {0, 0, -INFINITY, -INFINITY, 0, 0, 0, -INFINITY, 0, 0, 0, 0};
    const struct node_operands operands = describe_node_operands(&test);
    uint8_t *copy = generate_node_copy(&test, &operands);
    assert_non_null(copy);
    uint16_t mask[sizeof expected / sizeof *expected];
    memcpy(mask, copy + operands.inputs[3].view.offset_bytes, sizeof mask);
    for (uint32_t i = 0; i < test.m * test.n; i++) {
        assert_that(half_to_float(mask[i]) == expected[i], "element %u", i);
    }
    free(copy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_output_overlaps_only_the_end_of_the_first_input),
        cmocka_unit_test(test_attention_mask_is_causal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
