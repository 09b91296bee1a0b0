/* Picks the kernel for a range. */
#ifndef ANYMUL_OPS_MATMUL_SELECTION_H
#define ANYMUL_OPS_MATMUL_SELECTION_H

#include "ops/planner.h"
#include "weights/formats/format.h"

/* All that the selection depends on. */
struct workload {
    const struct format *format;
    uint32_t rows, k;
    uint32_t matrices;
    uint32_t token_rows; /* in all; without experts each matrix has an equal share */
    uint32_t x_bytes;    /* of one element */
    bool has_experts;
    bool is_view;
};

/* An engine multiplies the same few shapes layer after layer, and selection is most of planning. */
enum { SELECTION_CACHE_SIZE = 32 };
struct selection_cache {
    uint64_t hash; /* of the kernel list that the choices came from */
    uint32_t oldest;
    struct workload workloads[SELECTION_CACHE_SIZE];
    struct choice choices[SELECTION_CACHE_SIZE];
};

/* Microseconds on a device like the one that the costs were measured on. See
 * ops/matmul/cost_model.c. */
float anymul_estimate_microseconds(const struct capabilities *capabilities,
                                   const struct workload *workload, const struct choice *choice);

/* How many workgroups a kernel has for a workload before k is split; with experts, a guess. */
float anymul_count_workgroups(const struct workload *workload, const struct choice *choice);

/* The highest tier that the planner chooses by itself. */
anymul_tier anymul_get_fastest_tier(const struct capabilities *capabilities);

/* Finds the forced or tuned choice, if there is one that the error bound allows. */
bool anymul_find_kernel_override(const struct planner *planner, const struct workload *workload,
                                 struct choice *override);

struct choice anymul_select_kernel(const struct planner *planner, const struct workload *workload);

/* The same choice, without the search if it is in the cache. The cache starts as zeros. */
struct choice anymul_select_kernel_cached(const struct planner *planner,
                                          const struct workload *workload,
                                          struct selection_cache *cache);

#endif
