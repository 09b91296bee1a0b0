/* The cases for each kernel, type and feature. They derive from the planner's table of kernels, so
 * a new kernel is checked without a new line here. */
#include "conformance/case_builder.h"

#include "core/arithmetic.h"
#include "weights/pack.h"

static void add_shape(struct case_builder *builder, struct check_case test, uint32_t m, uint32_t k,
                      uint32_t n) {
    test.m = m;
    test.k = k;
    test.n = (uint32_t)max_u64(n, 1);
    anymul_add_case(builder, test);
}

static struct check_case use_full_epilogue(struct check_case test) {
    test.scale = -0.75F;
    test.has_scales = true;
    test.bias = BIAS_PER_MATRIX;
    test.activation = ANYMUL_ACTIVATION_SILU;
    test.combine = ANYMUL_COMBINE_ADD;
    return test;
}

/* With a bias, which exactly one of the split-K partials must add. */
static struct check_case use_splits(struct check_case test, uint32_t splits) {
    test.choice.splits = splits;
    test.bias = test.bias ? test.bias : BIAS_SHARED;
    return test;
}

/* ---- Kernels -------------------------------------------------------------------------------- */

/* `granularity` is the minimum by which k may differ from the kernel's step. */
static void add_edges(struct case_builder *builder, struct check_case test, uint32_t granularity) {
    const struct kernel *kernel = &test.choice.kernel;
    const uint32_t rows = count_tile_rows(&kernel->tiling);
    const uint32_t tokens = count_tile_tokens(&kernel->tiling);
    const uint32_t step = (uint32_t)round_up(
        anymul_get_kernel_k_step(&builder->planner->capabilities, kernel), granularity);
    add_shape(builder, test, rows, step, tokens);
    add_shape(builder, test, 1, granularity, 1);
    add_shape(builder, test, rows - 1, (uint32_t)max_u64(step - granularity, granularity),
              tokens + 1);
    add_shape(builder, test, rows + 1, step + granularity, tokens - 1);
    add_shape(builder, test, 2 * rows + 3, 3 * step, 2 * tokens + 1);
    test.choice.splits = 2;
    add_shape(builder, test, rows + 5, 2 * step + granularity, tokens + 1);
    test.choice.splits = 7; /* more than k has steps */
    add_shape(builder, test, 3, 3 * step + 3 * granularity, 2);
    test = use_full_epilogue(test);
    test.gated = true;
    add_shape(builder, test, rows / 2 + 1, 2 * step + granularity, tokens + 1);
    test.choice.splits = 0;
    add_shape(builder, test, rows + 3, step + granularity, tokens + 1);
}

static void write_edges(struct case_builder *builder) {
    for (uint32_t i = 0; i < builder->kernels.count; i++) {
        struct check_case test = anymul_make_default_case(builder);
        add_edges(builder, test, TILE_COLUMNS);

        test.w.type = ANYMUL_F16;
        test.x = (struct operand_layout){.offset = 1, .padding = 7};
        test.y = (struct operand_layout){.offset = 3, .padding = 13};
        test.matrices[0] = 2;
        test.has_scales = true;
        add_edges(builder, test, 1);
    }
}

/* ---- Types ---------------------------------------------------------------------------------- */

static struct check_case use_type(struct check_case test, anymul_type type) {
    test.w.type = type;
    if (type == ANYMUL_F32 && test.choice.kernel.tier >= ANYMUL_TIER_STAGED) {
        test.x.type = ANYMUL_F16;
    }
    return test;
}

static void add_type(struct case_builder *builder, struct check_case test, anymul_type type) {
    test = use_type(test, type);
    add_shape(builder, test, test.m, 32, test.n);
    add_shape(builder, test, test.m, 1312, test.n);
    test.gated = true;
    test.choice.splits = 3;
    add_shape(builder, test, test.m, 1312, test.n);
}

static void write_types(struct case_builder *builder) {
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        if (anymul_get_format(type)) {
            add_type(builder, anymul_make_default_case(builder), type);
        }
    }
}

