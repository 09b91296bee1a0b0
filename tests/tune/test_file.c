/* Reading tuning files, and their effect on the planner, with a mock device. */
#include "assertions.h"
#include "devices.h"

#include "core/arithmetic.h"
#include "core/file_mapping.h"
#include "ops/matmul/selection.h"
#include "ops/matmul/tuning_file.h"

#include <stdio.h>
#include <string.h>

#define HEADER "anymul tuning 1\nbackend vulkan\ndevice Example GPU\n"
#define SENTINEL_SPLITS 37 /* a count that the cost model never selects */

static const anymul_device_info info = {"Example GPU", .backend = ANYMUL_BACKEND_VULKAN};
static struct mock_device device;
static struct planner *const planner = &device.planner;
static anymul_error error;
static char text[2 * MAX_TUNING_BYTES];

static anymul_status read_text(size_t size) {
    error = (anymul_error){0};
    return anymul_read_tuning(&info, &planner->kernels, text, size, &planner->tuning, &error);
}

static anymul_status append_checksum_and_read(size_t size) {
    anymul_format_checksum_line(text, size, text + size);
    return read_text(strlen(text));
}

static anymul_status read_lines(const char *lines) {
    return append_checksum_and_read((size_t)sprintf(text, "%s", lines));
}

static void tune_kernel(const char *type, const char *name) {
    const int size = sprintf(text, HEADER "%s m=64 k=4096 n=5-8 kernel=%s splits=%d\n", type, name,
                             SENTINEL_SPLITS);
    assert_that(append_checksum_and_read((size_t)size) == ANYMUL_OK, "%s", error.message);
}

/* Reads one entry for the last kernel of the last tier. */
static void tune_last_kernel(const char *type) {
    char name[KERNEL_NAME_BYTES];
    anymul_format_kernel_name(&planner->kernels.kernels[planner->kernels.count - 1], name);
    tune_kernel(type, name);
}

static struct workload create_workload(anymul_type type, uint32_t m, uint32_t k, uint32_t n) {
    return (struct workload){anymul_get_format(type), m,           k, .matrices = 1,
                             .token_rows = n,         .x_bytes = 4};
}

static bool is_tuned(struct workload workload) {
    return anymul_select_kernel(planner, &workload).splits == SENTINEL_SPLITS;
}

static size_t load_fixture(void) {
    struct file_mapping file;
    assert_that(anymul_map_file("version1.tuning", &file, &error) == ANYMUL_OK, "%s",
                error.message);
    const size_t size = file.size;
    memcpy(text, file.data, size);
    anymul_unmap_file(file);
    return size;
}

/* Users keep their files, so the fixture must never change. */
static void test_version_1_still_opens(void **state) {
    (void)state;
    assert_that(read_text(load_fixture()) == ANYMUL_OK, "%s", error.message);
    planner->kernels =
        (struct kernel_list){{{ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 32, 1, X_CONVERTED}},
                              {ANYMUL_TIER_VECTOR, {1, 1, 8, 16, 1, 2, X_RAW}}},
                             .count = 2};
    const struct tuning_entry expected[] = {{ANYMUL_F16, 4096, 4096, 1, 1, 1, 1},
                                            {ANYMUL_Q4_K, 4096, 14336, 17, 32, 0, 2}};
    assert_that(read_text(load_fixture()) == ANYMUL_OK && planner->tuning.count == 2 &&
                    memcmp(planner->tuning.entries, expected, sizeof expected) == 0,
                "%u entries", planner->tuning.count);
}

