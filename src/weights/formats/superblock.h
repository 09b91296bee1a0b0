/* A superblock: 256 consecutive values of a row, decomposed into the terms of layout.h's formula.
 */
#ifndef ANYMUL_WEIGHTS_FORMATS_SUPERBLOCK_H
#define ANYMUL_WEIGHTS_FORMATS_SUPERBLOCK_H

#include "weights/formats/layout.h"

enum {
    SUPERBLOCK_VALUES = 256,
    SUPERBLOCK_GROUPS = SUPERBLOCK_VALUES / 16,
    SUPERBLOCK_BLOCKS = SUPERBLOCK_VALUES / 32
};

/* Each array is filled from its start, as far as the layout uses it. Owners zero the rest once. */
struct superblock {
    union {
        uint8_t codes[SUPERBLOCK_VALUES];        /* CODE_INTEGER and CODE_F8 */
        uint16_t indices[SUPERBLOCK_VALUES / 2]; /* CODE_TABLE */
        uint16_t halves[SUPERBLOCK_VALUES];      /* CODE_F16 and CODE_BF16 */
        uint32_t words[SUPERBLOCK_VALUES];       /* CODE_F32 */
    };
    uint8_t signs[SUPERBLOCK_VALUES / 8]; /* from the low bit up; set means negative */
    uint8_t group_scales[SUPERBLOCK_GROUPS], group_mins[SUPERBLOCK_GROUPS];
    uint16_t block_scales[SUPERBLOCK_BLOCKS], block_mins[SUPERBLOCK_BLOCKS];
};

/* Both levels of a superblock's scales multiplied out: weight = scale · value + min. */
struct scales {
    uint32_t count; /* of equal spans of the superblock, each with its own scale and min */
    float scale[SUPERBLOCK_GROUPS], min[SUPERBLOCK_GROUPS];
};

/* For layouts that have group scales or block scales. `min` is written only if has_min. */
void anymul_compute_scales(const struct layout *layout, const struct superblock *superblock,
                           struct scales *scales);

#endif
