/* Replaces a file atomically, by renaming a temporary file over it. */
#ifndef ANYMUL_CORE_ATOMIC_WRITE_H
#define ANYMUL_CORE_ATOMIC_WRITE_H

#include "core/path.h"
#include <anymul/anymul.h>

/* The new contents of `target_path`, stored beside it. Once written, it must be committed (renamed
 * over the target, whose permissions it has) or discarded. A failure of any step removes it. */
struct temporary_file {
    char target_path[MAX_PATH_LENGTH];
    char path[MAX_PATH_LENGTH + 32];
};
anymul_status anymul_write_temporary_file(const char *path, const void *data, size_t size,
                                          struct temporary_file *temporary, anymul_error *error);
anymul_status anymul_commit_temporary_file(const struct temporary_file *temporary,
                                           anymul_error *error);
void anymul_discard_temporary_file(const struct temporary_file *temporary);

/* Writes and commits a whole file. After a failure or an interruption, an existing file is as it
 * was. */
anymul_status anymul_replace_file(const char *path, const void *data, size_t size,
                                  anymul_error *error);

#endif
