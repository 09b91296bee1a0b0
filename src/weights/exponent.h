/* Row exponents, which bring a row's weights into the range of f16. pack.h defines them. */
#ifndef ANYMUL_WEIGHTS_EXPONENT_H
#define ANYMUL_WEIGHTS_EXPONENT_H

#include "weights/formats/format.h"

/* A measure of a superblock's weights, never negative, that grows with their largest magnitude. */
int32_t anymul_estimate_absmax(const struct layout *layout, const struct superblock *superblock);

/* The exponent of a row, from the greatest absmax of its superblocks. */
int anymul_compute_row_exponent(const struct format *format, int32_t absmax);

#endif
