// Finds a token row's offset in X and Y, through batches and experts, and the indices in the
// metadata buffer.

// The metadata buffer holds, in this order: an exponent for each token row of converted X, the
// token rows sorted by id, an exponent for each row of a view, and the sorted tiles.
const NO_TOKEN_ROW = ~0u;

fn get_sorted_row_index(position: u32) -> u32 {
    return p.token_rows + position;
}

fn get_row_exponent_index(matrix: u32, row: u32) -> u32 {
    return 2 * p.token_rows + matrix * (p.rows + p.rows % 2) + row;
}

// Three words: the matrix, the position of the first token row, and the count of token rows. The
// matrix after the last stands for ids out of range.
fn get_sorted_tile_index(tile: u32) -> u32 {
    return get_row_exponent_index(select(p.matrices0, 0u, W_ACCESS == ACCESS_PACKED), 0) + 3 * tile;
}

const OTHER_DISPATCH = ~0u;

// Which of this dispatch's `count` matrices or rows a token row's id picks. An id out of range
// gives `count` in the first dispatch, which then writes the zeros. All else is OTHER_DISPATCH.
fn resolve_id(token_row: u32, count: u32) -> u32 {
    let id = ids[get_start_offset(BINDING_IDS) + token_row / p.n * p.ids_stride + token_row % p.n];
    if id >= p.id_count {
        return select(OTHER_DISPATCH, count, p.first_id == 0);
    }
    return select(OTHER_DISPATCH, id - p.first_id, id - p.first_id < count);
}

fn get_token_row_offset(token_row: u32, stride: u32, stride0: u32, stride1: u32) -> u32 {
    #if ROUTING == ROUTING_NONE
        return token_row * stride;
    #else
        let batch = token_row / p.n;
        let batches0 = select(1u, p.matrices0, ROUTING == ROUTING_BATCHES) * p.repeat0;
        return token_row % p.n * stride + batch % batches0 * stride0 + batch / batches0 * stride1;
    #end
}

fn slots_share_x() -> bool {
    return ROUTING >= ROUTING_IDS && has_flag(FLAG_X_BROADCAST);
}

fn get_converted_row(token_row: u32) -> u32 {
    return select(token_row, token_row / p.n, slots_share_x());
}

fn get_x_offset(token_row: u32) -> u32 {
    let stride = select(p.x_stride, 1u, X_ACCESS == ACCESS_SCALAR && has_flag(FLAG_X_TRANSPOSED));
    if slots_share_x() {
        return get_start_offset(BINDING_X) + token_row / p.n * stride;
    }
    return get_start_offset(BINDING_X) +
        get_token_row_offset(token_row, stride, p.x_stride0, p.x_stride1);
}

fn get_y_offset(token_row: u32) -> u32 {
    let stride = select(p.y_stride, 1u, has_flag(FLAG_Y_TRANSPOSED));
    return get_start_offset(BINDING_Y) +
        get_token_row_offset(token_row, stride, p.y_stride0, p.y_stride1);
}

// Rows past the last are the last again: their results are not stored.
fn find_row_pair(matrix0: u32, matrix1: u32, row: u32) -> RowPair {
    let matrix_start = p.w_offset + matrix0 * p.w_stride0 + matrix1 * p.w_stride1;
    let rows = min(vec2u(row, row + 1), vec2u(p.rows - 1));
    #if W_ACCESS == ACCESS_PACKED
        return vec2u(matrix_start + rows.x / 16 * p.w_stride, row % 16 / 2);
    #else
        return matrix_start + rows * select(p.w_stride, 1u, has_flag(FLAG_W_TRANSPOSED));
    #end
}
