// Row sums. A workgroup owns a row, or several short ones.
#include "ops/sum_rows/interface.h"

#define OWN_PARAMETERS(PARAMETER)
#include "common/row_tiles.glsl"

#include "common/row_sum.glsl"

SUM_ROWS_NAMES(DECLARE_NAME)

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    const vec2 sum = sum_row(SUM_ROWS_X, thread, lane, load_tile(SUM_ROWS_X, lane, 0), 0.0);
    if (lane.is_active && lane.index == 0) {
        store_element(SUM_ROWS_Y, get_lane_row(SUM_ROWS_Y, lane).offset,
                      sum.y == 1 ? sum.x : sum.x * (1.0 / OVERFLOW_SCALE));
    }
}
