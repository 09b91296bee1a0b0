/* Attention's cases, each on the f32 kernel and on the matrix kernel. A pipeline is specific to the
 * head sizes, types and tile, so most cases share those of make_case(). */
#include "conformance/nodes/suite.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "ops/attention/kernels.h"
#include "ops/host_floats.h"

struct attention_builder {
    struct case_list *list;
    struct check_case test; /* the group and the tier */
    uint32_t max_head_size;
};

/* Six heads on two KV heads, with an F16 cache and mask. */
static struct node_case make_case(uint32_t query_count, uint32_t key_count) {
    const anymul_tensor_view rows = {.sizes = {32, query_count, 6, 1}};
    const anymul_tensor_view cache = {.type = ANYMUL_F16, .sizes = {32, key_count, 2, 1}};
    return (struct node_case){
        .node = {
            .op = ANYMUL_OP_ATTENTION,
            .attention = {.q = rows,
                          .k = cache,
                          .v = cache,
                          .y = rows,
                          .mask = {.type = ANYMUL_F16, .sizes = {key_count, query_count, 1, 1}}}}};
}

static void set_head_sizes(anymul_attention_desc *desc, uint32_t key_size, uint32_t value_size) {
    desc->q.sizes[0] = desc->k.sizes[0] = key_size;
    desc->y.sizes[0] = desc->v.sizes[0] = value_size;
}

static void set_counts(anymul_attention_desc *desc, int dimension, uint32_t count,
                       uint32_t kv_count) {
    desc->q.sizes[dimension] = desc->y.sizes[dimension] = count;
    desc->k.sizes[dimension] = desc->v.sizes[dimension] = kv_count;
}

static void add_sinks(anymul_attention_desc *desc) {
    desc->sinks = (anymul_tensor_view){.sizes = {desc->q.sizes[2], 1, 1, 1}};
}

static void add_with_splits(const struct attention_builder *builder,
                            const struct node_case *node_case, uint32_t split_count) {
    struct check_case test = builder->test;
    test.choice.splits = split_count;
    const anymul_attention_desc *desc = &node_case->node.attention;
    if (max_u64(desc->k.sizes[0], desc->v.sizes[0]) <= builder->max_head_size) {
        anymul_add_node_case(builder->list, test, node_case);
    }
}

static void add_split_and_unsplit(const struct attention_builder *builder,
                                  const struct node_case *node_case) {
    add_with_splits(builder, node_case, 1);
    add_with_splits(builder, node_case, 3);
}

/* ---- Values --------------------------------------------------------------------------------- */

/* For a block type, the value goes to the block's scale. */
static void store_value(const anymul_tensor_view *view, const uint32_t index[MAX_DIMENSIONS],
                        double value) {
    anymul_store_float(anymul_type_describe(view->type).block_values > 1 ? ANYMUL_F16 : view->type,
                       value,
                       (uint8_t *)view->buffer.host + anymul_get_element_offset(view, index));
}

static void fill_constant(const anymul_tensor_view *view, double value) {
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        store_value(view, index, value);
    } while (anymul_advance_index(view, 0, index));
}

/* Gives each row of the view random values of a magnitude between `low` and `high`. */
static void fill_uneven_rows(const anymul_tensor_view *view, double low, double high,
                             uint64_t *random) {
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        anymul_sample_blocks(
            view->type, low * pow(high / low, draw_random_fraction(random)), random,
            (uint8_t *)view->buffer.host + anymul_get_element_offset(view, index), view->sizes[0]);
    } while (anymul_advance_index(view, 1, index));
}

/* Each query sees the `window` keys that end at its own; the last query's is the last key. */
static void fill_window(const anymul_tensor_view *mask, uint32_t window) {
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        const int64_t distance = (int64_t)mask->sizes[0] - mask->sizes[1] + index[1] - index[0];
        store_value(mask, index, distance >= 0 && distance < window ? 0 : -INFINITY);
    } while (anymul_advance_index(mask, 0, index));
}

// NOLINTNEXTLINE(readability-non-const-parameter): a node_case.fill
static void fill_causal_mask(const anymul_node *node, uint64_t *random) {
    (void)random;
    fill_window(&node->attention.mask, UINT32_MAX);
}

static void fill_sliding_mask(const anymul_node *node, uint64_t *random) {
    fill_window(&node->attention.mask, 1 + draw_random_below(random, 100));
}

