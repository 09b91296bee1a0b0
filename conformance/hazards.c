/* Known bugs of other GPU kernels, one group for each. Those that need
 * large sizes run against lowered limits, and again at full size among the large hazards. */
#include "conformance/case_builder.h"

#include "core/arithmetic.h"

/* All hazards of one n share a kernel, and so as many pipelines as they can. */
static struct check_case make_case(const struct case_builder *builder, anymul_type type, uint32_t m,
                                   uint32_t k, uint32_t n) {
    return (struct check_case){.choice.kernel =
                                   anymul_select_kernel_for_tokens(&builder->kernels, n),
                               .w.type = type,
                               .m = m,
                               .k = k,
                               .n = n};
}

static struct check_case make_small_case(const struct case_builder *builder) {
    return make_case(builder, ANYMUL_Q4_0, 45, 256, 5);
}

static struct check_case use_f16_view(struct check_case test) {
    test.w.type = ANYMUL_F16;
    test.w_is_view = true;
    return test;
}

static struct check_case use_experts(struct check_case test, uint32_t experts, bool sorted) {
    test.operation = ANYMUL_MULTIPLY_EXPERTS;
    test.matrices[0] = experts;
    test.slots = 4;
    test.choice.sorted = sorted;
    return test;
}

/* ---- Numbers -------------------------------------------------------------------------------- */

static void write_f16_sums_overflow(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.k = 3072;
    test.values = VALUES_CONSTANT;
    anymul_add_case(builder, test);
}

static void write_activations_beyond_f16(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.x_magnitude = 1e-8;
    anymul_add_case(builder, test);
    test.x_magnitude = 1;
    test.k = 4096; /* so that a kernel that scales X as it goes has sums by then */
    test.values = VALUES_LATE_OUTLIER;
    anymul_add_case(builder, test);
}

static void write_codes_read_as_floats(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.values = VALUES_NAN_CODES;
    anymul_add_case(builder, test);
    test.w_is_view = true;
    anymul_add_case(builder, test);
}

/* ---- Shapes --------------------------------------------------------------------------------- */

static void write_k_ends_inside_a_step(struct case_builder *builder) {
    struct check_case test = make_case(builder, ANYMUL_Q4_0, 576, 576, 512);
    test.sampled = true;
    anymul_add_case(builder, test);

    test = use_f16_view(make_case(builder, ANYMUL_F16, 1056, 67, 1));
    test.matrices[0] = test.repeats[0] = 2;
    test.w.permuted = test.x.permuted = true;
    anymul_add_case(builder, test);
    test.k = 193;
    anymul_add_case(builder, test);
}

static void write_k_below_a_subgroup(struct case_builder *builder) {
    anymul_add_case(builder, make_case(builder, ANYMUL_Q8_0, 16, 32, 1));
}

static void write_loads_past_the_edge(struct case_builder *builder) {
    struct check_case test = use_f16_view(make_case(builder, ANYMUL_F16, 2, 8, 5));
    anymul_add_case(builder, test);
    test.w.padding = test.x.padding = test.y.padding = 8;
    anymul_add_case(builder, test);
}

static void write_assumed_subgroup_size(struct case_builder *builder) {
    struct check_case test = use_f16_view(make_case(builder, ANYMUL_F16, 64, 128, 45));
    test.matrices[0] = 8;
    test.repeats[0] = 4;
    anymul_add_case(builder, test);
}

/* Each case runs twice, and many partial tiles expose a race. */
static void write_barrier_after_a_store(struct case_builder *builder) {
    for (uint32_t i = 0; i < builder->kernels.count; i++) {
        struct check_case test = anymul_make_default_case(builder);
        test.m = 5 * test.m + 1;
        test.k = 64;
        anymul_add_case(builder, test);
    }
}

static void write_time_jumps_with_n(struct case_builder *builder) {
    for (uint32_t n = 8; n <= 9; n++) {
        anymul_add_case(builder, make_case(builder, ANYMUL_Q4_0, 45, 256, n));
    }
}

/* ---- Addresses ------------------------------------------------------------------------------ */

static void write_unaligned_offset(struct case_builder *builder) {
    struct check_case test = use_f16_view(make_small_case(builder));
    test.x.type = ANYMUL_F16;
    test.w.offset = test.x.offset = 9;
    anymul_add_case(builder, test);
}

static void write_neighbours_share_a_word(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.y = (struct operand_layout){.type = ANYMUL_F16, .offset = 1};
    anymul_add_case(builder, test);
    test.y.padding = 2;
    test.combine = ANYMUL_COMBINE_ADD;
    anymul_add_case(builder, test);
    test.y.transposed = true;
    anymul_add_case(builder, test);
}

static void write_operands_in_one_buffer(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.operand_location = IN_ONE_BUFFER;
    test.limits.exclusive_buffers = true;
    anymul_add_case(builder, test);
    test.bias = BIAS_SHARED;
    test.combine = ANYMUL_COMBINE_ADD;
    test.choice.splits = 2;
    anymul_add_case(builder, test);
    anymul_add_case(builder, use_f16_view(test));
    anymul_add_case(builder, use_experts(test, 3, true));
}

/* ---- Limits --------------------------------------------------------------------------------- */

static void add_split(struct case_builder *builder, struct check_case test, struct limits limits) {
    test.limits = limits;
    test.must_split = true;
    anymul_add_case(builder, test);
}

