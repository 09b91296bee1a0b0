/* The floating-point types, whose values are their own codes. */
#include "weights/formats/family.h"

#define FLOATS(kind, bits) .code_kind = CODE_##kind, .code_bits = (bits), .code_values = 1

static void decode_bytes(const void *restrict values, struct superblock *restrict superblock) {
    memcpy(superblock->codes, values, sizeof superblock->codes);
}

static void decode_halves(const void *restrict values, struct superblock *restrict superblock) {
    memcpy(superblock->halves, values, sizeof superblock->halves);
}

static void decode_words(const void *restrict values, struct superblock *restrict superblock) {
    memcpy(superblock->words, values, sizeof superblock->words);
}

const struct format anymul_float_formats[] = {
    {TYPE(F32, 1, uint32_t, decode_words), .layout = {FLOATS(F32, 32)}},
    {TYPE(F16, 1, uint16_t, decode_halves), .layout = {FLOATS(F16, 16)}},
    {TYPE(BF16, 1, uint16_t, decode_halves), .layout = {FLOATS(BF16, 16)}},
    {TYPE(F8_E4M3, 1, uint8_t, decode_bytes), .layout = {FLOATS(F8, 8)}},
    {0},
};
