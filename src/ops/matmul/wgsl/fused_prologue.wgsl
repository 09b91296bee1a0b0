// The RMS norm before fused products: see fused_prologue.glsl.

#if NORM_VEC4S

#define NORM_UNROLL 4
#define MAX_RESCALING_STEPS 3
const SQUARE_SUM_LIMIT = 0x1p40f;
const RESCALING_STEP = 0x1p32f;

var<workgroup> weighted_x: array<vec4f, NORM_VEC4S>;
var<workgroup> square_sums: array<f32, THREADS>;
var<workgroup> square_subtotals: array<f32, NORM_SUBTOTALS>;

fn get_normalized_index(fragment: u32, i: u32) -> u32 {
    return fragment / TILE_FRAGMENTS * 16 + i * TILE_FRAGMENTS + fragment % TILE_FRAGMENTS;
}

fn store_weighted_x(scale: f32) -> f32 {
    var sum = 0.0;
    for (var first = thread; first < NORM_VEC4S; first += NORM_UNROLL * THREADS) {
        var x: array<vec4u, NORM_UNROLL>;
        var weights: array<vec4u, NORM_UNROLL>;
        #unroll i, NORM_UNROLL
            let index = first + i * THREADS;
            if is_within_k(index) {
                x[i] = load_vec4(SLOT_X, index);
                weights[i] = load_vec4(SLOT_NORM_WEIGHT, index);
            }
        #end
        #unroll i, NORM_UNROLL
            let index = first + i * THREADS;
            if index < NORM_VEC4S {
                let scaled = bitcast<vec4f>(x[i]) * scale;
                sum += dot(scaled, scaled);
                weighted_x[get_normalized_index(index / 4, index % 4)] =
                    select(scaled, scaled * bitcast<vec4f>(weights[i]),
                           has_operand(SLOT_NORM_WEIGHT));
            }
        #end
    }
    return sum;
}

fn reduce_squares(sum: f32) -> f32 {
    square_sums[thread] = sum;
    workgroupBarrier();
    if thread < NORM_SUBTOTALS {
        var subtotal = 0.0;
        #unroll i, THREADS / NORM_SUBTOTALS
            subtotal += square_sums[thread + i * NORM_SUBTOTALS];
        #end
        square_subtotals[thread] = subtotal;
    }
    let subtotals = workgroupUniformLoad(&square_subtotals);
    var total = 0.0;
    #unroll i, NORM_SUBTOTALS
        total += subtotals[i];
    #end
    return total;
}

#end

fn is_within_k(vec4_index: u32) -> bool {
    return 4 * vec4_index < p.k;
}

fn load_x(row_start: u32, fragment: u32) -> Values {
    var values: Values;
    #unroll i, 4
        #if NORM_VEC4S
            values[i] = bitcast<vec4u>(weighted_x[get_normalized_index(fragment, i)]);
        #else
            if X_ACCESS == ACCESS_WHOLE || is_within_k(4 * fragment + i) {
                values[i] = load_vec4(SLOT_X, row_start + 4 * fragment + i);
            }
        #end
    #end
    return values;
}

// Returns the factor of every sum.
fn normalize_x() -> f32 {
    #if NORM_VEC4S
        var scale = 1.0;
        var epsilon = bitcast<f32>(p.epsilon_bits);
        var total: f32;
        for (var step = 0u;; step++) {
            total = reduce_squares(store_weighted_x(scale));
            let is_large = total > SQUARE_SUM_LIMIT;
            let is_small = total < 1 / SQUARE_SUM_LIMIT && epsilon < 1;
            if !(is_large || is_small) || step == MAX_RESCALING_STEPS {
                break;
            }
            let factor = select(RESCALING_STEP, 1 / RESCALING_STEP, is_large);
            scale *= factor;
            epsilon *= factor * factor;
        }
        let mean_square = total / f32(p.k) + epsilon;
        return select(inverseSqrt(mean_square), 0.0, mean_square == 0);
    #else
        return 1;
    #end
}
