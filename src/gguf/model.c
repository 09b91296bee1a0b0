/* Merges the headers of a model's shards, and finds its tensors by name. */
#include "gguf/model.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Merging -------------------------------------------------------------------------------- */

static int compare_shards(const void *left, const void *right) {
    const struct shard *a = left;
    const struct shard *b = right;
    return (int)a->header.shard - (int)b->header.shard;
}

static int compare_names(const void *left, const void *right) {
    const anymul_gguf_entry *const *a = left;
    const anymul_gguf_entry *const *b = right;
    return strcmp((*a)->name, (*b)->name);
}

static anymul_status parse_headers(anymul_gguf *model, anymul_gguf_file *files, bool *complete,
                                   anymul_error *error) {
    *complete = true;
    for (uint32_t i = 0; i < model->file_count; i++) {
        struct shard *shard = &model->shards[i];
        REQUIRE(error, files[i].prefix || !files[i].prefix_size_bytes,
                "files[%" PRIu32 "].prefix is NULL, but its prefix_size_bytes is %zu", i,
                files[i].prefix_size_bytes);
        TRY(anymul_header_parse(&files[i], &shard->header, error));
        shard->file = i;
        *complete = *complete && !files[i].wanted_size_bytes;
        model->info.entry_count += shard->header.entry_count;
        if (model->info.entry_count > ANYMUL_GGUF_MAX_TENSORS) {
            return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                        "the shards together are past the limit of %d tensors",
                        ANYMUL_GGUF_MAX_TENSORS);
        }
    }
    return ANYMUL_OK;
}

static bool are_sibling_shards(const struct header *a, const struct header *b) {
    return a->shard != b->shard && a->shard_count == b->shard_count &&
           a->model_tensor_count == b->model_tensor_count && a->big_endian == b->big_endian;
}

/* Given the shards in order, checks that they belong to one model and that none is missing. */
static anymul_status check_shards(const anymul_gguf *model, const anymul_gguf_file *files,
                                  anymul_error *error) {
    const struct shard *shards = model->shards;
    for (uint32_t i = 1; i < model->file_count; i++) {
        if (!are_sibling_shards(&shards[i - 1].header, &shards[i].header)) {
            return FAIL(error, ANYMUL_ERROR_FILE, "%s and %s are not two shards of one model",
                        get_file_name(&files[shards[i - 1].file]),
                        get_file_name(&files[shards[i].file]));
        }
    }
    const struct header *first = &shards[0].header;
    const char *name = get_file_name(&files[shards[0].file]);
    for (uint32_t i = 0; i < first->shard_count; i++) {
        if (i == model->file_count || shards[i].header.shard != i) {
            return FAIL(error, ANYMUL_ERROR_FILE,
                        "%s is part of a split model, whose shard %" PRIu32 " of %" PRIu32
                        " is missing",
                        name, i + 1, first->shard_count);
        }
    }
    if (first->shard_count > 1 && first->model_tensor_count &&
        first->model_tensor_count != model->info.entry_count) {
        return FAIL(error, ANYMUL_ERROR_FILE,
                    "%s is part of a model of %" PRIu64 " tensors, but the shards hold %" PRIu32,
                    name, first->model_tensor_count, model->info.entry_count);
    }
    return ANYMUL_OK;
}

static anymul_status allocate_lists(anymul_gguf *model, anymul_error *error) {
    const size_t count = (size_t)max_u64(model->info.entry_count, 1);
    model->entries = calloc(count, sizeof *model->entries);
    model->details = calloc(count, sizeof(const struct entry_details *));
    model->sorted_entries = calloc(count, sizeof(const anymul_gguf_entry *));
    model->copies = calloc(count, sizeof(void *));
    model->copies_lock = anymul_mutex_create();
    const bool allocated = model->entries && model->details && model->sorted_entries &&
                           model->copies && model->copies_lock;
    return allocated ? ANYMUL_OK : OUT_OF_MEMORY(error);
}

static void gather_entries(anymul_gguf *model) {
    uint32_t index = 0;
    for (const struct shard *shard = model->shards; shard < model->shards + model->file_count;
         shard++) {
        for (uint32_t i = 0; i < shard->header.entry_count; i++, index++) {
            model->entries[index] = shard->header.entries[i];
            model->entries[index].file = shard->file;
            model->details[index] = &shard->header.details[i];
            model->sorted_entries[index] = &model->entries[index];
        }
    }
    model->info.entries = model->entries;
    model->info.version = model->shards[0].header.version;
    model->info.big_endian = model->shards[0].header.big_endian;
    model->info.shard_count = model->file_count;
}

static anymul_status sort_names(anymul_gguf *model, const anymul_gguf_file *files,
                                anymul_error *error) {
    const anymul_gguf_entry **sorted = model->sorted_entries;
    qsort(sorted, model->info.entry_count, sizeof(const anymul_gguf_entry *), compare_names);
    for (uint32_t i = 1; i < model->info.entry_count; i++) {
        if (compare_names(&sorted[i - 1], &sorted[i]) == 0) {
            return FAIL(error, ANYMUL_ERROR_FILE, "%s is damaged: two tensors are named '%s'",
                        get_file_name(&files[sorted[i]->file]), sorted[i]->name);
        }
    }
    return ANYMUL_OK;
}

