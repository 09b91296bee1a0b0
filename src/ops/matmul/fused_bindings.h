/* Binds the operands of fused products. */
#ifndef ANYMUL_OPS_MATMUL_FUSED_BINDINGS_H
#define ANYMUL_OPS_MATMUL_FUSED_BINDINGS_H

#include "ops/matmul/fused.h"

/* Fills in the bindings, the offsets, and the constants that describe slots. False if an operand's
 * layout does not suit the shaders, or the bindings do not fit the device. */
bool anymul_bind_fused_operands(const struct capabilities *capabilities,
                                const struct fused_desc *fused, struct fused_dispatch *dispatch);

#endif
