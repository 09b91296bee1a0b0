/* The elements of an operand within an iteration range, as nested loops over host memory. */
#ifndef ANYMUL_RUNTIME_STAGING_LAYOUT_H
#define ANYMUL_RUNTIME_STAGING_LAYOUT_H

#include "ops/matmul/desc.h"

/* The size of the elements alone, without the padding that strides put between them. */
uint64_t anymul_get_dense_bytes(const struct operand *operand,
                                const struct iteration_range *iteration_range);

/* Gives the operand the strides of dense, untransposed rows. */
void anymul_compact_operand(struct operand *operand, const struct iteration_range *iteration_range);

struct copy_loop {
    uint64_t count, host_stride_bytes, staging_stride_bytes;
};

/* A copy between a host operand and the start of its staging buffer: one contiguous segment for
 * each iteration of the nested loops. */
struct staged_copy {
    anymul_buffer host, staging;
    uint64_t host_offset_bytes; /* of the first segment */
    uint64_t staging_bytes;     /* from the first segment to the end of the last */
    uint64_t segment_bytes;
    uint32_t loop_count;
    struct copy_loop loops[AXIS_COUNT + 1];
    bool is_upload;
};

/* Sets the segments to exactly the elements of `source`, which `staged` lays out. */
void anymul_list_copy_loops(const struct operand *source, const struct operand *staged,
                            const struct iteration_range *iteration_range,
                            struct staged_copy *copy);

/* Gathers the segments into `staging`, an image of the staging buffer, or scatters them from it. */
void anymul_copy_segments(const struct staged_copy *copy, uint8_t *staging);

#endif
