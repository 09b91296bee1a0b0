/* Each rule on a device, against the unfused graph and the float64 reference.
 * Usage: test_fusion_rules vulkan|webgpu [PATTERN] */
#include "assertions.h"
#include "core/arithmetic.h"
#include "layers.h"
#include "runtime/device.h"
#include "verify.h"

static anymul_device *device;

static void expect_dispatches(struct graph_case test, const char *expected) {
    const struct summary summary = verify_graph(device, test);
    assert_string_equal(summary.text, expected);
}

static const struct matrix *create_q8_matrix(struct builder *b, uint32_t m, uint32_t k) {
    return create_matrix(b, (anymul_tensor){.type = ANYMUL_Q8_0, .m = m, .k = k}, false);
}

static tensor create_f32(struct builder *b, struct shape shape) {
    return create_tensor(b, ANYMUL_F32, shape, 1);
}

/* ---- Norms ---------------------------------------------------------------------------------- */

enum norm_variation {
    NORM_PLAIN,
    NORM_IN_PLACE,
    NORM_WITH_SECOND_READER,
    NORM_READ_BY_CALLER,
    NORM_WITH_OVERWRITTEN_X,
    NORM_BETWEEN_DEPENDENCIES,
    NORM_WITH_SHIFTED_OUTPUT,
    NORM_SQUARED,
};

static void build_norm(struct builder *b, const void *arguments) {
    const enum norm_variation variation = *(const enum norm_variation *)arguments;
    const struct shape shape = SHAPE(64, 3);
    const tensor storage = create_f32(b, SHAPE(64, 4));
    const tensor x = reshape(storage, shape);
    tensor weight = create_f32(b, SHAPE(64));
    tensor normalized = add_norm(b, x, 1e-5F);
    if (variation == NORM_IN_PLACE) {
        normalized = write_to(b, x, false);
    } else if (variation == NORM_READ_BY_CALLER) {
        normalized = write_result(b);
    } else if (variation == NORM_WITH_OVERWRITTEN_X || variation == NORM_BETWEEN_DEPENDENCIES) {
        add_unary(b, ANYMUL_UNARY_NEGATE, create_f32(b, shape));
        write_to(b, x, false);
    }
    if (variation == NORM_BETWEEN_DEPENDENCIES) {
        weight = add_unary(b, ANYMUL_UNARY_NEGATE, weight);
    }
    add_binary(b, ANYMUL_BINARY_MULTIPLY, normalized,
               variation == NORM_SQUARED ? normalized : weight);
    tensor shifted = x;
    shifted.offset_bytes += 64 * sizeof(float);
    if (variation == NORM_IN_PLACE || variation == NORM_WITH_SHIFTED_OUTPUT) {
        write_to(b, variation == NORM_IN_PLACE ? x : shifted, false);
    } else {
        write_result(b);
    }
    if (variation == NORM_WITH_SECOND_READER) {
        add_unary(b, ANYMUL_UNARY_NEGATE, normalized);
        write_result(b);
    }
}

static void expect_norm_dispatches(enum norm_variation variation, const char *expected) {
    expect_dispatches((struct graph_case){build_norm, &variation, .shares_buffer = false},
                      expected);
}

static void test_norm_takes_its_weight(void **state) {
    (void)state;
    expect_norm_dispatches(NORM_PLAIN, "0+1");
    expect_norm_dispatches(NORM_IN_PLACE, "0+1");
}

static void test_needed_intermediate_prevents_fusion(void **state) {
    (void)state;
    expect_norm_dispatches(NORM_WITH_SECOND_READER, "0 1 2");
    expect_norm_dispatches(NORM_READ_BY_CALLER, "0 1");
    expect_norm_dispatches(NORM_SQUARED, "0 1");
}

static void test_members_cross_no_dependency(void **state) {
    (void)state;
    expect_norm_dispatches(NORM_WITH_OVERWRITTEN_X, "0+2 1");
    expect_norm_dispatches(NORM_BETWEEN_DEPENDENCIES, "0 2 1 3");
}

static void test_output_over_live_input_prevents_fusion(void **state) {
    (void)state;
    expect_norm_dispatches(NORM_WITH_SHIFTED_OUTPUT, "0 1");
}

/* ---- Epilogues ------------------------------------------------------------------------------ */

struct epilogue_case {
    uint32_t m, n;
    bool has_bias, has_activation;
    enum { NO_RESIDUAL, SEPARATE_RESIDUAL, RESIDUAL_IN_PLACE, OUTPUT_OVER_X } residual;
};

