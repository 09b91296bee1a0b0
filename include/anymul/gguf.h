/* Reads tensors and metadata from GGUF files: versions 1 to 3, in either byte order, whole or split
 * into shards.
 *
 *     anymul_gguf_open()    maps a model's files; anymul_gguf_parse() takes bytes from you instead
 *     anymul_gguf_find()    gives a tensor, ready for anymul_weights_create()
 *     anymul_gguf_find_uint32() and its siblings give metadata, such as the layer count
 *
 * Files are not trusted: each count and offset is checked, and opening takes time and memory in
 * proportion to the header. Names and strings are the file's own bytes, in messages too, so escape
 * them before you show them. docs/files.md has the details. */
#ifndef ANYMUL_GGUF_H
#define ANYMUL_GGUF_H

#include <anymul/anymul.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ANYMUL_GGUF_MAX_HEADER_BYTES (128 << 20)
#define ANYMUL_GGUF_MAX_NESTING 16 /* of metadata arrays */
#define ANYMUL_GGUF_MAX_KEYS (1 << 18)
#define ANYMUL_GGUF_MAX_SHARDS 9999
#define ANYMUL_GGUF_MAX_TENSORS (1 << 18)
#define ANYMUL_GGUF_MAX_NAME_BYTES 255
#define ANYMUL_GGUF_MAX_DIMENSIONS 4 /* of a tensor that multiplies */
#define ANYMUL_GGUF_MAX_RANK 16      /* of a tensor that is listed */

typedef struct anymul_gguf anymul_gguf;

/* `path` is UTF-8, and may name any shard of a split model. Leave the files unchanged meanwhile. */
ANYMUL_API anymul_status anymul_gguf_open(const char *path, anymul_gguf **model,
                                          anymul_error *error);
ANYMUL_API void anymul_gguf_destroy(anymul_gguf *model);

/* The tensor's data is little-endian, and lives as long as the model. A name that the model lacks
 * is an error that suggests the nearest one. */
ANYMUL_API anymul_status anymul_gguf_find(const anymul_gguf *model, const char *name,
                                          anymul_tensor *tensor, anymul_error *error);

/* ---- Listing -------------------------------------------------------------------------------- */

/* A tensor as its file lists it, whether or not anymul can use it. If its rank exceeds
 * ANYMUL_GGUF_MAX_DIMENSIONS, the last of `dimensions` is the product of the outer dimensions, and
 * anymul_gguf_get_shape() gives each one. */
typedef struct anymul_gguf_entry {
    const char *name;
    anymul_type type;
    uint32_t dimension_count;
    uint64_t dimensions[ANYMUL_GGUF_MAX_DIMENSIONS]; /* k, m and the batches; 1 past the count */
    uint64_t offset_bytes;                           /* from the start of its file */
    uint64_t size_bytes;                             /* 0 for an unknown type */
    uint32_t file; /* its shard, counted from 0; its index in `files` for anymul_gguf_parse() */
} anymul_gguf_entry;

typedef struct anymul_gguf_info {
    uint32_t version;
    bool big_endian;
    uint32_t shard_count; /* 1 unless the model is split */
    uint32_t entry_count;
    const anymul_gguf_entry *entries; /* in the model's own order */
} anymul_gguf_info;

/* Lives as long as the model. */
ANYMUL_API const anymul_gguf_info *anymul_gguf_describe(const anymul_gguf *model);

/* All dimensions of the entry at `index`, innermost first. They live as long as the model. */
ANYMUL_API anymul_status anymul_gguf_get_shape(const anymul_gguf *model, uint32_t index,
                                               uint32_t *rank, const uint64_t **dimensions,
                                               anymul_error *error);

/* The two steps of anymul_gguf_find(): from a name to its index in `entries`, and from there to
 * the tensor. The second returns ANYMUL_ERROR_UNSUPPORTED for an empty tensor, a rank above
 * ANYMUL_GGUF_MAX_DIMENSIONS or a type that does not multiply, and ANYMUL_ERROR_FILE for a tensor
 * whose bytes overlap another's. */
ANYMUL_API anymul_status anymul_gguf_index(const anymul_gguf *model, const char *name,
                                           uint32_t *index, anymul_error *error);
ANYMUL_API anymul_status anymul_gguf_tensor(const anymul_gguf *model, uint32_t index,
                                            anymul_tensor *tensor, anymul_error *error);

/* ---- Metadata ------------------------------------------------------------------------------- */

/* A split model's metadata is that of its first shard. Of a repeated key, the last occurrence
 * counts. Strings and arrays live as long as the model, also one from anymul_gguf_parse(). */
