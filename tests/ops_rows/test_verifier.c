/* The verifier of node cases accepts the reference's own results, and rejects each kind of fault.
 */
#include "assertions.h"
#include "conformance/nodes/generators.h"
#include "ops/host_floats.h"

#include <stdlib.h>

struct run {
    struct node_fixture fixture;
    uint8_t *results;
};

/* Rows are padded, so that there are guards between them. */
static struct run run_reference(anymul_op op, anymul_type output_type) {
    struct node_case node_case = anymul_make_node_case((anymul_node){.op = op}, 12, 3);
    const struct operand_info *operands = anymul_get_operation(op)->operands;
    get_operand(&node_case.node, operands)->type = output_type;
    node_case.layouts[0].padding = 2;
    struct run run = {0};
    assert_int_equal(anymul_build_node_fixture(&(struct check_case){.node_case = &node_case},
                                               &run.fixture, NULL),
                     ANYMUL_OK);
    run.results = memcpy(malloc(run.fixture.size_bytes), run.fixture.bytes, run.fixture.size_bytes);
    anymul_node node = run.fixture.node;
    get_operand(&node, operands)->buffer.host = run.results;
    assert_int_equal(anymul_reference_node(&node, NULL), ANYMUL_OK);
    return run;
}

static uint64_t get_last_output_offset(const struct run *run) {
    const anymul_node *node = &run->fixture.node;
    const anymul_tensor_view *y = get_const_operand(node, anymul_get_operation(node->op)->operands);
    return anymul_get_element_offset(y, (const uint32_t[]){y->sizes[0] - 1, y->sizes[1] - 1, 0, 0});
}

/* Frees the run. A NULL message means success. */
static void expect_status(struct run run, const char *expected_message) {
    anymul_error error = {0};
    const anymul_status status = anymul_verify_node_outputs(
        &run.fixture, &(struct capabilities){.backend = ANYMUL_BACKEND_WEBGPU}, run.results,
        &(struct score){0}, &error);
    free(run.fixture.bytes);
    free(run.results);
    assert_that(expected_message ? status != ANYMUL_OK && strstr(error.message, expected_message)
                                 : status == ANYMUL_OK,
                "operation %d gives \"%s\"", (int)run.fixture.node.op, error.message);
}

static const struct {
    anymul_op op;
    anymul_type type;
    double relative_error, absolute_error; /* a small fault */
} outputs[] = {
    {ANYMUL_OP_BINARY, ANYMUL_F32, 1e-6, 0},  {ANYMUL_OP_GLU, ANYMUL_F32, 1e-5, 0},
    {ANYMUL_OP_GLU, ANYMUL_F16, 2e-3, 0},     {ANYMUL_OP_NORM, ANYMUL_F32, 0, 2e-5},
    {ANYMUL_OP_SOFTMAX, ANYMUL_F32, 2e-5, 0}, {ANYMUL_OP_SUM_ROWS, ANYMUL_F32, 0, 5e-5},
    {ANYMUL_OP_TOP_K, ANYMUL_I32, 0, 1},
};
enum { OUTPUT_COUNT = sizeof outputs / sizeof *outputs };

static void test_right_results_pass(void **state) {
    (void)state;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        expect_status(run_reference(outputs[i].op, outputs[i].type), NULL);
    }
}

static void test_wrong_element_fails(void **state) {
    (void)state;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        const struct run run = run_reference(outputs[i].op, outputs[i].type);
        uint8_t *element = run.results + get_last_output_offset(&run);
        const double value = anymul_load_float(outputs[i].type, element);
        anymul_store_float(outputs[i].type,
                           value * (1 + outputs[i].relative_error) + outputs[i].absolute_error,
                           element);
        expect_status(run, "1 of ");
    }
}

static void test_missing_write_fails(void **state) {
    (void)state;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        const struct run run = run_reference(outputs[i].op, outputs[i].type);
        const uint64_t offset = get_last_output_offset(&run);
        memcpy(run.results + offset, run.fixture.bytes + offset,
               anymul_type_describe(outputs[i].type).block_bytes);
        expect_status(run, "1 of ");
    }
}

/* Just past the output, and in an input. */
static void test_stray_write_fails(void **state) {
    (void)state;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        struct run run = run_reference(outputs[i].op, outputs[i].type);
        run.results[get_last_output_offset(&run) +
                    anymul_type_describe(outputs[i].type).block_bytes] ^= 1;
        expect_status(run, "overwritten");
        run = run_reference(outputs[i].op, outputs[i].type);
        run.results[get_first_input(&run.fixture.node)->offset_bytes] ^= 1;
        expect_status(run, "overwritten");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_right_results_pass), cmocka_unit_test(test_wrong_element_fails),
        cmocka_unit_test(test_missing_write_fails), cmocka_unit_test(test_stray_write_fails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
