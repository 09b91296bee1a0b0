/* Maps a file into memory. */
#ifndef ANYMUL_CORE_FILE_MAPPING_H
#define ANYMUL_CORE_FILE_MAPPING_H

#include <anymul/anymul.h>

/* A whole file, read-only. Paths are UTF-8. An empty file has no data. */
struct file_mapping {
    const uint8_t *data;
    size_t size;
};
anymul_status anymul_map_file(const char *path, struct file_mapping *mapping, anymul_error *error);
void anymul_unmap_file(struct file_mapping mapping);

#endif
