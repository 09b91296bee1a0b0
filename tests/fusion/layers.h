/* Decoder layers with the nodes that llama.cpp emits, in its order. */
#ifndef ANYMUL_TESTS_FUSION_LAYERS_H
#define ANYMUL_TESTS_FUSION_LAYERS_H

#include "builder.h"

struct layer {
    uint32_t token_count, width, hidden_width;
    uint32_t head_size, head_count, kv_head_count, key_count;
    anymul_type type, wider_type; /* the wider one is V's and the down product's, as in Q4_K_M */
    anymul_type cache_type;

    anymul_rope_desc rope; /* without its operands */
    bool has_frequency_factors, has_bias, has_gated_weights;
    bool reuses_weights_memory; /* the experts' sum overwrites the routing weights */
    bool has_invalid_index;     /* of a cache row, or of an expert */
    uint32_t expert_count, slot_count;

    double x_magnitude;
    float epsilon;
};

/* Each takes a struct layer. The first stops before attention, with Q as a result. */
void build_projections(struct builder *builder, const void *arguments);
void build_feed_forward(struct builder *builder, const void *arguments);
void build_layer(struct builder *builder, const void *arguments);

/* From the ids and the routing weights on, which are inputs. */
void build_experts(struct builder *builder, const void *arguments);

#endif
