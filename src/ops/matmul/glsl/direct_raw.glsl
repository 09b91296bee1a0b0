// X_RAW: the direct kernel scales and converts X itself, since with few tokens a dispatch to do so
// would cost more than it saves.
//
// A token's largest value is not known in advance. So each subgroup scales by the largest that it
// has met, with headroom, and scales its sums down in the rare iteration that exceeds that
// headroom.

const int RAW_TARGET_EXPONENT = 10;
const float RAW_LIMIT = 32768;

uint x_offsets[LANE_TOKENS];
Values raw[X_STEPS][LANE_TOKENS];
int exponents[LANE_TOKENS];

void load_raw(uint first_step) {
    UNROLL (uint i = 0; i < X_STEPS; i++) {
        UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
            const uvec2 fragment = get_lane_fragment(
                first_step + (PHASES > 1 ? i * PHASES + get_lane_phase(token) : i));
            raw[i][token] =
                load_x(x_offsets[token], get_k_tile(fragment.x) * TILE_FRAGMENTS + fragment.y);
        }
    }
}

void begin_raw() {
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        x_offsets[token] = get_x_offset(get_token_row(get_lane_token(token)));
        exponents[token] = X_KIND == CODE_F16 ? 0 : -126;
    }
    load_raw(0);
}

// Averaging on the matrix unit carries small integers, one for each of the lane's tokens or rows,
// to the lanes that hold their sums. They arrive added to this, whose mantissa then holds the
// exponent bits of their power of two.
const float BROADCAST_BIAS = 512 + 127;

float decode_broadcast_power(float biased) {
    return uintBitsToFloat(floatBitsToUint(biased) << 9);
}

float16_t get_averaging_weight() {
    return float16_t(get_power_of_two(-findLSB(MATRIX_K)));
}

SumMatrix broadcast_token_values(int values[LANE_TOKENS], uint matrix) {
    XMatrix tokens;
    UNROLL (uint matrix_row = 0; matrix_row < LANE_X_ROWS; matrix_row++) {
        UNROLL (uint i = 0; i < LANE_VALUES; i++) {
            tokens[get_element_index(X_CONTIGUOUS_COUNT, LANE_X_ROWS, matrix_row, i)] =
                float16_t(values[matrix * LANE_X_ROWS + matrix_row]);
        }
    }
    return coopMatMulAdd(WMatrix(get_averaging_weight()), tokens, SumMatrix(BROADCAST_BIAS));
}

// Half the exponents of the lane's rows.
f16vec2 row_roots[LANE_FRAGMENTS];

SumMatrix add_row_roots(SumMatrix broadcast, uint matrix) {
    WMatrix weights;
    UNROLL (uint matrix_row = 0; matrix_row < LANE_W_ROWS; matrix_row++) {
        const uint row = matrix * LANE_W_ROWS + matrix_row;
        UNROLL (uint i = 0; i < LANE_VALUES; i++) {
            weights[get_element_index(W_CONTIGUOUS_COUNT, LANE_W_ROWS, matrix_row, i)] =
                extract_f16(packFloat2x16(row_roots[row / 2]), row);
        }
    }
    return coopMatMulAdd(weights, XMatrix(get_averaging_weight()), broadcast);
}

// Each subgroup has exponents of its own, so it scales its sums back before they meet the others'.
// It multiplies by a root twice, since the whole power of two may lie outside f32's range when the
// result does not.
void rescale_sums() {
    int token_roots[LANE_TOKENS];
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        token_roots[token] = exponents[token] >> 1;
    }
    UNROLL (uint i = 0; i < LANE_FRAGMENTS; i++) {
        const ivec2 own = 127 - (floatBitsToInt(own_factors[i / SCALE_LANES]) >> 23);
        row_roots[i] = shuffle_from_owner(f16vec2(own >> 1), i);
    }
    UNROLL (uint j = 0; j < TOKEN_MATRICES; j++) {
        const SumMatrix token_terms = broadcast_token_values(token_roots, j);
        UNROLL (uint i = 0; i < get_mma_loop_bound(ROW_MATRICES); i++) {
            const SumMatrix roots = add_row_roots(token_terms, i);
            UNROLL (uint e = 0; e < roots.length(); e++) {
                precise const float sum = sums[i][j][e] * decode_broadcast_power(roots[e]) *
                                          decode_broadcast_power(roots[e]);
                sums[i][j][e] = sum;
            }
        }
    }
}

void raise_exponents(float absmax[LANE_TOKENS], bool has_sums) {
    int exponent_deltas[LANE_TOKENS];
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        float absmax = absmax[token];
        UNROLL (uint lanes = 1; lanes < K_LANES; lanes *= 2) {
            absmax = max(absmax, subgroupShuffleXor(absmax, lanes << K_LANE_SHIFT));
        }
        const int before = exponents[token];
        if (absmax * get_power_of_two(-before) > RAW_LIMIT) {
            exponents[token] = get_exponent(absmax, RAW_TARGET_EXPONENT) & ~1;
        }
        exponent_deltas[token] = max(before - exponents[token], -126);
    }
    if (!has_sums) {
        return;
    }
    UNROLL (uint j = 0; j < TOKEN_MATRICES; j++) {
        const SumMatrix broadcast = broadcast_token_values(exponent_deltas, j);
        UNROLL (uint e = 0; e < broadcast.length(); e++) {
            UNROLL (uint i = 0; i < ROW_MATRICES; i++) {
                sums[i][j][e] *= decode_broadcast_power(broadcast[e]);
            }
        }
    }
}

void update_exponents(uint first_step) {
    float absmax[LANE_TOKENS];
    bool overflows = false;
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        absmax[token] = get_absmax(raw[0][token]);
        UNROLL (uint i = 1; i < X_STEPS; i++) {
            absmax[token] = max(absmax[token], get_absmax(raw[i][token]));
        }
        overflows = overflows || absmax[token] * get_power_of_two(-exponents[token]) > RAW_LIMIT;
    }
    if (subgroupAny(overflows)) {
        raise_exponents(absmax, first_step > 0);
    }
}

void convert_raw(uint first_step) {
    if (X_KIND != CODE_F16) {
        update_exponents(first_step);
    }
    UNROLL (uint i = 0; i < X_STEPS; i++) {
        UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
            UNROLL (uint half_index = 0; half_index < 2; half_index++) {
                x[i][token][half_index] =
                    X_KIND == CODE_F16 ? raw[i][token].vec4s[half_index]
                                       : convert_x_to_f16(raw[i][token], half_index,
                                                          get_power_of_two(-exponents[token]));
            }
        }
    }
}