/* The direct tier decodes in step with X, whose sources differ in the order of k. */
static void write_x_sources(struct case_builder *builder) {
    static const anymul_type types[] = {ANYMUL_Q8_0, ANYMUL_Q4_K, ANYMUL_Q6_K, ANYMUL_IQ3_S};
    uint32_t sources_seen = 0;
    for (uint32_t i = 0; i < builder->kernels.count; i++) {
        const struct check_case test = anymul_make_default_case(builder);
        const uint32_t source = 1U << test.choice.kernel.tiling.x_source;
        if (test.choice.kernel.tier == ANYMUL_TIER_DIRECT && !(sources_seen & source)) {
            sources_seen |= source;
            for (size_t type = 0; type < COUNT_OF(types); type++) {
                add_type(builder, test, types[type]);
            }
        }
    }
}

static void write_get_rows(struct case_builder *builder) {
    uint32_t type_index = 0;
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        if (!anymul_get_format(type)) {
            continue;
        }
        struct check_case test = use_type(anymul_make_default_case(builder), type);
        test.operation = ANYMUL_GET_ROWS;
        test.y.type = type_index++ % 4 ? ANYMUL_F32 : ANYMUL_F16;
        add_shape(builder, test, 37, 531, 23);

        test.y.transposed = type_index % 3 == 0;
        test.y.offset = test.y.padding = test.arrays.offset = 1;
        test.m = 1000;
        test.k = 67;
        test.n = 40;
        test.limits = (struct limits){anymul_get_binding_limit(&test, 8), .max_workgroups = 3};
        anymul_add_case(builder, test);
    }
}

/* ---- Operands ------------------------------------------------------------------------------- */

/* On the next kernel that reads the caller's X itself, if the tier has one. */
static struct check_case make_raw_x_case(struct case_builder *builder) {
    struct check_case test = anymul_make_default_case(builder);
    for (uint32_t i = 1; i < builder->kernels.count && test.choice.kernel.tiling.x_source != X_RAW;
         i++) {
        test = anymul_make_default_case(builder);
    }
    return test;
}

static void write_activations(struct case_builder *builder) {
    static const struct operand_layout layouts[] = {
        {.type = ANYMUL_F16},
        {.type = ANYMUL_BF16, .offset = 8, .padding = 24},
        {.type = ANYMUL_F16, .offset = 3, .padding = 1},
        {.type = ANYMUL_BF16, .transposed = true, .offset = 1, .padding = 2},
        {.type = ANYMUL_F32, .transposed = true},
    };
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        struct check_case test = make_raw_x_case(builder);
        test.x = layouts[i];
        test.k = i % 3 == 1 ? 352 : 320;
        anymul_add_case(builder, test);
    }
}

/* Exact results, 3 · 256 · scale, that lie halfway between two halves. They round down and then up
 * to the even one, as normal numbers and as subnormals, and the last rounds to infinity. */
static void add_ties(struct case_builder *builder, struct check_case test) {
    static const float scales[] = {683 / 256.0F, -685 / 256.0F, 0x3p-33F, 0x1p-33F, 21840 / 256.0F};
    test.y.type = ANYMUL_F16;
    test.values = VALUES_CONSTANT;
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        test.scale = scales[i];
        add_shape(builder, test, test.m, 32, test.n);
    }
}

static void write_results(struct case_builder *builder) {
    static const anymul_type types[] = {ANYMUL_F32, ANYMUL_F16};
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        const struct check_case base = anymul_make_default_case(builder);
        for (uint32_t bits = 0; bits < 32; bits++) {
            struct check_case test = base;
            test.y = (struct operand_layout){types[type], .transposed = bits & 1U,
                                             .offset = bits >> 1 & 1U, .padding = bits >> 2 & 1U};
            test.m += bits >> 3 & 1U;
            test.choice.splits = bits >> 4 ? 2 : 0;
            test.gated = bits % 3 == 0;
            test.combine = (anymul_combine)(bits % 5 % 3);
            anymul_add_case(builder, test);
        }
        if (types[type] == ANYMUL_F16) {
            add_ties(builder, base);
        }
    }
}

static struct check_case make_view_case(struct case_builder *builder, anymul_type type) {
    struct check_case test = use_type(anymul_make_default_case(builder), type);
    test.w_is_view = true;
    return test;
}