/* Masks a third of the elements, and all of the first query's. The rest stay random. */
static void fill_sparse_mask(const anymul_node *node, uint64_t *random) {
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        if (index[1] == 0 || draw_random_below(random, 3) == 0) {
            store_value(&node->attention.mask, index, -INFINITY);
        }
    } while (anymul_advance_index(&node->attention.mask, 0, index));
}

// NOLINTNEXTLINE(readability-non-const-parameter): a node_case.fill
static void fill_fully_masked(const anymul_node *node, uint64_t *random) {
    (void)random;
    fill_constant(&node->attention.mask, -INFINITY);
}

static void fill_key(const anymul_tensor_view *cache, uint32_t key, double value) {
    uint32_t index[MAX_DIMENSIONS] = {0, key};
    do {
        for (index[0] = 0; index[0] < cache->sizes[0]; index[0]++) {
            store_value(cache, index, value);
        }
    } while (anymul_advance_index(cache, 2, index));
}

/* Every third key is unused. The last key is masked for all queries but the last. */
static void fill_unused_cells(const anymul_node *node, uint64_t *random) {
    static const double garbage[] = {6e4, INFINITY, -INFINITY, NAN};
    const anymul_attention_desc *desc = &node->attention;
    fill_causal_mask(node, random);
    for (uint32_t key = 0; key < desc->k.sizes[1]; key += 3) {
        fill_key(&desc->k, key, garbage[draw_random_below(random, COUNT_OF(garbage))]);
        fill_key(&desc->v, key, garbage[draw_random_below(random, COUNT_OF(garbage))]);
        for (uint32_t query = 0; query < desc->q.sizes[1]; query++) {
            store_value(&desc->mask, (uint32_t[]){key, query, 0, 0}, -INFINITY);
        }
    }
    fill_key(&desc->v, desc->k.sizes[1] - 1, NAN);
}

// NOLINTNEXTLINE(readability-non-const-parameter): a node_case.fill
static void fill_large_products(const anymul_node *node, uint64_t *random) {
    (void)random;
    fill_constant(&node->attention.q, 32);
    fill_constant(&node->attention.k, 32);
}

// NOLINTNEXTLINE(readability-non-const-parameter): a node_case.fill
static void fill_large_sums(const anymul_node *node, uint64_t *random) {
    (void)random;
    fill_constant(&node->attention.q, 0);
    fill_constant(&node->attention.v, 100);
    fill_constant(&node->attention.mask, 0);
}

static void fill_uneven_values(const anymul_node *node, uint64_t *random) {
    const bool is_bf16 = node->attention.v.type == ANYMUL_BF16;
    fill_uneven_rows(&node->attention.v, is_bf16 ? 1e-15 : 1e-3, is_bf16 ? 1e30 : 1e6, random);
}

static void fill_extreme_keys(const anymul_node *node, uint64_t *random) {
    fill_uneven_rows(&node->attention.q, 1e-20, 1e-19, random);
    fill_uneven_rows(&node->attention.k, 1e18, 1e20, random);
    fill_uneven_rows(&node->attention.v, 1e-12, 1e-11, random);
}

/* ---- Edges ---------------------------------------------------------------------------------- */

static void add_tile_edges(const struct attention_builder *builder) {
    static const uint32_t shapes[][2] = {{1, 1},  {1, 63},  {1, 64},   {1, 65},  {1, 700}, {2, 129},
                                         {5, 31}, {6, 128}, {11, 200}, {43, 43}, {50, 150}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct node_case node_case = make_case(shapes[i][0], shapes[i][1]);
        add_with_splits(builder, &node_case, 0);
        node_case.fill = fill_causal_mask;
        add_with_splits(builder, &node_case, 1);
    }
    struct node_case node_case = make_case(1, 40 * VECTOR_TILE_KEYS);
    add_with_splits(builder, &node_case, 40);
}

/* A common head size, whose tiles have the most keys and so the most loads in each lane. */
static void add_full_tiles(const struct attention_builder *builder) {
    static const uint32_t query_counts[] = {1, 16, 45};
    for (size_t i = 0; i < COUNT_OF(query_counts); i++) {
        struct node_case node_case = make_case(query_counts[i], 264);
        set_head_sizes(&node_case.node.attention, 128, 128);
        node_case.fill = fill_causal_mask;
        add_with_splits(builder, &node_case, 1);
    }
}

