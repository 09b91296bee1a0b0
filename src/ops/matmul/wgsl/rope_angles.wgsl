// The WGSL twin of shaders/common/rope_angles.glsl, which explains it.

fn multiply_high(a: u32, b: u32) -> u32 {
    let middle = (a >> 16) * (b & 0xFFFF) + (((a & 0xFFFF) * (b & 0xFFFF)) >> 16);
    let carry = ((a & 0xFFFF) * (b >> 16) + (middle & 0xFFFF)) >> 16;
    return (a >> 16) * (b >> 16) + (middle >> 16) + carry;
}

fn add_fixed(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn multiply_fixed(a: vec2u, b: vec2u) -> vec2u {
    let product = vec2u(a.y * b.y, multiply_high(a.y, b.y));
    return add_fixed(add_fixed(product, vec2u(multiply_high(a.x, b.y), 0)),
                     vec2u(multiply_high(a.y, b.x), 0));
}

fn scale_fixed(a: vec2u, count: u32) -> vec2u {
    return vec2u(a.x * count, a.y * count + multiply_high(a.x, count));
}

fn shift_word(word: u32, shift: i32) -> u32 {
    return select(select(word << u32(shift), word >> u32(-shift), shift < 0), 0u, abs(shift) > 31);
}

fn invert_mantissa(mantissa: u32) -> vec2u {
    let inverse = 1 / f32(mantissa);
    let quotient = u32(inverse * 0x1p47);
    let correction = i32(f32(bitcast<i32>(0 - quotient * mantissa)) * inverse * 0x1p27);
    return vec2u(u32(correction) << 12, (quotient << 7) + u32(correction >> 20));
}

fn get_rope_frequency(frequencies: vec4u, yarn: vec4u, pair: u32, factor: f32) -> vec2u {
    let ramp_end = yarn.z & 0xFFFF;
    let ramp_steps = min(ramp_end - min(pair, ramp_end), yarn.z >> 16);
    var frequency = add_fixed(frequencies.xy, scale_fixed(yarn.xy, ramp_steps));
    var ratio = frequencies.zw;
    for (var bits = pair; bits != 0; bits >>= 1) {
        frequency = select(frequency, multiply_fixed(frequency, ratio), bits % 2 != 0);
        ratio = multiply_fixed(ratio, ratio);
    }
    var shift = 8;
    if abs(factor) != 1 {
        let bits = bitcast<u32>(factor);
        frequency = multiply_fixed(frequency, invert_mantissa((bits & 0x7FFFFF) | 0x800000));
        shift += 128 - i32((bits >> 23) & 0xFF);
    }
    return vec2u(shift_word(frequency.x, shift) | shift_word(frequency.y, shift + 32),
                 shift_word(frequency.y, shift) | shift_word(frequency.x, shift - 32));
}

fn get_cosine_and_sine(phase: u32) -> vec2f {
    let quadrant = (phase + 0x20000000) >> 30;
    let x = f32(bitcast<i32>(phase - (quadrant << 30))) * 1.4629180792671596e-9;
    let s = x * x;
    let sine =
        x + x * s * (-1.66666667e-1 + s * (8.33333333e-3 + s * (-1.98412698e-4 + s * 2.7557e-6)));
    let cosine =
        1 + s *
            (-0.5 + s * (4.16666667e-2 + s * (-1.38888889e-3 + s * (2.48016e-5 - s * 2.756e-7))));
    let result = select(vec2f(cosine, sine), vec2f(-sine, cosine), quadrant % 2 != 0);
    return select(result, -result, quadrant > 1);
}

fn get_rope_rotation(frequencies: vec4u, yarn: vec4u, position: i32, pair: u32,
                     factor: f32) -> vec2f {
    let phase =
        scale_fixed(get_rope_frequency(frequencies, yarn, pair, factor), u32(abs(position))).y;
    let is_negative = (position < 0) != (factor < 0);
    return get_cosine_and_sine(select(phase, 0 - phase, is_negative)) * bitcast<f32>(yarn.w);
}

fn rotate_pair(values: vec2f, rotation: vec2f) -> vec2f {
    return vec2f(values.x * rotation.x - values.y * rotation.y,
                 values.x * rotation.y + values.y * rotation.x);
}
