/* The GGUF weight types. Each has one decoder, which the CPU reference and the packer share. */
#ifndef ANYMUL_WEIGHTS_FORMATS_FORMAT_H
#define ANYMUL_WEIGHTS_FORMATS_FORMAT_H

#include "weights/formats/codebook.h"
#include "weights/formats/layout.h"
#include "weights/formats/superblock.h"

#include <anymul/anymul.h>

struct format {
    const char *name;
    anymul_type type;
    uint32_t block_values, block_bytes;
    struct layout layout;
    /* Decodes the blocks of one superblock, which may have any alignment. */
    void (*decode)(const void *restrict blocks, struct superblock *restrict superblock);
    const struct codebook *codebook; /* for CODE_TABLE */
};

/* NULL unless the type multiplies. */
const struct format *anymul_get_format(anymul_type type);

/* Decodes the first superblock of the value_count values at `blocks`. Pads with zeros. */
void anymul_read_superblock(const struct format *format, const uint8_t *blocks,
                            uint32_t value_count, struct superblock *superblock);

/* The GGUF bytes of value_count values, which are whole blocks. */
static inline uint32_t count_format_bytes(const struct format *format, uint32_t value_count) {
    return value_count / format->block_values * format->block_bytes;
}

#endif
