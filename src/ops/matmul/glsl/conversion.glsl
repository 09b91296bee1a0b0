// Converts X for the matrix kernels: each token row is divided by a power of two, stored for the
// epilogue, and rounded to f16. Most invocations have one fragment. Any others are read twice.

#define WRITES_SCRATCH
#include "common.glsl"

#include "absmax.glsl"
#include "dequantize_f16.glsl"

// Of the invocation's row.
Values load_input(uint fragment);

uint count_row_fragments() {
    return count_k_tiles() * TILE_FRAGMENTS;
}

// Invocations past the last row or fragment load the last again, and store nothing.
uint get_clamped_row() {
    return min(get_global_row(), p.token_rows - 1);
}

uint get_clamped_first_fragment() {
    return min(get_first_fragment(), count_row_fragments() - 1);
}

#define FOR_LATER_FRAGMENTS(fragment)                                                              \
    [[dont_unroll]] for (uint fragment = get_first_fragment() + p.threads_per_row;                 \
                         fragment < count_row_fragments(); fragment += p.threads_per_row)

void store_fragment(uint token_row, uint fragment, Values x, float factor) {
    const uint index = get_converted_index(token_row, fragment, count_k_tiles());
    converted_x[index] = convert_x_to_f16(x, 0, factor);
    converted_x[index + CONVERTED_HALF_STRIDE] = convert_x_to_f16(x, 1, factor);
}

// `first` is the input of the invocation's first fragment.
void convert_row(Values first) {
    const uint token_row = get_global_row();
    float absmax = get_absmax(first);
    FOR_LATER_FRAGMENTS(fragment) {
        absmax = max(absmax, get_absmax(load_input(fragment)));
    }
    // Even, so that the epilogue can multiply by its root twice.
    const int exponent = reduce_exponents(vec2(absmax, 0)).x + 1 & ~1;
    if (token_row >= p.token_rows || get_first_fragment() >= count_row_fragments()) {
        return;
    }
    const float factor = get_power_of_two(-exponent);
    store_fragment(token_row, get_first_fragment(), first, factor);
    FOR_LATER_FRAGMENTS(fragment) {
        store_fragment(token_row, fragment, load_input(fragment), factor);
    }
    if (get_first_fragment() == 0) {
        metadata[token_row] = uint(exponent);
    }
}
