/* Attention in float64. docs/operations.md states the bound.
 *
 * If each logit is off by at most d, and so each weight p by a factor within exp(±d), the result
 * moves by at most Σ p · (exp(d) - 1) · |v - y| / Σ p · exp(-d). The roundings of the weights, of V
 * and of the sums come on top of that. */
#include "ops/attention/reference.h"

#include "core/error.h"
#include "ops/alibi.h"
#include "ops/attention/kernels.h"

#include <float.h>
#include <stdlib.h>

#define F16_ROUNDING 0x1p-11

/* A key as one row sees it. The sink is one more key, whose V is zero. */
struct key {
    double logit, logit_bound;
    double weight, weight_bound;
};

struct context {
    const anymul_attention_desc *desc;
    uint32_t key_count;
    float *k, *v; /* the decoded rows of one KV head */
    struct key *keys;
};

static void decode_rows(const anymul_tensor_view *view, const anymul_tensor_view *q,
                        const uint32_t q_index[MAX_DIMENSIONS], float *values) {
    uint32_t index[MAX_DIMENSIONS] = {0, 0, q_index[2] / (q->sizes[2] / view->sizes[2]),
                                      q_index[3] / (q->sizes[3] / view->sizes[3])};
    for (index[1] = 0; index[1] < view->sizes[1]; index[1]++) {
        for (index[0] = 0; index[0] < view->sizes[0]; index[0]++) {
            *values++ = (float)anymul_load_element(view, index);
        }
    }
}

static struct key compute_logit(const anymul_attention_desc *desc, const double *q, const float *k,
                                struct bounded_value bias) {
    const uint32_t size = desc->k.sizes[0];
    double product = 0;
    double magnitude = 0;
    double q_total = 0;
    double k_total = 0;
    for (uint32_t i = 0; i < size; i++) {
        product += q[i] * k[i];
        magnitude += fabs(q[i] * k[i]);
        q_total += fabs(q[i]);
        k_total += fabsf(k[i]);
    }
    double bound = (8 + size) * F32_ROUNDING * magnitude;
    if (may_round_to_f16(desc)) {
        bound += (desc->k.type == ANYMUL_F16 ? 1 : 2) * F16_ROUNDING * magnitude +
                 0x1p-32 * q_total * k_total;
    }
    if (desc->soft_cap != 0) {
        const double cap = desc->soft_cap;
        const double magnitude_limit = cap * tanh(fabs(product) / cap);
        bound = magnitude_limit - cap * tanh((fabs(product) - bound) / cap) +
                64 * F32_ROUNDING * magnitude_limit;
        product = cap * tanh(product / cap);
    }
    bound += F32_ROUNDING * (256 + 8 * fabs(product) + 8 * fabs(bias.value)) + bias.bound;
    return (struct key){.logit = product + bias.value, .logit_bound = bound};
}

static void compute_logits(const struct context *context, uint32_t index[MAX_DIMENSIONS]) {
    const anymul_attention_desc *desc = context->desc;
    double q[MAX_HEAD_SIZE] = {0};
    const double scale = get_attention_scale(desc);
    for (index[0] = 0; index[0] < desc->q.sizes[0]; index[0]++) {
        q[index[0]] = scale * anymul_load_element(&desc->q, index);
    }
    const struct bounded_value slope =
        estimate_alibi_slope(get_alibi_parameters(desc->max_bias, desc->q.sizes[2]), index[2]);
    for (index[0] = 0; index[0] < context->key_count; index[0]++) {
        const double mask =
            buffer_is_given(desc->mask.buffer) ? anymul_load_element(&desc->mask, index) : 0;
        const float *k = context->k + (size_t)index[0] * desc->k.sizes[0];
        context->keys[index[0]] =
            mask == -INFINITY
                ? (struct key){.logit = -INFINITY}
                : compute_logit(desc, q, k, anymul_estimate_product(slope, exactly(mask)));
    }
    const double sink = buffer_is_given(desc->sinks.buffer)
                            ? anymul_load_element(&desc->sinks, (uint32_t[]){index[2], 0, 0, 0})
                            : -INFINITY;
    context->keys[context->key_count] = (struct key){
        .logit = sink, .logit_bound = isfinite(sink) ? 8 * F32_ROUNDING * fabs(sink) : 0};
}

