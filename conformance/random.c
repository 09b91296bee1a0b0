/* Random cases. What decides a pipeline is drawn once for each family, and all else for each case.
 * Case i is in family ⌊2√i⌋, so a short run varies much and a long one compiles little. */
#include "conformance/case_builder.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "weights/pack.h"

#include <math.h>

enum { MAX_PRODUCTS = 1 << 21 }; /* keeps the CPU's share of a case to a few milliseconds */

#define DRAW_FROM(random, array) ((array)[draw_random_below(random, COUNT_OF(array))])

enum alignment { WHOLE_TILES, WHOLE_VECTORS, SINGLE_VALUES, ALIGNMENT_COUNT };

struct family {
    struct check_case base;
    enum alignment alignment;
    bool batched;
};

static bool draw_one_in(uint64_t *random, uint32_t count) {
    return draw_random_below(random, count) == 0;
}

static uint32_t draw_up_to(uint64_t *random, uint32_t maximum) {
    return 1 + draw_random_below(random, maximum);
}

/* ---- Families ------------------------------------------------------------------------------- */

static anymul_type draw_packed_type(uint64_t *random) {
    for (;;) {
        const anymul_type type = (anymul_type)draw_random_below(random, ANYMUL_TYPE_LIMIT);
        if (anymul_get_format(type)) {
            return type;
        }
    }
}

static struct kernel draw_kernel(const struct planner *planner, uint64_t *random) {
    const anymul_tier tier = (anymul_tier)draw_up_to(random, planner->capabilities.best_tier);
    const struct kernel_list tier_kernels = anymul_list_tier_kernels(planner, tier);
    const struct kernel_list *kernels = tier_kernels.count ? &tier_kernels : &planner->kernels;
    return kernels->kernels[draw_random_below(random, kernels->count)];
}

static struct family draw_family(const struct planner *planner, uint64_t random_state) {
    static const anymul_type view_types[] = {ANYMUL_F32, ANYMUL_F16, ANYMUL_BF16, ANYMUL_Q4_0,
                                             ANYMUL_Q8_0};
    static const anymul_type x_types[] = {ANYMUL_F32, ANYMUL_F32, ANYMUL_F16, ANYMUL_BF16};
    uint64_t *random = &random_state;
    struct family family = {.alignment =
                                (enum alignment)draw_random_below(random, ALIGNMENT_COUNT)};
    struct check_case *test = &family.base;
    test->y.type = draw_one_in(random, 3) ? ANYMUL_F16 : ANYMUL_F32;
    if (draw_one_in(random, 20)) {
        test->operation = ANYMUL_GET_ROWS;
        test->w.type = draw_packed_type(random);
        return family;
    }
    test->choice.kernel = draw_kernel(planner, random);
    test->w_is_view = draw_one_in(random, 4);
    test->w.type = test->w_is_view ? DRAW_FROM(random, view_types) : draw_packed_type(random);
    test->x.type = DRAW_FROM(random, x_types);
    if (is_all_f32(test) && test->choice.kernel.tier >= ANYMUL_TIER_STAGED) {
        test->x.type = ANYMUL_BF16;
    }
    if (draw_one_in(random, 3)) {
        test->operation = ANYMUL_MULTIPLY_EXPERTS;
        test->choice.sorted = draw_one_in(random, 2);
    } else {
        family.batched = draw_one_in(random, 2);
    }
    return family;
}

/* ---- Cases ---------------------------------------------------------------------------------- */

/* Half of the sizes lie next to a multiple of the tile. */
static uint32_t draw_size(uint64_t *random, uint32_t tile) {
    if (draw_one_in(random, 2)) {
        return draw_up_to(random, 2 * tile + 8);
    }
    const uint32_t multiple = tile * draw_up_to(random, 2);
    return (uint32_t)max_u64(multiple + draw_random_below(random, 3) - 1, 1);
}

static void draw_matrices(struct check_case *test, bool batched, uint64_t *random) {
    if (test->operation == ANYMUL_MULTIPLY_EXPERTS) {
        test->matrices[0] = draw_up_to(random, 9);
        test->slots = draw_up_to(random, 4);
        test->x_per_slot = draw_one_in(random, 2);
    }
    for (int i = 0; batched && i < 2; i++) {
        test->matrices[i] = draw_random_below(random, 4);
        test->repeats[i] = draw_random_below(random, 3);
    }
}

static uint64_t count_products(const struct check_case *test) {
    uint64_t products = (uint64_t)test->m * test->k * test->n * max_u64(test->slots, 1);
    for (int i = 0; i < 2 && test->operation == ANYMUL_MULTIPLY; i++) {
        products *= max_u64(test->matrices[i], 1) * max_u64(test->repeats[i], 1);
    }
    return products;
}

static void draw_shape(const struct planner *planner, const struct family *family,
                       struct check_case *test, uint64_t *random) {
    static const uint32_t granularities[ALIGNMENT_COUNT] = {TILE_COLUMNS, 8, 1};
    const struct kernel *kernel = &test->choice.kernel;
    const bool forced = kernel->tier != ANYMUL_TIER_ANY;
    const uint32_t step = forced ? anymul_get_kernel_k_step(&planner->capabilities, kernel) : 0;
    const uint64_t granularity =
        max_u64(granularities[family->alignment], anymul_type_describe(test->w.type).block_values);
    do {
        draw_matrices(test, family->batched, random);
        test->m = draw_size(random, forced ? count_tile_rows(&kernel->tiling) : 2 * PANEL_ROWS);
        test->n = draw_size(random, forced ? count_tile_tokens(&kernel->tiling) : 8);
        test->k = (uint32_t)round_up(draw_size(random, (uint32_t)max_u64(step, 256)), granularity);
    } while (count_products(test) > MAX_PRODUCTS);
}

