/* The dispatches of row shaders, planned without a device. */
#include "assertions.h"
#include "conformance/nodes/generators.h"
#include "core/arithmetic.h"

static const struct planner planner = {.capabilities = {.max_binding_bytes = UINT64_C(1) << 31,
                                                        .binding_alignment = 256,
                                                        .max_workgroups = 65535,
                                                        .max_threads = 256,
                                                        .max_products = UINT64_MAX}};

/* Each operand that has sizes is dense, in a buffer of its own. */
static anymul_node bind_buffers(anymul_node node) {
    const struct operand_info *operands = anymul_get_operation(node.op)->operands;
    for (uint32_t i = 0; operands[i].name; i++) {
        anymul_tensor_view *view = get_operand(&node, &operands[i]);
        if (view->sizes[0]) {
            view->buffer = (anymul_buffer){.handle = i + 1, .size_bytes = UINT64_C(1) << 40};
        }
    }
    assert_int_equal(anymul_validate_node(&node, &(struct access_list){0}, NULL), ANYMUL_OK);
    return node;
}

static anymul_node make_node(anymul_op op, uint32_t row_size, uint32_t row_count) {
    return bind_buffers(anymul_make_node_case((anymul_node){.op = op}, row_size, row_count).node);
}

static void append_dispatches(anymul_node node, struct plan *plan) {
    anymul_error error = {0};
    assert_that(anymul_get_operation(node.op)->plan(&planner, &node, plan, &error) == ANYMUL_OK,
                "%s", error.message);
}

static void expect_plan(anymul_node node, uint32_t dispatch_count, uint32_t first_workgroup_count) {
    struct plan plan = {0};
    append_dispatches(node, &plan);
    assert_int_equal(plan.count, dispatch_count);
    assert_int_equal(plan.dispatches[0].grid[0] * plan.dispatches[0].grid[1],
                     first_workgroup_count);
    anymul_plan_free(&plan);
}

static void test_dense_tensors_fill_their_tiles(void **state) {
    (void)state;
    expect_plan(make_node(ANYMUL_OP_GLU, 1025, 1024), 1, 1025);
    expect_plan(make_node(ANYMUL_OP_BINARY, 1, 4096), 1, 8);
}

static void test_vocabulary_is_split_between_workgroups(void **state) {
    (void)state;
    expect_plan(make_node(ANYMUL_OP_SOFTMAX, 152000, 1), 2, 38);
    anymul_node node = make_node(ANYMUL_OP_TOP_K, 152000, 1);
    expect_plan(node, 2, 38);
    node.top_k.y.sizes[0] = 40;
    expect_plan(node, 3, 149);
    node.top_k.y.sizes[0] = 152000;
    expect_plan(node, 9, 149);
}

static void test_large_tensors_fit_the_limits(void **state) {
    (void)state;
    expect_plan(make_node(ANYMUL_OP_NORM, 4096, 70000), 1, 70000);
    expect_plan(make_node(ANYMUL_OP_NORM, 4096, 1 << 18), 2, 3 * 43691);
}

static bool has_variant(const struct plan *plan, const struct variant *variant) {
    bool is_found = false;
    for (uint32_t i = 0; i < plan->count; i++) {
        const struct variant *other = &plan->dispatches[i].variant;
        is_found |= other->shader == variant->shader &&
                    memcmp(other->constants, variant->constants, sizeof other->constants) == 0;
    }
    return is_found;
}

static void test_warming_covers_a_growing_softmax(void **state) {
    (void)state;
    const anymul_node largest = make_node(ANYMUL_OP_SOFTMAX, 32768, 8);
    struct plan warmed = {0};
    append_dispatches(largest, &warmed);
    anymul_node smaller;
    for (uint32_t i = 0; anymul_get_operation(largest.op)->get_warming_node(&largest, i, &smaller);
         i++) {
        append_dispatches(smaller, &warmed);
    }
    for (uint32_t key_count = 1; key_count < 32768; key_count += 1 + key_count / 16) {
        struct plan plan = {0};
        append_dispatches(make_node(ANYMUL_OP_SOFTMAX, key_count, key_count % 3 ? 1 : 7), &plan);
        for (uint32_t i = 0; i < plan.count; i++) {
            assert_that(has_variant(&warmed, &plan.dispatches[i].variant),
                        "%u keys need another variant", key_count);
        }
        anymul_plan_free(&plan);
    }
    anymul_plan_free(&warmed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dense_tensors_fill_their_tiles),
        cmocka_unit_test(test_vocabulary_is_split_between_workgroups),
        cmocka_unit_test(test_large_tensors_fit_the_limits),
        cmocka_unit_test(test_warming_covers_a_growing_softmax)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
