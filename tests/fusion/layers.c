#include "layers.h"

#include <math.h>

enum { MAX_TEST_TOKENS = 512, FIRST_POSITION = 100000, FIRST_CACHE_ROW = 3, MAX_TEST_SLOTS = 8 };

static const struct matrix *create_weights(struct builder *b, anymul_type type, uint32_t m,
                                           uint32_t k, uint32_t expert_count, bool is_gated) {
    return create_matrix(b, (anymul_tensor){type, m, k, .batches = {expert_count}}, is_gated);
}

static tensor create_input(struct builder *b, const struct layer *layer) {
    return create_tensor(b, ANYMUL_F32, SHAPE(layer->width, layer->token_count),
                         layer->x_magnitude);
}

static tensor create_sequence(struct builder *b, anymul_type type, uint32_t count, int64_t first) {
    int64_t values[MAX_TEST_TOKENS];
    for (uint32_t i = 0; i < count; i++) {
        values[i] = first + i;
    }
    return create_indices(b, type, count, values);
}

static tensor add_weighted_norm(struct builder *b, const struct layer *layer, tensor x) {
    const tensor weight = create_tensor(b, ANYMUL_F32, SHAPE(layer->width), 1);
    return add_binary(b, ANYMUL_BINARY_MULTIPLY, add_norm(b, x, layer->epsilon), weight);
}

/* ---- Attention ------------------------------------------------------------------------------ */

static tensor add_projection(struct builder *b, const struct layer *layer, anymul_type type,
                             uint32_t head_count, tensor x) {
    const uint32_t m = layer->head_size * head_count;
    tensor y = add_product(b, create_weights(b, type, m, layer->width, 0, false), x);
    if (layer->has_bias) {
        y = add_binary(b, ANYMUL_BINARY_ADD, y, create_tensor(b, ANYMUL_F32, SHAPE(m), 1));
    }
    return reshape(y, SHAPE(layer->head_size, head_count, layer->token_count));
}

static tensor add_rope(struct builder *b, anymul_rope_desc rope, tensor x) {
    rope.x = x;
    return add_node(b, (anymul_node){.op = ANYMUL_OP_ROPE, .rope = rope}, get_shape(x));
}

/* Returns the cache as attention reads it. */
static tensor add_cache_write(struct builder *b, const struct layer *layer, tensor x) {
    const uint32_t row_size = layer->head_size * layer->kv_head_count;
    const int64_t first_row = FIRST_CACHE_ROW + (layer->has_invalid_index ? INT64_C(1) << 32 : 0);
    const anymul_set_rows_desc desc = {
        .x = reshape(x, SHAPE(row_size, layer->token_count)),
        .indices = create_sequence(b, ANYMUL_I64, layer->token_count, first_row)};
    tensor cache = create_tensor(b, layer->cache_type, SHAPE(row_size, layer->key_count), 1);
    add_node(b, (anymul_node){.op = ANYMUL_OP_SET_ROWS, .set_rows = desc}, SHAPE(1));
    write_to(b, cache, false);

    const anymul_type_info type = anymul_type_describe(layer->cache_type);
    cache = reshape(cache, SHAPE(layer->head_size, layer->key_count, layer->kv_head_count));
    cache.stride_bytes[2] = (uint64_t)layer->head_size / type.block_values * type.block_bytes;
    cache.stride_bytes[1] = cache.stride_bytes[2] * layer->kv_head_count;
    return cache;
}

static anymul_attention_desc add_projections(struct builder *b, const struct layer *layer, tensor x,
                                             bool returns_q) {
    anymul_rope_desc rope = layer->rope;
    rope.positions = create_sequence(b, ANYMUL_I32, layer->token_count, FIRST_POSITION);
    if (layer->has_frequency_factors) {
        rope.frequency_factors = create_tensor(b, ANYMUL_F32, SHAPE(layer->head_size / 2), 4);
    }
    const tensor normalized = add_weighted_norm(b, layer, x);
    anymul_attention_desc attention = {0};
    attention.q =
        add_rope(b, rope, add_projection(b, layer, layer->type, layer->head_count, normalized));
    if (returns_q) {
        write_result(b);
    }
    const tensor v = add_projection(b, layer, layer->wider_type, layer->kv_head_count, normalized);
    const tensor k =
        add_rope(b, rope, add_projection(b, layer, layer->type, layer->kv_head_count, normalized));
    attention.k = add_cache_write(b, layer, k);
    attention.v = add_cache_write(b, layer, v);
    return attention;
}

/* Swaps the heads and the tokens of a dense tensor. */
static tensor permute_heads(tensor view) {
    const uint64_t head_bytes = view.sizes[0] * sizeof(float);
    tensor permuted = reshape(view, SHAPE(view.sizes[0], view.sizes[2], view.sizes[1]));
    permuted.stride_bytes[1] = head_bytes * view.sizes[1];
    permuted.stride_bytes[2] = head_bytes;
    return permuted;
}

static tensor add_attention_block(struct builder *b, const struct layer *layer, tensor x) {
    const uint32_t k = layer->head_size * layer->head_count;
    anymul_attention_desc attention = add_projections(b, layer, x, false);
    const struct shape shape = get_shape(attention.q);
    attention.q = permute_heads(attention.q);
    const tensor heads =
        add_node(b, (anymul_node){.op = ANYMUL_OP_ATTENTION, .attention = attention}, shape);
    write_to(b, permute_heads(heads), true);
    const tensor y = add_product(b, create_weights(b, layer->type, layer->width, k, 0, false),
                                 reshape(heads, SHAPE(k, layer->token_count)));
    return add_binary(b, ANYMUL_BINARY_ADD, y, x);
}