static void build_epilogue(struct builder *b, const void *arguments) {
    const struct epilogue_case *test = arguments;
    const tensor x = create_f32(b, SHAPE(128, test->n));
    const tensor residual = create_f32(b, SHAPE(test->m, test->n));
    tensor y = add_product(b, create_q8_matrix(b, test->m, 128), x);
    if (test->has_bias) {
        y = add_binary(b, ANYMUL_BINARY_ADD, y, create_f32(b, SHAPE(test->m)));
    }
    if (test->has_activation) {
        y = add_unary(b, ANYMUL_UNARY_GELU, y);
    }
    if (test->residual != NO_RESIDUAL) {
        add_binary(b, ANYMUL_BINARY_ADD, residual, y);
    }
    if (test->residual >= RESIDUAL_IN_PLACE) {
        write_to(b, test->residual == OUTPUT_OVER_X ? reshape(x, get_shape(y)) : residual, false);
    } else {
        write_result(b);
    }
}

static void expect_epilogue_dispatches(struct epilogue_case test, const char *expected) {
    expect_dispatches((struct graph_case){build_epilogue, &test, .shares_buffer = false}, expected);
}

static void test_product_takes_its_epilogue(void **state) {
    (void)state;
    expect_epilogue_dispatches((struct epilogue_case){48, 2, true, true, NO_RESIDUAL}, "0+1+2");
    expect_epilogue_dispatches((struct epilogue_case){48, 2, .residual = SEPARATE_RESIDUAL}, "0+1");
    expect_epilogue_dispatches((struct epilogue_case){48, 2, .residual = RESIDUAL_IN_PLACE}, "0+1");
    expect_epilogue_dispatches((struct epilogue_case){47, 2, true, true, SEPARATE_RESIDUAL},
                               "0+1+2+3");
    expect_epilogue_dispatches((struct epilogue_case){48, 2, .residual = OUTPUT_OVER_X}, "0 1");
}

static void test_split_k_reduction_adds_the_residual(void **state) {
    (void)state;
    device->planner.forced = (struct choice){device->planner.kernels.kernels[1], 2, false};
    expect_epilogue_dispatches((struct epilogue_case){48, 2, true, false, SEPARATE_RESIDUAL},
                               "0+1+2 0+1+2");
}

/* ---- One token ------------------------------------------------------------------------------ */

static const struct layer SMALL_LAYER = {.token_count = 1,
                                         .width = 256,
                                         .hidden_width = 256,
                                         .head_size = 64,
                                         .head_count = 2,
                                         .kv_head_count = 1,
                                         .key_count = 8,
                                         .type = ANYMUL_Q4_K,
                                         .wider_type = ANYMUL_Q6_K,
                                         .cache_type = ANYMUL_F16,
                                         .x_magnitude = 1,
                                         .epsilon = 1e-5F};

/* A type that compiles quickly, and a k that ends inside a tile. */
static struct layer get_q8_layer(void) {
    struct layer layer = SMALL_LAYER;
    layer.type = layer.wider_type = ANYMUL_Q8_0;
    layer.width = 96;
    layer.hidden_width = 160;
    return layer;
}

#define PROJECTIONS "0+1+2+3+4+5+6+7+8"
#define BIASED_PROJECTIONS PROJECTIONS "+9+10+11"

static void test_projections_of_two_types(void **state) {
    (void)state;
    struct layer layer = SMALL_LAYER;
    const struct graph_case test = {build_projections, &layer, .shares_buffer = false};
    expect_dispatches(test, PROJECTIONS);
    layer.has_invalid_index = true;
    expect_dispatches(test, PROJECTIONS);
}

static void test_norm_holds_at_any_scale(void **state) {
    (void)state;
    const struct {
        double magnitude;
        float epsilon;
    } scales[] = {{1e37, 1e-5F},   {1e19, 0},      {1e-12, 0}, {1e-33, 0},
                  {1e-19, 1e-37F}, {1e-30, 1e-5F}, {0, 0}};
    struct layer layer = SMALL_LAYER;
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        layer.x_magnitude = scales[i].magnitude;
        layer.epsilon = scales[i].epsilon;
        expect_dispatches((struct graph_case){build_projections, &layer, .shares_buffer = false},
                          PROJECTIONS);
    }
}

static void test_projections_with_every_operand(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    layer.has_bias = layer.has_frequency_factors = true;
    layer.rope = (anymul_rope_desc){.mode = ANYMUL_ROPE_NEOX,
                                    .frequency_scale = 0.25F,
                                    .extrapolation_factor = 1,
                                    .original_context = 4096};
    const struct graph_case test = {build_projections, &layer, .shares_buffer = true};
    expect_dispatches(test, BIASED_PROJECTIONS);
    layer.rope.rotated_count = 32;
    expect_dispatches(test, BIASED_PROJECTIONS);
}

