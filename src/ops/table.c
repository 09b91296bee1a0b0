/* One row for each operation: its enumerator, and the name of its struct operation. */
#include "ops/operation.h"

#include "core/arithmetic.h"

// clang-format off
#define OPERATIONS(ROW) \
    ROW(ANYMUL_OP_MULTIPLY, anymul_matmul_operation) \
    ROW(ANYMUL_OP_UNARY, anymul_unary_operation) \
    ROW(ANYMUL_OP_BINARY, anymul_binary_operation) \
    ROW(ANYMUL_OP_GLU, anymul_glu_operation) \
    ROW(ANYMUL_OP_NORM, anymul_norm_operation) \
    ROW(ANYMUL_OP_SOFTMAX, anymul_softmax_operation) \
    ROW(ANYMUL_OP_SUM_ROWS, anymul_sum_rows_operation) \
    ROW(ANYMUL_OP_TOP_K, anymul_top_k_operation) \
    ROW(ANYMUL_OP_ROPE, anymul_rope_operation) \
    ROW(ANYMUL_OP_GET_ROWS, anymul_get_rows_operation) \
    ROW(ANYMUL_OP_SET_ROWS, anymul_set_rows_operation) \
    ROW(ANYMUL_OP_COPY, anymul_copy_operation) \
    ROW(ANYMUL_OP_REPEAT, anymul_repeat_operation) \
    ROW(ANYMUL_OP_CONCAT, anymul_concat_operation) \
    ROW(ANYMUL_OP_PAD, anymul_pad_operation) \
    ROW(ANYMUL_OP_ATTENTION, anymul_attention_operation) \
    /* end of the table */
// clang-format on

#define DECLARE_OPERATION(op, name) extern const struct operation name;
OPERATIONS(DECLARE_OPERATION)

const struct operation *anymul_get_operation(anymul_op op) {
#define LIST_OPERATION(op, operation) [op] = &(operation),
    static const struct operation *const operations[] = {OPERATIONS(LIST_OPERATION)};
    return (size_t)op < COUNT_OF(operations) ? operations[op] : NULL;
}
