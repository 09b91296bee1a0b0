#ifndef _WIN32
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#define _DARWIN_C_SOURCE
#endif

#include "core/file_status.h"

#include "core/platform.h"

#ifdef _WIN32

static uint64_t join_words(DWORD high, DWORD low) {
    return (uint64_t)high << 32 | low;
}

bool anymul_get_file_status(const char *path, struct file_status *status) {
    wchar_t wide[MAX_PATH_LENGTH];
    HANDLE file = convert_to_utf16(path, wide) ? CreateFileW(wide, 0, 0, NULL, OPEN_EXISTING,
                                                             FILE_FLAG_BACKUP_SEMANTICS, NULL)
                                               : INVALID_HANDLE_VALUE;
    if (file == INVALID_HANDLE_VALUE) {
        return false;
    }
    BY_HANDLE_FILE_INFORMATION info = {0};
    const bool found = GetFileInformationByHandle(file, &info);
    CloseHandle(file);
    *status = (struct file_status){
        .device = info.dwVolumeSerialNumber,
        .inode = join_words(info.nFileIndexHigh, info.nFileIndexLow),
        .size_bytes = join_words(info.nFileSizeHigh, info.nFileSizeLow),
        .modification_time =
            join_words(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime),
    };
    return found;
}

#else

#include <sys/stat.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

bool anymul_get_file_status(const char *path, struct file_status *status) {
    struct stat info;
    if (stat(path, &info) != 0) {
        return false;
    }
    *status = (struct file_status){
        .device = (uint64_t)info.st_dev,
        .inode = (uint64_t)info.st_ino,
        .size_bytes = (uint64_t)info.st_size,
        .modification_time =
            (uint64_t)info.st_mtim.tv_sec * 1000000000 + (uint64_t)info.st_mtim.tv_nsec,
    };
    return true;
}

#endif
