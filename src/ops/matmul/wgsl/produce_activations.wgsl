// Computes an RMS norm or a GLU, and stores only its converted form: see produce_activations.comp.

#include conversion.wgsl

var<workgroup> square_sums: array<f32, THREADS>;
var<private> row: u32;
var<private> norm_scale: f32;
var<private> norm_factor: f32;

fn load_multipliers(fragment: u32) -> Values {
    #define KIND CODE_F32
    #define ACCESS ACCESS_ALIGNED
    let source = &w_vec4s;
    let row_start = p.w_offset + row * p.w_stride;
    let column = fragment * FRAGMENT_COLUMNS;
    #include load_values.wgsl
}

// The XOR keeps a compiler from joining the factors, whose product may lie outside f32's range.
fn apply_scale(values: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(values * norm_scale) ^ vec4u(make_opaque(0)));
}

fn produce_fragment(source: Values, fragment: u32) -> Values {
    let has_multiplier = has_flag(FLAG_GATED | FLAG_SCALES);
    var x: Values;
    if has_multiplier {
        x = load_multipliers(fragment);
    }
    #unroll i, 4
        var values = get_x_floats(source, i);
        if has_flag(FLAG_GATED) {
            values = vec4f(apply_activation(values.x), apply_activation(values.y),
                           apply_activation(values.z), apply_activation(values.w));
        } else {
            values = apply_scale(values) * norm_factor;
        }
        x[i] = bitcast<vec4u>(select(values, values * get_x_floats(x, i), has_multiplier));
    #end
    return x;
}

fn load_input(fragment: u32) -> Values {
    return produce_fragment(load_x(get_x_offset(row), fragment), fragment);
}

fn sum_squares(x: Values) -> f32 {
    var sum = 0.0;
    #unroll i, 4
        let scaled = apply_scale(get_x_floats(x, i));
        sum += dot(scaled, scaled);
    #end
    return sum;
}

fn add_strided(first: u32, count: u32, stride: u32) -> f32 {
    var total = 0.0;
    for (var i = 0u; i < count; i++) {
        total += square_sums[first + i * stride];
    }
    return total;
}

fn reduce_row(sum: f32) -> f32 {
    let width = min(p.threads_per_row, 16);
    square_sums[thread] = sum;
    workgroupBarrier();
    if get_first_fragment() < width {
        square_sums[thread] = add_strided(thread, p.threads_per_row / width, width);
    }
    workgroupBarrier();
    return add_strided(thread - get_first_fragment(), width, 1);
}

fn compute_norm_factors(first: Values) {
    let epsilon = bitcast<f32>(p.scale_bits);
    var absmax = max(get_absmax(first), sqrt(epsilon));
    for (var i = get_second_fragment(); i < count_row_fragments(); i += p.threads_per_row) {
        absmax = max(absmax, get_absmax(load_x(get_x_offset(row), i)));
    }
    norm_scale = get_powers_of_two(-reduce_exponents(vec2f(absmax, 0))).x;
    var sum = select(0.0, sum_squares(first), get_first_fragment() < count_row_fragments());
    for (var i = get_second_fragment(); i < count_row_fragments(); i += p.threads_per_row) {
        sum += sum_squares(load_x(get_x_offset(row), i));
    }
    let mean_square = reduce_row(sum) / f32(p.k) + apply_scale(vec4f(epsilon)).x * norm_scale;
    norm_factor = select(inverseSqrt(mean_square), 0.0, mean_square == 0);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let token_row = get_global_row(group.x);
    row = clamp_row(token_row);
    let first = load_x(get_x_offset(row), get_clamped_first_fragment());
    if !has_flag(FLAG_GATED) {
        compute_norm_factors(first);
    }
    convert_row(token_row, produce_fragment(first, get_clamped_first_fragment()));
}
