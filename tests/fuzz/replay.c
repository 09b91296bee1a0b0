/* Replaces libFuzzer: runs the target on each file and on each of its prefixes. */
#include "core/file_mapping.h"
#include "fuzz.h"

#include <string.h>

int main(int count, char **paths) {
    FUZZ_ASSERT(count > 1);
    for (int i = 1; i < count; i++) {
        puts(paths[i]);
        struct file_mapping file;
        FUZZ_ASSERT(anymul_map_file(paths[i], &file, NULL) == ANYMUL_OK);
        for (size_t size = 1; size <= file.size; size++) {
            uint8_t *copy = malloc(size); /* of the exact size, so that a sanitizer sees overruns */
            FUZZ_ASSERT(copy);
            LLVMFuzzerTestOneInput(memcpy(copy, file.data, size), size);
            free(copy);
        }
        anymul_unmap_file(file);
    }
    return EXIT_SUCCESS;
}