/* ---- Feed-forward networks ------------------------------------------------------------------ */

static tensor add_any_product(struct builder *b, const struct matrix *matrix, tensor x,
                              const tensor *ids) {
    return ids ? add_expert_product(b, matrix, x, *ids) : add_product(b, matrix, x);
}

static tensor add_gated_network(struct builder *b, const struct layer *layer, tensor x,
                                const tensor *ids) {
    const uint32_t m = layer->hidden_width;
    const uint32_t k = layer->width;
    const uint32_t count = layer->expert_count;
    tensor hidden = add_any_product(
        b, create_weights(b, layer->type, m, k, count, layer->has_gated_weights), x, ids);
    if (!layer->has_gated_weights) {
        const tensor up =
            add_any_product(b, create_weights(b, layer->type, m, k, count, false), x, ids);
        hidden = add_glu(b, ANYMUL_GLU_SWIGLU, hidden, up);
    }
    return add_any_product(b, create_weights(b, layer->wider_type, k, m, count, false), hidden,
                           ids);
}

static tensor add_experts(struct builder *b, const struct layer *layer, tensor x, tensor ids,
                          tensor weights) {
    const tensor outputs = add_gated_network(b, layer, x, &ids);
    const tensor weighted = add_binary(b, ANYMUL_BINARY_MULTIPLY, outputs, weights);
    tensor row = reshape(weighted, SHAPE(layer->width, layer->token_count));
    row.stride_bytes[1] = sizeof(float) * layer->width * layer->slot_count;
    tensor sum = row;
    for (uint32_t slot = 1; slot < layer->slot_count; slot++) {
        row.offset_bytes += sizeof(float) * layer->width;
        sum = add_binary(b, ANYMUL_BINARY_ADD, sum, row);
    }
    return sum;
}

static tensor add_routed_experts(struct builder *b, const struct layer *layer, tensor x) {
    const uint32_t count = layer->expert_count;
    const uint32_t slots = layer->slot_count;
    const uint32_t n = layer->token_count;
    const tensor logits =
        add_product(b, create_weights(b, ANYMUL_F32, count, layer->width, 0, false), x);
    const tensor scores =
        add_node(b, (anymul_node){.op = ANYMUL_OP_SOFTMAX, .softmax.x = logits}, SHAPE(count, n));
    tensor ids =
        add_node(b, (anymul_node){.op = ANYMUL_OP_TOP_K, .top_k.x = scores}, SHAPE(count, n));
    ids.type = ANYMUL_I32;
    write_to(b, ids, true);
    ids.sizes[0] = slots;
    ids.stride_bytes[1] = count * sizeof(int32_t);
    const anymul_get_rows_desc gather = {reshape(scores, SHAPE(1, count, n)), .indices = ids};
    const tensor selected =
        reshape(add_node(b, (anymul_node){.op = ANYMUL_OP_GET_ROWS, .get_rows = gather},
                         SHAPE(1, slots, n)),
                SHAPE(slots, n));
    const tensor sum =
        add_node(b, (anymul_node){.op = ANYMUL_OP_SUM_ROWS, .sum_rows.x = selected}, SHAPE(1, n));
    const anymul_unary_desc clamp = {ANYMUL_UNARY_CLAMP, sum, .alpha = 0x1p-14F, .beta = INFINITY};
    const tensor weights =
        add_binary(b, ANYMUL_BINARY_DIVIDE, selected,
                   add_node(b, (anymul_node){.op = ANYMUL_OP_UNARY, .unary = clamp}, SHAPE(1, n)));
    return add_experts(b, layer, x, ids, reshape(weights, SHAPE(1, slots, n)));
}

static void add_feed_forward_block(struct builder *b, const struct layer *layer, tensor x) {
    const tensor normalized = add_weighted_norm(b, layer, x);
    add_binary(b, ANYMUL_BINARY_ADD,
               layer->expert_count ? add_routed_experts(b, layer, normalized)
                                   : add_gated_network(b, layer, normalized, NULL),
               x);
    write_result(b);
}

/* ---- Graphs --------------------------------------------------------------------------------- */

void build_projections(struct builder *builder, const void *arguments) {
    add_projections(builder, arguments, create_input(builder, arguments), true);
}

void build_feed_forward(struct builder *builder, const void *arguments) {
    add_feed_forward_block(builder, arguments, create_input(builder, arguments));
}

void build_layer(struct builder *builder, const void *arguments) {
    const tensor x = create_input(builder, arguments);
    add_feed_forward_block(builder, arguments, add_attention_block(builder, arguments, x));
}

void build_experts(struct builder *builder, const void *arguments) {
    const struct layer *layer = arguments;
    const int64_t values[MAX_TEST_SLOTS] = {3, layer->has_invalid_index ? -1 : 0, 2, 1};
    const tensor x = create_input(builder, layer);
    const tensor ids = create_indices(builder, ANYMUL_I32, layer->slot_count, values);
    const tensor storage = create_tensor(builder, ANYMUL_F32, SHAPE(layer->width), 1);
    const tensor weights = reshape(storage, SHAPE(1, layer->slot_count));
    add_binary(builder, ANYMUL_BINARY_ADD, add_experts(builder, layer, x, ids, weights), x);
    if (layer->reuses_weights_memory) {
        write_to(builder, storage, false);
    } else {
        write_result(builder);
    }
}
