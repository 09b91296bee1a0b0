// Sorts the token rows by the expert that their id picks, and cuts each expert's into tiles of
// tokens.
//
// One workgroup does it all, by counting. The order within an expert varies between runs,
// but no result depends on a token row's neighbours. The host cannot know how many tiles there will
// be, so it launches the most that there can be, and those left over are marked empty.

#include common.wgsl

var<workgroup> counts: array<atomic<u32>, SORTED_MATRICES + 1>;
var<workgroup> cursors: array<atomic<u32>, SORTED_MATRICES + 1>;
var<workgroup> totals: vec2u;

// Where a matrix's token rows and tiles start.
fn get_prefix_sums(matrix: u32) -> vec2u {
    var before = vec2u(0);
    for (var other = 0u; other < matrix; other++) {
        let count = atomicLoad(&counts[other]);
        before += vec2u(count, divide_up(count, TILE_TOKENS));
    }
    return before;
}

fn store_tile(tile: u32, matrix: u32, position: u32, count: u32) {
    metadata[get_sorted_tile_index(tile)] = matrix;
    metadata[get_sorted_tile_index(tile) + 1] = position;
    metadata[get_sorted_tile_index(tile) + 2] = count;
}

fn store_tiles(matrix: u32) {
    let count = atomicLoad(&counts[matrix]);
    var next = get_prefix_sums(matrix);
    atomicStore(&cursors[matrix], next.x);
    for (var done = 0u; done < count; done += TILE_TOKENS) {
        store_tile(next.y, matrix, next.x + done, min(TILE_TOKENS, count - done));
        next.y++;
    }
    if matrix == p.matrices0 {
        totals = vec2u(next.x + count, next.y);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) index: u32) {
    thread = index;
    for (var matrix = thread; matrix <= p.matrices0; matrix += THREADS) {
        atomicStore(&counts[matrix], 0);
    }
    workgroupBarrier();
    for (var token_row = thread; token_row < p.token_rows; token_row += THREADS) {
        let matrix = resolve_id(token_row, p.matrices0);
        if matrix != OTHER_DISPATCH {
            atomicAdd(&counts[matrix], 1);
        }
    }
    workgroupBarrier();
    for (var matrix = thread; matrix <= p.matrices0; matrix += THREADS) {
        store_tiles(matrix);
    }
    workgroupBarrier();
    for (var token_row = thread; token_row < p.token_rows; token_row += THREADS) {
        let matrix = resolve_id(token_row, p.matrices0);
        if matrix != OTHER_DISPATCH {
            metadata[get_sorted_row_index(atomicAdd(&cursors[matrix], 1))] = token_row;
        }
    }
    for (var position = totals.x + thread; position < p.token_rows; position += THREADS) {
        metadata[get_sorted_row_index(position)] = NO_TOKEN_ROW;
    }
    for (var tile = totals.y + thread; tile < p.sorted_tiles; tile += THREADS) {
        store_tile(tile, 0, 0, 0);
    }
}
