/* Data movement on the host. Every result is exact. */
#ifndef ANYMUL_OPS_COPY_REFERENCE_H
#define ANYMUL_OPS_COPY_REFERENCE_H

#include "ops/operation.h"

/* Gives the sink `count` elements of y from `y_start` on, converted from those of x from `x_start`
 * on, or zeros if x is NULL. Both advance in the order of their elements, across rows. */
void anymul_copy_elements(const struct reference_sink *sink, const anymul_tensor_view *x,
                          const uint32_t x_start[MAX_DIMENSIONS], const anymul_tensor_view *y,
                          const uint32_t y_start[MAX_DIMENSIONS], uint64_t count);

anymul_status anymul_compute_copy_reference(const anymul_node *node,
                                            const struct reference_sink *sink, anymul_error *error);
anymul_status anymul_compute_repeat_reference(const anymul_node *node,
                                              const struct reference_sink *sink,
                                              anymul_error *error);
anymul_status anymul_compute_concat_reference(const anymul_node *node,
                                              const struct reference_sink *sink,
                                              anymul_error *error);
anymul_status anymul_compute_pad_reference(const anymul_node *node,
                                           const struct reference_sink *sink, anymul_error *error);

#endif
