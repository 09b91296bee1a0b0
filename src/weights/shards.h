/* The layout of packed weights. They are split into shards, each of which fits one binding and
 * begins with its own copy of the table: whole matrices if one fits, and otherwise row panels of
 * one matrix. */
#ifndef ANYMUL_WEIGHTS_SHARDS_H
#define ANYMUL_WEIGHTS_SHARDS_H

#include "core/buffer.h"
#include "weights/formats/format.h"

struct anymul_weights {
    const struct format *format;
    uint32_t m, k, batches[2];
    bool gated;

    uint64_t table_bytes, panel_bytes;
    uint32_t panel_outputs; /* values of Y that a row panel yields: 16, or 8 if gated */
    uint32_t matrix_panels;
    uint32_t shard_matrices, shard_panels; /* maximum per shard, and per matrix of a shard */
    uint32_t shard_count;

    anymul_device *device;
    anymul_memory *shards;
    bool owns_shards;
};

struct shard {
    uint64_t first_matrix;
    uint32_t matrix_count, first_panel, panel_count;
    uint64_t size_bytes; /* a multiple of ANYMUL_ALIGNMENT_BYTES */
};

/* Rejects a k past the limit. */
anymul_status anymul_check_k(uint32_t k, anymul_error *error);

/* Rejects a type that does not multiply, and rows that are not whole blocks. */
anymul_status anymul_find_format(anymul_type type, uint32_t row_values,
                                 const struct format **format, anymul_error *error);

/* Checks the tensor's shape, and fills in all but the last three fields. */
anymul_status anymul_lay_out_weights(uint64_t max_binding_bytes, const anymul_weights_desc *desc,
                                     anymul_weights *weights, anymul_error *error);

struct shard anymul_get_shard(const anymul_weights *weights, uint32_t index);
uint32_t anymul_find_shard_index(const anymul_weights *weights, uint64_t matrix, uint32_t panel);

/* The total size of all shards. */
uint64_t anymul_count_weights_bytes(const anymul_weights *weights);

bool anymul_weights_overlap(const anymul_weights *weights, anymul_buffer buffer,
                            struct byte_range range);

#endif
