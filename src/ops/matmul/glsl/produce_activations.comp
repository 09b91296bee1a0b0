#version 450
// Requires Vulkan 1.2.
// Computes an RMS norm, or with FLAG_GATED a GLU, and stores only its converted form. X is the
// norm's input or the gate. W is the norm's weight, present with FLAG_SCALES, or the GLU's up.

#include "conversion.glsl"

#include "activation.glsl"

const uint REDUCTION_WIDTH = 16;
shared float square_sums[THREADS];

// norm(x) = x · norm_scale · norm_factor. Their product may lie outside f32's range.
float norm_scale, norm_factor;

Values load_f32(uint binding, uint row_start, uint fragment) {
    return load_values(binding, CODE_F32, ACCESS_ALIGNED, row_start, 1,
                       fragment * FRAGMENT_COLUMNS);
}

Values load_source(uint fragment) {
    return load_f32(BINDING_X, get_start_offset(BINDING_X) + get_clamped_row() * p.x_stride,
                    fragment);
}

Values produce_fragment(Values x, uint fragment) {
    const bool has_multiplier = has_flag(FLAG_GATED | FLAG_SCALES);
    Values multipliers;
    if (has_multiplier) {
        multipliers = load_f32(BINDING_W, p.w_offset + get_clamped_row() * p.w_stride, fragment);
    }
    UNROLL (uint i = 0; i < 4 + UNROLL_IN_DRIVER; i++) {
        precise vec4 values = uintBitsToFloat(x.vec4s[i]);
        if (has_flag(FLAG_GATED)) {
            values = vec4(apply_activation(values.x), apply_activation(values.y),
                          apply_activation(values.z), apply_activation(values.w));
        } else {
            values = values * norm_scale * norm_factor;
        }
        x.vec4s[i] = floatBitsToUint(has_multiplier ? values * uintBitsToFloat(multipliers.vec4s[i])
                                                    : values);
    }
    return x;
}

Values load_input(uint fragment) {
    return produce_fragment(load_source(fragment), fragment);
}

float sum_squares(Values x) {
    float sum = 0;
    UNROLL (uint i = 0; i < 4 + UNROLL_IN_DRIVER; i++) {
        precise const vec4 scaled = uintBitsToFloat(x.vec4s[i]) * norm_scale;
        sum += dot(scaled, scaled);
    }
    return sum;
}

float add_strided(uint first, uint count, uint stride) {
    precise float total = 0;
    for (uint i = 0; i < count; i++) {
        total += square_sums[first + i * stride];
    }
    return total;
}

// Gives each invocation its row's sum, which is added in a fixed order.
float reduce_row(float sum) {
    const uint width = min(p.threads_per_row, REDUCTION_WIDTH);
    square_sums[gl_LocalInvocationIndex] = sum;
    barrier();
    if (get_first_fragment() < width) {
        square_sums[gl_LocalInvocationIndex] =
            add_strided(gl_LocalInvocationIndex, p.threads_per_row / width, width);
    }
    barrier();
    return add_strided(gl_LocalInvocationIndex - get_first_fragment(), width, 1);
}

// x is first scaled by its largest magnitude, or epsilon's root, so that no square overflows.
void compute_norm_factors(Values first) {
    const float epsilon = uintBitsToFloat(p.scale_bits);
    float absmax = max(get_absmax(first), sqrt(epsilon));
    FOR_LATER_FRAGMENTS(fragment) {
        absmax = max(absmax, get_absmax(load_source(fragment)));
    }
    norm_scale = get_power_of_two(-reduce_exponents(vec2(absmax, 0)).x);
    float sum = get_first_fragment() < count_row_fragments() ? sum_squares(first) : 0;
    FOR_LATER_FRAGMENTS(fragment) {
        sum += sum_squares(load_source(fragment));
    }
    precise const float mean_square =
        reduce_row(sum) / float(p.k) + epsilon * norm_scale * norm_scale;
    norm_factor = mean_square == 0 ? 0 : inversesqrt(mean_square);
}

void main() {
    const Values first = load_source(get_clamped_first_fragment());
    if (!has_flag(FLAG_GATED)) {
        compute_norm_factors(first);
    }
    convert_row(produce_fragment(first, get_clamped_first_fragment()));
}
