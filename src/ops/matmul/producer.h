/* For many tokens, the matrix kernels read X in a converted form. Here the node that produces X
 * stores that form, and only that, once for all the products that consume it. */
#ifndef ANYMUL_OPS_MATMUL_PRODUCER_H
#define ANYMUL_OPS_MATMUL_PRODUCER_H

#include "ops/matmul/plan.h"

/* rms_norm(x) ⊙ multiplier, or with an activation, activation(x) ⊙ multiplier. */
struct producer {
    anymul_tensor_view x;          /* {k, n} */
    anymul_tensor_view multiplier; /* {k} or {k, n}; optional for a norm */
    anymul_activation activation;
    float epsilon;
};

/* Appends the plan of one consumer, whose X is the producer's result, to those of the others.
 * Dispatch 0 is the producer's. Fails with ANYMUL_ERROR_UNSUPPORTED, and no message, unless the
 * consumer's plan starts with its only conversion, and the producer's operands suit the shader. */
anymul_status anymul_append_consumer(const struct capabilities *capabilities,
                                     const struct producer *producer, const struct plan *consumer,
                                     struct plan *plan, anymul_error *error);

/* The index of the consumer to which a later dispatch of that plan belongs. */
uint32_t anymul_find_consumer_index(const struct plan *plan, uint32_t dispatch);

#endif
