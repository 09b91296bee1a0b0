/* Pipelines persist in a directory, whose file may be damaged or foreign. */
#define _XOPEN_SOURCE 700

#include "core/atomic_write.h"
#include "core/file_mapping.h"
#include "core/file_status.h"
#include "interposer.h"
#include "sample.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char directory[32];
static char path[MAX_PATH_LENGTH];

static anymul_device *open_device(const char *cache_directory) {
    const anymul_device_desc desc = {.backend = ANYMUL_BACKEND_VULKAN,
                                     .max_tier = ANYMUL_TIER_VECTOR};
    anymul_device *device = NULL;
    interposer.initial_cache_bytes = -1;
    assert_ok(anymul_device_open(&desc, &device, &error));
    assert_ok(cache_directory ? anymul_device_load_pipeline_cache(device, cache_directory, &error)
                              : ANYMUL_OK);
    return device;
}

/* Opens a device, multiplies, and destroys it. */
static void run_session(const char *cache_directory) {
    anymul_weights *weights = NULL;
    float y[SAMPLE_M];
    interposer.compilation_count = interposer.cached_compilation_count = 0;
    anymul_device *device = open_device(cache_directory);
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
    assert_ok(anymul_multiply(weights, sample.x[0], 1, y, &error));
    assert_true(matches_sample_y(y, 1));
    assert_true(interposer.compilation_count > 0);
    assert_int_equal(interposer.cached_compilation_count,
                     cache_directory ? interposer.compilation_count : 0);
    anymul_weights_destroy(weights);
    anymul_device_destroy(device);
    assert_int_equal(interposer.object_count + interposer.heap_bytes, 0);
}

/* Leaves the one file of a first process at `path`. */
static int create_cache(void **state) {
    (void)state;
    strcpy(directory, "pipelines.XXXXXX");
    assert_non_null(mkdtemp(directory));
    run_session(directory);
    assert_int_equal(interposer.initial_cache_bytes, 0);
    glob_t files;
    snprintf(path, sizeof path, "%s/*", directory);
    assert_int_equal(glob(path, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 1);
    snprintf(path, sizeof path, "%s", files.gl_pathv[0]);
    globfree(&files);
    return 0;
}

static int remove_cache(void **state) {
    (void)state;
    remove(path);
    return rmdir(directory);
}

static void test_next_device_loads_the_saved_data(void **state) {
    (void)state;
    const long saved_bytes = interposer.saved_cache_bytes;
    assert_true(saved_bytes > 0);
    run_session(directory);
    assert_int_equal(interposer.initial_cache_bytes, saved_bytes);
}

static void test_unchanged_cache_is_not_rewritten(void **state) {
    (void)state;
    struct file_status before;
    struct file_status after;
    anymul_device *device = open_device(directory);
    assert_ok(anymul_device_save_pipeline_cache(device, &error));
    assert_true(anymul_get_file_status(path, &before));
    anymul_device_destroy(device);
    assert_true(anymul_get_file_status(path, &after));
    assert_int_equal(before.inode, after.inode);
}

static void test_no_directory_means_no_cache(void **state) {
    (void)state;
    run_session(NULL);
    assert_int_equal(interposer.initial_cache_bytes, -1);
}

static void assert_ignored(const uint8_t *contents, size_t size_bytes) {
    assert_ok(anymul_replace_file(path, contents, size_bytes, &error));
    anymul_device_destroy(open_device(directory));
    assert_int_equal(interposer.initial_cache_bytes, 0);
}

/* The changed bytes cover each field of the header, which identifies the driver, and the data. */
static void test_damaged_or_foreign_file_never_reaches_the_driver(void **state) {
    (void)state;
    struct file_mapping original;
    assert_ok(anymul_map_file(path, &original, &error));
    uint8_t *contents = calloc(original.size + 4, 1);
    assert_non_null(contents);
    memcpy(contents, original.data, original.size);
    const size_t offsets[] = {7, 20, 24, 28, 32, 48, 55, 56, 64, original.size - 1};
    for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++) {
        contents[offsets[i]] ^= 0x80;
        assert_ignored(contents, original.size);
        contents[offsets[i]] ^= 0x80;
    }
    assert_ignored(contents, 0);
    assert_ignored(contents, original.size - 4);
    assert_ignored(contents, original.size + 4);
    anymul_device_destroy(open_device(directory)); /* the last of those has replaced the file */
    assert_true(interposer.initial_cache_bytes > 0);
    free(contents);
    anymul_unmap_file(original);
}

static void test_invalid_directory_is_an_error_that_changes_nothing(void **state) {
    (void)state;
    const char *const directories[] = {"", "no such directory", path};
    anymul_device *device = open_device(NULL);
    for (size_t i = 0; i < sizeof directories / sizeof *directories; i++) {
        anymul_error failure = {0};
        char expected[sizeof path + 16];
        snprintf(expected, sizeof expected, "directory (%s)", directories[i]);
        assert_int_equal(anymul_device_load_pipeline_cache(device, directories[i], &failure),
                         ANYMUL_ERROR_FILE);
        assert_non_null(strstr(failure.message, expected));
    }
    assert_ok(anymul_device_load_pipeline_cache(device, directory, &error));
    assert_int_equal(anymul_device_load_pipeline_cache(device, directory, NULL),
                     ANYMUL_ERROR_ARGUMENT);
    anymul_device_destroy(device);
    assert_int_equal(interposer.object_count + interposer.heap_bytes, 0);
}

static void test_failure_to_save_is_reported(void **state) {
    (void)state;
    char removed[] = "pipelines.XXXXXX";
    anymul_device *device = open_device(mkdtemp(removed));
    assert_int_equal(rmdir(removed), 0);
    anymul_error failure = {0};
    assert_int_equal(anymul_device_save_pipeline_cache(device, &failure), ANYMUL_ERROR_FILE);
    assert_non_null(strstr(failure.message, removed));
    anymul_device_destroy(device);
}

int main(void) {
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_next_device_loads_the_saved_data, create_cache,
                                        remove_cache),
        cmocka_unit_test_setup_teardown(test_unchanged_cache_is_not_rewritten, create_cache,
                                        remove_cache),
        cmocka_unit_test_setup_teardown(test_no_directory_means_no_cache, create_cache,
                                        remove_cache),
        cmocka_unit_test_setup_teardown(test_damaged_or_foreign_file_never_reaches_the_driver,
                                        create_cache, remove_cache),
        cmocka_unit_test_setup_teardown(test_invalid_directory_is_an_error_that_changes_nothing,
                                        create_cache, remove_cache),
        cmocka_unit_test_setup_teardown(test_failure_to_save_is_reported, create_cache,
                                        remove_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