/* An entry whose kernel was removed from the table would be ignored. */
static void test_each_released_kernel_still_applies(void **state) {
    (void)state;
    static const char *const names[] = {
        "direct-1x1x16-16x4-d2-raw",       "direct-1x1x16-32x16-d1-prepared",
        "direct-1x1x16-32x16-d1-raw",      "direct-1x1x16-32x24-d1-prepared",
        "direct-1x1x16-32x32-d1-prepared", "direct-1x1x16-32x4-d2-raw",
        "direct-1x1x16-32x8-d1-raw",       "direct-1x1x16-32x8-d2-raw",
        "direct-1x1x16-64x8-d1-raw",       "direct-1x1x4-32x4-d2-raw",
        "direct-1x1x4-32x8-d2-raw",        "direct-1x1x4-64x8-d1-raw",
        "direct-1x1x8-112x16-d1-raw",      "direct-1x1x8-112x24-d1-prepared",
        "direct-1x1x8-112x8-d1-raw",       "direct-1x1x8-16x32-d1-prepared",
        "direct-1x1x8-16x4-d2-raw",        "direct-1x1x8-32x24-d1-prepared",
        "direct-1x1x8-32x32-d1-prepared",  "direct-1x1x8-32x40-d1-prepared",
        "direct-1x1x8-32x48-d1-prepared",  "direct-1x1x8-32x64-d1-prepared",
        "direct-1x1x8-64x16-d1-raw",       "direct-1x1x8-64x64-d1-prepared",
        "direct-1x1x8-64x8-d1-raw",        "direct-2x1x4-32x32-d1-prepared",
        "direct-2x1x4-32x64-d2-prepared",  "direct-4x1x1-32x40-d2-shared",
        "direct-4x1x1-32x48-d2-shared",    "direct-4x1x1-32x64-d1-shared",
        "direct-4x1x1-32x64-d2-shared",    "direct-4x1x1-32x72-d1-shared",
        "direct-4x1x1-32x80-d1-shared",    "direct-4x1x2-16x8-d1-raw",
        "direct-4x1x2-32x32-d1-shared",    "direct-4x1x2-32x48-d1-shared",
        "direct-4x1x2-32x64-d1-shared",    "direct-4x1x2-32x64-d2-prepared",
        "direct-4x1x2-32x72-d1-shared",    "direct-4x1x4-32x32-d1-shared",
        "direct-4x1x4-32x40-d1-prepared",  "direct-8x1x1-32x128-d1-shared",
        "direct-8x1x1-32x96-d1-shared",    "staged-2x2x1-32x32-d1-prepared",
        "staged-4x1x1-16x16-d1-prepared",  "staged-4x1x1-32x32-d1-prepared",
        "staged-4x2x1-32x64-d1-prepared",  "tiled-16x16x1-8x8-d2-raw",
        "tiled-16x4x1-8x4-d2-raw",         "tiled-16x8x1-8x12-d2-raw",
        "tiled-16x8x1-8x4-d2-raw",         "tiled-16x8x1-8x8-d2-raw",
        "tiled-32x4x1-4x12-d2-raw",        "vector-1x1x16-16x1-d1-raw",
        "vector-1x1x16-16x1-d2-raw",       "vector-1x1x16-32x4-d1-raw",
        "vector-1x1x32-16x1-d1-raw",       "vector-1x1x4-64x4-d1-raw",
        "vector-1x1x4-64x5-d1-raw",        "vector-1x1x4-64x6-d1-raw",
        "vector-1x1x4-64x8-d1-raw",        "vector-1x1x8-16x1-d1-raw",
        "vector-1x1x8-16x1-d2-raw",        "vector-1x1x8-16x2-d2-raw",
        "vector-1x1x8-32x4-d1-raw",        "vector-4x1x2-16x1-d1-raw",
        "vector-4x1x2-16x4-d1-raw"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        tune_kernel("Q4_K", names[i]);
        assert_that(is_tuned(create_workload(ANYMUL_Q4_K, 64, 4096, 8)), "%s", names[i]);
    }
}

