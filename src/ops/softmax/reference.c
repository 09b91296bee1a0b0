/* Softmax in float64. docs/operations.md states the bound. */
#include "ops/softmax/reference.h"

#include "ops/alibi.h"

#include <float.h>

/* A logit this far below the maximum has no effect on the sum. */
#define NEGLIGIBLE_DISTANCE 40

struct row_statistics {
    double maximum, sum;
    double logit_bound; /* the largest of those that affect the sum */
};

/* Logits saturate, except that -infinity masks an element. */
static double saturate_logit(double logit) {
    return logit > FLT_MAX ? FLT_MAX : logit < -FLT_MAX && isfinite(logit) ? -FLT_MAX : logit;
}

/* The column past the last is the sink. */
static struct bounded_value estimate_logit(const anymul_softmax_desc *softmax,
                                           const uint32_t index[MAX_DIMENSIONS]) {
    if (index[0] == softmax->x.sizes[0]) {
        const uint32_t head[MAX_DIMENSIONS] = {index[2]};
        return exactly(buffer_is_given(softmax->sinks.buffer)
                           ? saturate_logit(anymul_load_element(&softmax->sinks, head))
                           : -INFINITY);
    }
    const double mask =
        buffer_is_given(softmax->mask.buffer) ? anymul_load_element(&softmax->mask, index) : 0;
    if (mask == -INFINITY) {
        return exactly(-INFINITY);
    }
    struct bounded_value logit = exactly(anymul_load_element(&softmax->x, index));
    if (softmax->scale != 0 && softmax->scale != 1) {
        logit = anymul_estimate_product(logit, exactly(softmax->scale));
    }
    if (mask != 0) {
        const struct bounded_value slope = estimate_alibi_slope(
            get_alibi_parameters(softmax->max_bias, softmax->x.sizes[2]), index[2]);
        logit = anymul_estimate_sum(logit, anymul_estimate_product(slope, exactly(mask)));
    }
    logit.bound = isfinite(logit.value) ? logit.bound : 0;
    logit.value = saturate_logit(logit.value);
    return logit;
}

static struct row_statistics compute_statistics(const anymul_softmax_desc *softmax,
                                                uint32_t index[MAX_DIMENSIONS]) {
    struct row_statistics row = {.maximum = -FLT_MAX};
    for (index[0] = 0; index[0] <= softmax->x.sizes[0]; index[0]++) {
        row.maximum = fmax(row.maximum, estimate_logit(softmax, index).value);
    }
    for (index[0] = 0; index[0] <= softmax->x.sizes[0]; index[0]++) {
        const struct bounded_value logit = estimate_logit(softmax, index);
        row.sum += exp(logit.value - row.maximum);
        if (logit.value - row.maximum + logit.bound > -NEGLIGIBLE_DISTANCE) {
            row.logit_bound = fmax(row.logit_bound, logit.bound);
        }
    }
    return row;
}

/* exp(d) has 3 + 2|d| ULP of error, and each level of the reduction's tree applies it once. */
static struct bounded_value estimate_probability(struct bounded_value logit,
                                                 const struct row_statistics *row, double size) {
    if (logit.value == -INFINITY) {
        return exactly(0);
    }
    const double distance = row->maximum - logit.value;
    const double units = 24 + 12 * log2(size) + size / 0x1p14 + 6 * fmin(distance, 104);
    const double log_error = logit.bound + row->logit_bound + units * F32_ROUNDING;
    const double value = exp(-distance) / row->sum;
    const double upper_limit = fmin(exp(log_error - distance) / row->sum, 2);
    return (struct bounded_value){value, upper_limit - value + FLT_MIN, value};
}

anymul_status anymul_compute_softmax_reference(const anymul_node *node,
                                               const struct reference_sink *sink,
                                               anymul_error *error) {
    (void)error;
    const anymul_softmax_desc *softmax = &node->softmax;
    const uint32_t size = softmax->x.sizes[0];
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        const struct row_statistics row = compute_statistics(softmax, index);
        for (index[0] = 0; index[0] < size; index[0]++) {
            emit_element(sink, &softmax->y, index,
                         estimate_probability(estimate_logit(softmax, index), &row, size));
        }
    } while (anymul_advance_index(&softmax->y, 1, index));
    return ANYMUL_OK;
}
