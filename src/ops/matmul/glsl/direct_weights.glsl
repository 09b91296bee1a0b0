// How weights and their scales reach the direct kernel's registers.
//
// Scales cost almost as much to decode as codes do. Where two neighbouring lanes have the same
// ones, each decodes them for every other fragment, and they swap the results.

// clang-format off
#define SCALE_SHARING_VALUES(VALUE) \
    VALUE(uint, SCALE_SPAN, GROUP_KIND == GROUP_NONE ? BLOCK_SPAN : GROUP_SPAN) \
    VALUE(uint, SCALE_LANES, (SCALE_SPAN > FRAGMENT_COLUMNS) && K_LANES > 1 && LANE_FRAGMENTS > 1 ? 2u : 1u) \
    VALUE(uint, OWN_SCALES, DIVIDE_UP(LANE_FRAGMENTS, SCALE_LANES))
// clang-format on
SCALE_SHARING_VALUES(DECLARE_LAYOUT_VALUE)

#ifdef HAS_VARIABLE_LAYOUT
const uint MAX_OWN_SCALES = LANE_FRAGMENTS;
#else
const uint MAX_OWN_SCALES = OWN_SCALES;
#endif

// The compiler drops the loads of what is not used: the scales of `fragments`, the codes of the
// others.
RowPair rows[LANE_FRAGMENTS], own_rows[MAX_OWN_SCALES];
Fragment fragments[DEPTH][LANE_FRAGMENTS], next_fragments[DEPTH][LANE_FRAGMENTS],
    next_own_fragments[DEPTH][MAX_OWN_SCALES];
F16Scales own_scales[DEPTH][MAX_OWN_SCALES];
vec2 own_factors[MAX_OWN_SCALES];

uint get_own_row(uint i) {
    return get_lane_row(min(i * SCALE_LANES + k_lane % SCALE_LANES, LANE_FRAGMENTS - 1));
}

// `word` as the lane that owns a fragment's scales has it.
uint shuffle_from_owner(uint word, uint fragment) {
    const uint first_lane = gl_SubgroupInvocationID & ~(1u << K_LANE_SHIFT);
    return SCALE_LANES > 1 ? subgroupShuffle(word, first_lane | fragment % 2 << K_LANE_SHIFT)
                           : word;
}

f16vec2 shuffle_from_owner(f16vec2 f16_pair, uint fragment) {
    return unpackFloat2x16(shuffle_from_owner(packFloat2x16(f16_pair), fragment));
}

F16Scales get_fragment_scales(uint local_step, uint fragment) {
    F16Scales scales = own_scales[local_step][fragment / SCALE_LANES];
    scales.scale = shuffle_from_owner(scales.scale, fragment);
    if (HAS_MIN != 0) {
        scales.center = shuffle_from_owner(scales.center, fragment);
        scales.offset = shuffle_from_owner(scales.offset, fragment);
    }
    return scales;
}

void begin_weights() {
    UNROLL (uint i = 0; i < LANE_FRAGMENTS; i++) {
        rows[i] = find_tile_row_pair(get_lane_row(i));
    }
    UNROLL (uint i = 0; i < OWN_SCALES; i++) {
        own_rows[i] = find_tile_row_pair(get_own_row(i));
    }
}

void begin_exponents() {
    const uint other_bits = gl_SubgroupInvocationID & ~(SCALE_LANES - 1 << K_LANE_SHIFT);
    UNROLL (uint i = 0; i < OWN_SCALES; i++) {
        // Even, as those of X are, so that they have roots.
        const ivec2 exponents =
            load_row_exponents(own_rows[i], work.matrix, work.first_row + get_own_row(i)) + 1 & ~1;
        own_factors[i] = get_normalizing_factors(exponents);
        if (IS_SCALED && warp_tile_k == 0 && warp_tile_n == 0 &&
            other_bits == row_lane << ROW_LANE_SHIFT &&
            i * SCALE_LANES + k_lane % SCALE_LANES < LANE_FRAGMENTS) {
            w_exponents[get_own_row(i) / 2] = exponents;
        }
    }
}

// These loops are separate since a compiler gives up unrolling large ones.
void load_weights(uint first_step) {
    UNROLL (uint i = 0; i < DEPTH; i++) {
        const uvec2 fragment = get_lane_fragment(first_step + i);
        UNROLL (uint j = 0; j < OWN_SCALES; j++) {
            next_own_fragments[i][j] =
                load_fragment(own_rows[j], get_k_tile(fragment.x), fragment.y);
        }
    }
    UNROLL (uint i = 0; i < DEPTH; i++) {
        const uvec2 fragment = get_lane_fragment(first_step + i);
        UNROLL (uint j = 0; j < LANE_FRAGMENTS; j++) {
            next_fragments[i][j] = load_fragment(rows[j], get_k_tile(fragment.x), fragment.y);
        }
    }
}

// A fragment past k is a copy of an earlier one, and counts as zeros.
void consume_weights(uint first_step) {
    const bool ends_with_k =
        X_SOURCE == X_SHARED ? STEP_FRAGMENTS <= TILE_FRAGMENTS : K_LANES <= TILE_FRAGMENTS;
    UNROLL (uint i = 0; i < DEPTH; i++) {
        const bool is_past_k =
            (i > 0 || !ends_with_k) && get_lane_fragment(first_step + i).x >= work.tile_count;
        UNROLL (uint j = 0; j < OWN_SCALES; j++) {
            own_scales[i][j] =
                get_f16_scales(next_own_fragments[i][j], is_past_k ? vec2(0) : own_factors[j]);
        }
    }
    UNROLL (uint i = 0; i < DEPTH; i++) {
        UNROLL (uint j = 0; j < LANE_FRAGMENTS; j++) {
            fragments[i][j] = next_fragments[i][j];
        }
    }
}
