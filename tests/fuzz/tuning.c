/* Fuzzes the reader of tuning files. */
#include "ops/matmul/tuning_file.h"

#include "fuzz.h"

#include <string.h>

static const anymul_device_info device = {"Example GPU", .backend = ANYMUL_BACKEND_VULKAN};
static const struct kernel_list kernels = {
    {{ANYMUL_TIER_VECTOR, {1, 1, 8, 16, 1, 2, X_RAW}},
     {ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 32, 1, X_CONVERTED}}},
    .count = 2,
};

static void check_entries(const struct tuning *tuning) {
    FUZZ_ASSERT(tuning->count <= MAX_TUNING_ENTRIES);
    for (uint32_t i = 0; i < tuning->count; i++) {
        const struct tuning_entry *entry = &tuning->entries[i];
        FUZZ_ASSERT(anymul_type_describe(entry->type).multiplies && entry->kernel < kernels.count);
        FUZZ_ASSERT(entry->first_n >= 1 && entry->first_n <= entry->last_n);
        FUZZ_ASSERT(entry->last_n <= MAX_TUNED_N && entry->splits - 1 < MAX_TUNED_SPLITS);
        FUZZ_ASSERT(find_tuning_entry(tuning, entry, &(uint32_t){0}) == entry);
    }
}

static void read_and_write_back(const char *text, size_t size) {
    static struct tuning first;
    static struct tuning second;
    static char written[MAX_TUNING_BYTES];
    anymul_error error = {0};
    if (anymul_read_tuning(&device, &kernels, text, size, &first, &error) != ANYMUL_OK) {
        FUZZ_ASSERT(error.status != ANYMUL_OK && error.message[0]);
        return;
    }
    check_entries(&first);
    size = anymul_write_tuning(&device, &kernels, &first, written);
    FUZZ_ASSERT(anymul_read_tuning(&device, &kernels, written, size, &second, NULL) == ANYMUL_OK);
    FUZZ_ASSERT(first.count == second.count);
    FUZZ_ASSERT(memcmp(first.entries, second.entries, first.count * sizeof *first.entries) == 0);
}

/* Once as it is, and once with the checksum that lets it reach the grammar. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_and_write_back((const char *)data, size);
    char *checksummed = malloc(size + CHECKSUM_LINE_BYTES);
    FUZZ_ASSERT(checksummed);
    anymul_format_checksum_line(memcpy(checksummed, data, size), size, checksummed + size);
    read_and_write_back(checksummed, size + CHECKSUM_LINE_BYTES - 1);
    free(checksummed);
    return 0;
}
