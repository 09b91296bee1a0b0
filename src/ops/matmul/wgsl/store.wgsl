// Applies the activation and stores to Y, two adjacent rows of W at a time.

fn combine_with_y(old: f32, value: f32) -> f32 {
    return select(select(value, old * value, has_flag(FLAG_MULTIPLY)), old + value,
                  has_flag(FLAG_ADD));
}

#if Y_KIND == CODE_F32

fn store_element(index: u32, value: f32) {
    var old = 0.0;
    #if HAS_RESIDUAL
        old = scales[index - get_start_offset(BINDING_Y) + get_start_offset(BINDING_SCALES)];
    #else
        if has_flag(FLAG_ADD | FLAG_MULTIPLY) {
            old = y_floats[index];
        }
    #end
    y_floats[index] = combine_with_y(old, value);
}

#else

// The other half of the word is another invocation's, or none of Y's.
fn store_element(index: u32, value: f32) {
    let shift = 16 * (index % 2);
    let old = atomicAnd(&y_words[index / 2], ~(0xFFFFu << shift)) >> shift;
    atomicOr(&y_words[index / 2],
             round_to_f16_bits(combine_with_y(unpack_f16(old).x, value)) << shift);
}

fn store_word(index: u32, values: vec2f) {
    var old = vec2f(0);
    if has_flag(FLAG_ADD | FLAG_MULTIPLY) {
        old = unpack_f16(atomicLoad(&y_words[index]));
    }
    let low = round_to_f16_bits(combine_with_y(old.x, values.x));
    atomicStore(&y_words[index], low | (round_to_f16_bits(combine_with_y(old.y, values.y)) << 16));
}

#end

fn store_column(offset: u32, column: u32, value: f32) {
    store_element(offset + column * select(1u, p.y_stride, has_flag(FLAG_Y_TRANSPOSED)), value);
}

// Columns `column`, which is even, and the next, of `columns`.
fn store_column_pair(offset: u32, column: u32, columns: u32, values: vec2f) {
    #if Y_KIND == CODE_F16
        if has_flag(FLAG_Y_PAIRS) {
            store_word((offset + column) / 2, values);
            return;
        }
    #end
    store_column(offset, column, values.x);
    if has_flag(FLAG_Y_PAIRS) || column + 1 < columns {
        store_column(offset, column + 1, values.y);
    }
}

fn store_results(offset: u32, row: u32, sums: vec2f) {
    let first = apply_activation(sums.x);
    if has_flag(FLAG_GATED) && !has_flag(FLAG_PARTIAL) {
        store_column(offset, row / 2, first * sums.y);
    } else {
        store_column_pair(offset, row, p.rows, vec2f(first, apply_activation(sums.y)));
    }
}
