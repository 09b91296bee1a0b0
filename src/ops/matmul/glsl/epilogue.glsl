// The epilogue of the plain kernels. Results leave workgroup memory in the order of Y, so that
// stores coalesce.

#include "store.glsl"

const uint THREADS_PER_PAIR = THREADS < PAIRS ? 1 : THREADS / PAIRS;
const uint PARALLEL_TOKENS =
    THREADS_PER_PAIR < PASS_TILE_TOKENS ? THREADS_PER_PAIR : PASS_TILE_TOKENS;
const uint TOKEN_ITERATIONS = DIVIDE_UP(PASS_TILE_TOKENS, PARALLEL_TOKENS);
const uint MAX_UNROLL = TOKEN_ITERATIONS % 8 == 0 && PARTIAL_SUMS == 1   ? 8u
                        : TOKEN_ITERATIONS % 4 == 0 && PARTIAL_SUMS <= 4 ? 4u
                                                                         : 2 - TOKEN_ITERATIONS % 2;
const bool UNROLLS_EPILOGUE = HAS_PLAIN_EPILOGUE != 0 && ROLLS_LOOPS == 0;
const uint UNROLL_COUNT = UNROLLS_EPILOGUE ? MAX_UNROLL : 1u;

shared uint y_offsets[TILE_TOKENS];
shared float x_roots[IS_SCALED ? TILE_TOKENS : 1]; // of the powers of two that X was divided by

uint get_partial_offset() {
    return (p.first_partial + work.split) * p.token_rows * p.y_stride;
}

// Called early, so that its loads and divisions pass while the first weights are in flight.
void begin_epilogue() {
    UNROLL (uint first = 0; first < TILE_TOKENS; first += THREADS) {
        const uint token = first + gl_LocalInvocationIndex;
        if (ROUTING != ROUTING_NONE && token < TILE_TOKENS) {
            y_offsets[token] = get_y_offset(get_token_row(token)) + get_partial_offset();
        }
        if (IS_SCALED && token < TILE_TOKENS) {
            x_roots[token] =
                get_power_of_two(int(metadata[get_converted_row(get_token_row(token))]) >> 1);
        }
    }
}

vec2 load_bias(uint row) {
    const uint start = get_start_offset(BINDING_BIAS) + work.matrix * p.bias_stride;
    const uvec2 index = has_flag(FLAG_GATED) ? uvec2(row / 2, row / 2 + p.bias_gap)
                                             : uvec2(row, min(row + 1, p.rows - 1));
    return vec2(bias[start + index.x], bias[start + index.y]);
}

uint get_tile_token(uint pass, uint pass_token) {
    const uint warp_tile_n = WARP_TILES_N > 1 ? pass_token / PASS_TOKENS : 0;
    return pass * PASS_TOKENS + pass_token + warp_tile_n * (WARP_TILE_TOKENS - PASS_TOKENS);
}

// What the results of a pair of rows have in common, whichever the token.
struct RowEpilogue {
    uint row;
    vec2 low, high, bias;
    float scale;
};

RowEpilogue load_row_epilogue(uint pair) {
    RowEpilogue epilogue;
    epilogue.row = work.first_row + 2 * pair;
    // The whole power of two may lie outside f32's range when the result does not; half never does.
    const ivec2 exponents = IS_SCALED ? w_exponents[pair] : ivec2(0);
    epilogue.low = vec2(get_power_of_two(exponents.x >> 1), get_power_of_two(exponents.y >> 1));
    epilogue.high =
        vec2(get_power_of_two(exponents.x + 1 >> 1), get_power_of_two(exponents.y + 1 >> 1));
    epilogue.scale = uintBitsToFloat(p.scale_bits);
    if (has_flag(FLAG_SCALES) && work.has_matrix) {
        epilogue.scale *= scales[get_start_offset(BINDING_SCALES) + work.matrix];
    }
    // In the last split of k, or it would round every other split to its own precision.
    const bool has_bias = has_flag(FLAG_BIAS) && work.has_matrix && work.split == p.splits - 1 &&
                          epilogue.row < p.rows;
    epilogue.bias = has_bias ? load_bias(epilogue.row) : vec2(0);
    return epilogue;
}