static void draw_layout(struct operand_layout *layout, bool aligned, uint64_t *random) {
    const bool is_quantized = anymul_type_describe(layout->type).block_values > 1;
    const uint32_t unit = aligned && !is_quantized ? 8 : 1;
    layout->offset = unit * draw_random_below(random, 20);
    layout->padding = draw_one_in(random, 3) ? 0 : unit * draw_random_below(random, 8);
    layout->permuted = draw_one_in(random, 4);
    layout->transposed = !aligned && !is_quantized && draw_one_in(random, 3);
}

static void draw_layouts(const struct family *family, struct check_case *test, uint64_t *random) {
    const bool aligned = family->alignment != SINGLE_VALUES;
    if (test->w_is_view) {
        draw_layout(&test->w, aligned, random);
    }
    draw_layout(&test->x, aligned, random);
    draw_layout(&test->y, draw_one_in(random, 3), random);
    test->arrays.offset = draw_random_below(random, 70);
    test->arrays.padding = draw_random_below(random, 3);
}

static void draw_epilogue(struct check_case *test, uint64_t *random) {
    test->gated = !test->w_is_view && draw_one_in(random, 3);
    test->scale = draw_one_in(random, 2) ? 0 : (float)(4 * draw_random_fraction(random) - 2);
    test->has_scales = draw_one_in(random, 3);
    test->bias = (enum bias_kind)draw_random_below(random, 3);
    test->activation = (anymul_activation)draw_random_below(random, 4);
    test->combine = (anymul_combine)draw_random_below(random, 3);
}

/* Products stay normal f32, even when a gated epilogue multiplies two of them. */
static void draw_magnitudes(struct check_case *test, uint64_t *random) {
    static const enum value_pattern patterns[] = {VALUES_EARLY_OUTLIER, VALUES_LATE_OUTLIER,
                                                  VALUES_UNEVEN_ROWS};
    test->w_magnitude = ldexp(1, (int)draw_random_below(random, 17) - 8);
    if (test->x.type == ANYMUL_F16) {
        test->x_magnitude = ldexp(1, (int)draw_random_below(random, 25) - 14);
    } else if (draw_one_in(random, 2)) {
        test->values = DRAW_FROM(random, patterns);
    } else {
        test->x_magnitude = ldexp(1, (int)draw_random_below(random, 71) - 35);
    }
}

static void draw_limits(struct check_case *test, uint64_t *random) {
    struct limits *limits = &test->limits;
    if (draw_one_in(random, 3)) {
        const uint64_t min_scratch_bytes =
            8192 + (uint64_t)16 * test->k; /* 8 token rows of X in f16 */
        limits->max_binding_bytes =
            max_u64(anymul_get_binding_limit(test, draw_up_to(random, 8)), min_scratch_bytes);
    }
    if (draw_one_in(random, 3)) {
        /* One tile may need a workgroup for each split, or each pair of rows. */
        const uint32_t minimum = test->choice.splits + (test->w_is_view ? PANEL_ROWS / 2 : 1);
        limits->max_workgroups = minimum + draw_up_to(random, 6);
    }
    if (draw_one_in(random, 3)) {
        const uint64_t panel_products =
            (uint64_t)2 * PANEL_ROWS * test->k; /* of both gated tensors */
        limits->max_products =
            max_u64(count_products(test) / draw_up_to(random, 6), panel_products);
    }
}

static void draw_memory(struct check_case *test, uint64_t *random) {
    test->operand_location = (enum operand_location)draw_random_below(random, 3);
    test->limits.exclusive_buffers = draw_one_in(random, 4);
    test->own_scratch = test->operand_location != IN_HOST_MEMORY && draw_one_in(random, 8);
    test->own_memory = !test->w_is_view && draw_one_in(random, 8);
    test->deferred_upload = !test->w_is_view && draw_one_in(random, 8);
}

static struct check_case draw_case(const struct planner *planner, const struct family *family,
                                   uint64_t random_state) {
    uint64_t *random = &random_state;
    struct check_case test = family->base;
    draw_shape(planner, family, &test, random);
    draw_layouts(family, &test, random);
    draw_memory(&test, random);
    const bool multiplies = test.operation != ANYMUL_GET_ROWS;
    if (multiplies && draw_one_in(random, 3)) {
        test.choice.splits = draw_up_to(random, 9);
    }
    if (multiplies && draw_one_in(random, 2)) {
        draw_epilogue(&test, random);
    }
    if (draw_one_in(random, 3)) {
        draw_magnitudes(&test, random);
    }
    if (draw_one_in(random, 3)) {
        draw_limits(&test, random);
    }
    return test;
}

void anymul_list_random(const struct planner *planner, uint32_t count, uint32_t seed,
                        struct case_list *list) {
    uint64_t family_seeds = seed;
    uint64_t case_seeds = ~family_seeds;
    struct family family = {0};
    uint64_t family_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (family_count * family_count <= (uint64_t)4 * i) {
            family_count++;
            family = draw_family(planner, draw_random_bits(&family_seeds));
            family.base.group = "random";
            family.base.family = list->family_count++;
            family.base.seed = seed;
        }
        anymul_append_case(list, draw_case(planner, &family, draw_random_bits(&case_seeds)));
    }
}
