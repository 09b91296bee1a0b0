#ifndef _WIN32
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#endif

#include "core/file_mapping.h"

#include "core/arithmetic.h"
#include "core/platform.h"

#ifdef _WIN32

static anymul_status map_open_file(HANDLE file, const char *path, struct file_mapping *mapping,
                                   anymul_error *error) {
    BY_HANDLE_FILE_INFORMATION info;
    if (!GetFileInformationByHandle(file, &info)) {
        return report_file_error("read", path, error);
    }
    if (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) {
        return FAIL(error, ANYMUL_ERROR_FILE, "%s is a directory, not a file", path);
    }
    const uint64_t size = (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow;
    if (size == 0) {
        return ANYMUL_OK;
    }
    HANDLE section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section) {
        return report_file_error("map", path, error);
    }
    const void *data = MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0);
    const anymul_status status = data ? ANYMUL_OK : report_file_error("map", path, error);
    CloseHandle(section);
    *mapping = (struct file_mapping){data, data ? (size_t)size : 0};
    return status;
}

anymul_status anymul_map_file(const char *path, struct file_mapping *mapping, anymul_error *error) {
    *mapping = (struct file_mapping){0};
    wchar_t wide[MAX_PATH_LENGTH];
    if (!convert_to_utf16(path, wide)) {
        return report_file_error("open", path, error);
    }
    /* Backup semantics let a directory open, so that the error message can name its kind. */
    HANDLE file = CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE) {
        return report_file_error("open", path, error);
    }
    const anymul_status status = map_open_file(file, path, mapping, error);
    CloseHandle(file);
    return status;
}

void anymul_unmap_file(struct file_mapping mapping) {
    if (mapping.data) {
        UnmapViewOfFile(mapping.data);
    }
}

#else

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static anymul_status map_open_file(int file, const char *path, struct file_mapping *mapping,
                                   anymul_error *error) {
    struct stat info;
    if (fstat(file, &info) != 0) {
        return report_file_error("read", path, error);
    }
    if (!S_ISREG(info.st_mode)) {
        return FAIL(error, ANYMUL_ERROR_FILE, "%s is a %s, not a file", path,
                    S_ISDIR(info.st_mode) ? "directory" : "pipe or device");
    }
    if (info.st_size == 0) {
        return ANYMUL_OK;
    }
    /* A size past the address space stays too large, so that mmap fails. */
    const size_t size = (size_t)min_u64((uint64_t)info.st_size, SIZE_MAX);
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED) {
        return report_file_error("map", path, error);
    }
    *mapping = (struct file_mapping){data, size};
    return ANYMUL_OK;
}

anymul_status anymul_map_file(const char *path, struct file_mapping *mapping, anymul_error *error) {
    *mapping = (struct file_mapping){0};
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return report_file_error("open", path, error);
    }
    const anymul_status status = map_open_file(file, path, mapping, error);
    close(file);
    return status;
}

void anymul_unmap_file(struct file_mapping mapping) {
    if (mapping.data) {
        munmap((void *)mapping.data, mapping.size);
    }
}

#endif
