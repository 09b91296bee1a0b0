/* Fuzzes the .npy reader. */
#include "tools/cli/npy.h"

#include "fuzz.h"

static void parse_as(enum npy_kind kind, struct file_mapping file) {
    anymul_error error = {0};
    struct array array;
    const anymul_status status = parse_npy("input", file, kind, &array, &error);
    FUZZ_ASSERT(status == error.status && (array.values != NULL) == (status == ANYMUL_OK));
    if (array.values) {
        FUZZ_ASSERT(array.shape.rank <= MAX_RANK);
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < array.shape.rank; axis++) {
            count *= array.shape.sizes[axis];
        }
        FUZZ_ASSERT(count < file.size && array.size_bytes == 4 * count);
        FUZZ_ASSERT(format_shape(array.shape).text[0] == '(');
    }
    free(array.values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse_as(NPY_FLOATS, (struct file_mapping){data, size});
    parse_as(NPY_IDS, (struct file_mapping){data, size});
    return 0;
}