static void test_any_bit_flip_or_truncation_is_rejected(void **state) {
    (void)state;
    const size_t size = load_fixture();
    for (size_t bit = 0; bit < 8 * size; bit++) {
        ((uint8_t *)text)[bit / 8] ^= 1U << bit % 8;
        assert_that(read_text(size) != ANYMUL_OK, "bit %zu", bit);
        ((uint8_t *)text)[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t truncated_size = 0; truncated_size < size - 1; truncated_size++) {
        assert_that(read_text(truncated_size) == ANYMUL_ERROR_FILE, "%zu bytes", truncated_size);
    }
}

static void test_errors_name_their_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"GGUF\3\n", "not a tuning file"},
        {"anymul tuning 2\n\1 anything\n", "version 2"},
        {"anymul tuning 1\n", "line 2 should name"},
        {"anymul tuning 1\nbackend webgpu\ndevice Example GPU\n", "'webgpu', not 'vulkan'"},
        {"anymul tuning 1\nbackend vulkan\ndevice Example\n", "'Example', not 'Example GPU'"},
        {"anymul tuning 1\nbackend vulkan\ndevice \033[2J\n", "line 3 is not plain text"},
        {HEADER "\n", "line 4 is not an entry"},
        {HEADER "F16 m=0 k=1 n=1-1 kernel=a splits=1\n", "line 4 is not an entry"},
        {HEADER "F16 m=-1 k=1 n=1-1 kernel=a splits=1\n", "line 4 is not an entry"},
        {HEADER "F16 m=4294967297 k=1 n=1-1 kernel=a splits=1\n", "past its limits"},
        {HEADER "F16 m=1 k=1048577 n=1-1 kernel=a splits=1\n", "past its limits"},
        {HEADER "F16 m=1 k=1 n=1-4097 kernel=a splits=1\n", "past its limits"},
        {HEADER "F16 m=1 k=1 n=1-1 kernel=a splits=65\n", "past its limits"},
        {HEADER "F16 m=1 k=1 n=2-1 kernel=a splits=1\n", "line 4 is not an entry"},
        {HEADER "F16 m=1 k=1 n=1-1 kernel= splits=1\n", "line 4 is not an entry"},
        {HEADER "F16 m=1 k=1 n=1-1 kernel=a splits=1 more\n", "line 4 is not an entry"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_that(read_lines(cases[i][0]) != ANYMUL_OK && strstr(error.message, cases[i][1]),
                    "'%s' in '%s'", cases[i][1], error.message);
    }
    assert_that(append_checksum_and_read((size_t)sprintf(text, HEADER "%301s\n", "")) !=
                        ANYMUL_OK &&
                    strstr(error.message, "line 4 is too long"),
                "%s", error.message);
    assert_that(read_text(MAX_TUNING_BYTES + 1) != ANYMUL_OK &&
                    strstr(error.message, "131072 bytes"),
                "%s", error.message);
}

/* Replaces a written file's checksum with `line` and a new checksum. */
static anymul_status append_and_read(size_t size, const char *line) {
    size -= CHECKSUM_LINE_BYTES;
    return append_checksum_and_read(size + (size_t)sprintf(text + size, "%s", line));
}

static void test_largest_file_round_trips(void **state) {
    (void)state;
    static struct tuning full;
    for (uint32_t i = 0; i < MAX_TUNING_ENTRIES; i++) {
        const uint32_t permuted = i * 389 % MAX_TUNING_ENTRIES;
        const uint32_t n = MAX_TUNED_N - 2 * (permuted % 8);
        const struct tuning_entry entry = {permuted & 8 ? ANYMUL_IQ2_XXS : ANYMUL_IQ3_XXS,
                                           UINT32_MAX - permuted / 32,
                                           ANYMUL_MAX_K - 256 * (permuted & 16),
                                           n - 1,
                                           n,
                                           i % planner->kernels.count,
                                           SENTINEL_SPLITS};
        assert_that(anymul_add_tuning_entry(&full, &entry), "entry %u", i);
    }
    const size_t size = anymul_write_tuning(&info, &planner->kernels, &full, text);
    assert_that(read_text(size) == ANYMUL_OK && memcmp(&planner->tuning, &full, sizeof full) == 0,
                "%s", error.message);
    for (uint32_t i = 0; i < full.count; i++) {
        const struct tuning_entry *entry = &full.entries[i];
        const struct workload workload =
            create_workload(entry->type, entry->m, entry->k, entry->first_n);
        const struct kernel selected = anymul_select_kernel(planner, &workload).kernel;
        assert_that(memcmp(&selected, &planner->kernels.kernels[entry->kernel], sizeof selected) ==
                        0,
                    "entry %u", i);
    }
    assert_that(append_and_read(size, "F16 m=1 k=1 n=1-1 kernel=a splits=1\n") != ANYMUL_OK &&
                    strstr(error.message, "1024 entries"),
                "%s", error.message);
}

static void test_overlapping_entries_are_rejected(void **state) {
    (void)state;
    static const struct tuning overlapping = {
        2, {{ANYMUL_F16, 1, 1, 1, 4, 0, 1}, {ANYMUL_F16, 1, 1, 4, 8, 0, 1}}};
    const size_t size = anymul_write_tuning(&info, &planner->kernels, &overlapping, text);
    assert_that(read_text(size) != ANYMUL_OK && strstr(error.message, "line 5 overlaps"), "%s",
                error.message);
}

