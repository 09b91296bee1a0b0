/* The list of inputs is global, since the SIGBUS handler reads it. */
#include "tools/cli/inputs.h"

#include "core/file_status.h"
#include "gguf/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct input {
    struct input *next;
    struct file_status status;
    char path[];
};

static struct input *inputs;

static bool is_same_file(const struct file_status *a, const struct file_status *b) {
    return a->device == b->device && a->inode == b->inode;
}

anymul_status register_input(const char *path, anymul_error *error) {
    struct file_status status;
    if (!path || !anymul_get_file_status(path, &status)) {
        return ANYMUL_OK;
    }
    const size_t path_size = strlen(path) + 1;
    struct input *input = malloc(sizeof *input + path_size);
    if (!input) {
        return OUT_OF_MEMORY(error);
    }
    input->next = inputs;
    input->status = status;
    memcpy(input->path, path, path_size);
    inputs = input;
    return ANYMUL_OK;
}

static anymul_status register_shards(const anymul_gguf *model, anymul_error *error) {
    for (uint32_t shard = 0; shard < model->file_count; shard++) {
        const struct input *previous = inputs;
        TRY(register_input(get_shard_path(model, shard), error));
        if (inputs != previous) { /* it may have been truncated since it was mapped */
            inputs->status.size_bytes = model->mappings[shard].size;
        }
    }
    return ANYMUL_OK;
}

anymul_status open_model(const char *path, anymul_gguf **model, anymul_error *error) {
    TRY(register_input(path, error));
    TRY(anymul_gguf_open(path, model, error));
    const anymul_status status = register_shards(*model, error);
    if (status != ANYMUL_OK) {
        anymul_gguf_destroy(*model);
        *model = NULL;
    }
    return status;
}

anymul_status require_distinct_from_inputs(const char *output_path, anymul_error *error) {
    struct file_status output;
    if (!anymul_get_file_status(output_path, &output)) {
        return ANYMUL_OK;
    }
    for (const struct input *input = inputs; input; input = input->next) {
        REQUIRE(error, !is_same_file(&input->status, &output),
                "--output (%s) must not be the same file as the input %s", output_path,
                input->path);
    }
    return ANYMUL_OK;
}

anymul_status require_unmodified_inputs(anymul_error *error) {
    for (const struct input *input = inputs; input; input = input->next) {
        struct file_status current;
        /* A mapping stays valid if its path is removed, or if another file is renamed over it. */
        if (!anymul_get_file_status(input->path, &current) ||
            !is_same_file(&current, &input->status)) {
            continue;
        }
        if (current.size_bytes < input->status.size_bytes) {
            return FAIL(error, ANYMUL_ERROR_FILE,
                        "%s was truncated from %" PRIu64 " to %" PRIu64 " bytes while it was open",
                        input->path, input->status.size_bytes, current.size_bytes);
        }
        if (current.modification_time != input->status.modification_time) {
            return FAIL(error, ANYMUL_ERROR_FILE, "%s was modified while it was open", input->path);
        }
    }
    return ANYMUL_OK;
}
