/* Arithmetic in float64 that also tracks a bound on a GPU's error. docs/accuracy.md derives it. */
#ifndef ANYMUL_OPS_ERROR_BOUND_H
#define ANYMUL_OPS_ERROR_BOUND_H

#include <anymul/anymul.h>

#define F32_ROUNDING 0x1p-24

struct bounded_value {
    double value;
    double bound;  /* on the error of a GPU's f32 result */
    double spread; /* the size that the value has unless its terms happen to cancel */
};

/* A decoded row of W or X. */
struct row {
    float *values;
    double largest, total; /* of their magnitudes */
};

void anymul_compute_row_statistics(struct row *row, uint32_t k);

/* `rounds_to_f16`: the GPU rounds scaled operands to f16, as the matrix tiers do. */
struct bounded_value anymul_estimate_dot(const struct row *w, const struct row *x, uint32_t k,
                                         bool rounds_to_f16);

struct bounded_value anymul_estimate_sum(struct bounded_value a, struct bounded_value b);
struct bounded_value anymul_estimate_product(struct bounded_value a, struct bounded_value b);
struct bounded_value anymul_estimate_activation(anymul_activation activation,
                                                struct bounded_value input);

static inline struct bounded_value exactly(double value) {
    return (struct bounded_value){.value = value};
}

#endif
