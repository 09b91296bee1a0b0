// The rotation of one pair in RoPE, as a pure function that any shader can include.
//
// An f32 angle has an error of 0.06 at position 2^20, and neither API bounds the error of sin and
// cos below 2^-11. So frequencies are 64-bit fixed-point numbers, in turns per position: their
// product with a position wraps around, which is an exact range reduction. Such a number is a uvec2
// with its low word first.
//
// `frequencies` and `yarn` are the two halves of struct rope_angles in ops/rope/angles.h.

uint multiply_high(uint a, uint b) {
#ifdef IN_SLANG
    const uint middle = (a >> 16) * (b & 0xFFFFu) + ((a & 0xFFFFu) * (b & 0xFFFFu) >> 16);
    const uint carry = ((a & 0xFFFFu) * (b >> 16) + (middle & 0xFFFFu)) >> 16;
    return (a >> 16) * (b >> 16) + (middle >> 16) + carry;
#else
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
#endif
}

uvec2 add_fixed(uvec2 a, uvec2 b) {
    const uint low = a.x + b.x;
    return uvec2(low, a.y + b.y + (low < a.x ? 1u : 0u));
}

// a * b / 2^64, less than 3 units too low.
uvec2 multiply_fixed(uvec2 a, uvec2 b) {
    const uvec2 product = uvec2(a.y * b.y, multiply_high(a.y, b.y));
    return add_fixed(add_fixed(product, uvec2(multiply_high(a.x, b.y), 0)),
                     uvec2(multiply_high(a.y, b.x), 0));
}

// a * count, modulo 2^64.
uvec2 scale_fixed(uvec2 a, uint count) {
    return uvec2(a.x * count, a.y * count + multiply_high(a.x, count));
}

// The bits of `word` * 2^shift that lie in a word.
uint shift_word(uint word, int shift) {
    return abs(shift) > 31 ? 0u : shift < 0 ? word >> uint(-shift) : word << uint(shift);
}

// a * 2^shift, modulo 2^64.
uvec2 shift_fixed(uvec2 a, int shift) {
    return uvec2(shift_word(a.x, shift) | shift_word(a.y, shift + 32),
                 shift_word(a.y, shift) | shift_word(a.x, shift - 32));
}

// 2^86 / mantissa to 42 bits, for a mantissa of 24 bits: an f32 quotient, corrected by its exact
// remainder.
uvec2 invert_mantissa(uint mantissa) {
    const float inverse = 1.0 / float(mantissa);
    const uint quotient = uint(inverse * 140737488355328.0); // 2^47
    const int remainder = int(0u - quotient * mantissa);
    const int correction = int(float(remainder) * inverse * 134217728.0); // 2^27
    return uvec2(uint(correction) << 12, (quotient << 7) + uint(correction >> 20));
}

// In turns per position, modulo 1. `power` is the exponent of the frequency ratio.
uvec2 get_rope_frequency(uvec4 frequencies, uvec4 yarn, uint pair, uint power, float factor) {
    const uint ramp_end = yarn.z & 0xFFFFu;
    const uint ramp_steps = min(ramp_end - min(pair, ramp_end), yarn.z >> 16);
    uvec2 frequency = add_fixed(frequencies.xy, scale_fixed(yarn.xy, ramp_steps));
    uvec2 ratio = frequencies.zw;
    for (uint bits = power; bits != 0; bits >>= 1) {
        if ((bits & 1) != 0) {
            frequency = multiply_fixed(frequency, ratio);
        }
        ratio = multiply_fixed(ratio, ratio);
    }
    int shift = 8; // discards the integer bits
    if (abs(factor) != 1.0) {
        const uint bits = floatBitsToUint(factor);
        frequency = multiply_fixed(frequency, invert_mantissa((bits & 0x7FFFFFu) | 0x800000u));
        shift += 128 - int(bits >> 23 & 0xFFu);
    }
    return shift_fixed(frequency, shift);
}

// Of phase / 2^32 turns: Taylor polynomials around the nearest quarter turn.
vec2 get_cosine_and_sine(uint phase) {
    const uint quadrant = (phase + 0x20000000u) >> 30;
    const float x = float(int(phase - (quadrant << 30))) * 1.4629180792671596e-9; // 2 pi / 2^32
    const float s = x * x;
    const float sine =
        x + x * s * (-1.66666667e-1 + s * (8.33333333e-3 + s * (-1.98412698e-4 + s * 2.7557e-6)));
    const float cosine =
        1.0 +
        s * (-0.5 + s * (4.16666667e-2 + s * (-1.38888889e-3 + s * (2.48016e-5 - s * 2.756e-7))));
    const vec2 result = (quadrant & 1) != 0 ? vec2(-sine, cosine) : vec2(cosine, sine);
    return quadrant > 1 ? -result : result;
}

// The cosine and sine of a pair's angle, times the attention factor. `power` equals `pair`, except
// in the vision mode. `factor` is the pair's frequency factor, or 1.
vec2 get_rope_rotation(uvec4 frequencies, uvec4 yarn, int position, uint pair, uint power,
                       float factor) {
    const uvec2 frequency = get_rope_frequency(frequencies, yarn, pair, power, factor);
    const uint phase = scale_fixed(frequency, uint(abs(position))).y;
    const bool is_negative = (position < 0) != (factor < 0.0);
    return get_cosine_and_sine(is_negative ? 0u - phase : phase) * uintBitsToFloat(yarn.w);
}

vec2 rotate_pair(vec2 values, vec2 rotation) {
    return vec2(values.x * rotation.x - values.y * rotation.y,
                values.x * rotation.y + values.y * rotation.x);
}
