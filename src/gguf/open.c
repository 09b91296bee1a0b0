/* Opens a model from disk: maps the file that was named and, if it is a shard, its siblings. */
#include "core/error.h"
#include "gguf/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUFFIX_SIZE = sizeof "-4294967295-of-4294967295.gguf" };

/* The files of a model while it is being opened. Each array has one element for each shard. */
struct loader {
    const char *path;            /* as it was given */
    uint32_t shard, shard_count; /* from that file's metadata */
    char *shard_paths;
    size_t path_stride;
    struct file_mapping *mappings;
    anymul_gguf_file *files;
};

static anymul_gguf_file describe_mapped_file(const char *path, struct file_mapping mapping) {
    return (anymul_gguf_file){.name = path,
                              .size_bytes = mapping.size,
                              .prefix = mapping.data,
                              .prefix_size_bytes = mapping.size};
}

static anymul_status count_shards(struct loader *loader, anymul_error *error) {
    struct file_mapping mapping;
    TRY(anymul_map_file(loader->path, &mapping, error));
    anymul_gguf_file file = describe_mapped_file(loader->path, mapping);
    struct header header;
    const anymul_status status = anymul_header_parse(&file, &header, error);
    loader->shard = header.shard;
    loader->shard_count = header.shard_count;
    free(header.entries);
    anymul_unmap_file(mapping);
    return status;
}

static size_t write_suffix(char *suffix, uint32_t shard, uint32_t shard_count) {
    return (size_t)snprintf(suffix, SUFFIX_SIZE, "-%05" PRIu32 "-of-%05" PRIu32 ".gguf", shard + 1,
                            shard_count);
}

/* Shards' paths differ only in their suffixes. */
static anymul_status write_shard_path(const struct loader *loader, uint32_t shard, char *path,
                                      anymul_error *error) {
    const size_t length = strlen(loader->path);
    memcpy(path, loader->path, length + 1);
    if (shard == loader->shard) {
        return ANYMUL_OK;
    }
    char suffix[SUFFIX_SIZE];
    const size_t suffix_length = write_suffix(suffix, loader->shard, loader->shard_count);
    if (length < suffix_length || strcmp(path + length - suffix_length, suffix) != 0) {
        return FAIL(error, ANYMUL_ERROR_FILE,
                    "%s is a shard of a split model; to find the others, its name must end in %s",
                    path, suffix);
    }
    write_suffix(path + length - suffix_length, shard, loader->shard_count);
    return ANYMUL_OK;
}

static anymul_status map_shard(struct loader *loader, uint32_t shard, char *path,
                               anymul_error *error) {
    TRY(write_shard_path(loader, shard, path, error));
    anymul_error cause;
    if (anymul_map_file(path, &loader->mappings[shard], &cause) != ANYMUL_OK) {
        return FAIL(error, ANYMUL_ERROR_FILE,
                    "shard %" PRIu32 " of %" PRIu32 " of the model is missing: %s", shard + 1,
                    loader->shard_count, cause.message);
    }
    loader->files[shard] = describe_mapped_file(path, loader->mappings[shard]);
    return ANYMUL_OK;
}

static anymul_status open_shards(struct loader *loader, anymul_gguf **model, anymul_error *error) {
    const size_t path_size = strlen(loader->path) + SUFFIX_SIZE;
    loader->path_stride = path_size;
    loader->shard_paths = calloc(loader->shard_count, path_size);
    loader->mappings = calloc(loader->shard_count, sizeof *loader->mappings);
    loader->files = calloc(loader->shard_count, sizeof *loader->files);
    if (!loader->shard_paths || !loader->mappings || !loader->files) {
        return OUT_OF_MEMORY(error);
    }
    for (uint32_t shard = 0; shard < loader->shard_count; shard++) {
        TRY(map_shard(loader, shard, loader->shard_paths + shard * path_size, error));
    }
    return anymul_gguf_parse(loader->files, loader->shard_count, model, error);
}

anymul_status anymul_gguf_open(const char *path, anymul_gguf **model, anymul_error *error) {
    REQUIRE(error, path && model, "path and model must not be NULL");
    *model = NULL;
    struct loader loader = {.path = path};
    TRY(count_shards(&loader, error));
    const anymul_status status = open_shards(&loader, model, error);
    if (*model) {
        (*model)->mappings = loader.mappings;
        (*model)->paths = loader.shard_paths;
        (*model)->path_stride = loader.path_stride;
    } else {
        free(loader.shard_paths);
        anymul_release_mappings(loader.mappings, loader.shard_count);
    }
    free(loader.files);
    return status;
}