static void add_features(const struct attention_builder *builder) {
    struct node_case node_case = make_case(7, 140);
    anymul_attention_desc *desc = &node_case.node.attention;
    set_counts(desc, 3, 4, 2);
    desc->mask.sizes[2] = 3;
    desc->mask.sizes[3] = 2;
    desc->max_bias = 8;
    desc->scale = -0.3F;
    add_sinks(desc);
    add_split_and_unsplit(builder, &node_case);

    node_case = make_case(7, 140);
    set_counts(desc, 2, 3, 3);
    desc->mask = (anymul_tensor_view){0};
    add_with_splits(builder, &node_case, 1);
}

static void add_layouts(const struct attention_builder *builder) {
    struct node_case node_case = make_case(7, 140);
    anymul_attention_desc *desc = &node_case.node.attention;
    for (uint32_t operand = ATTENTION_Y; operand <= ATTENTION_MASK; operand++) {
        node_case.layouts[operand] = (struct operand_layout){.padding = 8, .permuted = true};
    }
    add_split_and_unsplit(builder, &node_case);

    desc->q.type = desc->y.type = ANYMUL_F16;
    desc->mask.type = ANYMUL_F32;
    node_case.layouts[ATTENTION_Y] = node_case.layouts[ATTENTION_Q] =
        (struct operand_layout){.offset = 1, .padding = 1};
    node_case.layouts[ATTENTION_MASK].transposed = true;
    node_case.fill = fill_sparse_mask;
    struct attention_builder in_one_buffer = *builder;
    in_one_buffer.test.operand_location = IN_ONE_BUFFER;
    add_split_and_unsplit(&in_one_buffer, &node_case);

    node_case = make_case(7, 140);
    desc->k.type = ANYMUL_F32;
    node_case.layouts[ATTENTION_K].offset = 1;
    node_case.layouts[ATTENTION_V].transposed = true;
    add_with_splits(builder, &node_case, 1);
}

/* Each type other than F16 is once that of K and once that of V. */
static struct node_case make_cache_case(const struct attention_builder *builder, size_t number) {
    static const anymul_type types[] = {ANYMUL_BF16, ANYMUL_BF16, ANYMUL_Q8_0, ANYMUL_Q4_0,
                                        ANYMUL_Q4_0, ANYMUL_Q8_0, ANYMUL_F32,  ANYMUL_F32};
    struct node_case node_case = make_case(7, 140);
    const uint32_t head_size = builder->max_head_size < 96 ? 32 : 96;
    set_head_sizes(&node_case.node.attention, head_size, head_size);
    node_case.node.attention.k.type = types[2 * number];
    node_case.node.attention.v.type = types[2 * number + 1];
    return node_case;
}

enum { CACHE_CASE_COUNT = 4 };

static void add_cache_types(const struct attention_builder *builder) {
    for (size_t i = 0; i < CACHE_CASE_COUNT; i++) {
        struct node_case node_case = make_cache_case(builder, i);
        add_with_splits(builder, &node_case, 2);
        node_case.fill = fill_causal_mask;
        add_with_splits(builder, &node_case, 2);
    }
}

static void add_edges(const struct attention_builder *builder) {
    add_tile_edges(builder);
    add_full_tiles(builder);
    add_features(builder);
    add_layouts(builder);
    add_cache_types(builder);
}

/* ---- Hazards -------------------------------------------------------------------------------- */

static void add_fully_masked_rows(const struct attention_builder *builder) {
    void (*const fills[])(const anymul_node *, uint64_t *) = {fill_fully_masked, fill_sparse_mask,
                                                              fill_sliding_mask};
    for (size_t i = 0; i < COUNT_OF(fills); i++) {
        struct node_case node_case = make_case(7, 330);
        node_case.fill = fills[i];
        add_split_and_unsplit(builder, &node_case);
        add_sinks(&node_case.node.attention);
        add_split_and_unsplit(builder, &node_case);
    }
}

static void add_masked_cells(const struct attention_builder *builder) {
    struct node_case node_case = make_case(7, 140);
    node_case.fill = fill_unused_cells;
    add_split_and_unsplit(builder, &node_case);
    for (size_t i = 0; i < CACHE_CASE_COUNT; i++) {
        node_case = make_cache_case(builder, i);
        node_case.fill = fill_unused_cells;
        add_with_splits(builder, &node_case, 2);
    }
}

