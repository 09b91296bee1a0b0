/* The one form in which all data movement is planned. */
#ifndef ANYMUL_OPS_COPY_PROBLEM_H
#define ANYMUL_OPS_COPY_PROBLEM_H

#include "ops/copy/interface.h"
#include "ops/portable.h"

enum { COPY_OPERANDS(DECLARE_NAME) COPY_LIMITS(DECLARE_NAME) };
enum copy_mapping { COPY_MAPPINGS(DECLARE_NAME) };

enum {
    COPY_THREADS = MAX_PORTABLE_THREADS / 2, /* which spreads one token's row over more cores */
    COPY_TILE_SIZE =
        4 * COPY_THREADS, /* the elements of a row that a workgroup takes in one step */
};

struct copy_problem {
    enum copy_mapping mapping;

    /* One whose sizes[0] is 0 is absent. Indices have the sizes {1, rows, b, c}. */
    anymul_tensor_view views[COPY_OPERAND_COUNT];

    /* Of each view's first element: in the iteration space, or along dimension 1 of a table. */
    uint32_t origins[COPY_OPERAND_COUNT][MAX_DIMENSIONS];
};

/* Appends one dispatch, or several if the problem exceeds a limit of the device. */
anymul_status anymul_plan_copy_problem(const struct capabilities *capabilities,
                                       struct copy_problem problem, struct plan *plan,
                                       anymul_error *error);

#endif
