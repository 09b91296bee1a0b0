/* anymul_device_tune() on a real device. */
#include "assertions.h"

#include "ops/matmul/tuning_file.h"
#include "runtime/device.h"

#include <stdio.h>
#include <string.h>

static anymul_device *device;
static char text[MAX_TUNING_BYTES];

static size_t write_file(uint32_t entry_count) {
    static struct tuning tuning = {
        .entries = {{ANYMUL_F16, 16, 64, 1, 1, 0, 1}, {ANYMUL_F16, 16, 64, 2, 2, 0, 1}}};
    tuning.count = entry_count;
    return anymul_write_tuning(anymul_device_describe(device), &device->planner.kernels, &tuning,
                               text);
}

static void load_tuning(size_t size_bytes) {
    anymul_error error;
    if (anymul_device_tune(device, text, size_bytes, &error) != ANYMUL_OK) {
        fprintf(stderr, "not tuned: %s\n", error.message);
    }
}

static void test_file_replaces_the_previous_tuning(void **state) {
    (void)state;
    for (uint32_t count = 3; count-- > 0;) {
        load_tuning(write_file(count));
        assert_uint_equal(device->planner.tuning.count, count);
    }
}

static void test_rejected_file_changes_nothing(void **state) {
    (void)state;
    load_tuning(write_file(2));
    const struct tuning before = device->planner.tuning;
    const size_t size = write_file(1) - CHECKSUM_LINE_BYTES;
    const size_t corrupt_size = size + (size_t)sprintf(text + size, "no entry\n");
    anymul_format_checksum_line(text, corrupt_size, text + corrupt_size);
    assert_int_equal(anymul_device_tune(device, text, strlen(text), NULL), ANYMUL_ERROR_FILE);
    assert_int_equal(anymul_device_tune(device, NULL, 0, NULL), ANYMUL_ERROR_FILE);
    assert_int_equal(anymul_device_tune(device, NULL, 1, NULL), ANYMUL_ERROR_ARGUMENT);
    assert_int_equal(anymul_device_tune(NULL, text, 1, NULL), ANYMUL_ERROR_ARGUMENT);
    assert_memory_equal(&before, &device->planner.tuning, sizeof before);
}

static int open_device(void **state) {
    (void)state;
    anymul_error error;
    const anymul_device_desc desc = {.max_tier = ANYMUL_TIER_TILED};
    assert_that(anymul_device_open(&desc, &device, &error) == ANYMUL_OK, "%s", error.message);
    return 0;
}

static int destroy_device(void **state) {
    (void)state;
    anymul_device_destroy(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_file_replaces_the_previous_tuning),
        cmocka_unit_test(test_rejected_file_changes_nothing),
    };
    return cmocka_run_group_tests(tests, open_device, destroy_device);
}
