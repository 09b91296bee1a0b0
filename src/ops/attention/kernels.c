#include "ops/attention/kernels.h"

#include "core/arithmetic.h"
#include "ops/attention/reference.h"

#define WRITTEN_SLOTS (1 << ATTENTION_Y | 1 << ATTENTION_LOG_SUMS)
#define SCALAR_SLOTS (1 << ATTENTION_MASK | 1 << ATTENTION_SINKS | 1 << ATTENTION_LOG_SUMS)

static const struct shader vector_shader = {
    PORTABLE_SHADER(attention_vector, sizeof(struct attention_constants) / sizeof(uint32_t),
                    struct attention_parameters),
    .written_slots = WRITTEN_SLOTS, .scalar_slots = SCALAR_SLOTS | 1 << ATTENTION_Q};

static const struct shader matrix_shader = {
    PORTABLE_SHADER(attention_matrix, sizeof(struct attention_kernel_constants) / sizeof(uint32_t),
                    struct attention_parameters),
    .written_slots = WRITTEN_SLOTS, .scalar_slots = SCALAR_SLOTS, .needs_full_subgroups = true};

/* ---- The f32 kernel ------------------------------------------------------------------------- */

/* Its tile of Q is at most four rows of the largest head, and an invocation has 32 of its sums. */
static struct attention_kernel select_vector_kernel(struct attention_constants constants,
                                                    uint64_t row_count) {
    constants.tile_keys = VECTOR_TILE_KEYS;
    constants.tile_rows = 16;
    while (constants.tile_rows > 4 &&
           (constants.tile_rows / 2 >= row_count ||
            constants.tile_rows * constants.key_size > 4 * MAX_HEAD_SIZE ||
            constants.tile_rows * constants.value_size > 32 * VECTOR_THREADS)) {
        constants.tile_rows /= 2;
    }
    return (struct attention_kernel){&vector_shader, VECTOR_THREADS, 4, {.common = constants}};
}

/* ---- The matrix kernel ---------------------------------------------------------------------- */

enum {
    MIN_WARPS = 4, /* that keep enough loads in flight */
    MAX_WARPS = 8,
    MAX_WARP_COLUMNS = 128, /* whose sums fit in registers */
    MAX_TILE_KEYS = 64,
    MAX_WARP_PREFETCH = 2048, /* elements of K and V; more would spill registers */
};

/* The matrix kernel loads 16 bytes at a time, except from blocks. */
static bool has_aligned_rows(const anymul_tensor_view *cache) {
    uint64_t address_bits = cache->offset_bytes;
    for (int i = 1; i < MAX_DIMENSIONS; i++) {
        address_bits |= cache->sizes[i] > 1 ? cache->stride_bytes[i] : 0;
    }
    return anymul_type_describe(cache->type).block_values > 1 ||
           (cache->stride_bytes[0] == sizeof(uint16_t) && address_bits % 16 == 0);
}

/* A software device's matrix units are far slower than its f32 arithmetic. */
static bool prefers_matrices(const struct planner *planner, const anymul_attention_desc *desc) {
    const anymul_tier forced = planner->forced.kernel.tier;
    return has_attention_matrices(&planner->capabilities) &&
           (forced == ANYMUL_TIER_ANY ? planner->capabilities.kind != ANYMUL_DEVICE_SOFTWARE
                                      : forced == ANYMUL_TIER_DIRECT) &&
           may_round_to_f16(desc) && has_aligned_rows(&desc->k) && has_aligned_rows(&desc->v);
}

