/* GGUF stores offsets but no sizes, so an overlap does not show which of two tensors is wrong. Both
 * are marked. */
#include "gguf/overlap.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct byte_range {
    uint64_t start, end;
    uint32_t entry_index;
};

static int compare_ranges(const void *left, const void *right) {
    const struct byte_range *a = left;
    const struct byte_range *b = right;
    if (a->start != b->start) {
        return a->start < b->start ? -1 : 1;
    }
    return (int)a->entry_index - (int)b->entry_index;
}

/* A non-empty tensor of an unknown type occupies at least its first byte. */
static uint64_t get_minimum_size_bytes(const anymul_gguf_entry *entry) {
    for (uint32_t i = 0; i < entry->dimension_count; i++) {
        if (entry->dimensions[i] == 0) {
            return 0;
        }
    }
    return entry->size_bytes ? entry->size_bytes : 1;
}

anymul_status anymul_find_overlaps(struct header *header, anymul_error *error) {
    struct byte_range *ranges = calloc(header->entry_count, sizeof *ranges);
    if (!ranges) {
        return OUT_OF_MEMORY(error);
    }
    for (uint32_t i = 0; i < header->entry_count; i++) {
        const uint64_t start = header->entries[i].offset_bytes;
        const uint64_t size_bytes = get_minimum_size_bytes(&header->entries[i]);
        ranges[i] = (struct byte_range){start, add_sizes(start, size_bytes), i};
    }
    qsort(ranges, header->entry_count, sizeof *ranges, compare_ranges);

    struct byte_range furthest = {0}; /* of the preceding ranges, the one with the largest end */
    for (uint32_t i = 0; i < header->entry_count; i++) {
        const struct byte_range range = ranges[i];
        if (range.start < min_u64(range.end, furthest.end)) {
            header->details[range.entry_index].overlapping_entry =
                &header->entries[furthest.entry_index];
            header->details[furthest.entry_index].overlapping_entry =
                &header->entries[range.entry_index];
        }
        if (range.end > furthest.end) {
            furthest = range;
        }
    }
    free(ranges);
    return ANYMUL_OK;
}

struct entry_summary {
    char text[200];
};

/* Long names are shortened, so that two summaries fit in one message. */
static struct entry_summary summarize_entry(const anymul_gguf_entry *entry) {
    const char *type_name = anymul_type_describe(entry->type).name;
    char size[64] = "unknown type and size";
    if (type_name) {
        (void)snprintf(size, sizeof size, "%s, %" PRIu64 " bytes", type_name, entry->size_bytes);
    }
    struct entry_summary summary;
    (void)snprintf(summary.text, sizeof summary.text, "'%.96s' (%s at offset %" PRIu64 ")",
                   entry->name, size, entry->offset_bytes);
    return summary;
}

anymul_status anymul_require_no_overlap(const char *file_name, const anymul_gguf_entry *entry,
                                        const struct entry_details *details, anymul_error *error) {
    if (!details->overlapping_entry) {
        return ANYMUL_OK;
    }
    return FAIL(error, ANYMUL_ERROR_FILE,
                "%s is damaged or uses a nonstandard block size: tensor %s overlaps tensor %s",
                file_name, summarize_entry(entry).text,
                summarize_entry(details->overlapping_entry).text);
}
