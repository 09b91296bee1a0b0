// The main loop of the vector tier.
//
// A warp tile of 32 invocations reads whole tiles, one fragment each, so every load is coalesced
// and no weight passes through workgroup memory. WARP_TILES_K warp tiles interleave along k, and
// each loads DEPTH tiles an iteration ahead, which keeps enough loads in flight even for few rows.
// Warp tiles need not be subgroups.

const uint PARTIAL_SUMS = WARP_TILES_K * TILE_FRAGMENTS;
const bool IS_SCALED = false;
const bool HAS_STAGE = false;
const uint PAIR_GAP = 1;

#include "shared_sums.glsl"

const uint PANELS = DIVIDE_UP(WARP_TILE_ROWS, 16);

#ifdef HAS_VARIABLE_LAYOUT
const uint FRAGMENT_VEC4S = 8 + UNROLL_IN_DRIVER;
#else
const uint FRAGMENT_VEC4S = 8;
#endif

vec2 sums[PANELS][WARP_TILE_TOKENS];
uint warp_tile_k, quarter, first_row;

void store_shared_sums(uint pass) {
    UNROLL (uint token = 0; token < WARP_TILE_TOKENS; token++) {
        if (token / PASS_TOKENS == pass) {
            UNROLL (uint panel = 0; panel < PANELS; panel++) {
                const uint start =
                    get_sums_start(warp_tile_k * TILE_FRAGMENTS + quarter, 0, token % PASS_TOKENS);
                store_shared_float(start + 4 * panel, first_row, sums[panel][token].x);
                store_shared_float(start + 4 * panel, first_row + 1, sums[panel][token].y);
            }
        }
    }
}

RowPair rows[PANELS];
uint x_offsets[WARP_TILE_TOKENS];
Fragment next_fragments[DEPTH][PANELS];

void load_weights(uint first_tile) {
    UNROLL (uint i = 0; i < DEPTH; i++) {
        UNROLL (uint panel = 0; panel < PANELS; panel++) {
            next_fragments[i][panel] =
                load_fragment(rows[panel], get_k_tile(first_tile + i), quarter);
        }
    }
}

// A tile past the last is the last again, and counts as zeros.
void multiply_tile(Fragment fragments[PANELS], uint tile, bool is_past_k) {
    vec4 weights[PANELS][2][4];
    UNROLL (uint panel = 0; panel < PANELS; panel++) {
        const FragmentScales scales =
            is_past_k ? FragmentScales(vec2(0), vec2(0)) : decode_scales(fragments[panel]);
        UNROLL (uint i = 0; i < FRAGMENT_VEC4S; i++) {
            weights[panel][i / 4][i % 4] = decode_weights4(fragments[panel], scales, i / 4, i % 4);
        }
    }
    UNROLL (uint token = 0; token < WARP_TILE_TOKENS; token++) {
        const Values x = load_x(x_offsets[token], get_k_tile(tile) * TILE_FRAGMENTS + quarter);
        UNROLL (uint i = 0; i < 4; i++) {
            const vec4 x_vec4 = get_x_floats(x, i);
            UNROLL (uint panel = 0; panel < PANELS; panel++) {
                sums[panel][token].x =
                    accumulate_dot(sums[panel][token].x, weights[panel][0][i], x_vec4);
                sums[panel][token].y =
                    accumulate_dot(sums[panel][token].y, weights[panel][1][i], x_vec4);
            }
        }
    }
}

// The weights of the first iteration have been requested.
void run_main_loop() {
    [[dont_unroll]] for (uint first = warp_tile_k * DEPTH; first < work.tile_count;
                         first += DEPTH * WARP_TILES_K) {
        Fragment fragments[DEPTH][PANELS];
        UNROLL (uint i = 0; i < DEPTH; i++) {
            UNROLL (uint panel = 0; panel < PANELS; panel++) {
                fragments[i][panel] = next_fragments[i][panel];
            }
        }
        load_weights(first + DEPTH * WARP_TILES_K);
        UNROLL (uint i = 0; i < DEPTH; i++) {
            multiply_tile(fragments[i], first + i, i > 0 && first + i >= work.tile_count);
        }
    }
}

void begin_warp_tile() {
    const uint warp_tile = gl_LocalInvocationIndex / 32;
    const uint slot = gl_LocalInvocationIndex % 32;
    warp_tile_k = warp_tile / WARP_TILES_M;
    quarter = slot % TILE_FRAGMENTS;
    first_row = warp_tile % WARP_TILES_M * WARP_TILE_ROWS + slot / TILE_FRAGMENTS * 2;
}

void begin_operands() {
    UNROLL (uint panel = 0; panel < PANELS; panel++) {
        rows[panel] = find_tile_row_pair(first_row + 16 * panel);
    }
    UNROLL (uint token = 0; token < WARP_TILE_TOKENS; token++) {
        x_offsets[token] = get_x_offset(get_token_row(token));
        UNROLL (uint panel = 0; panel < PANELS; panel++) {
            sums[panel][token] = vec2(0);
        }
    }
}