/* Completes the kernel for a tiling, and says if it fits. */
static bool set_matrix_tiling(const struct capabilities *capabilities, uint32_t row_warps,
                              uint32_t tile_keys, struct attention_kernel *kernel) {
    struct attention_constants *common = &kernel->constants.common;
    struct attention_matrix_constants *matrix = &kernel->constants.matrix;
    const struct matrix_unit *unit = &kernel->constants.unit;
    const uint32_t warp_count = row_warps * matrix->column_warps;
    kernel->threads = warp_count * matrix->lanes;
    common->tile_rows = row_warps * unit->rows;
    common->tile_keys = tile_keys;

    /* An odd stride puts the rows of a matrix in different banks. */
    matrix->k_stride = (uint32_t)round_up(common->key_size, unit->k) / 8 | 1;
    matrix->v_stride =
        (uint32_t)round_up(common->value_size, (uint64_t)matrix->column_warps * unit->tokens) / 8 |
        1;
    matrix->shared_vec4s =
        (uint32_t)max_u64((uint64_t)(matrix->k_stride + matrix->v_stride) * tile_keys,
                          max_u64((uint64_t)matrix->k_stride * common->tile_rows,
                                  (uint64_t)warp_count * unit->rows * (OUTPUT_COLUMNS / 4 + 1)));
    /* The shader's other arrays, for each row, key and tile of keys. */
    const uint32_t other_words =
        6 * common->tile_rows + 2 * tile_keys + MAX_SPLIT_KEYS / 16 / tile_keys;
    const uint32_t tile_elements = tile_keys * (common->key_size + common->value_size);
    return (tile_elements <= warp_count * MAX_WARP_PREFETCH || tile_keys == unit->k) &&
           kernel->threads <= capabilities->max_threads &&
           16 * matrix->shared_vec4s + 4 * other_words <= capabilities->max_shared_bytes;
}

static bool select_matrix_kernel(const struct capabilities *capabilities,
                                 struct attention_constants constants, uint64_t row_count,
                                 struct attention_kernel *kernel) {
    const struct matrix_unit *unit = &capabilities->direct;
    *kernel = (struct attention_kernel){
        .shader = &matrix_shader,
        .constants = {
            .common = constants, .matrix = {.lanes = capabilities->subgroup_size}, .unit = *unit}};
    uint32_t min_column_warps = 1;
    while (min_column_warps * MAX_WARP_COLUMNS < constants.value_size) {
        min_column_warps *= 2;
    }
    uint32_t row_warps = 1;
    while (row_warps * min_column_warps < MAX_WARPS &&
           (uint64_t)row_warps * unit->rows < row_count) {
        row_warps *= 2;
    }
    const uint32_t max_tile_keys = constants.rolls_loops ? 2 * unit->k : MAX_TILE_KEYS;
    for (; row_warps > 0; row_warps /= 2) {
        const uint32_t column_warps = (uint32_t)max_u64(min_column_warps, MIN_WARPS / row_warps);
        kernel->constants.matrix.column_warps = column_warps;
        /* With few rows, more splits cost little scratch, and even out the cores' work. */
        kernel->workgroups_per_core =
            (row_warps > 1 ? 1 : 2) * MAX_WARPS / (row_warps * column_warps);
        for (uint32_t tile_keys = max_tile_keys; tile_keys >= unit->k; tile_keys /= 2) {
            if (set_matrix_tiling(capabilities, row_warps, tile_keys, kernel)) {
                return true;
            }
        }
    }
    return false;
}

/* ---- Selection ------------------------------------------------------------------------------ */

struct attention_kernel anymul_select_attention_kernel(const struct planner *planner,
                                                       const anymul_attention_desc *desc,
                                                       uint64_t row_count) {
    const struct attention_constants constants = {.key_size = desc->k.sizes[0],
                                                  .value_size = desc->v.sizes[0],
                                                  .has_soft_cap = desc->soft_cap != 0,
                                                  .rolls_loops = planner->capabilities.kind ==
                                                                 ANYMUL_DEVICE_SOFTWARE};
    struct attention_kernel kernel;
    return prefers_matrices(planner, desc) &&
                   select_matrix_kernel(&planner->capabilities, constants, row_count, &kernel)
               ? kernel
               : select_vector_kernel(constants, row_count);
}

uint32_t anymul_select_split_keys(const struct planner *planner,
                                  const struct attention_kernel *kernel, uint64_t tile_count,
                                  uint32_t key_count) {
    const uint64_t filling_splits =
        (uint64_t)planner->capabilities.cores * kernel->workgroups_per_core / tile_count;
    const uint64_t split_count =
        max_u64(planner->forced.splits ? planner->forced.splits : filling_splits,
                divide_up(key_count, MAX_SPLIT_KEYS));
    return (uint32_t)round_up(divide_up(key_count, split_count),
                              kernel->constants.common.tile_keys);
}
