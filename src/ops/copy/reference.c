#include "ops/copy/reference.h"

#include "ops/host_floats.h"

enum { BLOCK_VALUES = 32, SCALE_BYTES = 2 };

/* The results of ggml's quantize_row_q8_0_ref and quantize_row_q4_0_ref, with no fused
 * multiply-add. Where those overflow an integer or come close, the codes are those of zero: in a
 * block that is not finite, which decodes as NaN, and in one below 2^-117, whose scale is zero. */
static void quantize_block(anymul_type type, const float values[BLOCK_VALUES], uint8_t *block) {
    float largest = 0;
    for (int i = 0; i < BLOCK_VALUES; i++) {
        largest = isnan(values[i]) || fabsf(values[i]) > fabsf(largest) ? values[i] : largest;
    }
    const bool has_nibbles = type == ANYMUL_Q4_0;
    const float scale = has_nibbles ? largest / -8 : fabsf(largest) / 127;
    const bool has_codes = isfinite(largest) && fabsf(largest) >= 0x1p-117F;
    store_u16(block, half_from_double(isnan(scale) ? fabsf(scale) : scale));
    uint8_t *codes = block + SCALE_BYTES;
    for (int i = 0; i < BLOCK_VALUES; i++) {
        const float scaled = has_codes ? values[i] * (1 / scale) : 0;
        if (!has_nibbles) {
            codes[i] = (uint8_t)lroundf(scaled);
        } else if (i < BLOCK_VALUES / 2) {
            codes[i] = (uint8_t)fminf(scaled + 8.5F, 15);
        } else {
            codes[i - BLOCK_VALUES / 2] |= (uint8_t)((int)fminf(scaled + 8.5F, 15) << 4);
        }
    }
}

/* Advances x_index past the block. */
static void copy_block(const struct reference_sink *sink, const anymul_tensor_view *x,
                       uint32_t x_index[MAX_DIMENSIONS], const anymul_tensor_view *y,
                       uint64_t y_offset) {
    const uint8_t *block = (const uint8_t *)x->buffer.host + anymul_get_element_offset(x, x_index);
    float values[BLOCK_VALUES];
    for (int i = 0; i < BLOCK_VALUES; i++) {
        values[i] = (float)anymul_load_element(x, x_index);
        anymul_advance_index(x, 0, x_index);
    }
    uint8_t quantized[SCALE_BYTES + BLOCK_VALUES];
    if (x->type != y->type) {
        quantize_block(y->type, values, quantized);
        block = quantized;
    }
    for (uint32_t i = 0; i < anymul_type_describe(y->type).block_bytes; i += sizeof(uint16_t)) {
        sink->visit(sink->context, y->buffer, y_offset + i, HALFWORD_TYPE,
                    exactly(load_u16(block + i)));
    }
}

void anymul_copy_elements(const struct reference_sink *sink, const anymul_tensor_view *x,
                          const uint32_t x_start[MAX_DIMENSIONS], const anymul_tensor_view *y,
                          const uint32_t y_start[MAX_DIMENSIONS], uint64_t count) {
    uint32_t x_index[MAX_DIMENSIONS], y_index[MAX_DIMENSIONS];
    memcpy(x_index, x_start, sizeof x_index);
    memcpy(y_index, y_start, sizeof y_index);
    const uint32_t block_values = anymul_type_describe(y->type).block_values;
    for (uint64_t i = 0; i < count; i += block_values) {
        if (!x) {
            emit_element(sink, y, y_index, exactly(0));
        } else if (block_values > 1) {
            copy_block(sink, x, x_index, y, anymul_get_element_offset(y, y_index));
        } else {
            emit_element(sink, y, y_index, exactly(anymul_load_element(x, x_index)));
            anymul_advance_index(x, 0, x_index);
        }
        y_index[0] += block_values - 1;
        anymul_advance_index(y, 0, y_index);
    }
}

anymul_status anymul_compute_copy_reference(const anymul_node *node,
                                            const struct reference_sink *sink,
                                            anymul_error *error) {
    (void)error;
    const uint32_t start[MAX_DIMENSIONS] = {0};
    anymul_copy_elements(sink, &node->copy.x, start, &node->copy.y, start,
                         anymul_count_elements(&node->copy.y));
    return ANYMUL_OK;
}

anymul_status anymul_compute_repeat_reference(const anymul_node *node,
                                              const struct reference_sink *sink,
                                              anymul_error *error) {
    (void)error;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        anymul_copy_elements(sink, &node->repeat.x, index, &node->repeat.y, index, 1);
    } while (anymul_advance_index(&node->repeat.y, 0, index));
    return ANYMUL_OK;
}

anymul_status anymul_compute_concat_reference(const anymul_node *node,
                                              const struct reference_sink *sink,
                                              anymul_error *error) {
    (void)error;
    const anymul_concat_desc *concat = &node->concat;
    const uint32_t a_size = concat->a.sizes[concat->dimension];
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        const bool is_in_a = index[concat->dimension] < a_size;
        uint32_t input_index[MAX_DIMENSIONS];
        memcpy(input_index, index, sizeof index);
        input_index[concat->dimension] -= is_in_a ? 0 : a_size;
        anymul_copy_elements(sink, is_in_a ? &concat->a : &concat->b, input_index, &concat->y,
                             index, 1);
    } while (anymul_advance_index(&concat->y, 0, index));
    return ANYMUL_OK;
}

anymul_status anymul_compute_pad_reference(const anymul_node *node,
                                           const struct reference_sink *sink, anymul_error *error) {
    (void)error;
    const anymul_pad_desc *pad = &node->pad;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        bool is_in_x = true;
        uint32_t x_index[MAX_DIMENSIONS];
        for (int i = 0; i < MAX_DIMENSIONS; i++) {
            x_index[i] = index[i] - pad->leading[i];
            is_in_x &= index[i] >= pad->leading[i] && x_index[i] < pad->x.sizes[i];
        }
        anymul_copy_elements(sink, is_in_x ? &pad->x : NULL, x_index, &pad->y, index, 1);
    } while (anymul_advance_index(&pad->y, 0, index));
    return ANYMUL_OK;
}
