/* What each kernel requires of a device, and how the table's rows shrink to fit one. */
#include "ops/matmul/kernels.h"

#include "core/arithmetic.h"
#include "ops/matmul/kernel_table.h"
#include "weights/pack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    VECTOR_WARP_THREADS = 32,
    TILE_FRAGMENTS = TILE_COLUMNS / FRAGMENT_COLUMNS,
    MIN_MATRIX_TOKENS = 8,
    VEC4_BYTES = 16,
    VEC4_FLOATS = 4,
    /* The epilogue takes more passes rather than more memory than this, so that several workgroups
     * fit one core. */
    MAX_EPILOGUE_VEC4S = 1536,
    /* Copies of larger ones slow some kernels with many small workgroups by a quarter or more. */
    MAX_SHARED_TABLE_BYTES = 2048,
};

const char *anymul_tier_name(anymul_tier tier) {
    static const char *const names[] = {"any", "vector", "tiled", "staged", "direct"};
    return (size_t)tier < COUNT_OF(names) ? names[tier] : "unknown";
}

/* ---- Resources ------------------------------------------------------------------------------ */

static struct matrix_unit get_matrix_unit(const struct capabilities *capabilities,
                                          anymul_tier tier) {
    return tier == ANYMUL_TIER_DIRECT   ? capabilities->direct
           : tier == ANYMUL_TIER_STAGED ? capabilities->staged
                                        : (struct matrix_unit){0};
}

static uint32_t count_warp_tile_threads(const struct capabilities *capabilities, anymul_tier tier) {
    return tier == ANYMUL_TIER_VECTOR  ? VECTOR_WARP_THREADS
           : tier == ANYMUL_TIER_TILED ? 1
                                       : capabilities->subgroup_size;
}

uint32_t anymul_count_kernel_threads(const struct capabilities *capabilities,
                                     const struct kernel *kernel) {
    const struct tiling *t = &kernel->tiling;
    return count_warp_tile_threads(capabilities, kernel->tier) * t->warp_tiles_m * t->warp_tiles_n *
           t->warp_tiles_k;
}

/* A warp tile's rows and tokens come in multiples of these. */
static uint32_t get_row_granularity(const struct capabilities *capabilities, anymul_tier tier) {
    const struct matrix_unit unit = get_matrix_unit(capabilities, tier);
    return tier == ANYMUL_TIER_TILED
               ? VEC4_FLOATS
               : (uint32_t)max_u64(PANEL_ROWS, max_u64(unit.rows, 2ULL * unit.row_lanes));
}

static uint32_t get_token_granularity(const struct capabilities *capabilities, anymul_tier tier) {
    return (uint32_t)max_u64(get_matrix_unit(capabilities, tier).tokens, 1);
}

uint32_t anymul_count_kernel_phases(const struct capabilities *capabilities,
                                    const struct kernel *kernel) {
    return (uint32_t)divide_up(get_token_granularity(capabilities, kernel->tier),
                               kernel->tiling.warp_tile_tokens);
}

uint32_t anymul_get_kernel_k_step(const struct capabilities *capabilities,
                                  const struct kernel *kernel) {
    const struct tiling *tiling = &kernel->tiling;
    switch (kernel->tier) {
    case ANYMUL_TIER_TILED: return tiling->depth * FRAGMENT_COLUMNS;
    case ANYMUL_TIER_DIRECT:
        return tiling->depth * tiling->warp_tiles_k * capabilities->direct.k_lanes *
               FRAGMENT_COLUMNS;
    default: return tiling->depth * tiling->warp_tiles_k * TILE_COLUMNS;
    }
}

uint32_t anymul_get_min_splits(const struct kernel *kernel, uint32_t k) {
    const uint64_t accumulator_count =
        kernel->tiling.warp_tiles_k * (kernel->tier == ANYMUL_TIER_VECTOR ? TILE_FRAGMENTS : 1ULL);
    const uint64_t max_terms =
        kernel->tier >= ANYMUL_TIER_STAGED ? MAX_MATRIX_SUM_TERMS : MAX_F32_SUM_TERMS;
    return (uint32_t)max_u64(divide_up(k, accumulator_count * max_terms), 1);
}