static void write_float_views(struct case_builder *builder) {
    static const anymul_type types[] = {ANYMUL_F32, ANYMUL_F16, ANYMUL_BF16};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct check_case test = make_view_case(builder, types[i]);
        test.w.offset = test.w.padding = 8;
        test.k = types[i] == ANYMUL_F16 ? 320 : 328;
        anymul_add_case(builder, test);

        test = make_view_case(builder, types[i]);
        test.w.offset = test.x.offset = 1;
        test.w.padding = 3;
        test.k = 131;
        anymul_add_case(builder, test);
        test.w.transposed = true;
        anymul_add_case(builder, test);
        test.x.transposed = test.y.transposed = true;
        anymul_add_case(builder, use_splits(test, 2));
    }
}

static void write_block_views(struct case_builder *builder) {
    static const anymul_type types[] = {ANYMUL_Q4_0, ANYMUL_Q8_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct check_case test = make_view_case(builder, types[i]);
        add_shape(builder, test, test.m, 32, test.n);
        add_shape(builder, test, test.m, 160, test.n);
        test.w.offset = 1;
        test.w.padding = 2;
        add_shape(builder, use_splits(test, 2), test.m, 352, test.n);
    }
}

/* ---- Many matrices -------------------------------------------------------------------------- */

static void write_batches(struct case_builder *builder) {
    static const uint32_t shapes[][4] = {
        {3, 1, 1, 1}, {1, 3, 1, 1}, {1, 1, 4, 1}, {1, 1, 1, 2}, {2, 3, 3, 2}};
    for (int is_view = 0; is_view < 2; is_view++) {
        const struct check_case base =
            is_view ? make_view_case(builder, ANYMUL_F16) : anymul_make_default_case(builder);
        for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
            const bool strided = i % 2;
            struct check_case test = strided ? use_full_epilogue(base) : base;
            for (int dimension = 0; dimension < 2; dimension++) {
                test.matrices[dimension] = shapes[i / 2][dimension];
                test.repeats[dimension] = shapes[i / 2][2 + dimension];
            }
            test.x.permuted = test.y.permuted = strided;
            test.w.permuted = strided && is_view;
            test.x.padding = test.y.padding = strided ? 8 : 0;
            add_shape(builder, i % 3 ? use_splits(test, i % 3) : test, test.m, 128,
                      i % 4 < 2 ? test.n : 1);
        }
    }
}

static struct check_case use_experts(struct check_case test, bool sorted) {
    test.operation = ANYMUL_MULTIPLY_EXPERTS;
    test.choice.sorted = sorted;
    test.matrices[0] = 5;
    test.slots = 3;
    test.k = 128;
    test.n = sorted ? test.n : 4;
    return test;
}

static void add_experts(struct case_builder *builder, struct check_case base) {
    add_shape(builder, base, base.m, base.k, 1);
    for (uint32_t bits = 0; bits < 8; bits++) {
        struct check_case test = bits & 1U ? use_full_epilogue(base) : base;
        test.x_per_slot = bits & 2U;
        test.gated = bits & 4U && !test.w_is_view;
        test.arrays = (struct operand_layout){.offset = bits % 3, .padding = bits % 3};
        test.x.padding = test.y.padding = bits % 3 ? 8 : 0;
        test.values = bits == 6 ? VALUES_ONE_EXPERT : VALUES_RANDOM;
        anymul_add_case(builder, bits % 3 == 2 ? use_splits(test, 2) : test);
    }
    base.matrices[0] = SORTED_MATRICES + 30;
    add_shape(builder, base, 3, 64, 9);
}

static void write_experts(struct case_builder *builder) {
    add_experts(builder, use_experts(anymul_make_default_case(builder), false));
    add_experts(builder, use_experts(anymul_make_default_case(builder), true));
    add_experts(builder, use_experts(make_view_case(builder, ANYMUL_F16), true));
}

/* ---- Epilogues ------------------------------------------------------------------------------ */

