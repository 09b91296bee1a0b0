// Sums a row without overflow, in a row shader. It also instantiates reduce_row() for sums of vec4.

#define PARTIAL vec4
vec4 combine_partials(vec4 a, vec4 b) {
    return a + b;
}
#include "row_reduction.glsl"

CONSTANT float OVERFLOW_SCALE = 1.0 / 1099511627776.0; // 2^-40

// x * scale, with subnormal results flushed. Compilers reassociate arithmetic, and Mesa moves a
// plain factor out of a sum, which then overflows after all. They do not move it through a
// selection.
vec4 rescale(vec4 x, float scale) {
    const vec4 product = x * scale;
    return mix(product, vec4(0), lessThan(abs(product), vec4(1.17549435e-38)));
}

// The sum of x - origin, the same sum scaled down, and the sum of the magnitudes scaled down.
vec4 sum_tile(uint slot, Lane lane, uint tile_number, Tile tile, float origin) {
    vec4 sums = vec4(0);
    FOR_EACH_VECTOR (i) {
        const vec4 x =
            pad_past_row(slot, get_column(lane, tile_number, i), tile.vectors[i], origin);
        const vec4 scaled = rescale(x, OVERFLOW_SCALE) - rescale(vec4(origin), OVERFLOW_SCALE);
        sums += vec4(dot(x - origin, vec4(1)), dot(scaled, vec4(1)), dot(abs(scaled), vec4(1)), 0);
    }
    return sums;
}

// Gives (s, scale), where s is the sum of (x - origin) * scale. `first` is tile 0 of x.
vec2 sum_row(uint slot, uint thread, Lane lane, Tile first, float origin) {
    vec4 sums = vec4(0);
    for (uint t = 1; t < count_tiles(); t++) {
        sums += sum_tile(slot, lane, t, load_tile(slot, lane, t), origin);
    }
    sums = reduce_row(thread, get_threads_per_row(), sums + sum_tile(slot, lane, 0, first, origin));
    const bool may_overflow = sums.z > 1e15; // the magnitudes exceed about 2^90
    return may_overflow ? vec2(sums.y, OVERFLOW_SCALE) : vec2(sums.x, 1.0);
}
