/* Plans for a device with core WebGPU's limits, at sizes too large to run. */
#include "nodes.h"

enum { MAX_BINDING_BYTES = 128 << 20, MAX_WORKGROUPS = 65535 };

static struct plan create_plan(anymul_node node) {
    const struct planner planner = {.capabilities = {.max_binding_bytes = MAX_BINDING_BYTES,
                                                     .binding_alignment = 256,
                                                     .max_workgroups = MAX_WORKGROUPS,
                                                     .max_threads = 256,
                                                     .max_products = UINT64_MAX,
                                                     .cores = 128}};
    struct plan plan = {0};
    anymul_error error = {0};
    assert_that(anymul_validate_node(&node, &(struct access_list){0}, &error) == ANYMUL_OK &&
                    anymul_get_operation(node.op)->plan(&planner, &node, &plan, &error) ==
                        ANYMUL_OK,
                "%s", error.message);
    return plan;
}

static anymul_node make_rope(uint32_t token_count) {
    return (anymul_node){.op = ANYMUL_OP_ROPE,
                         .rope = {.x = VIEW(1, F32, 128, 8, token_count),
                                  .y = VIEW(2, F32, 128, 8, token_count),
                                  .positions = VIEW(3, I32, token_count)}};
}

static anymul_node make_cache_write(uint32_t token_count) {
    return (anymul_node){
        .op = ANYMUL_OP_SET_ROWS,
        .set_rows = {VIEW(1, F32, 1024, 1), VIEW(2, I64, 1), VIEW(3, Q8_0, 1024, token_count)}};
}

static anymul_node make_conversion(uint32_t token_count) {
    return (anymul_node){
        .op = ANYMUL_OP_COPY,
        .copy = {VIEW(1, F32, 1024, token_count), VIEW(2, F16, 1024, token_count)}};
}

static anymul_node (*const node_factories[])(uint32_t) = {make_rope, make_cache_write,
                                                          make_conversion};

static void test_variants_do_not_depend_on_sizes(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(node_factories); i++) {
        struct plan smallest = create_plan(node_factories[i](1));
        assert_int_equal(smallest.count, 1);
        for (uint32_t token_count = 2; token_count < 1 << 22; token_count = 3 * token_count + 1) {
            struct plan plan = create_plan(node_factories[i](token_count));
            for (uint32_t j = 0; j < plan.count; j++) {
                assert_memory_equal(&plan.dispatches[j].variant, &smallest.dispatches->variant,
                                    sizeof(struct variant));
            }
            anymul_plan_free(&plan);
        }
        anymul_plan_free(&smallest);
    }
}

/* The dispatches fit the limits, and bind the output up to its last byte. */
static void assert_split(anymul_node node, uint64_t output_bytes, uint32_t max_dispatch_count) {
    struct plan plan = create_plan(node);
    assert_uint_in_range(plan.count, 2, max_dispatch_count);
    uint64_t output_end = 0;
    for (const struct dispatch *dispatch = plan.dispatches; dispatch < plan.dispatches + plan.count;
         dispatch++) {
        assert_true(dispatch->grid[0] <= MAX_WORKGROUPS && dispatch->grid[1] <= MAX_WORKGROUPS);
        for (int slot = 0; slot < MAX_BINDINGS; slot++) {
            assert_true(dispatch->bindings[slot].size_bytes <= MAX_BINDING_BYTES);
        }
        output_end =
            max_u64(output_end, dispatch->bindings->offset_bytes + dispatch->bindings->size_bytes);
    }
    assert_uint_equal(output_end, output_bytes);
    anymul_plan_free(&plan);
}

static void test_operands_past_4_gib_split(void **state) {
    (void)state;
    const uint64_t token_count = 1 << 22;
    assert_split(make_rope(token_count), 4096 * token_count, 128);
    assert_split(make_cache_write(token_count), 1088 * token_count, 64);
    assert_split(make_conversion(token_count), 2048 * token_count, 128);
}

/* Each row of x spans all of it, so cutting rows alone would take a dispatch for each. */
static void test_large_transpose_splits_both_dimensions(void **state) {
    (void)state;
    anymul_node node = {.op = ANYMUL_OP_COPY,
                        .copy = {VIEW(1, F32, 16384, 8192), VIEW(2, F32, 16384, 8192)}};
    node.copy.x.stride_bytes[0] = 8192 * sizeof(float);
    node.copy.x.stride_bytes[1] = sizeof(float);
    assert_split(node, 512 << 20, 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_variants_do_not_depend_on_sizes),
        cmocka_unit_test(test_operands_past_4_gib_split),
        cmocka_unit_test(test_large_transpose_splits_both_dimensions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