static void write_epilogues(struct case_builder *builder) {
    for (uint32_t i = 0; i < 4 * 3 * 2; i++) {
        struct check_case test = anymul_make_default_case(builder);
        test.activation = (anymul_activation)(i % 4);
        test.combine = (anymul_combine)(i % 3);
        test.gated = i >= 4 * 3;
        test.bias = (enum bias_kind)(i / 2 % 3);
        test.has_scales = i % 5 < 2;
        test.scale = i % 7 < 3 ? 3.5F : 0;
        test.arrays.offset = i % 5;
        test.choice.splits = i / 3 % 2 * 3;
        anymul_add_case(builder, test);
    }
    for (anymul_activation activation = ANYMUL_ACTIVATION_RELU;
         activation <= ANYMUL_ACTIVATION_SILU; activation++) {
        struct check_case test = anymul_make_default_case(builder);
        test.activation = activation;
        test.values = VALUES_UNEVEN_ROWS; /* where exp() overflows */
        anymul_add_case(builder, test);
    }
    /* Sums near the bias's last bit, which are lost if each split-K partial is added to the bias
     * separately. */
    struct check_case tiny_sums = use_splits(anymul_make_default_case(builder), 16);
    tiny_sums.k = 1024;
    tiny_sums.x_magnitude = 0x1p-26;
    anymul_add_case(builder, tiny_sums);
}

/* ---- Limits and memory ---------------------------------------------------------------------- */

static void add_under_each_limit(struct case_builder *builder, struct check_case test) {
    const uint64_t third_of_products = (uint64_t)test.m * test.k * test.n / 3;
    const uint64_t gated_panel_products = 2ULL * PANEL_ROWS * test.k;
    const struct limits limits[] = {
        {.max_binding_bytes = anymul_get_binding_limit(&test, 4)},
        {.max_binding_bytes = anymul_get_binding_limit(&test, 23)},
        {.max_workgroups = 3},
        {.max_products = max_u64(third_of_products, gated_panel_products)},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        test.limits = limits[i];
        anymul_add_case(builder, test);
    }
}

static void write_limits(struct case_builder *builder) {
    struct check_case test = use_full_epilogue(anymul_make_default_case(builder));
    test.m *= 3;
    test.choice.splits = 3;
    add_under_each_limit(builder, test);
    test.gated = true;
    test.matrices[0] = test.matrices[1] = test.repeats[0] = 2;
    test.m = 21;
    add_under_each_limit(builder, test);

    for (int sorted = 0; sorted < 2; sorted++) {
        test = use_full_epilogue(use_experts(anymul_make_default_case(builder), sorted));
        add_under_each_limit(builder, test);
        if (sorted) { /* each share of the experts must reduce its own token rows and no others */
            add_under_each_limit(builder, use_splits(test, 2));
        }
    }

    /* Here even one row of an operand spans more than a binding. */
    test = use_full_epilogue(make_view_case(builder, ANYMUL_F16));
    test.w.transposed = test.x.transposed = test.y.transposed = true;
    test.x.padding = test.w.padding = test.y.padding = 61;
    test.k = 200;
    add_under_each_limit(builder, test);
}

static void write_memory(struct case_builder *builder) {
    const struct check_case base = use_full_epilogue(anymul_make_default_case(builder));
    for (uint32_t bits = 0; bits < 16; bits++) {
        struct check_case test = base;
        test.own_scratch = bits & 1U;
        test.own_memory = bits & 2U;
        test.deferred_upload = bits & 4U;
        test.gated = bits & 8U;
        test.operand_location = (enum operand_location)(bits % 3);
        test.choice.splits = 2;
        test.y.padding = 3;
        test.m = 100;
        test.limits.max_binding_bytes = bits % 5 < 2 ? anymul_get_binding_limit(&test, 3) : 0;
        anymul_add_case(builder, test);
    }
}

/* ---- Accuracy guarantees -------------------------------------------------------------------- */

