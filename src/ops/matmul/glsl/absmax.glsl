// Finds the largest magnitude of each row, among the threads_per_row invocations that share it.

// Atomic operations on one word serialize, so each row has as many words as its minimum count of
// fragments.
const uint ROW_ABSMAX_WORDS = TILE_FRAGMENTS;
shared uint absmax_bits[2 * THREADS];

uint get_local_row() {
    return gl_LocalInvocationIndex / p.threads_per_row;
}

uint get_global_row() {
    return gl_WorkGroupID.x * (THREADS / p.threads_per_row) + get_local_row();
}

uint get_first_fragment() {
    return gl_LocalInvocationIndex % p.threads_per_row;
}

// The exponents that bring two rows' largest values into [2^14, 2^15).
ivec2 reduce_exponents(vec2 absmax) {
    absmax_bits[gl_LocalInvocationIndex] = 0;
    absmax_bits[THREADS + gl_LocalInvocationIndex] = 0;
    barrier();
    // Magnitudes order as their bits do.
    const uint first = get_local_row() * ROW_ABSMAX_WORDS;
    const uint own = first + get_first_fragment() % ROW_ABSMAX_WORDS;
    atomicMax(absmax_bits[own], floatBitsToUint(absmax.x));
    if (absmax.y != 0) {
        atomicMax(absmax_bits[THREADS + own], floatBitsToUint(absmax.y));
    }
    barrier();
    uvec2 bits = uvec2(0);
    UNROLL (uint i = 0; i < ROW_ABSMAX_WORDS; i++) {
        bits = max(bits, uvec2(absmax_bits[first + i], absmax_bits[THREADS + first + i]));
    }
    return ivec2(get_exponent(uintBitsToFloat(bits.x), 14),
                 get_exponent(uintBitsToFloat(bits.y), 14));
}
