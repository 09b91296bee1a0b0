// The layout of the warp tiles' sums in workgroup memory.

#define SUMS_STRIDE TILE_ROWS + SUMS_PADDING
#define PASS_TILE_TOKENS WARP_TILES_N * PASS_TOKENS
#define PAIRS TILE_ROWS / 2

// In words. `token` counts within the warp tile's pass.
fn get_sum_index(partial: u32, warp_tile: u32, token: u32, row: u32) -> u32 {
    return (partial * PASS_TILE_TOKENS + warp_tile * PASS_TOKENS + token) * SUMS_STRIDE + row;
}