/* These three mirror the shaders' use of workgroup memory. */
static uint32_t count_stage_vec4s(const struct capabilities *capabilities,
                                  const struct kernel *kernel) {
    const struct tiling *tiling = &kernel->tiling;
    const uint32_t token_rows = count_tile_rows(tiling) + count_tile_tokens(tiling);
    const uint32_t step = anymul_get_kernel_k_step(capabilities, kernel);
    if (kernel->tier == ANYMUL_TIER_TILED) {
        return token_rows * step / 4;
    }
    if (kernel->tier == ANYMUL_TIER_STAGED) {
        return token_rows * (TILE_COLUMNS / 8 + 1);
    }
    return tiling->x_source == X_SHARED
               ? 2 * count_tile_tokens(tiling) *
                     (uint32_t)round_up(step / tiling->depth, TILE_COLUMNS) / 8
               : 0;
}

static uint32_t count_epilogue_vec4s(const struct capabilities *capabilities,
                                     const struct kernel *kernel, uint32_t pass_tokens) {
    const struct tiling *tiling = &kernel->tiling;
    const uint32_t warp_tile_partials = kernel->tier == ANYMUL_TIER_VECTOR
                                            ? TILE_FRAGMENTS
                                            : anymul_count_kernel_phases(capabilities, kernel);
    return tiling->warp_tiles_k * warp_tile_partials * tiling->warp_tiles_n * pass_tokens *
           (count_tile_rows(tiling) + SUMS_PADDING) / 4;
}

static uint32_t count_offset_and_exponent_bytes(const struct kernel *kernel) {
    const struct tiling *tiling = &kernel->tiling;
    const uint32_t exponents =
        tiling->x_source == X_RAW ? 3 : count_tile_tokens(tiling) + count_tile_rows(tiling);
    const uint32_t padding = 3 * VEC4_BYTES;
    return (count_tile_tokens(tiling) + exponents) * (uint32_t)sizeof(uint32_t) + padding;
}

struct matmul_variant anymul_get_kernel_variant(const struct capabilities *capabilities,
                                                const struct kernel *kernel) {
    const struct tiling *tiling = &kernel->tiling;
    const uint32_t stage = count_stage_vec4s(capabilities, kernel);
    const uint32_t available =
        (capabilities->max_shared_bytes - count_offset_and_exponent_bytes(kernel)) / VEC4_BYTES;
    const uint64_t budget = max_u64(stage, min_u64(available, MAX_EPILOGUE_VEC4S));
    const uint32_t unit = get_token_granularity(capabilities, kernel->tier);
    uint32_t pass_tokens = tiling->warp_tile_tokens;
    while (pass_tokens > unit &&
           (count_epilogue_vec4s(capabilities, kernel, pass_tokens) > budget ||
            tiling->warp_tile_tokens % pass_tokens != 0)) {
        pass_tokens -= unit;
    }
    return (struct matmul_variant){
        .shader = SHADER_VECTOR + (kernel->tier - ANYMUL_TIER_VECTOR),
        .tiling = *tiling,
        .matrix = get_matrix_unit(capabilities, kernel->tier),
        .threads = anymul_count_kernel_threads(capabilities, kernel),
        .shared_vec4s =
            (uint32_t)max_u64(stage, count_epilogue_vec4s(capabilities, kernel, pass_tokens)),
        .pass_tokens = pass_tokens,
        .rolls_loops =
            kernel->tier >= ANYMUL_TIER_STAGED && capabilities->kind == ANYMUL_DEVICE_SOFTWARE,
    };
}

/* ---- Fitting -------------------------------------------------------------------------------- */

static bool is_power_of_two(uint32_t value) {
    return (value & (value - 1)) == 0;
}

/* The preconditions of each shader. */
static bool is_well_formed(const struct capabilities *capabilities, const struct kernel *kernel) {
    const struct tiling *t = &kernel->tiling;
    const uint32_t sizes[] = {t->warp_tiles_m,   t->warp_tiles_n,     t->warp_tiles_k,
                              t->warp_tile_rows, t->warp_tile_tokens, t->depth};
    static const uint32_t limits[] = {64, 64, 32, 256, 256, 8};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] == 0 || sizes[i] > limits[i]) {
            return false;
        }
    }
    const uint32_t phases = anymul_count_kernel_phases(capabilities, kernel);
    if (t->warp_tile_rows % get_row_granularity(capabilities, kernel->tier) != 0 ||
        t->warp_tile_tokens * phases % get_token_granularity(capabilities, kernel->tier) != 0 ||
        count_tile_rows(t) % PANEL_ROWS != 0 || t->depth % phases != 0 ||
        (phases > 1 && (t->x_source != X_RAW || t->warp_tiles_n > 1))) {
        return false;
    }
    switch (kernel->tier) {
    case ANYMUL_TIER_VECTOR: return t->warp_tiles_n == 1 && t->x_source == X_RAW;
    case ANYMUL_TIER_TILED:
        return t->warp_tiles_k == 1 && TILE_FRAGMENTS % t->depth == 0 &&
               t->warp_tile_tokens % VEC4_FLOATS == 0 && t->x_source == X_RAW;
    case ANYMUL_TIER_STAGED:
        return t->warp_tiles_k == 1 && t->depth == 1 && t->x_source == X_CONVERTED;
    case ANYMUL_TIER_DIRECT: return t->x_source != X_SHARED || is_power_of_two(t->warp_tiles_k);
    default: return false;
    }
}