ANYMUL_API bool anymul_gguf_has_key(const anymul_gguf *model, const char *key);

/* Typed lookup. A missing key, another type or a value out of range is ANYMUL_ERROR_ARGUMENT, and
 * leaves `value` unchanged. In order, they accept an integer of any width, any integer or float, a
 * bool, and a string without zero bytes. */
ANYMUL_API anymul_status anymul_gguf_find_uint32(const anymul_gguf *model, const char *key,
                                                 uint32_t *value, anymul_error *error);
ANYMUL_API anymul_status anymul_gguf_find_double(const anymul_gguf *model, const char *key,
                                                 double *value, anymul_error *error);
ANYMUL_API anymul_status anymul_gguf_find_bool(const anymul_gguf *model, const char *key,
                                               bool *value, anymul_error *error);
ANYMUL_API anymul_status anymul_gguf_find_string(const anymul_gguf *model, const char *key,
                                                 const char **value, anymul_error *error);

/* The numbers are GGUF's. */
typedef enum anymul_gguf_value_type {
    ANYMUL_GGUF_UINT8 = 0,
    ANYMUL_GGUF_INT8 = 1,
    ANYMUL_GGUF_UINT16 = 2,
    ANYMUL_GGUF_INT16 = 3,
    ANYMUL_GGUF_UINT32 = 4,
    ANYMUL_GGUF_INT32 = 5,
    ANYMUL_GGUF_FLOAT32 = 6,
    ANYMUL_GGUF_BOOL = 7,
    ANYMUL_GGUF_STRING = 8,
    ANYMUL_GGUF_ARRAY = 9,
    ANYMUL_GGUF_UINT64 = 10,
    ANYMUL_GGUF_INT64 = 11,
    ANYMUL_GGUF_FLOAT64 = 12,
} anymul_gguf_value_type;

/* A value of any type. The fields that do not apply to `type` are zero. */
typedef struct anymul_gguf_value {
    anymul_gguf_value_type type;
    anymul_gguf_value_type element_type; /* of an array */
    uint32_t count;                      /* the elements of an array, or the bytes of a string */
    uint32_t handle;                     /* private */
    uint64_t unsigned_integer;           /* UINT8 to UINT64 */
    int64_t signed_integer;              /* INT8 to INT64 */
    double number;      /* any float; any integer too, rounded if its magnitude exceeds 2^53 */
    const char *string; /* any bytes, zeros too, and then a terminating zero */
    bool boolean;
} anymul_gguf_value;

ANYMUL_API anymul_status anymul_gguf_find_value(const anymul_gguf *model, const char *key,
                                                anymul_gguf_value *value, anymul_error *error);

/* Takes constant time. The element may itself be an array. */
ANYMUL_API anymul_status anymul_gguf_get_element(const anymul_gguf *model,
                                                 const anymul_gguf_value *array, uint32_t index,
                                                 anymul_gguf_value *element, anymul_error *error);

/* Lists the distinct keys, in the file's order. `key` is a string. */
ANYMUL_API uint32_t anymul_gguf_count_keys(const anymul_gguf *model);
ANYMUL_API anymul_status anymul_gguf_get_key_value(const anymul_gguf *model, uint32_t index,
                                                   anymul_gguf_value *key, anymul_gguf_value *value,
                                                   anymul_error *error);

/* ---- Files that you read yourself ----------------------------------------------------------- */

typedef struct anymul_gguf_file {
    const char *name;         /* for messages; may be NULL */
    uint64_t size_bytes;      /* of the whole file */
    const void *prefix;       /* its first bytes */
    size_t prefix_size_bytes; /* may be zero at first */
    size_t wanted_size_bytes; /* set by the call: the prefix size required, or zero */
} anymul_gguf_file;

/* Reads the headers of a model's one file, or of all its shards in any order, and keeps no pointer
 * to them. If a prefix is too short, it succeeds with a NULL model: lengthen the prefixes as
 * `wanted_size_bytes` asks, and call again. This model's tensors have NULL data, since you read
 * each entry's range of its file yourself. */
ANYMUL_API anymul_status anymul_gguf_parse(anymul_gguf_file *files, uint32_t file_count,
                                           anymul_gguf **model, anymul_error *error);

/* Makes whole blocks that you read from a big-endian file little-endian, in place. */
ANYMUL_API anymul_status anymul_gguf_swap(anymul_type type, void *blocks, size_t size_bytes,
                                          anymul_error *error);

#ifdef __cplusplus
}
#endif

#endif
