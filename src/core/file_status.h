/* The identity, size and modification time of a file. */
#ifndef ANYMUL_CORE_FILE_STATUS_H
#define ANYMUL_CORE_FILE_STATUS_H

#include <stdbool.h>
#include <stdint.h>

/* Follows symbolic links. False if the file cannot be reached. Two paths name one file if `device`
 * and `inode` are equal. */
struct file_status {
    uint64_t device, inode;
    uint64_t size_bytes;
    uint64_t modification_time; /* in the system's own unit */
};
bool anymul_get_file_status(const char *path, struct file_status *status);

#endif
