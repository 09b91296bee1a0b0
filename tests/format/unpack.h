/* Reads packed weights one at a time, as pack.h and layout.h describe them, with none of the
 * packer's code. */
#ifndef ANYMUL_TESTS_FORMAT_UNPACK_H
#define ANYMUL_TESTS_FORMAT_UNPACK_H

#include "weights/formats/layout.h"

struct packed {
    const struct layout *layout;
    uint32_t k;
    uint32_t *table, *panel;
};

/* weight = scale · value + min */
struct terms {
    float scale, value, min;
};

struct terms unpack_terms(const struct packed *packed, uint32_t row, uint32_t column);
int unpack_exponent(const struct packed *packed, uint32_t row);

/* The words of a row panel before its padding. */
uint32_t count_unpadded_words(const struct packed *packed);

/* The value at a position of a table's entry, without its sign. */
float unpack_table_value(const struct packed *packed, uint32_t code, uint32_t position);

#endif
