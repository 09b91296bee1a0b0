/* A copy of a file's metadata, indexed for lookup by key and for random access to arrays. */
#ifndef ANYMUL_GGUF_METADATA_H
#define ANYMUL_GGUF_METADATA_H

#include "gguf/reader.h"

/* Where the metadata is in its file. */
struct metadata_section {
    size_t offset_bytes, size_bytes;
    uint32_t pair_count;
};

/* Locates a value. Elements of fixed width have no node, so a node costs at most twice the bytes
 * that its value has in the file. */
struct value_node {
    uint32_t type : 4;
    uint32_t offset_bytes : 28; /* in `bytes`; for an array, of its element type */
    union {
        uint32_t length;      /* of a string */
        uint32_t first_child; /* of an array of strings or arrays, whose nodes are consecutive */
    };
};

struct metadata_key {
    struct string name;
    uint32_t node_index; /* of the key; its value's node follows */
};

struct metadata {
    char *bytes; /* the section, with each string moved over its length and terminated */
    bool big_endian;
    size_t count_width;
    struct value_node *nodes;
    uint32_t node_count;
    struct metadata_key *keys, *sorted_keys; /* in the file's order, and by name */
    uint32_t key_count;
};

struct value_type_info {
    const char *name;
    uint8_t width; /* 0 for strings and arrays */
    enum { NOT_INTEGER, UNSIGNED_INTEGER, SIGNED_INTEGER } integer_kind;
};

/* By anymul_gguf_value_type. */
extern const struct value_type_info anymul_value_types[];

anymul_status anymul_read_value_type(struct reader *reader, anymul_gguf_value_type *type);

/* Validates one value, and advances past it. */
anymul_status anymul_skip_value(struct reader *reader, anymul_gguf_value_type type);

/* `source` gives the file, its version and its byte order. Free `metadata` even after a failure. */
anymul_status anymul_load_metadata(const struct reader *source, struct metadata_section section,
                                   struct metadata *metadata);
void anymul_free_metadata(struct metadata *metadata);

/* NULL if there is no such key. */
const struct metadata_key *anymul_find_key(const struct metadata *metadata, const char *name);

#endif
