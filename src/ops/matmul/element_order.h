/* Turns the report of src/ops/matmul/glsl/probe.comp into the constants of the direct kernel. */
#ifndef ANYMUL_OPS_MATMUL_ELEMENT_ORDER_H
#define ANYMUL_OPS_MATMUL_ELEMENT_ORDER_H

#include "ops/matmul/interface.h"

#include <stdbool.h>

enum { PROBE_RECORD_WORDS = PROBE_ELEMENTS + 1 };

/* `report` has a record for each lane of W, of X and of an accumulator. Fills in the order of a
 * unit whose shape is set, or returns false if the direct kernel cannot follow that order. */
bool anymul_find_element_order(const uint32_t *report, uint32_t lanes, struct matrix_unit *unit);

/* Whether each lane holds the same elements of W as of the accumulators that cover it, side by
 * side. In an accumulator, those are adjacent columns of each of its rows, row after row. `unit`
 * has the order found above. */
bool anymul_accumulators_follow_w(const uint32_t *report, uint32_t lanes,
                                  const struct matrix_unit *unit);

#endif
