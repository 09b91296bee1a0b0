// Moves rows of Q, K and V through registers into workgroup memory, as f16. LOADER_LANES lanes
// share a row, in vectors of 8 elements. A row that is not F16 is divided by a power of two, which
// brings its largest element near 2^15.

#define DIVIDE_UP(value, divisor) (((value) + (divisor) - 1) / (divisor))

const uint PADDED_KEY_SIZE = DIVIDE_UP(KEY_SIZE, MATRIX_K) * MATRIX_K;
const uint WARP_COLUMNS = DIVIDE_UP(VALUE_SIZE, COLUMN_WARPS *MATRIX_TOKENS) * MATRIX_TOKENS;
const uint V_START = TILE_KEYS * K_STRIDE;

shared uvec4 staged[SHARED_VEC4S]; // Q, then tiles of K and V, and then Y
shared float query_scales[TILE_ROWS];
shared float key_scales[TILE_KEYS];
shared float value_exponents[TILE_KEYS];

const uint LOADER_ROWS = THREADS / LOADER_LANES;
const uint QUERY_PASSES = DIVIDE_UP(TILE_ROWS, LOADER_ROWS);
const uint KEY_PASSES = DIVIDE_UP(TILE_KEYS, LOADER_ROWS);
const uint K_VECTORS = DIVIDE_UP(PADDED_KEY_SIZE / 8, LOADER_LANES);
const uint V_VECTORS = DIVIDE_UP(VALUE_SIZE / 8, LOADER_LANES);

vec4 loaded_q[QUERY_PASSES][2 * K_VECTORS];
uvec4 loaded_k[KEY_PASSES][K_VECTORS];
uvec4 loaded_v[KEY_PASSES][V_VECTORS];

uint get_loader_row(uint pass) {
    return pass * LOADER_ROWS + (gl_SubgroupID * LANES + gl_SubgroupInvocationID) / LOADER_LANES;
}

uint get_loader_vector(uint i) {
    return i * LOADER_LANES + gl_SubgroupInvocationID % LOADER_LANES;
}

// The first term of each is a constant, which removes the test from all but a last, partial pass.
bool has_loader_row(uint pass, uint row_count) {
    return (pass + 1) * LOADER_ROWS <= row_count || get_loader_row(pass) < row_count;
}

bool has_loader_vector(uint i, uint size) {
    return (i + 1) * LOADER_LANES <= size / 8 || get_loader_vector(i) < size / 8;
}

// ---- Scaling ------------------------------------------------------------------------------------

const uint INFINITY_BITS = 0x7F800000u;
const int MIN_KEY_EXPONENT = -100;  // its product with the scale stays normal
const int MIN_VALUE_EXPONENT = -64; // the sum of the weights stays finite

bool is_scaled(uint slot) {
    return get_element_kind(slot) != ELEMENT_F16;
}

// Magnitudes are the bits of an f32, so that NaN is the largest.
uint reduce_absmax(uint magnitude) {
    UNROLL (uint distance = 1; distance < LOADER_LANES; distance *= 2) {
        magnitude = max(magnitude, subgroupShuffleXor(magnitude, distance));
    }
    return magnitude;
}

int get_exponent(uint absmax, int min_exponent) {
    return max(int(absmax >> 23) - (127 + 14), min_exponent);
}

float get_power_of_two(int exponent) {
    return intBitsToFloat(exponent + 127 << 23);
}

uint pack_halves(vec2 values) {
    return packFloat2x16(f16vec2(values));
}

// ---- Q ------------------------------------------------------------------------------------------

void load_queries(Tile tile) {
    FOR_EACH (pass, QUERY_PASSES) {
        const Row row = get_row(p.q_offset, uvec4(KEY_SIZE), p.q_strides,
                                get_query_index(tile, get_loader_row(pass)));
        FOR_EACH (i, 2 * K_VECTORS) {
            loaded_q[pass][i] =
                has_loader_vector(i / 2, KEY_SIZE)
                    ? load_vec4(ATTENTION_Q, row, 8 * get_loader_vector(i / 2) + i % 2 * 4)
                    : vec4(0);
        }
    }
}

