#version 450
// Sorts the token rows by the expert that their id picks, and cuts each expert's into tiles of
// tokens.
//
// One workgroup does it all, by counting. The order within an expert varies between runs,
// but no result depends on a token row's neighbours. The host cannot know how many tiles there will
// be, so it launches the most that there can be, and those left over are marked empty.

#define WRITES_SCRATCH
#include "common.glsl"

shared uint counts[SORTED_MATRICES + 1];
shared uint cursors[SORTED_MATRICES + 1];
shared uvec2 totals;

// Where a matrix's token rows and tiles start.
uvec2 get_prefix_sums(uint matrix) {
    uvec2 before = uvec2(0);
    for (uint other = 0; other < matrix; other++) {
        before += uvec2(counts[other], DIVIDE_UP(counts[other], TILE_TOKENS));
    }
    return before;
}

void store_tile(uint tile, uint matrix, uint position, uint count) {
    metadata[get_sorted_tile_index(tile)] = matrix;
    metadata[get_sorted_tile_index(tile) + 1] = position;
    metadata[get_sorted_tile_index(tile) + 2] = count;
}

void main() {
    const uint thread = gl_LocalInvocationIndex;
    for (uint matrix = thread; matrix <= p.matrices0; matrix += THREADS) {
        counts[matrix] = 0;
    }
    barrier();
    for (uint token_row = thread; token_row < p.token_rows; token_row += THREADS) {
        const uint matrix = resolve_id(token_row, p.matrices0);
        if (matrix != OTHER_DISPATCH) {
            atomicAdd(counts[matrix], 1);
        }
    }
    barrier();
    for (uint matrix = thread; matrix <= p.matrices0; matrix += THREADS) {
        uvec2 next = get_prefix_sums(matrix);
        cursors[matrix] = next.x;
        for (uint done = 0; done < counts[matrix]; done += TILE_TOKENS) {
            store_tile(next.y++, matrix, next.x + done, min(TILE_TOKENS, counts[matrix] - done));
        }
        if (matrix == p.matrices0) {
            totals = uvec2(next.x + counts[matrix], next.y);
        }
    }
    barrier();
    for (uint token_row = thread; token_row < p.token_rows; token_row += THREADS) {
        const uint matrix = resolve_id(token_row, p.matrices0);
        if (matrix != OTHER_DISPATCH) {
            metadata[get_sorted_row_index(atomicAdd(cursors[matrix], 1))] = token_row;
        }
    }
    for (uint position = totals.x + thread; position < p.token_rows; position += THREADS) {
        metadata[get_sorted_row_index(position)] = NO_TOKEN_ROW;
    }
    for (uint tile = totals.y + thread; tile < p.sorted_tiles; tile += THREADS) {
        store_tile(tile, 0, 0, 0);
    }
}
