/* A checked problem, in one form for all operations: an iteration range of seven axes, along each
 * of which every operand has a stride. A subrange of the same operands is again a descriptor, so
 * splitting needs no cases. With experts, slots lie along AXIS_TOKEN, tokens along AXIS_REPEAT0,
 * and the experts along AXIS_MATRIX0, where only the ids say which of them a token row meets. */
#ifndef ANYMUL_OPS_MATMUL_DESC_H
#define ANYMUL_OPS_MATMUL_DESC_H

#include "core/buffer.h"
#include "ops/matmul/interface.h"
#include "weights/formats/format.h"

#include <anymul/ops.h>

enum axis {
    AXIS_K,
    AXIS_ROW, /* m */
    AXIS_TOKEN,
    AXIS_REPEAT0, /* the matrices of X that share a weight matrix */
    AXIS_MATRIX0,
    AXIS_REPEAT1,
    AXIS_MATRIX1,
    AXIS_COUNT
};

struct iteration_range {
    uint32_t start[AXIS_COUNT], count[AXIS_COUNT];
};

/* An operand that the problem lacks has no format. */
struct operand {
    anymul_buffer buffer;
    const struct format *format; /* F32 stands for int32 too */
    bool transposed;
    uint64_t offset_bytes;
    uint64_t stride_bytes[AXIS_COUNT]; /* along k, from block to block */
    uint64_t gap_bytes;                /* gated bias: from the gate's to the other */
};

enum { OPERAND_COUNT = BINDING_SCALES + 1 };

struct matmul_desc {
    anymul_operation operation;
    const anymul_weights *weights;          /* or NULL, and W is an operand */
    struct operand operands[OPERAND_COUNT]; /* by binding slot */
    struct iteration_range iteration_range;
    float scale;
    anymul_activation activation;
    anymul_combine combine;
    bool has_residual; /* ANYMUL_COMBINE_ADD reads the operand at BINDING_SCALES instead of Y */
};

/* Checks all that needs no device: shapes, strides, bounds and overlap. W may be of any type. */
anymul_status anymul_validate_matmul(const anymul_problem *problem, struct matmul_desc *matmul,
                                     anymul_error *error);

/* Whether Y has no elements. Only the iteration range of such a descriptor is filled in. */
bool anymul_matmul_is_empty(const struct matmul_desc *matmul);

/* From the first byte to the last that a range touches. */
struct byte_range anymul_get_operand_range(const struct operand *operand,
                                           const struct iteration_range *iteration_range);

/* X or Y as {columns, n or slots, batch 0 or tokens, batch 1}; zeros if the operand is absent. */
anymul_tensor_view anymul_get_operand_view(const struct matmul_desc *matmul,
                                           enum binding_slot slot);

/* Makes a multiplication without scales store result + residual. The residual is F32, as Y is, has
 * the strides of Y, and does not overlap it. */
void anymul_add_residual(struct matmul_desc *matmul, anymul_buffer buffer, uint64_t offset_bytes);

/* "W", "X", "Y", "ids", "bias" or "scales". */
const char *anymul_get_operand_name(enum binding_slot slot);

#endif