void stage_queries() {
    uint absmaxes[QUERY_PASSES];
    FOR_EACH (pass, QUERY_PASSES) {
        vec4 magnitudes = vec4(0);
        FOR_EACH (i, 2 * K_VECTORS) {
            magnitudes = max(magnitudes, abs(loaded_q[pass][i]));
        }
        absmaxes[pass] =
            floatBitsToUint(max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w)));
    }
    UNROLL (uint pass = 0; pass < QUERY_PASSES; pass++) {
        absmaxes[pass] = reduce_absmax(absmaxes[pass]);
    }
    FOR_EACH (pass, QUERY_PASSES) {
        const int exponent = get_exponent(absmaxes[pass], MIN_KEY_EXPONENT);
        FOR_EACH (i, K_VECTORS) {
            const vec4 low = loaded_q[pass][2 * i] * get_power_of_two(-exponent);
            const vec4 high = loaded_q[pass][2 * i + 1] * get_power_of_two(-exponent);
            if (has_loader_row(pass, TILE_ROWS) && has_loader_vector(i, PADDED_KEY_SIZE)) {
                staged[get_loader_row(pass) * K_STRIDE + get_loader_vector(i)] =
                    uvec4(pack_halves(low.xy), pack_halves(low.zw), pack_halves(high.xy),
                          pack_halves(high.zw));
            }
        }
        if (has_loader_row(pass, TILE_ROWS) && get_loader_vector(0) == 0) {
            query_scales[get_loader_row(pass)] = p.scale * get_power_of_two(exponent);
        }
    }
}

// ---- K and V ------------------------------------------------------------------------------------

// The halfword at which the codes of a vector start, from the start of its block.
uint get_code_offset(uint slot, uint vector) {
    return 1 + vector % (get_element_kind(slot) == ELEMENT_BLOCK4 ? 2 : 4) * 4;
}

// Blocks are aligned to halfwords only. So for those this gives the three words that hold the codes
// and the one that holds the scale, and leaves shifting them to when they have arrived.
uvec4 load_vector(uint slot, Row row, uint i) {
    const uint vector = get_loader_vector(i);
    if (!has_loader_vector(i, row.size)) {
        return uvec4(0);
    }
    if (!has_blocks(slot)) {
        return load_words4(slot, row.offset / 8 + vector);
    }
    const uint block = row.offset + vector / 4 * row.stride;
    const uint codes = block + get_code_offset(slot, vector);
    return uvec4(load_word(slot, codes / 2), load_word(slot, codes / 2 + 1),
                 load_word(slot, (codes + 3) / 2), load_word(slot, block / 2));
}

// Two bits for each pass: whether its rows of K and of V start in the middle of a word.
uint odd_rows;

void load_cache_tile(Tile tile, uint key_tile) {
    odd_rows = 0;
    FOR_EACH (pass, KEY_PASSES) {
        const uvec3 index = get_key_index(tile, key_tile * TILE_KEYS + get_loader_row(pass));
        const Row k_row = get_row(p.k_offset, uvec4(KEY_SIZE), p.k_strides, index);
        const Row v_row = get_row(p.v_offset, uvec4(VALUE_SIZE), p.v_strides, index);
        odd_rows |= (k_row.offset % 2 | v_row.offset % 2 << 1) << 2 * pass;
        if (has_loader_row(pass, TILE_KEYS)) {
            FOR_EACH (i, K_VECTORS) {
                loaded_k[pass][i] = load_vector(ATTENTION_K, k_row, i);
            }
            FOR_EACH (i, V_VECTORS) {
                loaded_v[pass][i] = load_vector(ATTENTION_V, v_row, i);
            }
        }
    }
}

// Whether this lane's blocks start in the middle of a word. They are two blocks apart.
bool has_odd_blocks(uint slot, uint pass) {
    const uint stride = slot == ATTENTION_K ? p.k_strides.x : p.v_strides.x;
    return ((odd_rows >> 2 * pass + (slot - ATTENTION_K)) + get_loader_vector(0) / 4 * stride) %
               2 !=
           0;
}

float get_block_scale(uint slot, uint pass, uvec4 words) {
    return unpack_f16(has_odd_blocks(slot, pass) ? words.w >> 16 : words.w).x;
}

// For blocks, the largest that their scale allows. For F16, only whether it is finite.
uint get_absmax(uint slot, uint pass, uvec4 words) {
    if (has_blocks(slot)) {
        const float max_code = get_element_kind(slot) == ELEMENT_BLOCK4 ? 8.0 : 128.0;
        return floatBitsToUint(get_block_scale(slot, pass, words) * max_code) & 0x7FFFFFFFu;
    }
    if (get_element_kind(slot) == ELEMENT_F16) {
        const uvec4 carries = (words & 0x7C007C00u) + 0x04000400u;
        return ((carries.x | carries.y | carries.z | carries.w) & 0x80008000u) != 0 ? INFINITY_BITS
                                                                                    : 0;
    }
    const uvec4 magnitudes = max(words & 0x7FFF0000u, words << 16 & 0x7FFF0000u);
    return max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
}

