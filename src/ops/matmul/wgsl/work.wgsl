// Finds a workgroup's tile of the problem. The grid is token tiles × row tiles × (matrices ×
// splits): neighbours share their weights.

// Passed as a value: WGSL takes no private variable for uniform, and barriers depend on these.
struct WorkTile {
    matrix: u32,
    matrix0: u32,
    matrix1: u32,
    has_matrix: bool, // without one, the results are zeros
    first_row: u32,
    first_token: u32,
    token_count: u32,
    split: u32,
    first_tile: u32, // along k
    tile_count: u32,
}

var<workgroup> sorted_tile: vec3u;

// The matrix, the first token and the count of tokens.
fn find_tokens(tile: u32) -> vec3u {
    #if ROUTING == ROUTING_IDS
        let matrix = resolve_id(tile, p.matrices0);
        return vec3u(matrix, tile, u32(matrix != OTHER_DISPATCH));
    #elif ROUTING == ROUTING_SORTED
        // Nor is a load from a writable buffer uniform.
        if thread == 0 {
            let metadata_index = get_sorted_tile_index(tile);
            sorted_tile = vec3u(metadata[metadata_index], metadata[metadata_index + 1],
                                metadata[metadata_index + 2]);
        }
        return workgroupUniformLoad(&sorted_tile);
    #else
        let first = tile * TILE_TOKENS;
        return vec3u(0, first, min(TILE_TOKENS, p.n * p.repeat0 * p.repeat1 - first));
    #end
}

fn find_work_tile(group: vec3u) -> WorkTile {
    let tokens = find_tokens(group.x);
    var work: WorkTile;
    work.first_row = group.y * TILE_ROWS;
    work.first_token = tokens.y;
    work.token_count = tokens.z;
    work.has_matrix = ROUTING < ROUTING_IDS || tokens.x < p.matrices0;
    #if ROUTING == ROUTING_BATCHES
        work.matrix = group.z / p.splits;
        work.split = group.z % p.splits;
        work.matrix0 = work.matrix % p.matrices0;
        work.matrix1 = work.matrix / p.matrices0;
    #else
        work.matrix = select(0u, tokens.x, work.has_matrix);
        work.split = group.z;
        work.matrix0 = work.matrix;
    #end
    work.first_tile = work.split * p.split_tiles;
    work.tile_count =
        select(0u, min(p.split_tiles, count_k_tiles() - work.first_tile), work.has_matrix);
    return work;
}

fn is_idle(work: WorkTile) -> bool {
    return ROUTING >= ROUTING_IDS && work.token_count == 0;
}

// The token row of one of the workgroup's tokens. Tokens past the last are the last again.
fn get_token_row(work: WorkTile, token: u32) -> u32 {
    let index = work.first_token + min(token, work.token_count - 1);
    #if ROUTING == ROUTING_SORTED
        return metadata[get_sorted_row_index(index)];
    #elif ROUTING == ROUTING_BATCHES
        let contiguous_count = p.n * p.repeat0; // consecutive token rows that share a matrix
        let batch1 = work.matrix1 * p.repeat1 + index / contiguous_count;
        return (batch1 * p.matrices0 + work.matrix0) * contiguous_count + index % contiguous_count;
    #else
        return index;
    #end
}

// A tile of the workgroup's share of k. Tiles past the last are the last again.
fn get_k_tile(work: WorkTile, tile: u32) -> u32 {
    return work.first_tile + min(tile, max(work.tile_count, 1) - 1);
}

fn find_tile_row_pair(work: WorkTile, row: u32) -> RowPair {
    return find_row_pair(work.matrix0, work.matrix1, work.first_row + row);
}
