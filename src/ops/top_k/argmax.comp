// A pass of top-k for k = 1. A workgroup reduces one tile of a row, or several short rows, to the
// first candidate of each.
#include "ops/top_k/interface.h"

#define OWN_PARAMETERS TOP_K_PARAMETERS
#include "common/row_tiles.glsl"

#include "ops/top_k/passes.glsl"

#define PARTIAL uvec2
uvec2 combine_partials(uvec2 a, uvec2 b) {
    return comes_before(a, b) ? a : b;
}
#include "common/row_reduction.glsl"

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    const Tile x = load_tile(TOP_K_X, lane, lane.chunk);
    uvec2 first = uvec2(LAST_KEY);
    FOR_EACH_VECTOR (i) {
        UNROLL (uint j = 0; j < 4; j++) {
            const uint index = get_column(lane, lane.chunk, i) + j;
            first = combine_partials(first, get_input_candidate(lane, index, x.vectors[i][j]));
        }
    }
    first = reduce_row(thread, get_threads_per_row(), first);
    if (lane.index == 0) {
        store_candidate(lane, lane.chunk, first);
    }
}
