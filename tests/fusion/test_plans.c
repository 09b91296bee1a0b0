/* The dispatch counts of whole layers of real sizes, on mock devices. */
#include "assertions.h"
#include "layers.h"
#include "plan/devices.h"
#include "verify.h"

static const struct layer LLAMA_8B = {.token_count = 1,
                                      .width = 4096,
                                      .hidden_width = 14336,
                                      .head_size = 128,
                                      .head_count = 32,
                                      .kv_head_count = 8,
                                      .key_count = 4096,
                                      .type = ANYMUL_Q4_K,
                                      .wider_type = ANYMUL_Q6_K,
                                      .cache_type = ANYMUL_F16,
                                      .has_frequency_factors = true};

static const struct planner *find_planner(const char *name, uint32_t max_bindings) {
    static struct mock_device device;
    for (uint32_t i = 0; get_mock_device(i, &device) && strcmp(device.name, name) != 0; i++) {
    }
    assert_string_equal(device.name, name);
    device.planner.capabilities.max_bindings = max_bindings;
    return &device.planner;
}

static struct summary plan_layer(const struct planner *planner, const struct layer *layer) {
    return plan_graph(planner, (struct graph_case){build_layer, layer, .shares_buffer = true});
}

/* Attention, node 9, takes two dispatches for this many keys. */
static void test_llama_layer_takes_six_dispatches(void **state) {
    (void)state;
    const struct planner *planner = find_planner("NVIDIA Hopper", MAX_BINDINGS);
    struct layer layer = LLAMA_8B;
    struct summary summary = plan_layer(planner, &layer);
    assert_string_equal(summary.text, "0+1+2+3+4+5+6+7+8 9 9 10+11 12+13+14+15+16 17+18");

    layer.rope.mode = ANYMUL_ROPE_NEOX;
    layer.has_bias = layer.has_gated_weights = true;
    summary = plan_layer(planner, &layer);
    assert_string_equal(summary.text, "0+1+2+3+4+5+6+7+8+9+10+11 12 12 13+14 15+16+17 18+19");
}

/* The plain planner's choice for as many rows is the direct kernel. */
static void test_large_products_run_the_direct_loop(void **state) {
    (void)state;
    const struct summary summary =
        plan_graph(find_planner("NVIDIA Hopper", MAX_BINDINGS),
                   (struct graph_case){build_feed_forward, &LLAMA_8B, .shares_buffer = true});
    assert_non_null(strstr(summary.first_kernel, "fused-direct-2x1x"));
}

static void test_expert_layer_takes_nine_dispatches(void **state) {
    (void)state;
    struct layer layer = LLAMA_8B;
    layer.width = 2048;
    layer.hidden_width = 768;
    layer.expert_count = 128;
    layer.slot_count = 8;
    const struct summary summary = plan_layer(find_planner("NVIDIA Hopper", MAX_BINDINGS), &layer);
    assert_that(summary.dispatch_count <= 9, "%s", summary.text);
}

static void test_prompt_layer_converts_each_x_once(void **state) {
    (void)state;
    struct layer layer = LLAMA_8B;
    layer.token_count = 512;
    const struct summary summary =
        plan_graph(find_planner("NVIDIA Hopper", MAX_BINDINGS),
                   (struct graph_case){build_feed_forward, &layer, .shares_buffer = true});
    assert_that(strstr(summary.text, "0+1 2 3 4 5+6") == summary.text, "%s", summary.text);
    assert_string_equal(summary.first_kernel, "produce_activations");
}

static void test_every_device_fuses_a_llama_layer(void **state) {
    (void)state;
    static struct mock_device device;
    struct layer layer = LLAMA_8B;
    layer.width = 2048;
    layer.hidden_width = 8192;
    for (uint32_t i = 0; get_mock_device(i, &device); i++) {
        device.planner.capabilities.max_bindings = MAX_BINDINGS;
        const struct summary summary = plan_layer(&device.planner, &layer);
        assert_that(summary.dispatch_count <= 6, "%s: %s", device.name, summary.text);
    }
}

static void test_limits_select_smaller_groups(void **state) {
    (void)state;
    const struct planner *planner = find_planner("Apple on WebGPU", MIN_DEVICE_BINDINGS);
    struct graph_case test = {build_projections, &LLAMA_8B, .shares_buffer = true};
    struct summary summary = plan_graph(planner, test);
    assert_string_equal(summary.text, "0+1+2+3+4+5+6+7+8");

    test.shares_buffer = false;
    summary = plan_graph(planner, test);
    assert_string_equal(summary.text, "0+1 2+3 5+6+7 4+8");

    /* X does not fit workgroup memory. */
    summary = plan_graph(find_planner("core WebGPU", MAX_BINDINGS), test);
    assert_string_equal(summary.text, "0+1 2+3+4+5+6+7+8");

    summary = plan_graph(find_planner("minimum Vulkan", MIN_DEVICE_BINDINGS), test);
    assert_null(strstr(summary.text, "2+3"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_llama_layer_takes_six_dispatches),
        cmocka_unit_test(test_large_products_run_the_direct_loop),
        cmocka_unit_test(test_expert_layer_takes_nine_dispatches),
        cmocka_unit_test(test_prompt_layer_converts_each_x_once),
        cmocka_unit_test(test_every_device_fuses_a_llama_layer),
        cmocka_unit_test(test_limits_select_smaller_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
