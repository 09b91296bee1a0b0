/* The CPU reference, for callers that want each element's error bound as well as its value. */
#ifndef ANYMUL_OPS_MATMUL_REFERENCE_H
#define ANYMUL_OPS_MATMUL_REFERENCE_H

#include "ops/error_bound.h"
#include "ops/host_floats.h"

struct element {
    uint64_t token_row;    /* its row of Y, numbered through all batches */
    uint32_t column;       /* its index in that row */
    uint64_t offset_bytes; /* in Y's buffer */
    bool skipped;          /* by row_step, and so without an estimate */
    struct bounded_value estimate;
};

struct reference {
    const void *gate_data; /* for gated weights: G, in a buffer that is laid out as W's */
    bool rounds_to_f16;    /* gives the bounds of the matrix tiers */
    uint32_t row_step;     /* solves only every so many rows of W, and the last; 0 means 1 */

    /* Called once for each element of Y, in no particular order. */
    void (*visit)(void *context, const struct element *element);
    void *context;
};

/* As anymul_reference(), but leaves Y alone. */
anymul_status anymul_visit_reference(const anymul_problem *problem,
                                     const struct reference *reference, anymul_error *error);

#endif
