// The parameters, arithmetic that all shaders use, and fragments of 16 floats.

@group(0) @binding(BINDING_PARAMETERS) var<uniform> p: Parameters;

// The invocation's index in its workgroup, which main() sets first of all.
var<private> thread: u32;

#define FRAGMENT_COLUMNS 16
#define TILE_FRAGMENTS 4 // along k
#define TILE_ROWS WARP_TILES_M * WARP_TILE_ROWS
#define TILE_TOKENS WARP_TILES_N * WARP_TILE_TOKENS

fn divide_up(value: u32, divisor: u32) -> u32 {
    return (value + divisor - 1) / divisor;
}

fn has_flag(flag: u32) -> bool {
    #if HAS_PLAIN_EPILOGUE
        return (((p.flags & ~EPILOGUE_FLAGS) | FLAG_Y_PAIRS) & flag) != 0;
    #else
        return (p.flags & flag) != 0;
    #end
}

// The same value, but unknown to the compiler. An instruction encodes one literal, so (word & mask)
// | constant takes two on some GPUs, and one if the constant stays in a register.
fn make_opaque(constant: u32) -> u32 {
    return constant + (p.k >> 31);
}

// For exponents from -126 to 127.
fn get_powers_of_two(exponents: vec2i) -> vec2f {
    return bitcast<vec2f>((exponents + 127) << vec2u(23));
}

// The e for which a magnitude / 2^e lies in [2^top, 2^(top + 1)), as far as normal numbers reach.
fn get_exponent(magnitude_bits: u32, top: i32) -> i32 {
    return clamp(i32((magnitude_bits >> 23) & 0xFF) - 127 - top, -126, 126);
}

fn accumulate_dot(sum: f32, w: vec4f, x: vec4f) -> f32 {
    return fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sum))));
}

fn count_k_tiles() -> u32 {
    return divide_up(p.k, TILE_FRAGMENTS * FRAGMENT_COLUMNS);
}

// Floats as they lie in memory: 16 words of f32, or 8 words of f16 values.
alias Values = array<vec4u, 4>;

// Halfword `index` of a buffer, from the word that holds it.
fn extract_halfword(word: u32, index: u32) -> u32 {
    return (word >> (16 * (index % 2))) & 0xFFFF;
}

// Converts two f16 values exactly. A subnormal is its integer mantissa times 2^-24.
fn unpack_f16(word: u32) -> vec2f {
    #if MAY_FLUSH_F16
        let magnitudes = vec2u(word, word >> 16) & vec2u(0x7FFF);
        let signed_units = (vec2u(word << 16, word) & vec2u(0x80000000)) | vec2u((127 - 24) << 23);
        return select(unpack2x16float(word), vec2f(magnitudes) * bitcast<vec2f>(signed_units),
                      magnitudes < vec2u(0x400));
    #else
        return unpack2x16float(word);
    #end
}

fn unpack_16_bit_floats(kind: u32, word: u32) -> vec2f {
    return select(bitcast<vec2f>(vec2u(word << 16, word & 0xFFFF0000)), unpack_f16(word),
                  kind == CODE_F16);
}

// Values 4i to 4i + 3.
fn get_x_floats(x: Values, i: u32) -> vec4f {
    #if X_KIND == CODE_F32
        return bitcast<vec4f>(x[i]);
    #else
        let words = select(x[i / 2].xy, x[i / 2].zw, i % 2 != 0);
        return vec4f(unpack_16_bit_floats(X_KIND, words.x), unpack_16_bit_floats(X_KIND, words.y));
    #end
}

// Rounds to the nearest, ties to even. pack2x16float may round either way, and has no infinity.
fn round_to_f16_bits(value: f32) -> u32 {
    let magnitude = bitcast<u32>(value) & 0x7FFFFFFF;
    let normal = (magnitude - ((127u - 15) << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    let subnormal = u32(round(min(abs(value), 1) * 16777216));
    let number = select(min(normal, 0x7C00), subnormal, magnitude < ((127u - 14) << 23));
    return ((bitcast<u32>(value) >> 16) & 0x8000) | select(number, 0x7E00u, magnitude > 0x7F800000);
}

fn apply_activation(value: f32) -> f32 {
    if has_flag(FLAG_RELU) {
        return select(value, 0.0, value < 0);
    }
    if has_flag(FLAG_GELU | FLAG_SILU) {
        // Both are value · sigmoid(t). Past the cut-off, the divisor would leave the normal range.
        let t =
            select(value * (1.59576912 + 0.0713548163 * value * value), value, has_flag(FLAG_SILU));
        return select(value / (1 + exp(-t)), 0.0, t < -87);
    }
    return value;
}

// Two rows of a matrix. Packed: the row panel's first word, and the pair's number in the row panel.
// A view: the first element of each row.
alias RowPair = vec2u;
