// The sums of the vector tier's warp tiles, and their way through workgroup memory.

#define PANELS WARP_TILE_ROWS / 16

const HAS_STAGE = false;
alias Sums = array<array<vec2f, WARP_TILE_TOKENS>, PANELS>;

var<workgroup> shared_memory: array<vec2f, 2 * SHARED_VEC4S>;
var<private> warp_tile_k: u32;
var<private> quarter: u32;
var<private> first_row: u32;

// Where partial sums are many, results are few. All invocations then help first, by adding up
// REDUCTION_RADIX each.
#define PARTIAL_SUMS WARP_TILES_K * TILE_FRAGMENTS
#define REDUCTION_RADIX PARTIAL_SUMS % 32 == 0 ? 8 : 1

fn prereduce_partial_sums() {
    let count = get_sum_index(PARTIAL_SUMS / REDUCTION_RADIX, 0, 0, 0) / 2;
    for (var pair = thread; pair < count; pair += THREADS) {
        var total = vec2f(0);
        #unroll i, REDUCTION_RADIX
            total += shared_memory[pair + i * count];
        #end
        shared_memory[pair] = total;
    }
}

fn store_shared_sums(sums: ptr<function, Sums>, first_token: u32) {
    let first = get_sum_index(warp_tile_k * TILE_FRAGMENTS + quarter, 0, 0, first_row) / 2;
    #unroll token, WARP_TILE_TOKENS
        if token - token % PASS_TOKENS == first_token {
            #unroll panel, PANELS
                shared_memory[first + get_sum_index(0, 0, token % PASS_TOKENS, 16 * panel) / 2] =
                    (*sums)[panel][token];
            #end
        }
    #end
    #if REDUCTION_RADIX > 1
        workgroupBarrier();
        prereduce_partial_sums();
    #end
}

// Adds the partial sums of k in a fixed order, so that results repeat bit for bit.
fn load_shared_result(index: u32, token: u32, pair: u32) -> vec2f {
    var total = vec2f(0);
    #unroll partial, PARTIAL_SUMS / REDUCTION_RADIX
        total += shared_memory[index / 2 + get_sum_index(partial, 0, 0, 0) / 2];
    #end
    return total;
}

fn begin_warp_tile() {
    let warp_tile = thread / 32;
    warp_tile_k = warp_tile / WARP_TILES_M;
    quarter = thread % TILE_FRAGMENTS;
    first_row = warp_tile % WARP_TILES_M * WARP_TILE_ROWS + thread % 32 / TILE_FRAGMENTS * 2;
}