static void write_extreme_activations(struct case_builder *builder) {
    static const enum value_pattern patterns[] = {VALUES_EARLY_OUTLIER, VALUES_LATE_OUTLIER,
                                                  VALUES_UNEVEN_ROWS, VALUES_NOT_FINITE};
    static const double magnitudes[] = {1e12, 1e-12};
    for (uint32_t kernel = 0; kernel < builder->kernels.count; kernel++) {
        struct check_case test = anymul_make_default_case(builder);
        test.k = 2 * anymul_get_kernel_k_step(&builder->planner->capabilities, &test.choice.kernel);
        test.k = (uint32_t)round_up(test.k + 256, TILE_COLUMNS);
        for (size_t i = 0; i < COUNT_OF(patterns); i++) {
            test.values = patterns[i];
            test.choice.splits = (kernel + i) % 2 * 2;
            anymul_add_case(builder, test);
        }
        /* Some row is just beyond f16's range, if it is scaled by its first values alone. */
        struct check_case increasing = test;
        increasing.values = VALUES_STEP_UP;
        increasing.choice.splits = 0;
        anymul_add_case(builder, increasing);

        test.values = VALUES_RANDOM;
        for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
            test.x_magnitude = magnitudes[i];
            anymul_add_case(builder, test);
        }
    }
}

static void write_extreme_weights(struct case_builder *builder) {
    static const struct {
        anymul_type type;
        bool is_view;
        double large, small; /* beyond f16's range, and with subnormal or tiny scales */
    } extremes[] = {
        {ANYMUL_Q4_0, false, 1e5, 3e-6},    {ANYMUL_Q4_K, false, 1e6, 1e-4},
        {ANYMUL_MXFP4, false, 1e20, 1e-20}, {ANYMUL_BF16, false, 1e20, 1e-20},
        {ANYMUL_F16, false, 1e4, 1e-6},     {ANYMUL_BF16, true, 1e20, 1e-20},
        {ANYMUL_Q8_0, true, 1e6, 3e-5},
    };
    for (size_t i = 0; i < COUNT_OF(extremes); i++) {
        struct check_case test = use_type(anymul_make_default_case(builder), extremes[i].type);
        test.w_is_view = extremes[i].is_view;
        test.w_magnitude = extremes[i].large;
        anymul_add_case(builder, test);
        test.x_magnitude = 1e12;
        anymul_add_case(builder, test);
        test.w_magnitude = extremes[i].small;
        anymul_add_case(builder, test);
        test.x_magnitude = 1e-9;
        anymul_add_case(builder, test);
    }
}

static void write_long_sums(struct case_builder *builder) {
    struct check_case test = anymul_make_default_case(builder);
    add_shape(builder, test, 17, 1 << 16, 2);
    test.w.type = ANYMUL_Q4_K;
    test.values = VALUES_ONE_SIGNED;
    add_shape(builder, test, 96, 4096, 3);
}

/* On the tier's kernel with the longest running sums. */
static void write_repeated_values(struct case_builder *builder) {
    struct check_case test = anymul_make_default_case(builder);
    for (uint32_t i = 0; i < builder->kernels.count; i++) {
        if (builder->kernels.kernels[i].tiling.warp_tiles_k <
            test.choice.kernel.tiling.warp_tiles_k) {
            test.choice.kernel = builder->kernels.kernels[i];
        }
    }
    test.values = VALUES_REPEATED_X;
    add_shape(builder, test, 16, 3 * MAX_F32_SUM_TERMS, 2);
    add_shape(builder, test, 16, 28672, 2);
    add_shape(builder, test, 16, 1 << 17, 2);
    test.w.type = ANYMUL_Q4_K;
    test.values = VALUES_REPEATED_W;
    add_shape(builder, test, 16, 256, 2);
    add_shape(builder, test, 16, MAX_MATRIX_SUM_TERMS, 2);
}

static void write_masked_outliers(struct case_builder *builder) {
    struct check_case test = make_raw_x_case(builder);
    test.values = VALUES_MASKED_OUTLIER;
    anymul_add_case(builder, test);
}

