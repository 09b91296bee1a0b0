/* Byte ranges of buffers, and the kinds of buffer that a descriptor can name. */
#ifndef ANYMUL_CORE_BUFFER_H
#define ANYMUL_CORE_BUFFER_H

#include <anymul/anymul.h>

/* A graph's temporary buffer has this handle plus its id. No address of a process is so high. */
#define FIRST_TEMPORARY_HANDLE UINT64_C(0xFFFFFFFE00000000)

struct byte_range {
    uint64_t offset_bytes, size_bytes;
};

static inline bool buffer_is_given(anymul_buffer buffer) {
    return buffer.host || buffer.handle;
}

static inline bool is_temporary_handle(uint64_t handle) {
    return handle - FIRST_TEMPORARY_HANDLE <= UINT32_MAX;
}

static inline bool is_gpu_buffer(anymul_buffer buffer) {
    return buffer.handle && !is_temporary_handle(buffer.handle);
}

static inline uint32_t get_temporary_id(uint64_t handle) {
    return (uint32_t)(handle - FIRST_TEMPORARY_HANDLE);
}

bool anymul_ranges_overlap(anymul_buffer a, struct byte_range in_a, anymul_buffer b,
                           struct byte_range in_b);

/* Whether an array with these counts and strides may hold an element twice. Dimensions whose stride
 * is 0 are ignored. */
bool anymul_strides_overlap(uint64_t element_bytes, const uint32_t *counts,
                            const uint64_t *stride_bytes, int dimension_count);

/* Checks that the operand `name` has a buffer, and that `range` lies inside it. */
anymul_status anymul_check_bounds(const char *name, anymul_buffer buffer, struct byte_range range,
                                  anymul_error *error);

#endif
