/* Linked into a copy of the command, to make races and timings deterministic.
 *
 *     FAULT_PATH, FAULT_MAP_COUNT    after this file is mapped for the n-th time ...
 *     FAULT_SIZE_BYTES               ... truncate it to this size; its own size only sets its mtime
 *     FAULT_WRITE_SIGNAL             raise this signal while a non-empty temporary file exists
 *     FAULT_WRITE_ERRNO              fail to store that file, with this error
 *     FAULT_SEARCH_SIGNAL            raise this signal ...
 *     FAULT_SEARCH_COUNT             ... when the search for the n-th matrix starts
 *
 * Tuning always measures 2 ms for the planner's own choice, and 1 ms for any other. */
#define _XOPEN_SOURCE 700

#include "core/file_mapping.h"
#include "tools/tune/search.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utime.h>

anymul_status __real_anymul_map_file(const char *path, struct file_mapping *mapping,
                                     anymul_error *error);
anymul_status __real_anymul_search(const struct planner *planner, struct workload workload,
                                   const struct search_callbacks *callbacks,
                                   struct sweep_sample *samples, size_t sample_count,
                                   struct tuning *tuning, anymul_error *error);
int __real_fsync(int file);

static long get_setting(const char *name) {
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

anymul_status __wrap_anymul_map_file(const char *path, struct file_mapping *mapping,
                                     anymul_error *error) {
    static long map_count;
    const anymul_status status = __real_anymul_map_file(path, mapping, error);
    const char *fault_path = getenv("FAULT_PATH");
    if (fault_path && strcmp(path, fault_path) == 0 &&
        ++map_count == get_setting("FAULT_MAP_COUNT") &&
        (truncate(path, get_setting("FAULT_SIZE_BYTES")) != 0 ||
         utime(path, &(struct utimbuf){0}) != 0)) {
        abort();
    }
    return status;
}

int __wrap_fsync(int file) {
    if (lseek(file, 0, SEEK_CUR) > 0) {
        raise((int)get_setting("FAULT_WRITE_SIGNAL"));
        errno = (int)get_setting("FAULT_WRITE_ERRNO");
        if (errno) {
            return -1;
        }
    }
    return __real_fsync(file);
}

static struct {
    const struct planner *planner;
    struct workload workload;
    struct search_callbacks callbacks;
} real_search;

static anymul_status time_mock_choice(void *context, const struct choice *choice, uint32_t n,
                                      enum timing timing, double *seconds, anymul_error *error) {
    (void)timing;
    real_search.workload.token_rows = n;
    const struct choice planned = anymul_select_kernel(real_search.planner, &real_search.workload);
    const bool is_planned =
        is_same_kernel(&choice->kernel, &planned.kernel) && choice->splits == planned.splits;
    *seconds = is_planned ? 2e-3 : 1e-3;
    return real_search.callbacks.time(context, &planned, n, TIMING_NONE, seconds, error);
}

anymul_status __wrap_anymul_search(const struct planner *planner, struct workload workload,
                                   const struct search_callbacks *callbacks,
                                   struct sweep_sample *samples, size_t sample_count,
                                   struct tuning *tuning, anymul_error *error) {
    static long search_count;
    if (++search_count == get_setting("FAULT_SEARCH_COUNT")) {
        raise((int)get_setting("FAULT_SEARCH_SIGNAL"));
    }
    real_search.planner = planner;
    real_search.workload = workload;
    real_search.callbacks = *callbacks;
    const struct search_callbacks mock = {time_mock_choice, callbacks->check, callbacks->context};
    return __real_anymul_search(planner, workload, &mock, samples, sample_count, tuning, error);
}
