/* Norms in float64. docs/operations.md states the bound. */
#include "ops/norm/reference.h"

#include "ops/row_dispatch.h"

#include <float.h>
#include <math.h>

/* norm(x) = (x - mean) · factor */
struct row_statistics {
    double mean, factor;
    double deviation; /* of a layer norm's row; otherwise 0 */
};

static struct row_statistics compute_statistics(const anymul_norm_desc *norm,
                                                uint32_t index[MAX_DIMENSIONS]) {
    const uint32_t size = norm->x.sizes[0];
    const bool is_layer = norm->kind == ANYMUL_NORM_LAYER;
    double sum = 0;
    for (index[0] = 0; is_layer && index[0] < size; index[0]++) {
        sum += anymul_load_element(&norm->x, index);
    }
    const double mean = sum / size;
    double squares = 0;
    for (index[0] = 0; index[0] < size; index[0]++) {
        const double x = anymul_load_element(&norm->x, index) - mean;
        squares += x * x;
    }
    const double l2_divisor = sqrt(squares) < norm->epsilon ? norm->epsilon : sqrt(squares);
    const double divisor =
        norm->kind == ANYMUL_NORM_L2 ? l2_divisor : sqrt(squares / size + norm->epsilon);
    return (struct row_statistics){mean, divisor == 0 ? 0 : 1 / divisor,
                                   is_layer ? sqrt(squares / size) : 0};
}

static struct bounded_value estimate_element(const anymul_norm_desc *norm,
                                             const struct row_statistics *row,
                                             const uint32_t index[MAX_DIMENSIONS]) {
    const double value = (anymul_load_element(&norm->x, index) - row->mean) * row->factor;
    const double rounding = get_row_sum_error(norm->x.sizes[0]) + 8 * F32_ROUNDING;
    const double flushing = FLT_MIN * (1 + 2 * row->factor * (1 + fabs(value)));
    struct bounded_value y = {
        value, rounding * (fabs(value) + row->deviation * row->factor) + flushing, fabs(value)};
    if (buffer_is_given(norm->weight.buffer)) {
        y = anymul_estimate_product(y, exactly(anymul_load_element(&norm->weight, index)));
    }
    if (buffer_is_given(norm->bias.buffer)) {
        y = anymul_estimate_sum(y, exactly(anymul_load_element(&norm->bias, index)));
    }
    return y;
}

anymul_status anymul_compute_norm_reference(const anymul_node *node,
                                            const struct reference_sink *sink,
                                            anymul_error *error) {
    (void)error;
    const anymul_norm_desc *norm = &node->norm;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        const struct row_statistics row = compute_statistics(norm, index);
        for (index[0] = 0; index[0] < norm->x.sizes[0]; index[0]++) {
            emit_element(sink, &norm->y, index, estimate_element(norm, &row, index));
        }
    } while (anymul_advance_index(&norm->y, 1, index));
    return ANYMUL_OK;
}
