#include "runtime/staging_layout.h"

#include "core/arithmetic.h"

#include <string.h>

/* In elements, or in blocks along k. An axis that the operand does not depend on counts once. */
static uint32_t get_element_count(const struct operand *operand,
                                  const struct iteration_range *iteration_range, int axis) {
    const uint32_t block_values = axis == AXIS_K ? operand->format->block_values : 1;
    return operand->stride_bytes[axis] ? iteration_range->count[axis] / block_values : 1;
}

uint64_t anymul_get_dense_bytes(const struct operand *operand,
                                const struct iteration_range *iteration_range) {
    uint64_t size_bytes = (uint64_t)operand->format->block_bytes * (operand->gap_bytes ? 2 : 1);
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        size_bytes = multiply_sizes(size_bytes, get_element_count(operand, iteration_range, axis));
    }
    return size_bytes;
}

/* Every operand's axes are numbered from its columns outwards. A gated bias has two rows for each
 * matrix, gap_bytes apart. */
void anymul_compact_operand(struct operand *operand,
                            const struct iteration_range *iteration_range) {
    uint64_t stride_bytes = operand->format->block_bytes;
    operand->transposed = false;
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        if (operand->stride_bytes[axis]) {
            operand->stride_bytes[axis] = stride_bytes;
            stride_bytes *= get_element_count(operand, iteration_range, axis);
        }
        if (axis == AXIS_ROW && operand->gap_bytes) {
            operand->gap_bytes = stride_bytes;
            stride_bytes *= 2;
        }
    }
}

/* Merges each loop whose segments are adjacent on both sides into the segment. */
static void merge_contiguous_loops(struct staged_copy *copy) {
    for (uint32_t i = 0; i < copy->loop_count;) {
        const struct copy_loop loop = copy->loops[i++];
        if (loop.host_stride_bytes == copy->segment_bytes &&
            loop.staging_stride_bytes == copy->segment_bytes) {
            copy->segment_bytes *= loop.count;
            copy->loops[i - 1] = copy->loops[--copy->loop_count];
            i = 0;
        }
    }
}

void anymul_list_copy_loops(const struct operand *source, const struct operand *staged,
                            const struct iteration_range *iteration_range,
                            struct staged_copy *copy) {
    copy->segment_bytes = source->format->block_bytes;
    copy->loop_count = 0;
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        const uint32_t count = get_element_count(source, iteration_range, axis);
        if (count > 1) {
            copy->loops[copy->loop_count++] =
                (struct copy_loop){count, source->stride_bytes[axis], staged->stride_bytes[axis]};
        }
    }
    if (source->gap_bytes) {
        copy->loops[copy->loop_count++] =
            (struct copy_loop){2, source->gap_bytes, staged->gap_bytes};
    }
    merge_contiguous_loops(copy);
}

void anymul_copy_segments(const struct staged_copy *copy, uint8_t *staging) {
    uint64_t segment_count = 1;
    for (uint32_t i = 0; i < copy->loop_count; i++) {
        segment_count *= copy->loops[i].count;
    }
    for (uint64_t segment = 0; segment < segment_count; segment++) {
        uint8_t *host = (uint8_t *)copy->host.host + copy->host_offset_bytes;
        uint8_t *staged = staging;
        uint64_t index = segment;
        for (uint32_t i = 0; i < copy->loop_count; i++) {
            const struct copy_loop *loop = &copy->loops[i];
            host += index % loop->count * loop->host_stride_bytes;
            staged += index % loop->count * loop->staging_stride_bytes;
            index /= loop->count;
        }
        memcpy(copy->is_upload ? staged : host, copy->is_upload ? host : staged,
               (size_t)copy->segment_bytes);
    }
}