/* Each operand that a shader converts from f16, with subnormal values. */
static void write_f16_subnormals(struct case_builder *builder) {
    static const struct {
        anymul_type type;
        bool is_view;
        double magnitude;
    } weights[] = {
        {ANYMUL_Q6_K, false, 0.02}, {ANYMUL_Q4_K, false, 1e-3},  {ANYMUL_Q8_0, true, 1e-3},
        {ANYMUL_F16, false, 3e-5},  {ANYMUL_NVFP4, false, 0.02}, {ANYMUL_F8_E4M3, false, 0.01},
    };
    const struct check_case base = make_raw_x_case(builder);
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        struct check_case test = use_type(base, weights[i].type);
        test.w_is_view = weights[i].is_view;
        test.w_magnitude = weights[i].magnitude;
        anymul_add_case(builder, test);
        if (base.choice.kernel.tier == ANYMUL_TIER_VECTOR && !test.w_is_view) {
            test.operation = ANYMUL_GET_ROWS;
            test.choice = (struct choice){0};
            anymul_add_case(builder, test);
        }
    }
    struct check_case test = base;
    test.x.type = ANYMUL_F16;
    test.x_magnitude = 1e-5;
    anymul_add_case(builder, test);

    test = base;
    test.y.type = ANYMUL_F16;
    test.y_magnitude = 1e-5;
    test.combine = ANYMUL_COMBINE_MULTIPLY;
    add_shape(builder, test, 32, test.k, test.n); /* stored in pairs */
    add_shape(builder, test, 33, test.k, test.n); /* stored one by one */
}

/* Whichever kernel is requested, these must not pass through f16. */
static void write_all_f32(struct case_builder *builder) {
    struct check_case test = anymul_make_default_case(builder);
    test.w.type = ANYMUL_F32;
    add_shape(builder, test, 37, 4096, 19);
}

static void write_planner_choice(struct case_builder *builder) {
    for (int is_view = 0; is_view < 2; is_view++) { /* an empty sum, which leaves the bias */
        anymul_add_case(
            builder,
            (struct check_case){
                .w.type = ANYMUL_Q4_0, .w_is_view = is_view, .m = 37, .n = 5, .bias = BIAS_SHARED});
    }
    static const uint32_t token_counts[] = {1, 2, 5, 16, 33, 130};
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        const struct check_case test = anymul_make_default_case(builder);
        add_shape(builder, test, 200, 1024, token_counts[i]);
    }
    const struct check_case experts = use_experts(anymul_make_default_case(builder), false);
    add_shape(builder, experts, 70, 256, 1);
    add_shape(builder, experts, 70, 256, 60);
}

void anymul_list_suite(const struct planner *planner, struct case_list *list) {
    static const struct group groups[] = {
        {"edges", write_edges, EACH_TIER},
        {"types", write_types, EACH_TIER},
        {"x-sources", write_x_sources, EACH_TIER},
        {"get-rows", write_get_rows, PLANNER_CHOICE},
        {"activations", write_activations, EACH_TIER},
        {"results", write_results, EACH_TIER},
        {"float-views", write_float_views, EACH_TIER},
        {"block-views", write_block_views, EACH_TIER},
        {"batches", write_batches, EACH_TIER},
        {"experts", write_experts, EACH_TIER},
        {"endings", write_epilogues, EACH_TIER},
        {"limits", write_limits, EACH_TIER},
        {"memory", write_memory, EACH_TIER},
        {"extreme-activations", write_extreme_activations, EACH_TIER},
        {"extreme-weights", write_extreme_weights, EACH_TIER},
        {"long-sums", write_long_sums, EACH_TIER},
        {"all-f32", write_all_f32, EACH_TIER},
        {"own-choice", write_planner_choice, PLANNER_CHOICE},
        {"repeated-values", write_repeated_values, EACH_TIER},
        {"masked-outliers", write_masked_outliers, EACH_TIER},
        {"f16-subnormals", write_f16_subnormals, EACH_TIER},
    };
    anymul_write_groups(planner, groups, COUNT_OF(groups), list);
}

static void write_matrix_edges(struct case_builder *builder) {
    if (builder->kernels.kernels[0].tier >= ANYMUL_TIER_STAGED) {
        write_edges(builder);
    }
}

void anymul_list_matrix_shape(const struct planner *planner, struct case_list *list) {
    static const struct group group = {"matrix-shape-edges", write_matrix_edges, EACH_TIER};
    anymul_write_groups(planner, &group, 1, list);
}
