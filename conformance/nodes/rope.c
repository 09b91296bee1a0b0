/* Cases for RoPE. */
#include "conformance/nodes/suite.h"

#include "conformance/nodes/generators.h"
#include "core/arithmetic.h"
#include "ops/host_floats.h"
#include "ops/rope/angles.h"

enum { Y, X, POSITIONS, FACTORS };
enum { MAX_POSITION = 1 << 20, MODE_COUNT = ANYMUL_ROPE_VISION + 1 };

static void store_element(const anymul_tensor_view *view, const uint32_t index[MAX_DIMENSIONS],
                          double value) {
    anymul_store_float(view->type, value,
                       (uint8_t *)view->buffer.host + anymul_get_element_offset(view, index));
}

/* The first tokens have the extreme positions. The first factors are those of real models, where
 * 1e30 disables a pair. */
static void fill_angles(const anymul_node *node, uint64_t *random) {
    static const double positions[] = {131071, MAX_POSITION, -MAX_POSITION, 0, 1};
    static const double factors[] = {1.0000001, 1, 8, 1e30, 0.75, -3};
    const anymul_rope_desc *rope = &node->rope;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        store_element(&rope->positions, index,
                      index[0] < COUNT_OF(positions) && index[1] == 0
                          ? positions[index[0]]
                          : (double)draw_random_below(random, 2 * MAX_POSITION) - MAX_POSITION);
    } while (anymul_advance_index(&rope->positions, 0, index));
    for (; index[0] < rope->frequency_factors.sizes[0]; index[0]++) {
        store_element(&rope->frequency_factors, index,
                      index[0] < COUNT_OF(factors) ? factors[index[0]]
                                                   : 0.5 + 32 * draw_random_fraction(random));
    }
}

static struct node_case make_case(anymul_rope_mode mode, uint32_t head_size, uint32_t head_count,
                                  uint32_t token_count) {
    const anymul_tensor_view heads = {.sizes = {head_size, head_count, token_count, 2}};
    struct node_case node_case = {
        .node = {.op = ANYMUL_OP_ROPE, .rope = {.mode = mode, .x = heads, .y = heads}},
        .fill = fill_angles};
    anymul_rope_desc *rope = &node_case.node.rope;
    rope->positions = (anymul_tensor_view){.type = ANYMUL_I32,
                                           .sizes = {token_count, has_sections(rope) ? 4 : 1}};
    if (has_sections(rope)) {
        const uint32_t sections[] = {1 + head_size / 8, head_size / 10, head_size / 16,
                                     head_size / 32};
        memcpy(rope->sections, sections, sizeof sections);
    }
    return node_case;
}

static void add_factors(struct node_case *node_case) {
    node_case->node.rope.frequency_factors.sizes[0] = node_case->node.rope.x.sizes[0] / 2;
}

static void add_yarn(struct node_case *node_case, float frequency_scale, uint32_t context) {
    node_case->node.rope.frequency_scale = frequency_scale;
    node_case->node.rope.extrapolation_factor = 1;
    node_case->node.rope.original_context = context;
}

static void add_shapes(struct case_list *list) {
    const uint32_t tile = anymul_get_operation(ANYMUL_OP_ROPE)->tile_size;
    const uint32_t head_sizes[] = {2, 6, 8, 80, 128, tile, tile + 8, 2 * tile + 2};
    for (anymul_rope_mode mode = 0; mode <= ANYMUL_ROPE_VISION; mode++) {
        for (size_t i = 0; i < COUNT_OF(head_sizes); i++) {
            const struct node_case node_case =
                make_case(mode, head_sizes[i], head_sizes[i] == 128 ? 17 : 5, 3);
            anymul_add_to_group(list, "rope", &node_case);
        }
    }
}

static void add_layouts(struct case_list *list) {
    static const struct operand_layout layouts[] = {
        {.padding = 4, .permuted = true}, {.offset = 1, .padding = 1}, {.transposed = true}};
    for (uint32_t i = 0; i < 2 * COUNT_OF(layouts); i++) {
        struct node_case node_case = make_case(ANYMUL_ROPE_SECTIONS, 24, 3, 4);
        add_factors(&node_case);
        node_case.node.rope.x.type = i % 2 ? ANYMUL_F16 : ANYMUL_F32;
        node_case.node.rope.y.type = i % 3 ? ANYMUL_F16 : ANYMUL_F32;
        for (uint32_t operand = Y; operand <= FACTORS; operand++) {
            node_case.layouts[operand] = layouts[(i / 2 + operand) % COUNT_OF(layouts)];
        }
        anymul_add_node_case(list, (struct check_case){.group = "rope", .operand_location = i % 2},
                             &node_case);
    }
}

