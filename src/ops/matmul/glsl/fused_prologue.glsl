// The RMS norm before fused products: W · (x ⊙ weight) / rms(x). Each workgroup stores x ⊙ weight
// in its memory while its first weights are in flight, and the epilogue divides by the RMS.

// Outside [1 / limit, limit], a sum of squares is taken again of x times a power of two. Three
// steps reach that range, or come close enough to it, from either end of f32's.
const float SQUARE_SUM_LIMIT = 1099511627776.0; // 2^40
const float RESCALING_STEP = 4294967296.0;      // 2^32
const uint MAX_RESCALING_STEPS = 3;
const uint NORM_UNROLL = 4;

shared float square_sums[NORM_VEC4S != 0 ? THREADS : 1];
shared float square_subtotals[NORM_SUBTOTALS];

// The four fragments of a tile interleave, so that their loads meet no bank conflict.
uint get_normalized_index(uint fragment, uint i) {
    return fragment / TILE_FRAGMENTS * 16 + i * TILE_FRAGMENTS + fragment % TILE_FRAGMENTS;
}

bool is_within_k(uint vec4_index) {
    return 4 * vec4_index < p.k;
}

Values load_x(uint row_start, uint fragment) {
    Values values;
    UNROLL (uint i = 0; i < 4; i++) {
        const uint index = 4 * fragment + i;
        values.vec4s[i] = NORM_VEC4S != 0 ? shared_memory[get_normalized_index(fragment, i)]
                          : X_ACCESS == ACCESS_WHOLE || is_within_k(index)
                              ? floatBitsToUint(x_vec4s[row_start + index])
                              : uvec4(0);
    }
    return values;
}

// Returns the invocation's sum of the squares of x · scale.
float store_weighted_x(float scale) {
    float sum = 0;
    [[dont_unroll]] for (uint first = gl_LocalInvocationIndex; first < NORM_VEC4S;
                         first += NORM_UNROLL * THREADS) {
        vec4 x[NORM_UNROLL], weights[NORM_UNROLL];
        UNROLL (uint i = 0; i < NORM_UNROLL; i++) {
            const uint index = first + i * THREADS;
            x[i] = is_within_k(index) ? x_vec4s[get_x_offset(0) + index] : vec4(0);
            weights[i] = has_operand(SLOT_NORM_WEIGHT) && is_within_k(index)
                             ? norm_weights[get_offset(SLOT_NORM_WEIGHT) / 4 + index]
                             : vec4(1);
        }
        UNROLL (uint i = 0; i < NORM_UNROLL; i++) {
            const uint index = first + i * THREADS;
            if (index < NORM_VEC4S) {
                precise const vec4 scaled = x[i] * scale;
                sum += dot(scaled, scaled);
                shared_memory[get_normalized_index(index / 4, index % 4)] =
                    floatBitsToUint(scaled * weights[i]);
            }
        }
    }
    return sum;
}

// Gives every invocation the workgroup's sum, which is added in a fixed order.
float reduce_squares(float sum) {
    square_sums[gl_LocalInvocationIndex] = sum;
    barrier();
    for (uint first = gl_LocalInvocationIndex; first < NORM_SUBTOTALS; first += THREADS) {
        precise float subtotal = 0;
        UNROLL (uint i = 0; i < THREADS; i += NORM_SUBTOTALS) {
            subtotal += first + i < THREADS ? square_sums[first + i] : 0;
        }
        square_subtotals[first] = subtotal;
    }
    barrier();
    precise float total = 0;
    UNROLL (uint i = 0; i < NORM_SUBTOTALS; i++) {
        total += square_subtotals[i];
    }
    return total;
}

// Returns the factor of every sum.
float normalize_x() {
    if (NORM_VEC4S == 0) {
        return 1;
    }
    float scale = 1, epsilon = uintBitsToFloat(p.epsilon_bits), total;
    [[dont_unroll]] for (uint step = 0;; step++) {
        total = reduce_squares(store_weighted_x(scale));
        const bool is_large = total > SQUARE_SUM_LIMIT;
        const bool is_small = total < 1 / SQUARE_SUM_LIMIT && epsilon < 1;
        if (!(is_large || is_small) || step == MAX_RESCALING_STEPS) {
            break;
        }
        const float factor = is_large ? 1 / RESCALING_STEP : RESCALING_STEP;
        scale *= factor;
        epsilon *= factor * factor;
    }
    const float mean_square = total / float(p.k) + epsilon;
    return mean_square == 0 ? 0 : inversesqrt(mean_square);
}
