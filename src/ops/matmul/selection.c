/* Estimates each kernel that could suit a workload, with and without splitting k, and takes the
 * fastest. */
#include "ops/matmul/selection.h"

#include "core/arithmetic.h"

#include <math.h>

enum { MAX_SPLITS = 32, FEW_TOKENS = 16, MAX_VECTOR_TOKENS = 160 };

struct search {
    const struct capabilities *capabilities;
    const struct workload *workload;
    struct choice best;
    float best_time;
};

/* What the error bound allows: F32 by f32 never passes through f16. */
static anymul_tier get_highest_tier(const struct workload *workload) {
    const bool needs_f32 = workload->format->type == ANYMUL_F32 && workload->x_bytes == 4;
    return workload->k == 0 ? ANYMUL_TIER_VECTOR
           : needs_f32      ? ANYMUL_TIER_TILED
                            : ANYMUL_TIER_DIRECT;
}

static void consider_choice(struct search *search, const struct choice *choice, float factor) {
    const float time =
        factor * anymul_estimate_microseconds(search->capabilities, search->workload, choice);
    if (time < search->best_time) {
        search->best = *choice;
        search->best_time = time;
    }
}

/* Splits that fill the cores once, twice, four and eight times over. */
static void consider_splits(struct search *search, struct choice choice, float factor) {
    consider_choice(search, &choice, factor);
    const float splits_per_wave =
        (float)search->capabilities->cores / anymul_count_workgroups(search->workload, &choice);
    const uint32_t iterations =
        search->workload->k / anymul_get_kernel_k_step(search->capabilities, &choice.kernel);
    for (int waves = 1; waves <= 8; waves *= 2) {
        const uint32_t splits = (uint32_t)min_u64((uint32_t)(splits_per_wave * (float)waves),
                                                  min_u64(iterations, MAX_SPLITS));
        if (splits > choice.splits) {
            choice.splits = splits;
            consider_choice(search, &choice, factor);
        }
    }
}

/* Skips the estimates of tiles that are far too wide or too narrow. */
static bool is_candidate(const struct kernel *kernel, uint32_t tokens) {
    const uint64_t width = count_tile_tokens(&kernel->tiling);
    if (kernel->tier == ANYMUL_TIER_VECTOR) {
        return tokens <= MAX_VECTOR_TOKENS && width < 2ULL * tokens;
    }
    return width <= max_u64(2ULL * tokens, FEW_TOKENS) &&
           (16 * width >= tokens || width >= 2ULL * FEW_TOKENS);
}

static void consider_kernels(struct search *search, const struct kernel_list *list,
                             anymul_tier tier, bool sorted, bool considers_all) {
    const struct workload *workload = search->workload;
    const uint32_t tokens = workload->has_experts && !sorted
                                ? 1
                                : (uint32_t)divide_up(workload->token_rows, workload->matrices);
    for (uint32_t i = 0; i < list->count; i++) {
        const struct kernel *kernel = &list->kernels[i];
        if ((kernel->tier == ANYMUL_TIER_VECTOR || kernel->tier == tier) &&
            (considers_all || is_candidate(kernel, tokens))) {
            const float factor = 1 + list->corrections[i] / 100;
            const uint32_t splits = anymul_get_min_splits(kernel, workload->k);
            consider_splits(search, (struct choice){*kernel, splits, sorted}, factor);
        }
    }
}

/* What was measured for the workload, or a choice of ANYMUL_TIER_ANY. */
static struct choice find_tuned_choice(const struct planner *planner,
                                       const struct workload *workload) {
    if (workload->is_view || workload->has_experts || workload->matrices != 1 ||
        workload->x_bytes != sizeof(float)) {
        return (struct choice){0};
    }
    const struct tuning_entry key = {workload->format->type, workload->rows, workload->k,
                                     .first_n = workload->token_rows,
                                     .last_n = workload->token_rows};
    const struct tuning_entry *entry = find_tuning_entry(&planner->tuning, &key, &(uint32_t){0});
    /* Checks list the kernels anew for each shape of matrix unit. */
    return entry && entry->kernel < planner->kernels.count
               ? (struct choice){planner->kernels.kernels[entry->kernel], entry->splits, false}
               : (struct choice){0};
}

/* A software device's matrix units are a slow emulation. */
anymul_tier anymul_get_fastest_tier(const struct capabilities *capabilities) {
    const bool is_software = capabilities->kind == ANYMUL_DEVICE_SOFTWARE;
    return min_u64(is_software ? ANYMUL_TIER_TILED : ANYMUL_TIER_DIRECT, capabilities->best_tier);
}

static struct choice estimate_best_choice(const struct planner *planner,
                                          const struct workload *workload) {
    const struct capabilities *capabilities = &planner->capabilities;
    const anymul_tier tier =
        min_u64(get_highest_tier(workload), anymul_get_fastest_tier(capabilities));

    struct search search = {capabilities, workload, .best_time = INFINITY};
    consider_kernels(&search, &planner->kernels, tier, false, false);
    if (workload->has_experts) {
        consider_kernels(&search, &planner->kernels, tier, true, false);
    }
    if (search.best.kernel.tier == ANYMUL_TIER_ANY) {
        consider_kernels(&search, &planner->kernels, tier, false, true);
    }
    return search.best;
}

static bool is_same_workload(const struct workload *a, const struct workload *b) {
    return a->token_rows == b->token_rows && a->rows == b->rows && a->k == b->k &&
           a->format == b->format && a->matrices == b->matrices && a->x_bytes == b->x_bytes &&
           a->has_experts == b->has_experts && a->is_view == b->is_view;
}

bool anymul_find_kernel_override(const struct planner *planner, const struct workload *workload,
                                 struct choice *override) {
    *override =
        planner->forced.kernel.tier ? planner->forced : find_tuned_choice(planner, workload);
    return override->kernel.tier != ANYMUL_TIER_ANY &&
           override->kernel.tier <= get_highest_tier(workload);
}

struct choice anymul_select_kernel(const struct planner *planner, const struct workload *workload) {
    struct choice override;
    return anymul_find_kernel_override(planner, workload, &override)
               ? override
               : estimate_best_choice(planner, workload);
}

/* A search rather than a hash table, in which two of a layer's shapes could keep evicting each
 * other. */
struct choice anymul_select_kernel_cached(const struct planner *planner,
                                          const struct workload *workload,
                                          struct selection_cache *cache) {
    struct choice override;
    if (anymul_find_kernel_override(planner, workload, &override)) {
        return override;
    }
    if (cache->hash != planner->kernels.hash) {
        *cache = (struct selection_cache){.hash = planner->kernels.hash};
    }
    for (uint32_t i = 0; i < SELECTION_CACHE_SIZE; i++) {
        if (is_same_workload(&cache->workloads[i], workload)) {
            return cache->choices[i];
        }
    }
    const uint32_t index = cache->oldest++ % SELECTION_CACHE_SIZE;
    cache->workloads[index] = *workload;
    cache->choices[index] = estimate_best_choice(planner, workload);
    return cache->choices[index];
}
