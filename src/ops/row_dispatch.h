/* Planning for row shaders, which shaders/common/row_tiles.glsl describes. */
#ifndef ANYMUL_OPS_ROW_DISPATCH_H
#define ANYMUL_OPS_ROW_DISPATCH_H

#include "ops/portable.h"
#include "ops/row_interface.h"

enum { ROW_LIMITS(DECLARE_NAME) MAX_TILE_SIZE = MAX_PORTABLE_THREADS * 4 * MAX_TILE_VECTORS };
enum { ROW_SLOTS = 4 }; /* the binding slots that have an offset and strides */

struct row_constants {
    ROW_CONSTANTS(DECLARE_CONSTANT)
};

struct row_parameters {
    ROW_PARAMETERS(DECLARE_PARAMETER)
};

/* Starts the struct shader of `file`.comp, given the size of its own parameters. */
#define ROW_SHADER(file, own_parameter_bytes)                                                      \
    PORTABLE_SHADER(file, sizeof(struct row_constants) / sizeof(uint32_t),                         \
                    char[sizeof(struct row_parameters) + (own_parameter_bytes)])

struct row_launch {
    const struct shader *shader;
    uint32_t kind;
    const void *parameters; /* the shader's own */

    /* By slot. Below ROW_SLOTS, a view without a buffer is absent, and inputs broadcast to the
     * sizes of `shape`. The other slots are for scratch. */
    const anymul_tensor_view *views[MAX_NODE_OPERANDS];
    const anymul_tensor_view *shape;

    uint32_t tile_vectors; /* 0 means 1 if that covers a row, and otherwise MAX_TILE_VECTORS */
    uint32_t threads;      /* in a workgroup; 0 means as many as a portable shader may have */
    uint32_t chunk_count;  /* 0 means 1 */
};

anymul_status anymul_append_row_dispatch(const struct capabilities *capabilities,
                                         const struct row_launch *launch, struct plan *plan,
                                         anymul_error *error);

/* Scratch for `pair_count` pairs of words in each row of `shape`, from `offset_bytes` on, which is
 * aligned for binding. Its buffer's size is where it ends. Shaders index it densely from 0. */
anymul_tensor_view anymul_get_scratch_pairs(const anymul_tensor_view *shape, uint32_t pair_count,
                                            uint64_t offset_bytes);

/* The error of a row shader's sum, relative to the sum of the magnitudes: two units for each
 * addition in the longest chain, which runs through a tile, over the tiles and up the reduction's
 * tree. */
static inline double get_row_sum_error(uint32_t row_size) {
    return (32 + row_size / 1024.0) * F32_ROUNDING;
}

#endif
