/* How a shader finds the operands of a range: bindings, offsets, strides and ways of access. */
#ifndef ANYMUL_OPS_MATMUL_OPERANDS_H
#define ANYMUL_OPS_MATMUL_OPERANDS_H

#include "ops/matmul/plan.h"

struct operand_context {
    const struct capabilities *capabilities;
    const struct matmul_desc *matmul;
    const struct iteration_range *iteration_range; /* within one shard of packed weights */
};

/* Each fills in its operand's share of a dispatch. Bindings may come out too large for the device.
 */
void anymul_bind_w(const struct operand_context *context, struct matmul_dispatch *dispatch);
void anymul_bind_x(const struct operand_context *context, struct matmul_dispatch *dispatch);
void anymul_bind_ids(const struct operand_context *context, struct matmul_dispatch *dispatch);
void anymul_bind_scale_and_bias(const struct operand_context *context,
                                struct matmul_dispatch *dispatch);

/* Y, with the activation and the way of combining. */
void anymul_bind_y(const struct operand_context *context, struct matmul_dispatch *dispatch);

/* The shard that holds the range's first or last weight. */
uint32_t anymul_find_first_shard(const anymul_weights *weights,
                                 const struct iteration_range *iteration_range);
uint32_t anymul_find_last_shard(const anymul_weights *weights,
                                const struct iteration_range *iteration_range);

static inline uint32_t get_activation_flag(anymul_activation activation) {
    static const uint32_t flags[] = {0, FLAG_RELU, FLAG_GELU, FLAG_SILU};
    return flags[activation];
}

static inline bool has_experts(const struct matmul_desc *matmul) {
    return matmul->operation == ANYMUL_MULTIPLY_EXPERTS;
}

static inline bool slots_share_x(const struct matmul_desc *matmul) {
    return has_experts(matmul) && matmul->operands[BINDING_X].stride_bytes[AXIS_TOKEN] == 0;
}

#endif
