/* Selects the attention kernel for a node, and the number of its splits. */
#ifndef ANYMUL_OPS_ATTENTION_KERNELS_H
#define ANYMUL_OPS_ATTENTION_KERNELS_H

#include "ops/attention/interface.h"
#include "ops/portable.h"

enum { ATTENTION_OPERANDS(DECLARE_NAME) };
enum { ATTENTION_LIMITS(DECLARE_NAME) };

struct attention_parameters {
    ATTENTION_PARAMETERS(DECLARE_PARAMETER)
};

struct attention_constants {
    ATTENTION_CONSTANTS(DECLARE_CONSTANT)
};

struct attention_matrix_constants {
    ATTENTION_MATRIX_CONSTANTS(DECLARE_CONSTANT)
};

/* The f32 kernel takes only the first. */
struct attention_kernel_constants {
    struct attention_constants common;
    struct attention_matrix_constants matrix;
    struct matrix_unit unit;
};

struct attention_kernel {
    const struct shader *shader;
    uint32_t threads;
    uint32_t workgroups_per_core; /* that keep a core busy */
    struct attention_kernel_constants constants;
};

static inline bool has_attention_matrices(const struct capabilities *capabilities) {
    return capabilities->best_tier == ANYMUL_TIER_DIRECT && capabilities->accumulators_follow_w &&
           capabilities->subgroup_size >= LOADER_LANES;
}

/* `row_count` is that of one KV head. */
struct attention_kernel anymul_select_attention_kernel(const struct planner *planner,
                                                       const anymul_attention_desc *desc,
                                                       uint64_t row_count);

/* The keys of each split, when `tile_count` tiles of rows each meet `key_count` keys. */
uint32_t anymul_select_split_keys(const struct planner *planner,
                                  const struct attention_kernel *kernel, uint64_t tile_count,
                                  uint32_t key_count);

#endif
