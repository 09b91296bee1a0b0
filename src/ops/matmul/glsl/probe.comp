#version 450
// Requires Vulkan 1.2.
// Reveals the order of matrix elements, which no specification gives. One subgroup loads matrices
// whose elements hold row · MATRIX_K + column, and writes what each lane got: for W, X and an
// accumulator, THREADS records of a count and up to PROBE_ELEMENTS values.

#include "common.glsl"

const bool HAS_STAGE = true;
const uint PAIR_GAP = 1;

#include "matrices.glsl"

void main() {
    for (uint i = gl_LocalInvocationIndex; i < 4 * SHARED_VEC4S; i += THREADS) {
        shared_memory[i / 4][i % 4] = packFloat2x16(f16vec2(2 * i, 2 * i + 1));
    }
    barrier();
    WMatrix w;
    XMatrix x;
    coopMatLoad(w, shared_memory, 0, MATRIX_K / 8, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(x, shared_memory, 0, MATRIX_K / 8, gl_CooperativeMatrixLayoutColumnMajor);

    const uint w_record = gl_SubgroupInvocationID * (PROBE_ELEMENTS + 1);
    const uint x_record = w_record + THREADS * (PROBE_ELEMENTS + 1);
    y_words[w_record] = w.length();
    y_words[x_record] = x.length();
    UNROLL (uint e = 0; e < min(w.length(), PROBE_ELEMENTS); e++) {
        y_words[w_record + 1 + e] = uint(w[e]);
    }
    UNROLL (uint e = 0; e < min(x.length(), PROBE_ELEMENTS); e++) {
        y_words[x_record + 1 + e] = uint(x[e]);
    }

    barrier();
    for (uint i = gl_LocalInvocationIndex; i < 4 * SHARED_VEC4S; i += THREADS) {
        shared_memory[i / 4][i % 4] = floatBitsToUint(float(i));
    }
    barrier();
    SumMatrix accumulator;
    coopMatLoad(accumulator, shared_memory, 0, MATRIX_K / 4, gl_CooperativeMatrixLayoutRowMajor);
    const uint accumulator_record = x_record + THREADS * (PROBE_ELEMENTS + 1);
    y_words[accumulator_record] = accumulator.length();
    UNROLL (uint e = 0; e < min(accumulator.length(), PROBE_ELEMENTS); e++) {
        y_words[accumulator_record + 1 + e] = uint(accumulator[e]);
    }
}
