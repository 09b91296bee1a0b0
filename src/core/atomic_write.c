#ifndef _WIN32
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#endif

#include "core/atomic_write.h"

#include "core/arithmetic.h"
#include "core/platform.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_WRITE_BYTES = 1 << 30 };

static anymul_status set_paths(struct temporary_file *temporary, const char *target_path,
                               unsigned long process_id, anymul_error *error) {
    const size_t length = strlen(target_path);
    REQUIRE(error, length > 0 && length < MAX_PATH_LENGTH,
            "the length of the output path (%zu) must be from 1 to %d bytes", length,
            MAX_PATH_LENGTH - 1);
    memcpy(temporary->target_path, target_path, length + 1);
    (void)snprintf(temporary->path, sizeof temporary->path, "%s.%lu.part", target_path, process_id);
    return ANYMUL_OK;
}

static anymul_status reject_special_file(const char *path, anymul_error *error) {
    return FAIL(error, ANYMUL_ERROR_FILE, "cannot write %s: it is not a regular file", path);
}

/* Describes the call that has just failed, before the removal overwrites its error code. */
static anymul_status discard_after_failure(const struct temporary_file *temporary, const char *path,
                                           anymul_error *error) {
    const anymul_status status = report_file_error("write", path, error);
    anymul_discard_temporary_file(temporary);
    return status;
}

#ifdef _WIN32

static bool write_and_close(HANDLE file, const uint8_t *data, size_t size) {
    DWORD written = 0;
    while (size && WriteFile(file, data, (DWORD)min_u64(size, MAX_WRITE_BYTES), &written, NULL)) {
        data += written;
        size -= written;
    }
    const bool stored = size == 0 && FlushFileBuffers(file);
    return CloseHandle(file) && stored;
}

anymul_status anymul_write_temporary_file(const char *path, const void *data, size_t size,
                                          struct temporary_file *temporary, anymul_error *error) {
    TRY(set_paths(temporary, path, GetCurrentProcessId(), error));
    wchar_t target[MAX_PATH_LENGTH];
    wchar_t source[MAX_PATH_LENGTH];
    if (!convert_to_utf16(path, target) || !convert_to_utf16(temporary->path, source)) {
        return report_file_error("write", path, error);
    }
    const DWORD attributes = GetFileAttributesW(target);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY) {
        return reject_special_file(path, error);
    }
    HANDLE file = CreateFileW(source, GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) {
        return report_file_error("write", path, error);
    }
    return write_and_close(file, data, size) ? ANYMUL_OK
                                             : discard_after_failure(temporary, path, error);
}

static bool rename_file(const char *source_path, const char *target_path) {
    wchar_t source[MAX_PATH_LENGTH];
    wchar_t target[MAX_PATH_LENGTH];
    return convert_to_utf16(source_path, source) && convert_to_utf16(target_path, target) &&
           MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING);
}

void anymul_discard_temporary_file(const struct temporary_file *temporary) {
    wchar_t wide[MAX_PATH_LENGTH];
    if (convert_to_utf16(temporary->path, wide)) {
        DeleteFileW(wide);
    }
}

#else

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_and_close(int file, const uint8_t *data, size_t size) {
    ssize_t written = 0;
    while (size && (written = write(file, data, (size_t)min_u64(size, MAX_WRITE_BYTES))) > 0) {
        data += written;
        size -= (size_t)written;
    }
    const bool stored = size == 0 && fsync(file) == 0;
    return close(file) == 0 && stored;
}

/* Each call may fail: only root changes an owner, and some file systems store no mode. The umask
 * does not apply to fchmod(). */
static void copy_permissions(int file, const struct stat *source) {
    (void)!fchown(file, (uid_t)-1, source->st_gid);
    (void)fchmod(file, source->st_mode & 0777);
    (void)!fchown(file, source->st_uid, (gid_t)-1);
}

anymul_status anymul_write_temporary_file(const char *path, const void *data, size_t size,
                                          struct temporary_file *temporary, anymul_error *error) {
    struct stat existing;
    const bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) {
        return reject_special_file(path, error);
    }
    /* A symbolic link stays a link. rename() alone would replace a read-only file. */
    char resolved[MAX_PATH_LENGTH];
    if (exists && (!realpath(path, resolved) || access(path, W_OK) != 0)) {
        return report_file_error("write", path, error);
    }
    TRY(set_paths(temporary, exists ? resolved : path, (unsigned long)getpid(), error));
    const int file =
        open(temporary->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    if (file < 0) {
        return report_file_error("write", path, error);
    }
    if (exists) {
        copy_permissions(file, &existing);
    }
    return write_and_close(file, data, size) ? ANYMUL_OK
                                             : discard_after_failure(temporary, path, error);
}

static bool rename_file(const char *source_path, const char *target_path) {
    return rename(source_path, target_path) == 0;
}

void anymul_discard_temporary_file(const struct temporary_file *temporary) {
    unlink(temporary->path);
}

#endif

anymul_status anymul_commit_temporary_file(const struct temporary_file *temporary,
                                           anymul_error *error) {
    return rename_file(temporary->path, temporary->target_path)
               ? ANYMUL_OK
               : discard_after_failure(temporary, temporary->target_path, error);
}

anymul_status anymul_replace_file(const char *path, const void *data, size_t size,
                                  anymul_error *error) {
    struct temporary_file temporary;
    TRY(anymul_write_temporary_file(path, data, size, &temporary, error));
    return anymul_commit_temporary_file(&temporary, error);
}