static void test_unsupported_tails_stay_separate(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    layer.rope = (anymul_rope_desc){.mode = ANYMUL_ROPE_NEOX, .rotated_count = 24};
    layer.cache_type = ANYMUL_BF16;
    expect_dispatches((struct graph_case){build_projections, &layer, .tolerance = 0x1p-8},
                      "0+1+2+4+5 3 6 8 7");
}

static void test_projections_fall_back_to_single_products(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    layer.rope.rotated_count = 20;
    layer.cache_type = ANYMUL_F32;
    device->planner.capabilities.max_bindings = MIN_DEVICE_BINDINGS;
    expect_dispatches((struct graph_case){build_projections, &layer, .shares_buffer = false},
                      device->planner.capabilities.backend == ANYMUL_BACKEND_WEBGPU
                          ? "0+1 2+3 4+5+6+7+8"
                          : "0+1 2 4 5 3 6 8 7");
}

static void test_feed_forward_takes_two_dispatches(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    const struct graph_case test = {build_feed_forward, &layer, .shares_buffer = true};
    expect_dispatches(test, "0+1+2+3+4 5+6");
    layer.has_gated_weights = true;
    expect_dispatches(test, "0+1+2 3+4");
}

static void test_table_types_share_their_table(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    layer.type = ANYMUL_IQ4_NL;
    expect_dispatches((struct graph_case){build_feed_forward, &layer, .shares_buffer = true},
                      "0+1+2+3+4 5+6");
}

static void test_experts_take_two_dispatches(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    layer.expert_count = 4;
    layer.slot_count = 3;
    const struct graph_case test = {build_experts, &layer, .shares_buffer = false};
    expect_dispatches(test, "0+1+2 3+4+5+6+7");
    layer.has_invalid_index = true;
    expect_dispatches(test, "0+1+2 3+4+5+6+7");
    layer.reuses_weights_memory = true;
    expect_dispatches(test, "0+1+2 3+4+5+6+7 3+4+5+6+7");
}

enum sibling_variation {
    SIBLINGS_ADDED,
    SIBLINGS_WITH_NORM_READER,
    SIBLINGS_OVER_X,
    SIBLINGS_WITH_GATE_READER
};

static void build_siblings(struct builder *b, const void *arguments) {
    const enum sibling_variation variation = *(const enum sibling_variation *)arguments;
    const tensor x = create_f32(b, SHAPE(96));
    const tensor normalized = add_norm(b, x, 1e-5F);
    const tensor gate = add_product(b, create_q8_matrix(b, 96, 96), normalized);
    const tensor up = add_product(b, create_q8_matrix(b, 96, 96), normalized);
    if (variation == SIBLINGS_ADDED) {
        add_binary(b, ANYMUL_BINARY_ADD, gate, up);
    } else {
        add_glu(b, ANYMUL_GLU_GEGLU, up, gate);
    }
    if (variation == SIBLINGS_OVER_X) {
        write_to(b, x, false);
        return;
    }
    write_result(b);
    if (variation != SIBLINGS_ADDED) {
        add_unary(b, ANYMUL_UNARY_NEGATE,
                  variation == SIBLINGS_WITH_NORM_READER ? normalized : gate);
        write_result(b);
    }
}

static void test_illegal_groups_shrink(void **state) {
    (void)state;
    static const char *const expected[] = {[SIBLINGS_ADDED] = "0 2 1+3",
                                           [SIBLINGS_WITH_NORM_READER] = "0 1+2+3 4",
                                           [SIBLINGS_OVER_X] = "0 1+2+3",
                                           [SIBLINGS_WITH_GATE_READER] = "0+1+2 3 4"};
    for (enum sibling_variation i = 0; i < COUNT_OF(expected); i++) {
        expect_dispatches((struct graph_case){build_siblings, &i, .shares_buffer = false},
                          expected[i]);
    }
}

/* The results pass through the F16 cache. */
static void test_whole_layers(void **state) {
    (void)state;
    struct layer layer = get_q8_layer();
    const struct graph_case test = {build_layer, &layer, true, 1e-3};
    expect_dispatches(test, PROJECTIONS " 9 10+11 12+13+14+15+16 17+18");
    layer.expert_count = 4;
    layer.slot_count = 3;
    const struct summary summary = verify_graph(device, test);
    assert_that(summary.dispatch_count <= 8, "%s", summary.text);
}