static void write_too_many_workgroups(struct case_builder *builder) {
    const struct limits limits = {.max_workgroups = 3};
    struct check_case test = make_small_case(builder);
    test.m = 4 * count_tile_rows(&test.choice.kernel.tiling);
    add_split(builder, test, limits);
    test = make_small_case(builder);
    test.n = 4 * count_tile_tokens(&test.choice.kernel.tiling);
    add_split(builder, test, limits);
    test = make_small_case(builder);
    test.matrices[0] = 70;
    add_split(builder, test, limits);
}

static void write_index_overflow(struct case_builder *builder) {
    const struct check_case test = use_experts(make_small_case(builder), 128, true);
    add_split(builder, test, (struct limits){anymul_get_binding_limit(&test, 50), 0, 0, false});
}

static void write_larger_than_a_binding(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.m = 300;
    const struct limits limits = {.max_binding_bytes = anymul_get_binding_limit(&test, 5)};
    add_split(builder, test, limits);
    add_split(builder, use_f16_view(test), limits);
}

static void write_watchdog(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.m = 1000;
    add_split(builder, test, (struct limits){.max_products = 200000});
}

static void write_slow_first_call(struct case_builder *builder) {
    struct check_case test = make_small_case(builder);
    test.warmed = true;
    anymul_add_case(builder, test);
}

static void write_slow_first_call_unforced(struct case_builder *builder) {
    struct check_case test = anymul_make_default_case(builder);
    test.n = 40;
    test.warmed = true;
    anymul_add_case(builder, test);
}

void anymul_list_hazards(const struct planner *planner, struct case_list *list) {
    static const struct group groups[] = {
        {"hazard/f16-sums-overflow", write_f16_sums_overflow, EACH_TIER},
        {"hazard/activations-beyond-f16", write_activations_beyond_f16, EACH_TIER},
        {"hazard/codes-read-as-floats", write_codes_read_as_floats, EACH_TIER},
        {"hazard/k-ends-inside-a-step", write_k_ends_inside_a_step, EACH_TIER},
        {"hazard/k-below-a-subgroup", write_k_below_a_subgroup, EACH_TIER},
        {"hazard/loads-past-the-edge", write_loads_past_the_edge, EACH_TIER},
        {"hazard/assumed-subgroup-size", write_assumed_subgroup_size, EACH_TIER},
        {"hazard/barrier-after-a-store", write_barrier_after_a_store, EACH_TIER},
        {"hazard/too-many-workgroups", write_too_many_workgroups, EACH_TIER},
        {"hazard/index-overflow", write_index_overflow, EACH_TIER},
        {"hazard/larger-than-a-binding", write_larger_than_a_binding, EACH_TIER},
        {"hazard/unaligned-offset", write_unaligned_offset, EACH_TIER},
        {"hazard/neighbours-share-a-word", write_neighbours_share_a_word, EACH_TIER},
        {"hazard/operands-in-one-buffer", write_operands_in_one_buffer, EACH_TIER},
        {"hazard/watchdog", write_watchdog, EACH_TIER},
        {"hazard/slow-first-call", write_slow_first_call, EACH_TIER},
        {"hazard/slow-first-call", write_slow_first_call_unforced, PLANNER_CHOICE},
        {"hazard/time-jumps-with-n", write_time_jumps_with_n, EACH_TIER},
    };
    anymul_write_groups(planner, groups, COUNT_OF(groups), list);
}

/* ---- At full size --------------------------------------------------------------------------- */

/* These take longer than any pipeline, so each is a family of its own. */
static void add_large(struct case_builder *builder, struct check_case test) {
    test.group = builder->group;
    test.family = builder->list->family_count++;
    test.sampled = true;
    anymul_append_case(builder->list, test);
}

/* Along rows, then batches, then tokens. The last also has many token rows of X to prepare. */
static void write_large_grid(struct case_builder *builder) {
    const struct check_case base = make_case(builder, ANYMUL_Q4_0, 3, 64, 1);
    const struct tiling *tiling = &base.choice.kernel.tiling;
    struct check_case test = base;
    test.m = 70000 * count_tile_rows(tiling);
    add_large(builder, test);
    test = base;
    test.matrices[0] = 70000;
    add_large(builder, test);
    test = make_case(builder, ANYMUL_Q4_0, 3, 64, 512);
    test.n = 70000 * (uint32_t)min_u64(count_tile_tokens(&test.choice.kernel.tiling), 8);
    add_large(builder, test);
}

static void write_large_index(struct case_builder *builder) {
    const bool sorted = builder->kernels.kernels[0].tier != ANYMUL_TIER_VECTOR;
    add_large(builder, use_experts(make_case(builder, ANYMUL_Q8_0, 8192, 5120, 8), 128, sorted));
}

static void write_large_tensor(struct case_builder *builder) {
    add_large(builder, make_case(builder, ANYMUL_F16, 140000, 8192, 3));
}

static void write_many_tensors(struct case_builder *builder) {
    struct check_case test = anymul_make_default_case(builder);
    test.other_weights = 5000;
    add_large(builder, test);
}

void anymul_list_large_hazards(const struct planner *planner, struct case_list *list) {
    static const struct group groups[] = {
        {"large/too-many-workgroups", write_large_grid, EACH_TIER},
        {"large/index-overflow", write_large_index, EACH_TIER},
        {"large/larger-than-a-binding", write_large_tensor, EACH_TIER},
        {"large/more-tensors-than-allocations", write_many_tensors, PLANNER_CHOICE},
    };
    anymul_write_groups(planner, groups, COUNT_OF(groups), list);
}