static void add_f16_overflow(const struct attention_builder *builder) {
    struct node_case node_case = make_case(1, 70);
    set_head_sizes(&node_case.node.attention, 128, 128);
    node_case.fill = fill_large_products;
    add_with_splits(builder, &node_case, 1);

    node_case = make_case(1, 4096);
    node_case.fill = fill_large_sums;
    add_split_and_unsplit(builder, &node_case);

    static const double magnitudes[] = {1e-30, 1e5, 1e30};
    for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
        node_case = make_case(7, 140);
        node_case.magnitude = magnitudes[i];
        add_split_and_unsplit(builder, &node_case);
        node_case.node.attention.scale = (float)(0.2 / magnitudes[i]);
        add_with_splits(builder, &node_case, 1);
    }
    for (size_t i = 0; i < 3; i++) {
        node_case = make_cache_case(builder, i);
        node_case.fill = fill_uneven_values;
        add_with_splits(builder, &node_case, 2);
    }
    node_case = make_cache_case(builder, 0);
    node_case.fill = fill_extreme_keys;
    add_with_splits(builder, &node_case, 2);
}

static void add_head_sizes(const struct attention_builder *builder) {
    static const uint32_t sizes[][2] = {{8, 8},     {40, 40},   {72, 72},   {88, 88},
                                        {160, 160}, {320, 256}, {576, 512}, {64, 576}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct node_case node_case = make_case(i % 3 ? 7 : 1, 70);
        set_head_sizes(&node_case.node.attention, sizes[i][0], sizes[i][1]);
        add_with_splits(builder, &node_case, 1 + i % 2);
    }
}

/* The guards around the mask and in its padding are NaN. */
static void add_mask_bounds(const struct attention_builder *builder) {
    static const uint32_t paddings[] = {0, 7};
    for (size_t i = 0; i < COUNT_OF(paddings); i++) {
        struct node_case node_case = make_case(3, 113);
        node_case.layouts[ATTENTION_MASK].padding = paddings[i];
        add_split_and_unsplit(builder, &node_case);
    }
}

static void add_under_limits(const struct attention_builder *builder, struct limits limits) {
    struct attention_builder limited = *builder;
    limited.test.limits = limits;
    limited.test.must_split = true;
    for (uint32_t is_permuted = 0; is_permuted < 2; is_permuted++) {
        struct node_case node_case = make_case(7, 330);
        anymul_attention_desc *desc = &node_case.node.attention;
        set_counts(desc, 3, 2, 1 + is_permuted);
        desc->mask.sizes[2] = desc->mask.sizes[3] = 1 + is_permuted;
        desc->max_bias = 4;
        add_sinks(desc);
        node_case.layouts[ATTENTION_K].permuted = is_permuted;
        node_case.layouts[ATTENTION_V].permuted = is_permuted;
        add_with_splits(&limited, &node_case, 1);
    }
}

static void add_long_context(const struct attention_builder *builder) {
    add_under_limits(builder, (struct limits){.max_binding_bytes = 16384});
    add_under_limits(builder, (struct limits){.max_workgroups = 1});

    struct attention_builder limited = *builder;
    limited.test.limits.max_workgroups = 5;
    struct node_case node_case = make_case(7, 330);
    add_with_splits(&limited, &node_case, 3);

    node_case = make_case(1, MAX_SPLIT_KEYS + 70);
    set_counts(&node_case.node.attention, 2, 3, 1);
    node_case.fill = fill_sliding_mask;
    add_with_splits(builder, &node_case, 1);
}

static void add_watchdog(const struct attention_builder *builder) {
    add_under_limits(builder, (struct limits){.max_products = 1 << 19});
    add_under_limits(builder, (struct limits){.max_products = 1 << 14});
}

static void add_soft_cap(const struct attention_builder *builder) {
    static const double magnitudes[] = {1e-3, 30, 1e30};
    for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
        struct node_case node_case = make_case(7, 140);
        node_case.node.attention.soft_cap = i ? 5 : 1e6F;
        node_case.magnitude = magnitudes[i];
        node_case.fill = i % 2 ? fill_causal_mask : NULL;
        add_with_splits(builder, &node_case, 1);
    }
}

/* ---- Lists ---------------------------------------------------------------------------------- */

static uint32_t count_tiers(const struct planner *planner) {
    return has_attention_matrices(&planner->capabilities) ? 2 : 1;
}

/* A software device takes minutes to compile the matrix kernel for a large head. */
static struct attention_builder make_builder(const struct planner *planner, struct case_list *list,
                                             const char *group, uint32_t tier_index) {
    return (struct attention_builder){
        list,
        {.group = group,
         .choice.kernel.tier = tier_index ? ANYMUL_TIER_DIRECT : ANYMUL_TIER_VECTOR},
        tier_index && planner->capabilities.kind == ANYMUL_DEVICE_SOFTWARE ? 40 : MAX_HEAD_SIZE};
}

