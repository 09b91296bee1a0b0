/* The dispatches of one range, whether or not they fit the device. */
#ifndef ANYMUL_OPS_MATMUL_DISPATCHES_H
#define ANYMUL_OPS_MATMUL_DISPATCHES_H

#include "ops/matmul/plan.h"

/* The most that a range adds for each chunk of k: sort, convert, row exponents, multiply and
 * reduce. */
enum { MAX_K_CHUNK_DISPATCHES = 5 };

/* Rows of X and Y in a range. */
uint64_t anymul_count_token_rows(const struct matmul_desc *matmul,
                                 const struct iteration_range *iteration_range);

/* Appends to a plan that has room, taking k in chunks of `k_chunk`, a multiple of 64. The range has
 * fewer than 2^31 token rows, rows and matrices. Returns the scratch bytes that it needs. */
uint64_t anymul_add_dispatches(const struct planner *planner, const struct matmul_desc *matmul,
                               const struct iteration_range *iteration_range, uint32_t k_chunk,
                               struct plan *plan);

#endif
