/* The direct kernel can follow any order of this form, in which a *row* is a row of W or of X:
 *
 * - Some bits of a lane's number (from row_lane_shift up) tell apart row_lanes lanes. Each of them
 *   holds every row_lanes-th row, in both matrices.
 * - Other bits (from k_lane_shift up) tell apart k_lanes lanes. Each of them holds an equal share
 *   of the columns: any columns, but the same ones in the same order for every row of both.
 * - A lane's elements run through `contiguous_count` of its columns, then through its rows, then
 *   onwards.
 *
 * There are few such orders, so this tries them all. */
#include "ops/matmul/element_order.h"

#include <stddef.h>

enum { MAX_MATRIX_K = 32, MAX_LANE_VALUES = 16 };

/* Columns by share and position, as the first lanes to hold them say. Zero is not yet seen. */
struct columns {
    uint32_t plus_one[MAX_MATRIX_K];
};

static bool matches_order(const uint32_t *records, uint32_t lanes, const struct matrix_unit *unit,
                          uint32_t matrix_rows, uint32_t contiguous_count,
                          struct columns *columns) {
    const uint32_t lane_rows = matrix_rows / unit->row_lanes;
    const uint32_t values = unit->k / unit->k_lanes;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        const uint32_t *record = records + (size_t)lane * PROBE_RECORD_WORDS;
        if (record[0] != lane_rows * values || record[0] > PROBE_ELEMENTS) {
            return false;
        }
        const uint32_t first_row = (lane >> unit->row_lane_shift) % unit->row_lanes;
        const uint32_t k_lane = (lane >> unit->k_lane_shift) % unit->k_lanes;
        for (uint32_t element = 0; element < record[0]; element++) {
            const uint32_t row =
                first_row + element / contiguous_count % lane_rows * unit->row_lanes;
            const uint32_t value = element / contiguous_count / lane_rows * contiguous_count +
                                   element % contiguous_count;
            const uint32_t column_plus_one = record[1 + element] % unit->k + 1;
            uint32_t *seen = &columns->plus_one[k_lane * values + value];
            if (record[1 + element] / unit->k != row || (*seen && *seen != column_plus_one)) {
                return false;
            }
            *seen = column_plus_one;
        }
    }
    return true;
}

static bool has_every_column(const struct columns *columns, uint32_t k) {
    uint64_t found = 0;
    for (uint32_t i = 0; i < k; i++) {
        found |= UINT64_C(1) << columns->plus_one[i];
    }
    return found == (UINT64_C(2) << k) - 2;
}

static bool find_contiguous_counts(const uint32_t *report, uint32_t lanes,
                                   struct matrix_unit *unit) {
    const uint32_t *x_report = report + (size_t)lanes * PROBE_RECORD_WORDS;
    const uint32_t values = unit->k / unit->k_lanes;
    for (unit->w_contiguous_count = values; unit->w_contiguous_count > 0;
         unit->w_contiguous_count /= 2) {
        for (unit->x_contiguous_count = values; unit->x_contiguous_count > 0;
             unit->x_contiguous_count /= 2) {
            struct columns columns = {{0}};
            if (matches_order(report, lanes, unit, unit->rows, unit->w_contiguous_count,
                              &columns) &&
                matches_order(x_report, lanes, unit, unit->tokens, unit->x_contiguous_count,
                              &columns) &&
                has_every_column(&columns, unit->k)) {
                return true;
            }
        }
    }
    return false;
}

static bool find_shifts(const uint32_t *report, uint32_t lanes, struct matrix_unit *unit) {
    for (unit->row_lane_shift = 0; unit->row_lanes << unit->row_lane_shift <= lanes;
         unit->row_lane_shift++) {
        for (unit->k_lane_shift = 0; unit->k_lanes << unit->k_lane_shift <= lanes;
             unit->k_lane_shift++) {
            if (find_contiguous_counts(report, lanes, unit)) {
                return true;
            }
        }
    }
    return false;
}

bool anymul_find_element_order(const uint32_t *report, uint32_t lanes, struct matrix_unit *unit) {
    for (unit->row_lanes = 1; unit->row_lanes <= unit->rows && unit->row_lanes <= unit->tokens;
         unit->row_lanes *= 2) {
        for (unit->k_lanes = (unit->k + MAX_LANE_VALUES - 1) / MAX_LANE_VALUES;
             unit->k_lanes <= unit->k; unit->k_lanes *= 2) {
            if (find_shifts(report, lanes, unit)) {
                return true;
            }
        }
    }
    return false;
}

bool anymul_accumulators_follow_w(const uint32_t *report, uint32_t lanes,
                                  const struct matrix_unit *unit) {
    const uint32_t lane_rows = unit->rows / unit->row_lanes;
    const uint32_t lane_columns = unit->tokens / unit->k_lanes;
    const uint32_t count = unit->w_contiguous_count;
    bool follows =
        unit->tokens <= unit->k && unit->row_lanes * unit->k_lanes == lanes && lane_columns;
    for (uint32_t lane = 0; follows && lane < lanes; lane++) {
        const uint32_t *w = report + (size_t)lane * PROBE_RECORD_WORDS;
        const uint32_t *accumulator = w + (size_t)2 * lanes * PROBE_RECORD_WORDS;
        const uint32_t first_column = (lane >> unit->k_lane_shift) % unit->k_lanes * lane_columns;
        follows = accumulator[0] == lane_rows * lane_columns;
        for (uint32_t element = 0; follows && element < w[0]; element++) {
            const uint32_t row = element / count % lane_rows;
            const uint32_t value = element / count / lane_rows * count + element % count;
            const uint32_t expected = accumulator[1 + row * lane_columns + value % lane_columns];
            follows = expected % unit->k == first_column + value % lane_columns &&
                      w[1 + element] == expected + value / lane_columns * unit->tokens;
        }
    }
    return follows;
}