/* The contexts put YaRN's ramp before, inside and after the pairs. */
static void add_frequencies(struct case_list *list) {
    static const uint32_t contexts[] = {0, 100, 4096, UINT32_MAX};
    static const float scales[] = {0.025F, 1.4245F, MAX_FREQUENCY_SCALE};
    static const float bases[] = {1.0001F, 100, 5e5F, 1e9F};
    for (uint32_t i = 0; i < COUNT_OF(contexts) * COUNT_OF(scales); i++) {
        struct node_case node_case = make_case(ANYMUL_ROPE_NEOX, 64, 1, 8);
        add_yarn(&node_case, scales[i % COUNT_OF(scales)], contexts[i % COUNT_OF(contexts)]);
        node_case.node.rope.frequency_base = bases[i / COUNT_OF(scales)];
        node_case.node.rope.attention_factor = i % 2 ? 1.4245F : 0;
        node_case.magnitude = i % 5 == 1 ? 1e30 : i % 5 == 2 ? 1e-30 : 1;
        anymul_add_to_group(list, "rope", &node_case);
    }
}

static void add_limits(struct case_list *list) {
    static const struct limits limits[] = {
        {.max_binding_bytes = 1024}, {.max_workgroups = 2}, {.max_products = 500}};
    const struct node_case node_case = make_case(ANYMUL_ROPE_SECTIONS, 64, 5, 7);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        anymul_add_node_case(
            list, (struct check_case){.group = "rope", .limits = limits[i], .must_split = true},
            &node_case);
    }
}

/* In a fused QKV tensor, each token's heads of Q are followed by those of K and V. */
static void add_partial_views(struct case_list *list) {
    static const uint32_t rotated_counts[] = {20, 32, 78};
    for (uint32_t i = 0; i < 4 * COUNT_OF(rotated_counts); i++) {
        struct node_case node_case = make_case(i % 2, 80, 4, 3);
        const bool is_in_place = i / 2 % 2;
        node_case.node.rope.rotated_count = rotated_counts[i / 4];
        node_case.layouts[is_in_place ? Y : X] =
            (struct operand_layout){.offset = 80, .padding = 160};
        node_case.in_place_operand = is_in_place ? X : 0;
        node_case.node.rope.y.type = i / 4 == 2 ? ANYMUL_F16 : ANYMUL_F32;
        anymul_add_to_group(list, "hazard/partial-strided-or-in-place-rope", &node_case);
    }
}

static void add_large_positions(struct case_list *list) {
    for (uint32_t i = 0; i < 4; i++) {
        struct node_case node_case = make_case(ANYMUL_ROPE_NORMAL, 128, 1, 64);
        if (i % 2) {
            add_factors(&node_case);
        }
        if (i / 2) {
            add_yarn(&node_case, 1.0F / 40, 4096);
        }
        anymul_add_to_group(list, "hazard/rope-loses-precision", &node_case);
    }
}

void anymul_list_rope_cases(const struct planner *planner, struct case_list *list) {
    (void)planner;
    add_shapes(list);
    add_layouts(list);
    add_frequencies(list);
    add_limits(list);
    add_partial_views(list);
    add_large_positions(list);
    const struct node_case many_rows = make_case(ANYMUL_ROPE_NORMAL, 4, 35000, 1);
    anymul_add_to_group(list, "hazard/rope-at-long-context", &many_rows);
    const struct node_case many_workgroups = make_case(ANYMUL_ROPE_NORMAL, 4, 1, 12);
    anymul_add_node_case(
        list,
        (struct check_case){.group = "hazard/rope-at-long-context", .limits.max_workgroups = 5},
        &many_workgroups);
}

void anymul_add_random_rope_case(const struct planner *planner, uint64_t *random,
                                 struct case_list *list) {
    (void)planner;
    const anymul_rope_mode mode = draw_random_below(random, MODE_COUNT);
    const uint32_t pair_count = 1 + draw_random_below(random, 80);
    const uint32_t head_count = 1 + draw_random_below(random, 20);
    struct node_case node_case =
        make_case(mode, 2 * pair_count, head_count, 1 + draw_random_below(random, 9));
    anymul_rope_desc *rope = &node_case.node.rope;
    if (mode != ANYMUL_ROPE_VISION && draw_random_below(random, 2)) {
        rope->rotated_count = 2 + 2 * draw_random_below(random, pair_count);
    }
    if (draw_random_below(random, 2)) {
        add_factors(&node_case);
    }
    if (draw_random_below(random, 2)) {
        add_yarn(&node_case, (float)(1 / (1 + 63 * draw_random_fraction(random))), 8192);
        rope->extrapolation_factor = (float)draw_random_fraction(random);
    }
    rope->frequency_base = (float)(100 + 1e6 * draw_random_fraction(random));
    rope->x.type = draw_random_below(random, 2) ? ANYMUL_F16 : ANYMUL_F32;
    rope->y.type = draw_random_below(random, 2) ? ANYMUL_F16 : ANYMUL_F32;
    for (uint32_t operand = Y; operand <= FACTORS; operand++) {
        node_case.layouts[operand].offset = 2 * draw_random_below(random, 3);
        node_case.layouts[operand].padding = 2 * draw_random_below(random, 3);
        node_case.layouts[operand].permuted = draw_random_below(random, 2);
    }
    node_case.in_place_operand = draw_random_below(random, 3) ? 0 : X;
    anymul_add_node_case(
        list, (struct check_case){.operand_location = draw_random_below(random, 2)}, &node_case);
}
