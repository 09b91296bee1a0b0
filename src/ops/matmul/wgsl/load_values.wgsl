// The body of a function that returns the Values from `column` on, in the row at `row_start`. Core
// WGSL cannot pass buffers, so the function sets `source`, KIND, ACCESS and `column_stride`, and
// includes this. Nothing past k is ever loaded: it could be NaN. It reads as zero.

#define VEC4_VALUES KIND == CODE_F32 ? 4 : 8
var values: Values;
#if ACCESS == ACCESS_SCALAR
    #unroll i, FRAGMENT_COLUMNS
        let index = row_start + min(column + i, p.k - 1) * column_stride;
        #if KIND == CODE_F32
            let bits = (*source)[index];
        #else
            let bits = extract_halfword((*source)[index / 2], index) << (16 * (i % 2));
        #end
        values[i / VEC4_VALUES][i * 4 / VEC4_VALUES % 4] |= select(0u, bits, column + i < p.k);
    #end
#else
    let first = row_start / VEC4_VALUES + column / VEC4_VALUES;
    #unroll i, FRAGMENT_COLUMNS / VEC4_VALUES
        if ACCESS == ACCESS_WHOLE || column + i * VEC4_VALUES < p.k {
            values[i] = (*source)[first + i];
        }
    #end
#end
return values;