void anymul_list_attention_cases(const struct planner *planner, struct case_list *list) {
    static const struct {
        const char *name;
        void (*add_cases)(const struct attention_builder *builder);
    } groups[] = {
        {"attention", add_edges},
        {"hazard/attention-masked-row", add_fully_masked_rows},
        {"hazard/masked-cache-cells-leak", add_masked_cells},
        {"hazard/f16-overflow-in-attention", add_f16_overflow},
        {"hazard/unusual-head-sizes", add_head_sizes},
        {"hazard/mask-read-out-of-bounds", add_mask_bounds},
        {"hazard/attention-at-long-context", add_long_context},
        {"hazard/watchdog-in-attention", add_watchdog},
        {"hazard/soft-cap-on-large-logits", add_soft_cap},
    };
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (uint32_t tier_index = 0; tier_index < count_tiers(planner); tier_index++) {
            const struct attention_builder builder =
                make_builder(planner, list, groups[i].name, tier_index);
            groups[i].add_cases(&builder);
        }
    }
}

static void randomize_cache(anymul_tensor_view *cache, uint32_t max_head_size, uint64_t *random) {
    static const anymul_type types[] = {ANYMUL_F16,  ANYMUL_F16,  ANYMUL_F16, ANYMUL_BF16,
                                        ANYMUL_Q8_0, ANYMUL_Q4_0, ANYMUL_F32};
    cache->type = types[draw_random_below(random, COUNT_OF(types))];
    const uint32_t limit =
        draw_random_below(random, 4) ? (uint32_t)min_u64(128, max_head_size) : max_head_size;
    const uint32_t unit = (uint32_t)max_u64(8, anymul_type_describe(cache->type).block_values);
    cache->sizes[0] = unit * (1 + draw_random_below(random, limit / unit));
}

void anymul_add_random_attention_case(const struct planner *planner, uint64_t *random,
                                      struct case_list *list) {
    void (*const fills[])(const anymul_node *, uint64_t *) = {
        NULL, fill_causal_mask, fill_sliding_mask, fill_sparse_mask, fill_unused_cells};
    const struct attention_builder builder =
        make_builder(planner, list, "attention", draw_random_below(random, count_tiers(planner)));
    const uint32_t query_count =
        1 + draw_random_below(random, draw_random_below(random, 2) ? 4 : 70);
    struct node_case node_case = make_case(query_count, 1 + draw_random_below(random, 300));
    anymul_attention_desc *desc = &node_case.node.attention;
    randomize_cache(&desc->k, builder.max_head_size, random);
    randomize_cache(&desc->v, builder.max_head_size, random);
    set_head_sizes(desc, desc->k.sizes[0], desc->v.sizes[0]);
    node_case.fill = fills[draw_random_below(random, COUNT_OF(fills))];
    for (int dimension = 2; dimension < MAX_DIMENSIONS; dimension++) {
        const uint32_t kv_count = 1 + draw_random_below(random, 2);
        set_counts(desc, dimension,
                   kv_count * (1 + draw_random_below(random, dimension == 2 ? 5 : 2)), kv_count);
        desc->mask.sizes[dimension] =
            node_case.fill != fill_unused_cells && draw_random_below(random, 2) ? kv_count : 1;
    }
    desc->q.type = draw_random_below(random, 4) ? ANYMUL_F32 : ANYMUL_F16;
    desc->y.type = draw_random_below(random, 4) ? ANYMUL_F32 : ANYMUL_F16;
    desc->mask.type = draw_random_below(random, 4) ? ANYMUL_F16 : ANYMUL_F32;
    desc->max_bias = draw_random_below(random, 4) ? 0 : 8;
    desc->soft_cap = draw_random_below(random, 4) ? 0 : 3;
    if (draw_random_below(random, 3) == 0) {
        add_sinks(desc);
    }
    if (!node_case.fill && draw_random_below(random, 2)) {
        desc->mask = (anymul_tensor_view){0};
    }
    for (uint32_t operand = ATTENTION_Y; operand <= ATTENTION_MASK; operand++) {
        node_case.layouts[operand].permuted = draw_random_below(random, 2);
        node_case.layouts[operand].padding = draw_random_below(random, 8) ? 0 : 1;
    }
    add_with_splits(&builder, &node_case, draw_random_below(random, 3));
}
