// Finds a workgroup's tile of the problem, through batches and experts, and a token row's offset in
// X and Y. The grid is token tiles × row tiles × (matrices × splits): neighbours share their
// weights.

// The metadata buffer holds, in this order: an exponent for each token row of converted X, the
// token rows sorted by id, an exponent for each row of a view, and the sorted tiles.
const uint NO_TOKEN_ROW = ~0u;

uint get_sorted_row_index(uint position) {
    return p.token_rows + position;
}

uint get_row_exponent_index(uint matrix, uint row) {
    return 2 * p.token_rows + matrix * (p.rows + p.rows % 2) + row;
}

// Three words: the matrix, the position of the first token row, and the count of token rows. The
// matrix after the last stands for ids out of range.
uint get_sorted_tile_index(uint tile) {
    return get_row_exponent_index(W_ACCESS == ACCESS_PACKED ? 0 : p.matrices0, 0) + 3 * tile;
}

const uint OTHER_DISPATCH = ~0u;

// Which of this dispatch's `count` matrices or rows a token row's id picks. An id out of range
// gives `count` in the first dispatch, which then writes the zeros. All else is OTHER_DISPATCH.
uint resolve_id(uint token_row, uint count) {
    const uint id =
        ids[get_start_offset(BINDING_IDS) + token_row / p.n * p.ids_stride + token_row % p.n];
    if (id >= p.id_count) {
        return p.first_id == 0 ? count : OTHER_DISPATCH;
    }
    return id - p.first_id < count ? id - p.first_id : OTHER_DISPATCH;
}

uint get_token_row_offset(uint token_row, uint stride, uint stride0, uint stride1) {
    if (ROUTING == ROUTING_NONE) {
        return token_row * stride;
    }
    const uint batch = token_row / p.n;
    const uint batches0 = ROUTING == ROUTING_BATCHES ? p.matrices0 * p.repeat0 : p.repeat0;
    return token_row % p.n * stride + batch % batches0 * stride0 + batch / batches0 * stride1;
}

bool slots_share_x() {
    return ROUTING >= ROUTING_IDS && has_flag(FLAG_X_BROADCAST);
}

uint get_converted_row(uint token_row) {
    return slots_share_x() ? token_row / p.n : token_row;
}

uint get_x_offset(uint token_row) {
    const uint stride = X_ACCESS == ACCESS_SCALAR && has_flag(FLAG_X_TRANSPOSED) ? 1 : p.x_stride;
    return get_start_offset(BINDING_X) +
           (slots_share_x() ? token_row / p.n * stride
                            : get_token_row_offset(token_row, stride, p.x_stride0, p.x_stride1));
}

uint get_y_offset(uint token_row) {
    return get_start_offset(BINDING_Y) +
           get_token_row_offset(token_row, has_flag(FLAG_Y_TRANSPOSED) ? 1 : p.y_stride,
                                p.y_stride0, p.y_stride1);
}

struct WorkTile {
    uint matrix, matrix0, matrix1;
    bool has_matrix; // without one, the results are zeros
    uint first_row;
    uint first_token, token_count;
    uint split, first_tile, tile_count; // along k
} work;

// False if the workgroup has nothing to do.
bool find_work_tile() {
    work.matrix = 0;
    work.split = gl_WorkGroupID.z;
    work.first_row = gl_WorkGroupID.y * TILE_ROWS;
    if (ROUTING == ROUTING_IDS) {
        work.matrix = resolve_id(gl_WorkGroupID.x, p.matrices0);
        work.first_token = gl_WorkGroupID.x;
        work.token_count = work.matrix == OTHER_DISPATCH ? 0 : 1;
    } else if (ROUTING == ROUTING_SORTED) {
        const uint metadata_index = get_sorted_tile_index(gl_WorkGroupID.x);
        work.matrix = metadata[metadata_index];
        work.first_token = metadata[metadata_index + 1];
        work.token_count = metadata[metadata_index + 2];
    } else {
        work.first_token = gl_WorkGroupID.x * TILE_TOKENS;
        work.token_count = min(TILE_TOKENS, p.n * p.repeat0 * p.repeat1 - work.first_token);
    }
    work.has_matrix = ROUTING < ROUTING_IDS || work.matrix < p.matrices0;
    work.matrix = work.has_matrix ? work.matrix : 0;
    work.matrix0 = work.matrix;
    work.matrix1 = 0;
    if (ROUTING == ROUTING_BATCHES) {
        work.matrix = gl_WorkGroupID.z / p.splits;
        work.split = gl_WorkGroupID.z % p.splits;
        work.matrix0 = work.matrix % p.matrices0;
        work.matrix1 = work.matrix / p.matrices0;
    }
    work.first_tile = work.split * p.split_tiles;
    work.tile_count = work.has_matrix ? min(p.split_tiles, count_k_tiles() - work.first_tile) : 0;
    return ROUTING < ROUTING_IDS || work.token_count != 0;
}

// The token row of one of the workgroup's tokens. Tokens past the last are the last again.
uint get_token_row(uint token) {
    const uint index = work.first_token + min(token, work.token_count - 1);
    if (ROUTING == ROUTING_SORTED) {
        return metadata[get_sorted_row_index(index)];
    }
    if (ROUTING != ROUTING_BATCHES) {
        return index;
    }
    const uint contiguous_count = p.n * p.repeat0; // consecutive token rows that share a matrix
    const uint batch1 = work.matrix1 * p.repeat1 + index / contiguous_count;
    return (batch1 * p.matrices0 + work.matrix0) * contiguous_count + index % contiguous_count;
}

// A tile of the workgroup's share of k. Tiles past the last are the last again.
uint get_k_tile(uint tile) {
    return work.first_tile + min(tile, max(work.tile_count, 1) - 1);
}

RowPair find_tile_row_pair(uint row) {
    return find_row_pair(work.matrix0, work.matrix1, work.first_row + row);
}

// From the packer, or for a view from row_exponents.comp.
ivec2 load_stored_exponents(RowPair rows, uint matrix, uint row) {
    if (W_ACCESS == ACCESS_PACKED) {
        return load_packed_exponents(rows);
    }
    const uint metadata_index = get_row_exponent_index(matrix, min(row, p.rows - 1 & ~1u));
    return ivec2(metadata[metadata_index], metadata[metadata_index + 1]);
}
