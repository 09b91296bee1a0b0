/* NumPy's .npy files, of versions 1 to 3. */
#ifndef ANYMUL_TOOLS_CLI_NPY_H
#define ANYMUL_TOOLS_CLI_NPY_H

#include "core/file_mapping.h"
#include "tools/cli/cli.h"

enum { NPY_MAX_HEADER_BYTES = 65535 };

/* The type to which a file's values are converted, from any width and byte order. */
enum npy_kind {
    NPY_FLOATS, /* float */
    NPY_IDS,    /* int32_t */
};

/* In C order. The caller frees the values, which are NULL after a failure. */
struct array {
    struct shape shape;
    void *values;
    size_t size_bytes;
};

/* Allocates 4-byte values for `array->shape`. */
anymul_status allocate_array(struct array *array, anymul_error *error);

/* `name` is for messages. */
anymul_status parse_npy(const char *name, struct file_mapping file, enum npy_kind kind,
                        struct array *array, anymul_error *error);
anymul_status load_npy(const char *path, enum npy_kind kind, struct array *array,
                       anymul_error *error);

/* Saves floats. After a failure or an interruption, an existing file is unchanged. */
anymul_status save_npy(const char *path, const struct array *array, anymul_error *error);

#endif
