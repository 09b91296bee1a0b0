// The sine of any f32. Vulkan and WGSL promise only 11 bits, and only on [-pi, pi].

// The bits of 1 / 2pi, after a word of zeros.
CONSTANT uint INVERSE_TWO_PI[7] = {0u,          0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u,
                                   0x7D4D3770u, 0x36D8A566u, 0x4F10E410u};

uint get_inverse_two_pi_bits(uint first_bit) {
    const uint shift = first_bit % 32;
    return INVERSE_TWO_PI[first_bit / 32] << shift |
           INVERSE_TWO_PI[first_bit / 32 + 1] >> 1 >> (31 - shift);
}

// Payne-Hanek reduction of |x| >= 0.5, to units of 2^-32 revolutions. The exponent selects the 64
// bits of 1 / 2pi that affect the fraction; whole revolutions overflow.
uint reduce_angle(float x) {
    const uint mantissa = floatBitsToUint(x) & 0x7FFFFFu | 0x800000u;
    const uint first_bit = (floatBitsToUint(x) >> 23 & 0xFF) - (127 + 23 - 32);
    const float low = float(get_inverse_two_pi_bits(first_bit + 32)) * (1.0 / 4294967296.0);
    const uint phase = mantissa * get_inverse_two_pi_bits(first_bit) + uint(float(mantissa) * low);
    return x < 0 ? 0u - phase : phase;
}

// sin(x + quadrants * pi / 2), from the Taylor series on [-pi / 4, pi / 4].
float compute_sine(float x, uint quadrants) {
    if ((floatBitsToUint(x) & 0x7F800000u) == 0x7F800000u) {
        return uintBitsToFloat(floatBitsToUint(x) | 0x400000u); // NaN
    }
    if (abs(x) > 0.78) {
        const uint phase = reduce_angle(x);
        quadrants += (phase + (1u << 29)) >> 30;
        x = float(int(phase << 2)) * (1.5707963268 / 4294967296.0);
    }
    const float q = x * x;
    const float value =
        quadrants % 2 == 0
            ? x * (1.0 - q * (1.0 / 6 - q * (1.0 / 120 - q * (1.0 / 5040 - q * (1.0 / 362880)))))
            : 1.0 - q * (1.0 / 2 - q * (1.0 / 24 - q * (1.0 / 720 - q * (1.0 / 40320))));
    return quadrants % 4 < 2 ? value : -value;
}
