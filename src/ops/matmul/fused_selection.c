/* The candidates are the listed kernels for one token, with their warp tiles rearranged where a
 * grouping needs several along m. Each warp tile runs the same main loop as in the listed kernel.
 * k is never split, since the epilogue needs whole sums. */
#include "ops/matmul/fused_selection.h"

#include "core/arithmetic.h"
#include "ops/matmul/selection.h"
#include "ops/rope/angles.h"
#include "weights/pack.h"
#include "weights/shards.h"

#include <math.h>

enum { VEC4_BYTES = 16, VEC4_FLOATS = 4 };

/* For a core to read one column of x and of the norm's weight from its cache, and to store their
 * product: 12 bytes at 128 a cycle. An estimate, not a fit. */
static const float NORM_COLUMN_US = 5.2e-5F;

struct search {
    const struct capabilities *capabilities;
    const struct fused_desc *fused;
    struct workload workload; /* all rows as one matrix */
    uint32_t warp_tiles_m;    /* that the grouping requires, or 0 */
    struct matmul_variant best;
    float best_time;
};

uint32_t anymul_count_fused_rows(const struct fused_product *product) {
    return product->weights->m * (product->weights->gated ? 2 : 1);
}

bool anymul_has_neox_rope(const struct fused_desc *fused) {
    return fused->rope.mode == ANYMUL_ROPE_NEOX;
}

uint32_t anymul_count_norm_vec4s(const struct fused_desc *fused) {
    return fused->has_norm ? (uint32_t)round_up(fused->x.sizes[0], TILE_COLUMNS) / VEC4_FLOATS : 0;
}

/* F32 weights by f32 activations never pass through f16. */
static bool is_one_token_kernel(const struct search *search, const struct kernel *kernel) {
    bool has_f32 = false;
    for (uint32_t i = 0; i < search->fused->product_count; i++) {
        has_f32 |= search->fused->products[i].weights->format->type == ANYMUL_F32;
    }
    return kernel->tier == ANYMUL_TIER_VECTOR
               ? kernel->tiling.warp_tile_tokens == 1
               : kernel->tier == ANYMUL_TIER_DIRECT && !has_f32 &&
                     kernel->tiling.x_source == X_RAW &&
                     kernel->tiling.warp_tile_tokens <= search->capabilities->direct.tokens;
}

static bool has_one_format(const struct fused_desc *fused) {
    bool is_same = true;
    for (uint32_t i = 1; i < fused->product_count; i++) {
        is_same &= fused->products[i].weights->format == fused->products[0].weights->format;
    }
    return is_same;
}

/* Mirrors the shaders' use of workgroup memory. False if that exceeds the device's. */
static bool make_variant(const struct search *search, const struct kernel *kernel,
                         struct matmul_variant *variant) {
    const struct capabilities *capabilities = search->capabilities;
    const uint32_t norm_vec4s = anymul_count_norm_vec4s(search->fused);
    *variant = anymul_get_kernel_variant(capabilities, kernel);
    variant->layout = search->fused->products[0].weights->format->layout;
    uint64_t bytes = (variant->threads + NORM_SUBTOTALS + 2ULL * count_tile_rows(&kernel->tiling)) *
                         sizeof(float) +
                     8ULL * VEC4_BYTES; /* for padding */
    if (capabilities->backend == ANYMUL_BACKEND_VULKAN) {
        variant->shared_vec4s = (uint32_t)max_u64(variant->shared_vec4s, norm_vec4s);
    } else {
        bytes += (uint64_t)norm_vec4s * VEC4_BYTES;
    }
    bytes += (uint64_t)variant->shared_vec4s * VEC4_BYTES;
    variant->shares_table = has_one_format(search->fused) &&
                            anymul_kernel_shares_table(capabilities, kernel, variant) &&
                            bytes + anymul_count_table_words(&variant->layout) * sizeof(uint32_t) <=
                                capabilities->max_shared_bytes;
    return bytes <= capabilities->max_shared_bytes;
}

