/* Termination is deferred for as long as a temporary file exists. */
#include "tools/cli/output.h"

#include "core/atomic_write.h"
#include "tools/cli/inputs.h"
#include "tools/cli/signals.h"

static anymul_status write_file(const char *path, const void *data, size_t size, bool is_dry_run,
                                anymul_error *error) {
    struct temporary_file temporary;
    defer_termination();
    anymul_status status = anymul_write_temporary_file(path, data, size, &temporary, error);
    if (status == ANYMUL_OK && (is_dry_run || is_termination_pending())) {
        anymul_discard_temporary_file(&temporary);
    } else if (status == ANYMUL_OK) {
        status = anymul_commit_temporary_file(&temporary, error);
    }
    resume_termination();
    return status;
}

anymul_status validate_output(const char *path, anymul_error *error) {
    TRY(require_distinct_from_inputs(path, error));
    return write_file(path, NULL, 0, true, error);
}

anymul_status write_output(const char *path, const void *data, size_t size, anymul_error *error) {
    return write_file(path, data, size, false, error);
}