// Converts a vector to f16, divided by 2^exponent.
uvec4 convert_vector(uint slot, uint pass, uvec4 words, int exponent) {
    const float factor = get_power_of_two(-exponent);
    uvec4 halves = words;
    if (get_element_kind(slot) == ELEMENT_BF16) {
        UNROLL (uint i = 0; i < 4; i++) {
            halves[i] = pack_halves(unpack_pair(slot, words[i]) * factor);
        }
    } else if (has_blocks(slot)) {
        const bool has_nibbles = get_element_kind(slot) == ELEMENT_BLOCK4;
        const uvec2 bytes = has_odd_blocks(slot, pass) ? words.xy : words.xy >> 16 | words.yz << 16;
        const uvec2 codes = has_nibbles ? bytes >> get_loader_vector(0) / 2 % 2 * 4 & 0x0F0F0F0Fu
                                        : bytes ^ 0x80808080u;
        const float16_t scale = float16_t(get_block_scale(slot, pass, words) * factor);
        UNROLL (uint i = 0; i < 4; i++) {
            // A code in the mantissa of 1024 is the f16 value 1024 + code.
            const uint pair = codes[i / 2] >> i % 2 * 16;
            precise const f16vec2 values =
                unpackFloat2x16(pair & 0xFFu | pair << 8 & 0xFF0000u | 0x64006400u) -
                (has_nibbles ? 1032.0hf : 1152.0hf);
            halves[i] = packFloat2x16(values * scale);
        }
    }
    return halves;
}

uint k_absmaxes[KEY_PASSES], v_absmaxes[KEY_PASSES];

void find_key_absmaxes() {
    FOR_EACH (pass, KEY_PASSES) {
        k_absmaxes[pass] = 0;
        FOR_EACH (i, K_VECTORS) {
            k_absmaxes[pass] =
                max(k_absmaxes[pass], get_absmax(ATTENTION_K, pass, loaded_k[pass][i]));
        }
    }
    UNROLL (uint pass = 0; pass < KEY_PASSES; pass++) {
        k_absmaxes[pass] = reduce_absmax(k_absmaxes[pass]);
    }
}

void find_value_absmaxes() {
    FOR_EACH (pass, KEY_PASSES) {
        v_absmaxes[pass] = 0;
        FOR_EACH (i, V_VECTORS) {
            v_absmaxes[pass] =
                max(v_absmaxes[pass], get_absmax(ATTENTION_V, pass, loaded_v[pass][i]));
        }
    }
    UNROLL (uint pass = 0; pass < KEY_PASSES; pass++) {
        v_absmaxes[pass] = reduce_absmax(v_absmaxes[pass]);
    }
}

// A masked key's weight is 0, but 0 · NaN is NaN. So a row of V that is not finite becomes zeros,
// and its K becomes NaN, which reaches only the rows that see the key. All ones is NaN in any type.
void move_nan_to_keys() {
    FOR_EACH (pass, KEY_PASSES) {
        const uint bits = v_absmaxes[pass] >= INFINITY_BITS ? ~0u : 0u;
        loaded_k[pass][0].w |= bits;
        FOR_EACH (i, V_VECTORS) {
            loaded_v[pass][i] &= ~bits;
        }
    }
}

void stage_key(uint pass) {
    const uint key = get_loader_row(pass);
    const int k_exponent = get_exponent(k_absmaxes[pass], MIN_KEY_EXPONENT);
    const int v_exponent = get_exponent(v_absmaxes[pass], MIN_VALUE_EXPONENT);
    FOR_EACH (i, K_VECTORS) {
        if (has_loader_vector(i, PADDED_KEY_SIZE)) {
            staged[key * K_STRIDE + get_loader_vector(i)] =
                convert_vector(ATTENTION_K, pass, loaded_k[pass][i], k_exponent);
        }
    }
    FOR_EACH (i, V_VECTORS) {
        if (has_loader_vector(i, VALUE_SIZE)) {
            staged[V_START + key * V_STRIDE + get_loader_vector(i)] =
                convert_vector(ATTENTION_V, pass, loaded_v[pass][i], v_exponent);
        }
    }
    if (is_scaled(ATTENTION_K) && get_loader_vector(0) == 0) {
        key_scales[key] = get_power_of_two(k_exponent);
    }
    if (is_scaled(ATTENTION_V) && get_loader_vector(0) == 0) {
        value_exponents[key] = float(v_exponent);
    }
}

void stage_cache_tile(bool may_be_masked) {
    if (is_scaled(ATTENTION_K)) {
        find_key_absmaxes();
    }
    if (is_scaled(ATTENTION_V) || may_be_masked) {
        find_value_absmaxes();
    }
    if (may_be_masked) {
        move_nan_to_keys();
    }
    FOR_EACH (pass, KEY_PASSES) {
        if (has_loader_row(pass, TILE_KEYS)) {
            stage_key(pass);
        }
    }
}