/* Each type's time for all rows, weighted by its share of them. */
static float estimate_microseconds(const struct search *search, const struct kernel *kernel) {
    const struct fused_desc *fused = search->fused;
    const struct choice choice = {*kernel, 1, false};
    struct workload workload = search->workload;
    float weighted_time = 0;
    float row_count = 0;
    for (uint32_t i = 0; i < fused->product_count; i++) {
        const float rows = (float)anymul_count_fused_rows(&fused->products[i]);
        workload.format = fused->products[i].weights->format;
        weighted_time +=
            rows * anymul_estimate_microseconds(search->capabilities, &workload, &choice);
        row_count += rows;
    }
    const float workgroups_per_core =
        ceilf(anymul_count_workgroups(&workload, &choice) / (float)search->capabilities->cores);
    return weighted_time / row_count +
           (fused->has_norm ? workgroups_per_core * (float)workload.k * NORM_COLUMN_US : 0);
}

static void consider_kernel(struct search *search, const struct kernel *kernel, float factor) {
    const struct fused_desc *fused = search->fused;
    struct matmul_variant variant;
    if (!anymul_kernel_fits(search->capabilities, kernel) ||
        anymul_get_min_splits(kernel, search->workload.k) > 1 ||
        (anymul_has_neox_rope(fused) &&
         get_rotated_count(&fused->rope) / 2 % kernel->tiling.warp_tile_rows != 0) ||
        !make_variant(search, kernel, &variant)) {
        return;
    }
    const float time = factor * estimate_microseconds(search, kernel);
    if (time < search->best_time) {
        search->best = variant;
        search->best_time = time;
    }
}

/* With as many warp tiles as the listed kernel has, or twice as many. */
static void consider_arrangements(struct search *search, const struct kernel *listed,
                                  float factor) {
    const struct tiling *tiling = &listed->tiling;
    if (!is_one_token_kernel(search, listed)) {
        return;
    }
    struct kernel kernel = *listed;
    for (uint32_t multiple = 1; multiple <= (search->warp_tiles_m ? 2 : 1); multiple++) {
        if (search->warp_tiles_m) {
            const uint32_t warp_tiles = multiple * tiling->warp_tiles_m * tiling->warp_tiles_k;
            kernel.tiling.warp_tiles_m = search->warp_tiles_m;
            kernel.tiling.warp_tiles_k = (uint32_t)max_u64(warp_tiles / search->warp_tiles_m, 1);
        }
        consider_kernel(search, &kernel, factor);
    }
}

static struct workload get_workload(const struct fused_desc *fused) {
    uint64_t rows = 0;
    for (uint32_t i = 0; i < fused->product_count; i++) {
        rows += anymul_count_fused_rows(&fused->products[i]) * max_u64(fused->ids.sizes[0], 1);
    }
    return (struct workload){.format = fused->products[0].weights->format,
                             .rows = (uint32_t)min_u64(rows, UINT32_MAX),
                             .k = fused->x.sizes[0],
                             .matrices = 1,
                             .token_rows = 1,
                             .x_bytes = sizeof(float)};
}

bool anymul_select_fused_variant(const struct planner *planner, const struct fused_desc *fused,
                                 struct matmul_variant *variant) {
    const struct kernel_list *list = &planner->kernels;
    struct search search = {
        .capabilities = &planner->capabilities,
        .fused = fused,
        .workload = get_workload(fused),
        .warp_tiles_m = fused->grouping == GROUPING_EXPERT_SUM ? fused->ids.sizes[0]
                        : fused->grouping == GROUPING_GLU || anymul_has_neox_rope(fused) ? 2
                                                                                         : 0,
        .best_time = INFINITY,
    };
    struct choice override;
    if (anymul_find_kernel_override(planner, &search.workload, &override)) {
        consider_arrangements(&search, &override.kernel, 1);
    }
    const bool is_overridden = isfinite(search.best_time);
    for (uint32_t i = 0; i < list->count && !is_overridden; i++) {
        if (list->kernels[i].tier <= anymul_get_fastest_tier(&planner->capabilities)) {
            consider_arrangements(&search, &list->kernels[i], 1 + list->corrections[i] / 100);
        }
    }
    *variant = search.best;
    return isfinite(search.best_time);
}
