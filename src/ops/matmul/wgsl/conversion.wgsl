// Converts X for the staged kernel: each token row is divided by a power of two, stored for the
// epilogue, and rounded to f16. Most invocations have one fragment. Any others are read twice.

#include common.wgsl
#include absmax.wgsl

fn get_absmax(x: Values) -> f32 {
    let absmax = max(max(abs(get_x_floats(x, 0)), abs(get_x_floats(x, 1))),
                      max(abs(get_x_floats(x, 2)), abs(get_x_floats(x, 3))));
    return max(max(absmax.x, absmax.y), max(absmax.z, absmax.w));
}

// Values 8i to 8i + 7, each times `factor`.
fn convert_x_to_f16(x: Values, i: u32, factor: f32) -> vec4u {
    return vec4u(bitcast<vec2u>(vec4h(get_x_floats(x, 2 * i) * factor)),
                 bitcast<vec2u>(vec4h(get_x_floats(x, 2 * i + 1) * factor)));
}

fn store_fragment(token_row: u32, fragment: u32, x: Values, factor: f32) {
    let index = get_converted_index(token_row, fragment);
    converted_x[index] = convert_x_to_f16(x, 0, factor);
    converted_x[index + CONVERTED_HALF_STRIDE] = convert_x_to_f16(x, 1, factor);
}

fn count_row_fragments() -> u32 {
    return count_k_tiles() * TILE_FRAGMENTS;
}

// Invocations past the last row or fragment load the last again, and store nothing.
fn clamp_row(token_row: u32) -> u32 {
    return min(token_row, p.token_rows - 1);
}

fn get_clamped_first_fragment() -> u32 {
    return min(get_first_fragment(), count_row_fragments() - 1);
}

fn get_second_fragment() -> u32 {
    return get_first_fragment() + p.threads_per_row;
}

// `first` is load_input() of the invocation's first fragment.
fn convert_row(token_row: u32, first: Values) {
    var absmax = get_absmax(first);
    for (var i = get_second_fragment(); i < count_row_fragments(); i += p.threads_per_row) {
        absmax = max(absmax, get_absmax(load_input(i)));
    }
    let exponents = reduce_exponents(vec2f(absmax, 0));
    if token_row >= p.token_rows || get_first_fragment() >= count_row_fragments() {
        return;
    }
    let factor = get_powers_of_two(-exponents).x;
    store_fragment(token_row, get_first_fragment(), first, factor);
    for (var i = get_second_fragment(); i < count_row_fragments(); i += p.threads_per_row) {
        store_fragment(token_row, i, load_input(i), factor);
    }
    if get_first_fragment() == 0 {
        metadata[token_row] = u32(exponents.x);
    }
}