static bool has_registers(const struct capabilities *capabilities, const struct kernel *kernel) {
    const struct tiling *t = &kernel->tiling;
    const uint32_t sharing_threads = kernel->tier == ANYMUL_TIER_VECTOR
                                         ? PANEL_ROWS / 2
                                         : count_warp_tile_threads(capabilities, kernel->tier);
    const uint32_t limit = capabilities->kind == ANYMUL_DEVICE_SOFTWARE   ? 32
                           : capabilities->kind == ANYMUL_DEVICE_DISCRETE ? 128
                                                                          : 64;
    return t->warp_tile_rows * t->warp_tile_tokens <= limit * sharing_threads;
}

static uint64_t count_shared_bytes(const struct kernel *kernel,
                                   const struct matmul_variant *variant) {
    return (uint64_t)variant->shared_vec4s * VEC4_BYTES + count_offset_and_exponent_bytes(kernel);
}

bool anymul_kernel_fits(const struct capabilities *capabilities, const struct kernel *kernel) {
    if (kernel->tier > capabilities->best_tier || !is_well_formed(capabilities, kernel) ||
        !has_registers(capabilities, kernel)) {
        return false;
    }
    const struct matmul_variant variant = anymul_get_kernel_variant(capabilities, kernel);
    return variant.threads <= capabilities->max_threads &&
           count_shared_bytes(kernel, &variant) <= capabilities->max_shared_bytes;
}

/* The tiled kernel looks up too seldom to gain, and a table of one entry stays in registers. */
bool anymul_kernel_shares_table(const struct capabilities *capabilities,
                                const struct kernel *kernel, const struct matmul_variant *variant) {
    const uint64_t table_bytes = anymul_count_table_words(&variant->layout) * sizeof(uint32_t);
    return capabilities->backend == ANYMUL_BACKEND_VULKAN && kernel->tier != ANYMUL_TIER_TILED &&
           variant->layout.code_kind == CODE_TABLE && variant->layout.code_bits > 0 &&
           table_bytes <= MAX_SHARED_TABLE_BYTES &&
           count_shared_bytes(kernel, variant) + table_bytes <= capabilities->max_shared_bytes;
}

static bool halve_size(uint32_t *size, uint32_t unit) {
    const uint32_t before = *size;
    *size = (uint32_t)round_up(divide_up(before, 2), unit);
    return *size < before;
}

/* Halves the size that costs least speed. False if every size is at its minimum. */
static bool shrink_kernel(const struct capabilities *capabilities, struct kernel *kernel) {
    struct tiling *t = &kernel->tiling;
    const uint32_t rows = get_row_granularity(capabilities, kernel->tier);
    const uint32_t tokens = get_token_granularity(capabilities, kernel->tier);
    if (has_registers(capabilities, kernel)) {
        const bool is_tiled = kernel->tier == ANYMUL_TIER_TILED;
        if ((is_tiled && halve_size(&t->depth, 1)) || halve_size(&t->warp_tiles_k, 1) ||
            halve_size(&t->warp_tiles_n, 1) ||
            halve_size(&t->warp_tiles_m, is_tiled ? PANEL_ROWS / 2 : 1)) {
            return true;
        }
    }
    return (t->warp_tile_tokens >= t->warp_tile_rows && halve_size(&t->warp_tile_tokens, tokens)) ||
           halve_size(&t->warp_tile_rows, rows) || halve_size(&t->warp_tile_tokens, tokens);
}