static void test_device_name_is_escaped(void **state) {
    (void)state;
    const anymul_device_info non_ascii_device = {"GPU™\ncrc32", .backend = ANYMUL_BACKEND_WEBGPU};
    static const struct tuning empty;
    const size_t size = anymul_write_tuning(&non_ascii_device, &planner->kernels, &empty, text);
    assert_that(anymul_read_tuning(&non_ascii_device, &planner->kernels, text, size,
                                   &planner->tuning, &error) == ANYMUL_OK,
                "%s", error.message);
}

static void test_entry_applies_only_to_matching_problems(void **state) {
    (void)state;
    tune_last_kernel("Q4_0");
    for (uint32_t n = 1; n < 12; n++) {
        assert_that(is_tuned(create_workload(ANYMUL_Q4_0, 64, 4096, n)) == (n >= 5 && n <= 8),
                    "n=%u", n);
    }
    struct workload others[7];
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        others[i] = create_workload(ANYMUL_Q4_0, 64, 4096, 6);
    }
    others[0].format = anymul_get_format(ANYMUL_Q4_1);
    others[1].rows = 65;
    others[2].k = 2048;
    others[3].matrices = 2;
    others[4].x_bytes = 2;
    others[5].has_experts = true;
    others[6].is_view = true;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_that(!is_tuned(others[i]), "workload %zu", i);
    }
}

static void test_unknown_types_and_kernels_are_ignored(void **state) {
    (void)state;
    tune_last_kernel("Q9_Z");
    assert_that(planner->tuning.count == 0, "an unknown type");
    assert_that(read_lines(HEADER
                           "F16 m=1 k=1 n=1-1 kernel=of-another-release splits=1\n"
                           "F16 m=1 k=1 n=2-2 kernel=vector-1x1x3-16x3-d7-raw splits=1\n"
                           "F16 m=1 k=1 n=3-3 kernel=tiled-64x64x1-256x256-d8-raw splits=1\n") ==
                        ANYMUL_OK &&
                    planner->tuning.count == 0,
                "%s", error.message);
}

static void test_f32_by_f32_uses_no_matrix_tier(void **state) {
    (void)state;
    tune_last_kernel("F32");
    const struct workload workload = create_workload(ANYMUL_F32, 64, 4096, 6);
    assert_that(planner->tuning.count == 1, "the entry is read");
    assert_that(anymul_select_kernel(planner, &workload).kernel.tier <= ANYMUL_TIER_TILED,
                "the entry was applied");
}

static void test_max_tier_overrides_an_entry(void **state) {
    (void)state;
    tune_last_kernel("Q4_0");
    planner->capabilities.best_tier = ANYMUL_TIER_STAGED;
    anymul_list_kernels(&planner->capabilities, &planner->kernels);
    assert_that(!is_tuned(create_workload(ANYMUL_Q4_0, 64, 4096, 6)),
                "with the cap set afterwards");
    assert_that(read_text(strlen(text)) == ANYMUL_OK && planner->tuning.count == 0, "%s",
                error.message);
}

static int set_up(void **state) {
    (void)state;
    get_mock_device(0, &device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_version_1_still_opens, set_up),
        cmocka_unit_test_setup(test_each_released_kernel_still_applies, set_up),
        cmocka_unit_test_setup(test_any_bit_flip_or_truncation_is_rejected, set_up),
        cmocka_unit_test_setup(test_errors_name_their_cause, set_up),
        cmocka_unit_test_setup(test_largest_file_round_trips, set_up),
        cmocka_unit_test_setup(test_overlapping_entries_are_rejected, set_up),
        cmocka_unit_test_setup(test_device_name_is_escaped, set_up),
        cmocka_unit_test_setup(test_entry_applies_only_to_matching_problems, set_up),
        cmocka_unit_test_setup(test_unknown_types_and_kernels_are_ignored, set_up),
        cmocka_unit_test_setup(test_f32_by_f32_uses_no_matrix_tier, set_up),
        cmocka_unit_test_setup(test_max_tier_overrides_an_entry, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
