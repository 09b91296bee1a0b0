// A pass of top-k. With KIND_SORT_TILES, a workgroup sorts a tile of a row, or several short rows,
// in shared memory. KIND_MERGE_PAIRS is one level of the same sort in global memory, for sequences
// that are as long as a tile.
#include "ops/top_k/interface.h"

#define OWN_PARAMETERS TOP_K_PARAMETERS
#include "common/row_tiles.glsl"

#include "ops/top_k/passes.glsl"
#include "ops/top_k/sort.glsl"

uvec2 load_sibling(Lane lane, uint index) {
    return KIND == KIND_MERGE_PAIRS ? load_candidate(lane, index) : sorted[index];
}

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    const Tile x = load_tile(TOP_K_X, lane, lane.chunk);
    const uint first = get_column(lane, lane.chunk, 0);
    Candidates own;
    FOR_EACH_CANDIDATE (i) {
        own.at[i] = get_input_candidate(lane, first + i, x.vectors[0][i]);
    }
    uvec4 indices = first + uvec4(0, 1, 2, 3);
    uint merged_length = 4 * get_threads_per_row();
    if (KIND == KIND_MERGE_PAIRS) {
        indices = find_merged_indices(lane, own, first, p.sorted_length, p.kept_length);
        merged_length = 2 * p.sorted_length;
    } else {
        own = sort_tile(lane, thread, own, p.sorted_length, p.kept_length);
    }
    const uint output_start = first / merged_length * min(merged_length, p.kept_length);
    FOR_EACH_CANDIDATE (i) {
        const uint rank = indices[i] & (merged_length - 1);
        if (rank < p.kept_length) {
            store_candidate(lane, output_start + rank, own.at[i]);
        }
    }
}
