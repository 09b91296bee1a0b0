/* Row sums in float64. docs/operations.md states the bound. */
#include "ops/sum_rows/reference.h"

#include "ops/row_dispatch.h"

#include <float.h>
#include <math.h>

anymul_status anymul_compute_sum_rows_reference(const anymul_node *node,
                                                const struct reference_sink *sink,
                                                anymul_error *error) {
    (void)error;
    const anymul_tensor_view *x = &node->sum_rows.x;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        double sum = 0;
        double magnitudes = 0;
        for (index[0] = 0; index[0] < x->sizes[0]; index[0]++) {
            const double value = anymul_load_element(x, index);
            sum += value;
            magnitudes += fabs(value);
        }
        const double bound =
            get_row_sum_error(x->sizes[0]) * magnitudes + 2.0 * x->sizes[0] * FLT_MIN;
        emit_element(sink, &node->sum_rows.y, index,
                     (struct bounded_value){sum, bound, magnitudes});
    } while (anymul_advance_index(x, 1, index));
    return ANYMUL_OK;
}
