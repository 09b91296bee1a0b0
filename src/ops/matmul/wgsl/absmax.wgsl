// Finds the largest magnitude of each row, among the threads_per_row invocations that share it.

// Atomic operations on one word serialize, so each row has as many words as its minimum count of
// fragments.
#define ROW_ABSMAX_WORDS TILE_FRAGMENTS
var<workgroup> absmax_bits: array<array<atomic<u32>, 2>, THREADS>;

fn get_local_row() -> u32 {
    return thread / p.threads_per_row;
}

fn get_global_row(group: u32) -> u32 {
    return group * (THREADS / p.threads_per_row) + get_local_row();
}

fn get_first_fragment() -> u32 {
    return thread % p.threads_per_row;
}

// The exponents that bring two rows' largest values into [2^14, 2^15).
fn reduce_exponents(absmax: vec2f) -> vec2i {
    let first = get_local_row() * ROW_ABSMAX_WORDS;
    let own = first + get_first_fragment() % ROW_ABSMAX_WORDS;
    atomicStore(&absmax_bits[thread][0], 0);
    atomicStore(&absmax_bits[thread][1], 0);
    workgroupBarrier();
    // Magnitudes order as their bits do.
    atomicMax(&absmax_bits[own][0], bitcast<u32>(absmax.x));
    if absmax.y != 0 {
        atomicMax(&absmax_bits[own][1], bitcast<u32>(absmax.y));
    }
    workgroupBarrier();
    var bits = vec2u(0);
    #unroll i, ROW_ABSMAX_WORDS
        bits = max(bits,
            vec2u(atomicLoad(&absmax_bits[first + i][0]), atomicLoad(&absmax_bits[first + i][1])));
    #end
    return vec2i(get_exponent(bits.x, 14), get_exponent(bits.y, 14));
}
