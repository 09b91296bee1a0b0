/* Parses the header of one GGUF file from a prefix of its bytes, with no system call. */
#ifndef ANYMUL_GGUF_HEADER_H
#define ANYMUL_GGUF_HEADER_H

#include "gguf/metadata.h"

/* What anymul_gguf_entry, whose layout is fixed, does not hold. */
struct entry_details {
    uint32_t rank;
    const uint64_t *dimensions;
    const anymul_gguf_entry *overlapping_entry; /* one that shares bytes with this one, or NULL */
};

struct header {
    uint32_t version;
    bool big_endian;
    struct metadata_section metadata;
    uint64_t alignment;
    uint32_t shard, shard_count; /* 0 of 1, unless the model is split */
    uint64_t model_tensor_count; /* in all shards; 0 if the file does not say */
    uint32_t entry_count;
    anymul_gguf_entry *entries;    /* the caller frees this one allocation, which holds the rest */
    struct entry_details *details; /* one for each entry */
};

/* If the prefix is too short it succeeds with no entries, and sets `wanted_size_bytes`. */
anymul_status anymul_header_parse(anymul_gguf_file *file, struct header *header,
                                  anymul_error *error);

#endif
