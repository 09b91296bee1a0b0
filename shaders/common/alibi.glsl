// The ALiBi slope of a head. The first two arguments are the fields of ops/alibi.h's struct alibi.
float get_alibi_slope(float exponent_step, uint power_of_two_heads, uint head) {
    const uint steps =
        head < power_of_two_heads ? 2 * head + 2 : 2 * (head - power_of_two_heads) + 1;
    return exponent_step == 0 ? 1.0 : exp2(exponent_step * float(steps)); // exp2(0) may be inexact
}