/* Skips the test if the device has no such kernel. */
static void force_kernel(anymul_tier tier, enum x_source x_source) {
    const struct kernel_list *list = &device->planner.kernels;
    for (uint32_t i = 0; i < list->count; i++) {
        if (list->kernels[i].tier == tier && list->kernels[i].tiling.x_source == x_source) {
            device->planner.forced.kernel = list->kernels[i];
            return;
        }
    }
    skip();
}

static void test_direct_loop(void **state) {
    (void)state;
    force_kernel(ANYMUL_TIER_DIRECT, X_RAW);
    struct layer layer = SMALL_LAYER;
    layer.rope.mode = ANYMUL_ROPE_NEOX;
    struct summary summary = verify_graph(
        device, (struct graph_case){build_projections, &layer, true, MATRIX_TOLERANCE});
    assert_string_equal(summary.text, PROJECTIONS);
    assert_non_null(strstr(summary.first_kernel, "fused-direct"));

    layer = get_q8_layer();
    layer.expert_count = 4;
    layer.slot_count = 3;
    layer.has_invalid_index = true;
    expect_dispatches((struct graph_case){build_experts, &layer, true, MATRIX_TOLERANCE},
                      "0+1+2 3+4+5+6+7");
}

/* ---- Many tokens ---------------------------------------------------------------------------- */

static void test_producers_convert_x_once(void **state) {
    (void)state;
    force_kernel(ANYMUL_TIER_STAGED, X_CONVERTED);
    struct layer layer = get_q8_layer();
    layer.token_count = 5;
    const struct graph_case test = {build_feed_forward, &layer, true, MATRIX_TOLERANCE};
    expect_dispatches(test, "0+1 2 3 4 5+6");

    device->planner.forced.splits = 2;
    expect_dispatches(test, "0+1 2 3 2 3 4 5+6 5+6");
}

/* Some invocations have a second fragment even in a workgroup of 1,024. */
static void build_long_rows(struct builder *b, const void *arguments) {
    const double *magnitude = arguments;
    enum { K = 16448 };
    const tensor x = create_tensor(b, ANYMUL_F32, SHAPE(K, 2), *magnitude);
    const struct matrix *matrix = create_q8_matrix(b, 16, K);
    add_product(b, matrix, add_norm(b, x, *magnitude > 1e-32 ? 1e-5F : 0));
    write_result(b);
}

static void test_converting_norm_holds_at_any_scale(void **state) {
    (void)state;
    force_kernel(ANYMUL_TIER_STAGED, X_CONVERTED);
    const double magnitudes[] = {1, 1e37, 1e-30, 1e-33, 0};
    for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
        const struct summary summary = verify_graph(
            device, (struct graph_case){build_long_rows, &magnitudes[i], false, MATRIX_TOLERANCE});
        assert_string_equal(summary.first_kernel, "produce_activations");
    }
}

/* ---- Main ----------------------------------------------------------------------------------- */

static int reset_planner(void **state) {
    (void)state;
    device->planner.forced = (struct choice){0};
    device->planner.capabilities.max_bindings = device->device_properties.capabilities.max_bindings;
    return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, reset_planner)

int main(int argc, char **argv) {
    const bool is_webgpu = argc > 1 && strcmp(argv[1], "webgpu") == 0;
    const anymul_device_desc desc = {.backend =
                                         is_webgpu ? ANYMUL_BACKEND_WEBGPU : ANYMUL_BACKEND_VULKAN};
    anymul_error error = {0};
    if (anymul_device_open(&desc, &device, &error) != ANYMUL_OK) {
        print_error("%s\n", error.message);
        return 1;
    }
    cmocka_set_test_filter(argc > 2 ? argv[2] : NULL);
    const struct CMUnitTest tests[] = {
        TEST(test_norm_takes_its_weight),
        TEST(test_needed_intermediate_prevents_fusion),
        TEST(test_members_cross_no_dependency),
        TEST(test_output_over_live_input_prevents_fusion),
        TEST(test_product_takes_its_epilogue),
        TEST(test_split_k_reduction_adds_the_residual),
        TEST(test_projections_of_two_types),
        TEST(test_norm_holds_at_any_scale),
        TEST(test_projections_with_every_operand),
        TEST(test_unsupported_tails_stay_separate),
        TEST(test_projections_fall_back_to_single_products),
        TEST(test_feed_forward_takes_two_dispatches),
        TEST(test_table_types_share_their_table),
        TEST(test_experts_take_two_dispatches),
        TEST(test_illegal_groups_shrink),
        TEST(test_whole_layers),
        TEST(test_direct_loop),
        TEST(test_producers_convert_x_once),
        TEST(test_converting_norm_holds_at_any_scale),
    };
    const int failure_count = cmocka_run_group_tests(tests, NULL, NULL);
    anymul_device_destroy(device);
    return failure_count != 0;
}
