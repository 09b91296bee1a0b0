// Warp tiles pass their sums through workgroup memory, PASS_TOKENS tokens at a time. The partial
// sums of k are added there in a fixed order, so that results repeat bit for bit.
//
// The kernel defines:
//   PARTIAL_SUMS        how many sums make one result
//   IS_SCALED           whether its sums are of converted X, and of weights divided by w_exponents
//   HAS_STAGE           whether its main loop uses `shared_memory`
//   PAIR_GAP            rows 2i and 2i + 1 lie this far apart, in groups of 2 · PAIR_GAP rows
//   store_shared_sums() which writes the sums of one pass from get_sums_start() on

const uint SUMS_STRIDE_VEC4S = (TILE_ROWS + SUMS_PADDING) / 4; // from token to token
const uint PASS_TILE_TOKENS = WARP_TILES_N * PASS_TOKENS;
const uint PAIRS = DIVIDE_UP(TILE_ROWS, 2);

shared uvec4 shared_memory[SHARED_VEC4S]; // the kernel's, until its main loop is over
shared ivec2 w_exponents[IS_SCALED ? PAIRS : 1];

// The vec4 where a token's sums begin. `token` counts within the warp tile's pass.
uint get_sums_start(uint partial, uint warp_tile_n, uint token) {
    return (partial * PASS_TILE_TOKENS + warp_tile_n * PASS_TOKENS + token) * SUMS_STRIDE_VEC4S;
}

void store_shared_float(uint start, uint index, float value) {
    shared_memory[start + index / 4][index % 4] = floatBitsToUint(value);
}

void store_shared_sums(uint pass);

// Where partial sums are many, results are few. All invocations then help first, by adding up
// REDUCTION_RADIX each.
const uint REDUCTION_RADIX = PARTIAL_SUMS % 32 == 0 ? 8u : 1u;

void prereduce_partial_sums() {
    const uint count = get_sums_start(PARTIAL_SUMS / REDUCTION_RADIX, 0, 0);
    [[dont_unroll]] for (uint vec4_index = gl_LocalInvocationIndex; vec4_index < count;
                         vec4_index += THREADS) {
        precise vec4 total = uintBitsToFloat(shared_memory[vec4_index]);
        UNROLL (uint i = 1; i < REDUCTION_RADIX; i++) {
            total += uintBitsToFloat(shared_memory[vec4_index + i * count]);
        }
        shared_memory[vec4_index] = floatBitsToUint(total);
    }
    barrier();
}

// A pair's two sums lie in word `word` of `vec4_index`, and PAIR_GAP words further on.
vec2 reduce_partial_sums(uint vec4_index, uint word) {
    precise vec2 total;
    UNROLL (uint partial = 0; partial < PARTIAL_SUMS / REDUCTION_RADIX; partial++) {
        const uint index = vec4_index + get_sums_start(partial, 0, 0);
        const vec2 sums = uintBitsToFloat(uvec2(
            shared_memory[index][word], shared_memory[index + PAIR_GAP / 4][word + PAIR_GAP % 4]));
        total = partial == 0 ? sums : total + sums;
    }
    return total;
}

// Where the first row of a pair lies among a token's sums.
uint get_sum_word(uint pair) {
    return pair / PAIR_GAP * 2 * PAIR_GAP + pair % PAIR_GAP;
}