/* As in llama.cpp, the first shard has the metadata. The others only identify themselves. */
static anymul_status load_model_metadata(anymul_gguf *model, const anymul_gguf_file *files,
                                         anymul_error *error) {
    const struct header *header = &model->shards[0].header;
    const struct reader reader = {.file = &files[model->shards[0].file],
                                  .error = error,
                                  .version = header->version,
                                  .big_endian = header->big_endian};
    return anymul_load_metadata(&reader, header->metadata, &model->metadata);
}

static anymul_status merge_shards(anymul_gguf *model, anymul_gguf_file *files, uint32_t file_count,
                                  bool *complete, anymul_error *error) {
    model->shards = calloc(file_count, sizeof *model->shards);
    if (!model->shards) {
        return OUT_OF_MEMORY(error);
    }
    model->file_count = file_count;
    TRY(parse_headers(model, files, complete, error));
    if (!*complete) {
        return ANYMUL_OK;
    }
    qsort(model->shards, file_count, sizeof *model->shards, compare_shards);
    TRY(check_shards(model, files, error));
    TRY(load_model_metadata(model, files, error));
    TRY(allocate_lists(model, error));
    gather_entries(model);
    return sort_names(model, files, error);
}

anymul_status anymul_gguf_parse(anymul_gguf_file *files, uint32_t file_count, anymul_gguf **model,
                                anymul_error *error) {
    REQUIRE(error, model, "model must not be NULL");
    *model = NULL;
    REQUIRE(error, files, "files must not be NULL");
    REQUIRE(error, file_count >= 1 && file_count <= ANYMUL_GGUF_MAX_SHARDS,
            "file_count (%" PRIu32 ") must be from 1 to %d", file_count, ANYMUL_GGUF_MAX_SHARDS);
    anymul_gguf *merged = calloc(1, sizeof *merged);
    if (!merged) {
        return OUT_OF_MEMORY(error);
    }
    bool complete = false;
    const anymul_status status = merge_shards(merged, files, file_count, &complete, error);
    if (status == ANYMUL_OK && complete) {
        *model = merged;
    } else {
        anymul_gguf_destroy(merged);
    }
    return status;
}

void anymul_release_mappings(struct file_mapping *mappings, uint32_t count) {
    for (uint32_t i = 0; mappings && i < count; i++) {
        anymul_unmap_file(mappings[i]);
    }
    free(mappings);
}

void anymul_gguf_destroy(anymul_gguf *model) {
    if (!model) {
        return;
    }
    for (uint32_t i = 0; model->copies && i < model->info.entry_count; i++) {
        free(model->copies[i]);
    }
    for (uint32_t i = 0; i < model->file_count; i++) {
        free(model->shards[i].header.entries);
    }
    anymul_release_mappings(model->mappings, model->file_count);
    anymul_mutex_destroy(model->copies_lock);
    anymul_free_metadata(&model->metadata);
    free(model->copies);
    free(model->sorted_entries);
    free(model->details);
    free(model->entries);
    free(model->paths);
    free(model->shards);
    free(model);
}

const anymul_gguf_info *anymul_gguf_describe(const anymul_gguf *model) {
    return model ? &model->info : NULL;
}

/* ---- Names ---------------------------------------------------------------------------------- */

/* The Levenshtein distance. */
static size_t compute_edit_distance(const char *query, const char *name) {
    const size_t length = strlen(name);
    size_t row[ANYMUL_GGUF_MAX_NAME_BYTES + 1];
    for (size_t j = 0; j <= length; j++) {
        row[j] = j;
    }
    for (size_t i = 0; query[i] && i < ANYMUL_GGUF_MAX_NAME_BYTES; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t substitution = diagonal + (query[i] != name[j - 1]);
            diagonal = row[j];
            row[j] = (size_t)min_u64(substitution, min_u64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* A prefix of a name, such as the name without ".weight", has distance 1. */
static const char *find_nearest_name(const anymul_gguf *model, const char *query) {
    const char *nearest = NULL;
    size_t min_distance = SIZE_MAX;
    for (uint32_t i = 0; i < model->info.entry_count; i++) {
        const char *name = model->entries[i].name;
        const bool is_prefix = strncmp(name, query, strlen(query)) == 0;
        const size_t distance = is_prefix ? 1 : compute_edit_distance(query, name);
        if (distance < min_distance) {
            min_distance = distance;
            nearest = name;
        }
    }
    return nearest;
}

anymul_status anymul_gguf_index(const anymul_gguf *model, const char *name, uint32_t *index,
                                anymul_error *error) {
    REQUIRE(error, model && name && index, "model, name and index must not be NULL");
    REQUIRE(error, model->info.entry_count, "cannot find tensor '%.200s': the model has no tensors",
            name);
    const anymul_gguf_entry *const key = &(anymul_gguf_entry){.name = name};
    const anymul_gguf_entry *const *found =
        bsearch(&key, model->sorted_entries, model->info.entry_count,
                sizeof(const anymul_gguf_entry *), compare_names);
    REQUIRE(error, found, "the model has no tensor '%.200s'; did you mean '%s'?", name,
            find_nearest_name(model, name));
    *index = (uint32_t)(*found - model->entries);
    return ANYMUL_OK;
}
