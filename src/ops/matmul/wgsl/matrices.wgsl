// The sums of a warp tile as subgroup matrices, and their way to the epilogue.

#include passes.wgsl

#define ROW_MATRICES WARP_TILE_ROWS / MATRIX_ROWS
#define TOKEN_MATRICES WARP_TILE_TOKENS / MATRIX_TOKENS

const HAS_STAGE = true;

// Columns, then rows.
alias WMatrix = subgroup_matrix_left<f16, MATRIX_K, MATRIX_ROWS>;
alias XMatrix = subgroup_matrix_right<f16, MATRIX_TOKENS, MATRIX_K>;
alias SumMatrix = subgroup_matrix_result<f32, MATRIX_TOKENS, MATRIX_ROWS>;
alias Sums = array<array<SumMatrix, TOKEN_MATRICES>, ROW_MATRICES>;

var<workgroup> shared_memory: array<vec4u, SHARED_VEC4S>; // the kernel's, until its main loop is over
var<workgroup> x_exponents: array<i32, TILE_TOKENS>;
var<workgroup> w_exponents: array<vec2i, PAIRS>;
var<private> warp_tile_m: u32;
var<private> warp_tile_n: u32;

fn begin_warp_tile(warp_tile: u32) {
    warp_tile_m = warp_tile % WARP_TILES_M;
    warp_tile_n = warp_tile / WARP_TILES_M % WARP_TILES_N;
}

fn store_shared_sums(sums: ptr<function, Sums>, first_token: u32) {
    #unroll j, TOKEN_MATRICES
        const token = j * MATRIX_TOKENS;
        if token - token % PASS_TOKENS == first_token {
            #unroll i, ROW_MATRICES
                let row = warp_tile_m * WARP_TILE_ROWS + i * MATRIX_ROWS;
                let index = get_sum_index(0, warp_tile_n, token % PASS_TOKENS, row);
                subgroupMatrixStore<col_major>(&shared_memory, index / 4, (*sums)[i][j],
                                               SUMS_STRIDE / 4);
            #end
        }
    #end
}

// In two steps, since the whole power of two may lie outside f32's range when the result does not.
// The XOR keeps a compiler from joining them.
fn rescale_sums(sums: vec2f, exponents: vec2i) -> vec2f {
    let first = exponents >> vec2u(1);
    let halfway = bitcast<vec2u>(sums * get_powers_of_two(first)) ^ vec2u(make_opaque(0));
    return bitcast<vec2f>(halfway) * get_powers_of_two(exponents - first);
}

fn load_shared_result(index: u32, token: u32, pair: u32) -> vec2f {
    let sums = bitcast<vec4f>(shared_memory[index / 4]);
    return rescale_sums(select(sums.xy, sums.zw, index % 4 != 0),
                        w_exponents[pair] + x_exponents[token]);
}