static void compute_weights(struct key *keys, uint64_t count) {
    double maximum = -DBL_MAX;
    double lower_maximum = -DBL_MAX;
    for (uint64_t i = 0; i < count; i++) {
        maximum = fmax(maximum, keys[i].logit);
        lower_maximum = fmax(lower_maximum, keys[i].logit - keys[i].logit_bound);
    }
    double sum = DBL_MIN; /* a fully masked row gives zeros */
    double lower_sum = DBL_MIN;
    for (uint64_t i = 0; i < count; i++) {
        sum += exp(keys[i].logit - maximum);
        lower_sum += exp(keys[i].logit - keys[i].logit_bound - lower_maximum);
    }
    for (struct key *key = keys; key < keys + count; key++) {
        key->weight = exp(key->logit - maximum) / sum;
        /* No weight exceeds 1, however uncertain its logit is. */
        key->weight_bound = fmin(1, exp(key->logit + key->logit_bound - lower_maximum) *
                                        -expm1(-key->logit_bound) / lower_sum);
    }
}

static struct bounded_value compute_element(const struct context *context, uint32_t column) {
    const anymul_attention_desc *desc = context->desc;
    const float *v = context->v + column;
    const size_t stride = desc->v.sizes[0];
    double y = 0;
    for (uint32_t i = 0; i < context->key_count; i++) {
        y += context->keys[i].logit == -INFINITY ? 0 : context->keys[i].weight * v[i * stride];
    }
    double bound = context->keys[context->key_count].weight_bound * fabs(y);
    double magnitude = 0;
    double total = 0;
    for (uint32_t i = 0; i < context->key_count; i++) {
        const struct key *key = &context->keys[i];
        if (key->logit != -INFINITY) {
            bound += key->weight_bound * fabs(v[i * stride] - y);
            magnitude += key->weight * fabsf(v[i * stride]);
            total += fabsf(v[i * stride]);
        }
    }
    bound += 512 * F32_ROUNDING * magnitude + FLT_MIN * total;
    if (may_round_to_f16(desc)) {
        bound += 3 * F16_ROUNDING * magnitude;
    }
    return (struct bounded_value){y, bound, magnitude};
}

/* What underflows in f16: small weights, and elements far below the largest of their V.
 */
static double compute_underflow_bound(const struct context *context) {
    const size_t size = context->desc->v.sizes[0];
    double largest = 0;
    double key_count = 0;
    for (size_t key = 0; key < context->key_count; key++) {
        key_count += context->keys[key].logit != -INFINITY;
        for (size_t i = 0; i < size && context->keys[key].logit != -INFINITY; i++) {
            const double magnitude = fabsf(context->v[key * size + i]);
            largest = magnitude > largest ? magnitude : largest;
        }
    }
    return may_round_to_f16(context->desc) ? key_count * (0x1p-32 * largest + 0x1p-88) : 0;
}

static void visit_rows(const struct context *context, const struct reference_sink *sink) {
    const anymul_attention_desc *desc = context->desc;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        if (index[1] == 0 && index[2] % (desc->q.sizes[2] / desc->k.sizes[2]) == 0) {
            decode_rows(&desc->k, &desc->q, index, context->k);
            decode_rows(&desc->v, &desc->q, index, context->v);
        }
        compute_logits(context, index);
        compute_weights(context->keys, context->key_count + UINT64_C(1));
        const double underflow_bound = compute_underflow_bound(context);
        for (index[0] = 0; index[0] < desc->y.sizes[0]; index[0]++) {
            struct bounded_value y = compute_element(context, index[0]);
            y.bound += underflow_bound;
            sink->visit(sink->context, desc->y.buffer, anymul_get_element_offset(&desc->y, index),
                        desc->y.type, y);
        }
    } while (anymul_advance_index(&desc->y, 1, index));
}

anymul_status anymul_compute_attention_reference(const anymul_node *node,
                                                 const struct reference_sink *sink,
                                                 anymul_error *error) {
    const anymul_attention_desc *desc = &node->attention;
    const uint32_t key_count = desc->k.sizes[1];
    const struct context context = {desc, key_count,
                                    calloc(key_count, desc->k.sizes[0] * sizeof(float)),
                                    calloc(key_count, desc->v.sizes[0] * sizeof(float)),
                                    calloc((size_t)key_count + 1, sizeof(struct key))};
    const bool is_allocated = context.k && context.v && context.keys;
    if (is_allocated) {
        visit_rows(&context, sink);
    }
    free(context.k);
    free(context.v);
    free(context.keys);
    return is_allocated ? ANYMUL_OK : OUT_OF_MEMORY(error);
}
