// Arithmetic that all shaders use, and fragments of 16 floats.
#include "common/float16.glsl"

// The same value, but unknown to the compiler. An instruction encodes one literal, so (word & mask)
// | constant takes two on some GPUs, and one if the constant stays in a register.
uint make_opaque(uint constant) {
    return constant + (p.k >> 31);
}

// Always true, but again unknown to the compiler. Left alone, it moves loads down to just before
// their use, which defeats loading ahead. Loads in one branch stay above the next, which tests
// this.
bool is_opaque_true(uint value) {
    return value != ~p.k;
}

// For exponents from -126 to 127.
float get_power_of_two(int exponent) {
    return intBitsToFloat(exponent + 127 << 23);
}

// The e for which magnitude / 2^e lies in [2^top, 2^(top + 1)), as far as normal numbers reach.
int get_exponent(float magnitude, int top) {
    return clamp((floatBitsToInt(magnitude) >> 23 & 0xFF) - 127 - top, -126, 126);
}

float accumulate_dot(float sum, vec4 w, vec4 x) {
    return fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sum))));
}

uint count_k_tiles() {
    return DIVIDE_UP(p.k, TILE_FRAGMENTS * FRAGMENT_COLUMNS);
}

// Floats as they lie in memory: 16 words of f32, or 8 words of f16 values.
struct Values {
    uvec4 vec4s[4];
};

vec2 unpack_16_bit_floats(uint kind, uint word) {
    return kind == CODE_F16 ? unpack_f16(word)
                            : uintBitsToFloat(uvec2(word << 16, word & 0xFFFF0000));
}

// Values 4i to 4i + 3.
vec4 get_x_floats(Values x, uint i) {
    if (X_KIND == CODE_F32) {
        return uintBitsToFloat(x.vec4s[i]);
    }
    return vec4(unpack_16_bit_floats(X_KIND, x.vec4s[i / 2][i % 2 * 2]),
                unpack_16_bit_floats(X_KIND, x.vec4s[i / 2][i % 2 * 2 + 1]));
}

float get_absmax(Values x) {
    const vec4 absmax = max(max(abs(get_x_floats(x, 0)), abs(get_x_floats(x, 1))),
                            max(abs(get_x_floats(x, 2)), abs(get_x_floats(x, 3))));
    return max(max(absmax.x, absmax.y), max(absmax.z, absmax.w));
}
