/* Top-k by sorting each row. The result is exact. */
#include "ops/top_k/reference.h"

#include "core/error.h"

#include <math.h>
#include <stdlib.h>

struct candidate {
    double key; /* lower keys come first */
    uint32_t column;
};

static int compare_candidates(const void *first, const void *second) {
    const struct candidate *a = first;
    const struct candidate *b = second;
    if (!isnan(a->key) != !isnan(b->key)) {
        return isnan(a->key) ? 1 : -1;
    }
    const int order = (a->key > b->key) - (a->key < b->key);
    return order ? order : (a->column > b->column) - (a->column < b->column);
}

anymul_status anymul_compute_top_k_reference(const anymul_node *node,
                                             const struct reference_sink *sink,
                                             anymul_error *error) {
    const anymul_top_k_desc *top_k = &node->top_k;
    const uint32_t size = top_k->x.sizes[0];
    struct candidate *candidates = calloc(size, sizeof *candidates);
    if (!candidates) {
        return OUT_OF_MEMORY(error);
    }
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        for (index[0] = 0; index[0] < size; index[0]++) {
            const double x = anymul_load_element(&top_k->x, index);
            candidates[index[0]] = (struct candidate){top_k->ascending ? x : -x, index[0]};
        }
        qsort(candidates, size, sizeof *candidates, compare_candidates);
        for (index[0] = 0; index[0] < top_k->y.sizes[0]; index[0]++) {
            emit_element(sink, &top_k->y, index, exactly(candidates[index[0]].column));
        }
    } while (anymul_advance_index(&top_k->y, 1, index));
    free(candidates);
    return ANYMUL_OK;
}
