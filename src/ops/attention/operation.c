/* Attention as a node of a graph. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/attention/kernels.h"
#include "ops/attention/plan.h"
#include "ops/attention/reference.h"

/* More queries take the same tile as this many. */
enum { MAX_WARMED_QUERIES = 256 };

static anymul_status require_size(const char *name, const anymul_tensor_view *view, int dimension,
                                  const char *other_name, const anymul_tensor_view *other,
                                  int other_dimension, anymul_error *error) {
    REQUIRE(error, view->sizes[dimension] == other->sizes[other_dimension],
            "%s.sizes[%d] (%u) must equal %s.sizes[%d] (%u)", name, dimension,
            view->sizes[dimension], other_name, other_dimension, other->sizes[other_dimension]);
    return ANYMUL_OK;
}

static anymul_status require_broadcast(const char *name, const anymul_tensor_view *view,
                                       const anymul_tensor_view *q, anymul_error *error) {
    for (int i = 2; i < MAX_DIMENSIONS; i++) {
        REQUIRE(error, q->sizes[i] % view->sizes[i] == 0,
                "%s.sizes[%d] (%u) must divide q.sizes[%d] (%u)", name, i, view->sizes[i], i,
                q->sizes[i]);
    }
    return ANYMUL_OK;
}

static anymul_status require_head_size(const char *name, uint32_t size, anymul_error *error) {
    REQUIRE(error, size % 8 == 0 && size <= MAX_HEAD_SIZE,
            "%s.sizes[0] (%u) must be a multiple of 8, and at most %d", name, size, MAX_HEAD_SIZE);
    return ANYMUL_OK;
}

static anymul_status validate_shapes(const anymul_attention_desc *desc, anymul_error *error) {
    TRY(require_head_size("k", desc->k.sizes[0], error));
    TRY(require_head_size("v", desc->v.sizes[0], error));
    TRY(require_size("q", &desc->q, 0, "k", &desc->k, 0, error));
    TRY(require_size("y", &desc->y, 0, "v", &desc->v, 0, error));
    for (int i = 1; i < MAX_DIMENSIONS; i++) {
        TRY(require_size("y", &desc->y, i, "q", &desc->q, i, error));
        TRY(require_size("v", &desc->v, i, "k", &desc->k, i, error));
    }
    TRY(require_broadcast("k", &desc->k, &desc->q, error));
    if (buffer_is_given(desc->mask.buffer)) {
        TRY(require_size("mask", &desc->mask, 0, "k", &desc->k, 1, error));
        TRY(require_size("mask", &desc->mask, 1, "q", &desc->q, 1, error));
        TRY(require_broadcast("mask", &desc->mask, &desc->q, error));
    }
    if (buffer_is_given(desc->sinks.buffer)) {
        TRY(require_size("sinks", &desc->sinks, 0, "q", &desc->q, 2, error));
        for (int i = 1; i < MAX_DIMENSIONS; i++) {
            REQUIRE(error, desc->sinks.sizes[i] == 1, "sinks.sizes[%d] (%u) must be 1", i,
                    desc->sinks.sizes[i]);
        }
    }
    return ANYMUL_OK;
}

static anymul_status validate_attention(const anymul_node *node, struct access_list *accesses,
                                        anymul_error *error) {
    (void)accesses;
    const anymul_attention_desc *desc = &node->attention;
    REQUIRE(error, isfinite(desc->scale), "scale (%g) must be finite", desc->scale);
    REQUIRE(error, isfinite(desc->max_bias), "max_bias (%g) must be finite", desc->max_bias);
    REQUIRE(error, isfinite(desc->soft_cap) && desc->soft_cap >= 0,
            "soft_cap (%g) must be finite and not negative", desc->soft_cap);
    return validate_shapes(desc, error);
}

/* A variant depends on the query count only through the tile, and on the key count only through
 * whether there are splits and whether the strides between keys matter. */
static bool get_warming_node(const anymul_node *node, uint32_t index, anymul_node *smaller) {
    const uint32_t key_counts[] = {1, 2, UINT32_MAX};
    const uint32_t query_count = 1 + index / COUNT_OF(key_counts);
    *smaller = *node;
    anymul_attention_desc *desc = &smaller->attention;
    desc->q.sizes[1] = desc->y.sizes[1] = desc->mask.sizes[1] = query_count;
    desc->k.sizes[1] = desc->v.sizes[1] = desc->mask.sizes[0] =
        (uint32_t)min_u64(key_counts[index % COUNT_OF(key_counts)], desc->k.sizes[1]);
    return query_count <= min_u64(node->attention.q.sizes[1], MAX_WARMED_QUERIES);
}

const struct operation anymul_attention_operation = {
    .name = "attention",
    .operands =
        {
            [ATTENTION_Y] = {NODE_FIELD(attention, y), FLOAT_TYPES, OPERAND_OUTPUT},
            [ATTENTION_Q] = {NODE_FIELD(attention, q), FLOAT_TYPES, 0},
            [ATTENTION_K] = {NODE_FIELD(attention, k), CACHE_TYPES, 0},
            [ATTENTION_V] = {NODE_FIELD(attention, v), CACHE_TYPES, 0},
            [ATTENTION_MASK] = {NODE_FIELD(attention, mask), FLOAT_TYPES, OPERAND_OPTIONAL},
            [ATTENTION_SINKS] = {NODE_FIELD(attention, sinks), TYPE_BIT(ANYMUL_F32),
                                 OPERAND_OPTIONAL},
        },
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(attention, scale), ATTRIBUTE_FLOAT, NULL},
                                        {NODE_FIELD(attention, max_bias), ATTRIBUTE_FLOAT, NULL},
                                        {NODE_FIELD(attention, soft_cap), ATTRIBUTE_FLOAT, NULL},
                                        {0}},
    .validate = validate_attention,
    .plan = anymul_plan_attention,
    .get_warming_node = get_warming_node,
    .reference = anymul_compute_attention_reference,
};
