// Applies the activation and stores to Y, two adjacent rows of W at a time.

#include "activation.glsl"

float combine_with_y(float old, float value) {
    return has_flag(FLAG_ADD) ? old + value : has_flag(FLAG_MULTIPLY) ? old * value : value;
}

// At the element that has this index in Y's binding.
float load_residual(uint index) {
    return residual[index - get_start_offset(BINDING_Y) + get_start_offset(BINDING_SCALES)];
}

void store_column(uint offset, uint column, float value) {
    const uint index = offset + column * (has_flag(FLAG_Y_TRANSPOSED) ? p.y_stride : 1);
    if (Y_KIND == CODE_F32) {
        const float old = HAS_RESIDUAL != 0                    ? load_residual(index)
                          : has_flag(FLAG_ADD | FLAG_MULTIPLY) ? uintBitsToFloat(y_words[index])
                                                               : 0;
        y_words[index] = floatBitsToUint(combine_with_y(old, value));
        return;
    }
    // The other half of the word is another invocation's, or none of Y's.
    const uint shift = 16 * (index % 2);
    const uint old = atomicAnd(y_words[index / 2], ~(0xFFFFu << shift)) >> shift;
    atomicOr(y_words[index / 2], round_to_f16_bits(combine_with_y(unpack_f16(old).x, value))
                                     << shift);
}

// What Y holds where a whole pair is about to be combined with it.
vec2 load_old_pair(uint offset, uint column) {
    if (!has_flag(FLAG_ADD | FLAG_MULTIPLY) || !has_flag(FLAG_Y_PAIRS) || has_flag(FLAG_GATED)) {
        return vec2(0);
    }
    if (HAS_RESIDUAL != 0) {
        return vec2(load_residual(offset + column), load_residual(offset + column + 1));
    }
    const uint index = (offset + column) / 2;
    return Y_KIND == CODE_F32 ? y_pairs[index] : unpack_f16(y_words[index]);
}

// Columns `column`, which is even, and the next, of `columns`. `old` is their load_old_pair().
void store_column_pair(uint offset, uint column, uint columns, vec2 values, vec2 old) {
    if (!has_flag(FLAG_Y_PAIRS)) {
        for (uint i = 0; i < 2 && column + i < columns; i++) {
            store_column(offset, column + i, i == 0 ? values.x : values.y);
        }
        return;
    }
    const uint index = (offset + column) / 2;
    values = has_flag(FLAG_MULTIPLY) ? old * values : old + values;
    if (Y_KIND == CODE_F32) {
        y_pairs[index] = values;
    } else {
        y_words[index] = round_to_f16_bits(values.x) | round_to_f16_bits(values.y) << 16;
    }
}

void store_results(uint offset, uint row, vec2 sums, vec2 old) {
    if (has_flag(FLAG_GATED) && !has_flag(FLAG_PARTIAL)) {
        store_column(offset, row / 2, apply_activation(sums.x) * sums.y);
    } else {
        store_column_pair(offset, row, p.rows,
                          vec2(apply_activation(sums.x), apply_activation(sums.y)), old);
    }
}
