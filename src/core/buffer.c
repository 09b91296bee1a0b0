#include "core/buffer.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <inttypes.h>

anymul_buffer anymul_host_buffer(const void *data, size_t size_bytes) {
    return (anymul_buffer){.host = (void *)data, .size_bytes = data ? size_bytes : 0};
}

bool anymul_ranges_overlap(anymul_buffer a, struct byte_range in_a, anymul_buffer b,
                           struct byte_range in_b) {
    const uint64_t a_start = (uintptr_t)a.host + in_a.offset_bytes;
    const uint64_t b_start = (uintptr_t)b.host + in_b.offset_bytes;
    return a.handle == b.handle && in_a.size_bytes && in_b.size_bytes &&
           a_start < b_start + in_b.size_bytes && b_start < a_start + in_a.size_bytes;
}

/* Each dimension's stride must cover the extent of all dimensions with smaller strides. */
bool anymul_strides_overlap(uint64_t element_bytes, const uint32_t *counts,
                            const uint64_t *stride_bytes, int dimension_count) {
    for (int i = 0; i < dimension_count; i++) {
        uint64_t span = element_bytes;
        for (int j = 0; j < dimension_count; j++) {
            span += j != i && stride_bytes[j] <= stride_bytes[i] ? (counts[j] - 1) * stride_bytes[j]
                                                                 : 0;
        }
        if (stride_bytes[i] && counts[i] > 1 && span > stride_bytes[i]) {
            return true;
        }
    }
    return false;
}

anymul_status anymul_check_bounds(const char *name, anymul_buffer buffer, struct byte_range range,
                                  anymul_error *error) {
    REQUIRE(error, buffer_is_given(buffer), "%s has no buffer; it must name host or GPU memory",
            name);
    const uint64_t end = add_sizes(range.offset_bytes, range.size_bytes);
    const uint64_t usable = buffer.host ? buffer.size_bytes : buffer.size_bytes / 4 * 4;
    REQUIRE(error, end < UINT64_MAX,
            "the size of %s overflows 64 bits (offset_bytes is %" PRIu64 ")", name,
            range.offset_bytes);
    REQUIRE(error, end <= usable, "%s ends at byte %" PRIu64 ", but its buffer has %" PRIu64 "%s",
            name, end, usable, usable < buffer.size_bytes ? " in whole words" : "");
    return ANYMUL_OK;
}