// Finishes one pair of rows for every PARALLEL_TOKENS-th token of a pass, from `first` on.
void finish_pair(RowEpilogue epilogue, uint pass, uint pair, uint first, bool reads_y) {
    const uint row = get_sum_word(pair);
    const bool may_overrun = PASS_TILE_TOKENS % PARALLEL_TOKENS != 0;
    // Several tokens at once, so that their loads of the old Y overlap.
    [[dont_unroll]] for (uint iteration = 0; iteration < TOKEN_ITERATIONS;
                         iteration += UNROLL_COUNT) {
        uint offsets[UNROLL_COUNT];
        vec2 results[UNROLL_COUNT], old_values[UNROLL_COUNT];
        bool exists[UNROLL_COUNT];
        const uint requested = first + iteration * PARALLEL_TOKENS;
        const uint base = may_overrun && requested >= PASS_TILE_TOKENS ? first : requested;
        const uint vec4_index = get_sums_start(0, 0, base) + row / 4;
        UNROLL (uint i = 0; i < UNROLL_COUNT; i++) {
            const bool overruns =
                may_overrun && requested + i * PARALLEL_TOKENS >= PASS_TILE_TOKENS;
            const uint step = overruns ? 0 : i * PARALLEL_TOKENS;
            const uint token = get_tile_token(pass, base + step);
            precise vec2 sums = reduce_partial_sums(vec4_index + step * SUMS_STRIDE_VEC4S, row % 4);
            if (IS_SCALED) {
                sums = sums * (epilogue.low * x_roots[token]) * (epilogue.high * x_roots[token]);
            }
            results[i] = sums * epilogue.scale + epilogue.bias;
            exists[i] = !overruns && token < work.token_count;
            offsets[i] = ROUTING == ROUTING_NONE
                             ? get_y_offset(work.first_token + token) + get_partial_offset()
                             : y_offsets[token];
            old_values[i] =
                reads_y && exists[i] ? load_old_pair(offsets[i], epilogue.row) : vec2(0);
        }
        UNROLL (uint i = 0; i < UNROLL_COUNT; i++) {
            if (exists[i]) {
                store_results(offsets[i], epilogue.row, results[i], old_values[i]);
            }
        }
    }
}

// Each invocation keeps to one pair of rows through all passes.
void finish_pairs(uint first_pair) {
    const uint pair = first_pair + gl_LocalInvocationIndex % PAIRS;
    const uint first = gl_LocalInvocationIndex / PAIRS;
    const RowEpilogue epilogue = load_row_epilogue(PAIRS > THREADS ? min(pair, PAIRS - 1) : pair);
    const bool has_results =
        pair < PAIRS && epilogue.row < p.rows && first < min(PARALLEL_TOKENS, work.token_count);
    uint pass = 0;
    [[dont_unroll]] do {
        if (pass > 0 || first_pair > 0) {
            barrier();
        }
        store_shared_sums(pass);
        barrier();
        if (REDUCTION_RADIX > 1) {
            prereduce_partial_sums();
        }
        // The usual case gets a copy of the code without the tests for reading Y.
        if (has_results && UNROLLS_EPILOGUE && !has_flag(FLAG_ADD)) {
            finish_pair(epilogue, pass, pair, first, false);
        } else if (has_results) {
            finish_pair(epilogue, pass, pair, first, true);
        }
        pass++;
    } while (PASS_TOKENS < WARP_TILE_TOKENS &&
             pass * PASS_TOKENS < min(WARP_TILE_TOKENS, work.token_count));
}

void run_epilogue() {
    if (HAS_STAGE || IS_SCALED) {
        barrier();
    }
    [[dont_unroll]] for (uint first_pair = 0; first_pair < PAIRS; first_pair += THREADS) {
        finish_pairs(first_pair);
    }
}