static bool fit_kernel(const struct capabilities *capabilities, struct kernel *kernel) {
    struct tiling *t = &kernel->tiling;
    const uint32_t tokens = get_token_granularity(capabilities, kernel->tier);
    const bool has_phases =
        kernel->tier == ANYMUL_TIER_DIRECT && t->warp_tile_tokens < MIN_MATRIX_TOKENS;
    /* A software device gains nothing by loading ahead, and its compile time grows with the square
     * of the loads in a shader. */
    if (capabilities->kind == ANYMUL_DEVICE_SOFTWARE && kernel->tier == ANYMUL_TIER_DIRECT) {
        t->warp_tile_rows = PANEL_ROWS;
        t->warp_tile_tokens = t->x_source == X_SHARED ? t->warp_tile_tokens : 1;
        t->depth = t->x_source == X_SHARED || has_phases ? t->depth : 1;
    }
    t->warp_tile_rows =
        (uint32_t)round_up(t->warp_tile_rows, get_row_granularity(capabilities, kernel->tier));
    t->warp_tile_tokens =
        (uint32_t)round_up(t->warp_tile_tokens, has_phases ? tokens / t->depth : tokens);
    while (!anymul_kernel_fits(capabilities, kernel)) {
        if (!shrink_kernel(capabilities, kernel)) {
            return false;
        }
    }
    return true;
}

static bool is_listed(const struct kernel_list *list, const struct kernel *kernel) {
    for (uint32_t i = 0; i < list->count; i++) {
        if (is_same_kernel(&list->kernels[i], kernel)) {
            return true;
        }
    }
    return false;
}

/* A shrunk kernel compiles to other code than its row, and at times to that of another row. */
static float get_correction(const struct kernel *kernel) {
    const struct kernel_row *row = anymul_kernel_table;
    while (row->kernel.tier && !is_same_kernel(&row->kernel, kernel)) {
        row++;
    }
    return row->correction;
}

void anymul_list_kernels(const struct capabilities *capabilities, struct kernel_list *list) {
    list->count = 0;
    const uint32_t traits[] = {capabilities->kind, capabilities->cores, capabilities->subgroup_size,
                               capabilities->direct.k_lanes};
    for (const struct kernel_row *row = anymul_kernel_table; row->kernel.tier; row++) {
        struct kernel kernel = row->kernel;
        if (kernel.tier <= capabilities->best_tier && fit_kernel(capabilities, &kernel) &&
            !is_listed(list, &kernel)) {
            list->corrections[list->count] = get_correction(&kernel);
            list->kernels[list->count++] = kernel;
        }
    }
    list->hash = hash_words(list->kernels, list->count * sizeof *list->kernels) +
                 3 * hash_words(traits, sizeof traits);
}

/* ---- Names ---------------------------------------------------------------------------------- */

static const char *const source_names[] = {"raw", "prepared", "shared"};

void anymul_format_kernel_name(const struct kernel *kernel, char name[KERNEL_NAME_BYTES]) {
    const struct tiling *t = &kernel->tiling;
    (void)snprintf(name, KERNEL_NAME_BYTES, "%s-%ux%ux%u-%ux%u-d%u-%s",
                   anymul_tier_name(kernel->tier), t->warp_tiles_m, t->warp_tiles_n,
                   t->warp_tiles_k, t->warp_tile_rows, t->warp_tile_tokens, t->depth,
                   source_names[t->x_source]);
}

/* Takes the six numbers, and then whichever tier and source give the same name back. */
bool anymul_parse_kernel_name(const char *name, struct kernel *kernel) {
    struct tiling *t = &kernel->tiling;
    uint32_t *const numbers[] = {&t->warp_tiles_m,   &t->warp_tiles_n,     &t->warp_tiles_k,
                                 &t->warp_tile_rows, &t->warp_tile_tokens, &t->depth};
    const char *rest = name;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end = NULL;
        *numbers[i] = (uint32_t)strtoul(rest + strcspn(rest, "0123456789"), &end, 10);
        rest = end;
    }
    for (kernel->tier = ANYMUL_TIER_VECTOR; kernel->tier <= ANYMUL_TIER_DIRECT; kernel->tier++) {
        for (t->x_source = X_RAW; t->x_source <= X_SHARED; t->x_source++) {
            char candidate[KERNEL_NAME_BYTES];
            anymul_format_kernel_name(kernel, candidate);
            if (strcmp(candidate, name) == 0) {
                return true;
            }
        }
    }
    return false;
}
