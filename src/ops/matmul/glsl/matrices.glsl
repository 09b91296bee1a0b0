// What the two matrix kernels share: a warp tile is a subgroup, whose sums are cooperative
// matrices.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

#include "dequantize_f16.glsl"

#define WMatrix coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_K, gl_MatrixUseA>
#define XMatrix coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_TOKENS, gl_MatrixUseB>
#define SumMatrix                                                                                  \
    coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_TOKENS, gl_MatrixUseAccumulator>

// A warp tile with fewer tokens than a matrix has rows gives each token several, which split its k.
const uint PHASES = DIVIDE_UP(MATRIX_TOKENS, WARP_TILE_TOKENS);
const uint PARTIAL_SUMS = WARP_TILES_K * PHASES;
const bool IS_SCALED = X_SOURCE != X_RAW;

#include "shared_sums.glsl"

const uint ROW_MATRICES = WARP_TILE_ROWS / MATRIX_ROWS;
const uint TOKEN_MATRICES = DIVIDE_UP(WARP_TILE_TOKENS, MATRIX_TOKENS);

// The end of a loop around a multiplication. A software device spends a second on compiling each
// one, so there the compiler is kept from knowing the end, and so from unrolling.
uint get_mma_loop_bound(uint count) {
    return ROLLS_LOOPS != 0 ? make_opaque(count) : count;
}

SumMatrix sums[ROW_MATRICES][TOKEN_MATRICES];
uint warp_tile_m, warp_tile_n, warp_tile_k;

void begin_warp_tile() {
    warp_tile_m = gl_SubgroupID % WARP_TILES_M;
    warp_tile_n = gl_SubgroupID / WARP_TILES_M % WARP_TILES_N;
    warp_tile_k = gl_SubgroupID / (WARP_TILES_M * WARP_TILES_N) % WARP_TILES_K;
    UNROLL (uint i = 0; i < ROW_MATRICES; i++) {
        UNROLL (uint j = 0; j < TOKEN_MATRICES; j++) {
            sums[i][j] = SumMatrix(0);
        }
    }
}

void store_shared_sums(uint pass) {
    UNROLL (uint j = 0; j < TOKEN_MATRICES; j++) {
        if (j * MATRIX_TOKENS / PASS_TOKENS == pass) {
            UNROLL (uint i = 0; i < ROW_MATRICES; i++) {
                const uint start = get_sums_start(warp_tile_k * PHASES, warp_tile_n,
                                                  j * MATRIX_TOKENS % PASS_TOKENS);
                coopMatStore(sums[i][j], shared_memory,
                             start + warp_tile_m * (WARP_TILE_ROWS / 4) + i * (MATRIX_ROWS / 4),
                             SUMS_STRIDE_VEC4S, gl_CooperativeMatrixLayoutColumnMajor);
            }
        }
    }
}
