/* The error bounds of docs/accuracy.md, one operation at a time. */
#include "ops/error_bound.h"

#include <float.h>
#include <math.h>

#define F16_ROUNDING 0x1p-11
#define STEEPEST_ACTIVATION 1.13     /* the slope of GELU near 1.4 */
#define ACTIVATION_PRECISION 0x1p-19 /* covers Vulkan's and WGSL's exp and division */

/* Independent sums, which the compiler may turn into vector instructions. */
enum { LANES = 4 };

struct sums {
    double products[LANES], magnitudes[LANES], squares[LANES];
};

void anymul_compute_row_statistics(struct row *row, uint32_t k) {
    double largest = 0;
    double total = 0;
    for (uint32_t i = 0; i < k; i++) {
        const double magnitude = fabsf(row->values[i]);
        largest = magnitude > largest ? magnitude : largest;
        total += magnitude;
    }
    row->largest = largest;
    row->total = total;
}

static void add_products(struct sums *sums, const float *w, const float *x, uint32_t count) {
    for (uint32_t lane = 0; lane < count; lane++) {
        const double product = (double)w[lane] * x[lane];
        sums->products[lane] += product;
        sums->magnitudes[lane] += fabs(product);
        sums->squares[lane] += product * product;
    }
}

static double total(const double lanes[LANES]) {
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

struct bounded_value anymul_estimate_dot(const struct row *w, const struct row *x, uint32_t k,
                                         bool rounds_to_f16) {
    struct sums sums = {0};
    const size_t whole = k - k % LANES;
    for (size_t i = 0; i < whole; i += LANES) {
        add_products(&sums, w->values + i, x->values + i, LANES);
    }
    add_products(&sums, w->values + whole, x->values + whole, k % LANES);

    double bound = (8 + 4 * sqrt(k)) * F32_ROUNDING * total(sums.magnitudes);
    if (rounds_to_f16) {
        bound += 6 * F16_ROUNDING * total(sums.magnitudes) + 0x1p-34 * x->largest * w->total +
                 0x1p-30 * w->largest * x->total;
    }
    return (struct bounded_value){total(sums.products), bound, sqrt(total(sums.squares))};
}

/* Allows for the result's own rounding, in either direction, and for flushing it to zero. */
static struct bounded_value rounded(struct bounded_value exact) {
    exact.bound += 2 * F32_ROUNDING * (fabs(exact.value) + exact.bound) + FLT_MIN;
    return exact;
}

struct bounded_value anymul_estimate_sum(struct bounded_value a, struct bounded_value b) {
    const double may_cancel = fmin(fabs(a.value), fabs(b.value));
    const double spread = fmax(a.spread + b.spread, may_cancel);
    return rounded((struct bounded_value){a.value + b.value, a.bound + b.bound, spread});
}

struct bounded_value anymul_estimate_product(struct bounded_value a, struct bounded_value b) {
    return rounded((struct bounded_value){
        .value = a.value * b.value,
        .bound = fabs(a.value) * b.bound + fabs(b.value) * a.bound + a.bound * b.bound,
        .spread = fabs(a.value) * b.spread + fabs(b.value) * a.spread,
    });
}

/* Both smooth activations are t · sigmoid(gate). */
static struct bounded_value smooth_activation(struct bounded_value input, double gate) {
    return rounded((struct bounded_value){
        .value = input.value / (1 + exp(-gate)),
        .bound = STEEPEST_ACTIVATION * input.bound + ACTIVATION_PRECISION * fabs(input.value),
        .spread = fmax(input.spread, fabs(input.value)),
    });
}

struct bounded_value anymul_estimate_activation(anymul_activation activation,
                                                struct bounded_value input) {
    const double t = input.value;
    const double root_of_2_over_pi = 0.7978845608028654;
    switch (activation) {
    case ANYMUL_ACTIVATION_RELU:
        return (struct bounded_value){t < 0 ? 0 : t, input.bound, input.spread};
    case ANYMUL_ACTIVATION_GELU:
        return smooth_activation(input, 2 * root_of_2_over_pi * (t + 0.044715 * t * t * t));
    case ANYMUL_ACTIVATION_SILU: return smooth_activation(input, t);
    default: return input;
    }
}
