#ifndef ANYMUL_OPS_SUM_ROWS_REFERENCE_H
#define ANYMUL_OPS_SUM_ROWS_REFERENCE_H

#include "ops/operation.h"

anymul_status anymul_compute_sum_rows_reference(const anymul_node *node,
                                                const struct reference_sink *sink,
                                                anymul_error *error);

#endif
