/* A model: the headers of its files, merged into one list of tensors. */
#ifndef ANYMUL_GGUF_MODEL_H
#define ANYMUL_GGUF_MODEL_H

#include "core/file_mapping.h"
#include "core/mutex.h"
#include "gguf/header.h"

struct shard {
    struct header header;
    uint32_t file; /* its index among the files that were parsed */
};

struct anymul_gguf {
    anymul_gguf_info info;
    uint32_t file_count;
    struct shard *shards;          /* file_count of them; in the model's order once merged */
    struct file_mapping *mappings; /* one for each file; NULL if the caller reads them */
    char *paths;                   /* of the mapped files, `path_stride` bytes apart */
    size_t path_stride;
    struct metadata metadata; /* the first shard's */
    anymul_gguf_entry *entries;
    const struct entry_details **details; /* one for each entry */
    const anymul_gguf_entry **sorted_entries;

    /* For a big-endian model: a little-endian copy of each tensor, made at its first use. */
    void **copies;
    struct mutex *copies_lock;
};

/* Of a model from anymul_gguf_open(). */
static inline const char *get_shard_path(const anymul_gguf *model, uint32_t shard) {
    return model->paths + shard * model->path_stride;
}

/* Unmaps each, and frees the array, which may be NULL. */
void anymul_release_mappings(struct file_mapping *mappings, uint32_t count);

#endif
