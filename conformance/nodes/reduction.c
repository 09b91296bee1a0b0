/* Norm, softmax, row sum and top-k cases, beyond those that edges.c derives. */
#include "conformance/nodes/generators.h"
#include "conformance/nodes/suite.h"
#include "core/arithmetic.h"

#include <float.h>
#include <math.h>

enum { NORM_KIND_COUNT = ANYMUL_NORM_L2 + 1, VOCABULARY_SIZE = 152000 };

static double draw_signed(uint64_t *random) {
    return 2 * draw_random_fraction(random) - 1;
}

/* ---- Norms and sums ------------------------------------------------------------------------- */

/* From row to row, the scale grows from 2^-110 to the largest f32. */
static double generate_any_scale(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    return FLT_MAX * ldexp(draw_signed(random), -7 * (int)(index[1] % 35));
}

static double generate_norm_hazard(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    switch (index[1] % 8) {
    case 0: return 0;
    case 1: return 1e4 + sqrt(3) * draw_signed(random);
    case 2: return 0.1;
    case 3: return -FLT_MAX;
    case 4: return 1e-6 * draw_signed(random); /* its square is near epsilon */
    case 5: return index[0] ? draw_signed(random) : 1e6;
    case 6: return index[0] % 2 ? 1e15 : 1e-18;
    default: return 3e38 + 1e32 * draw_signed(random);
    }
}

static void fill_any_scale(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(get_first_input(node), generate_any_scale, random);
}

static void fill_norm_hazards(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(get_first_input(node), generate_norm_hazard, random);
}

static struct node_case make_norm(uint32_t kind, float epsilon, uint32_t size, uint32_t row_count) {
    struct node_case node_case = anymul_make_node_case(
        (anymul_node){ANYMUL_OP_NORM, .norm = {kind, .epsilon = epsilon}}, size, row_count);
    node_case.node.norm.weight = node_case.node.norm.bias = (anymul_tensor_view){0};
    return node_case;
}

static void add_norms(struct case_list *list) {
    static const float epsilons[] = {0, 1e-12F, 1e-30F, 1e30F};
    for (uint32_t i = 0; i < NORM_KIND_COUNT * COUNT_OF(epsilons); i++) {
        const uint32_t kind = i / COUNT_OF(epsilons);
        const float epsilon = epsilons[i % COUNT_OF(epsilons)];
        struct node_case node_case = make_norm(kind, epsilon, 100, 35);
        node_case.fill = fill_any_scale;
        anymul_add_to_group(list, "hazard/norms", &node_case);
        node_case = make_norm(kind, epsilon,
                              i % 2                       ? 1000
                              : kind == ANYMUL_NORM_LAYER ? 4099
                                                          : 1019,
                              8);
        node_case.fill = fill_norm_hazards;
        anymul_add_to_group(list, "hazard/norms", &node_case);
    }
}

/* A layer norm reduces twice through the same shared memory. Each size is a depth of the tree, and
 * the rows differ so much that another row's partial sum would show. */
static void add_consecutive_reductions(struct case_list *list) {
    for (uint32_t size = 16; size <= 4096; size *= 2) {
        struct node_case node_case = make_norm(ANYMUL_NORM_LAYER, 1e-5F, size, 17);
        node_case.fill = fill_norm_hazards;
        anymul_add_to_group(list, "hazard/workgroup-reductions-race", &node_case);
    }
}

static void add_sums(struct case_list *list) {
    struct node_case node_case =
        anymul_make_node_case((anymul_node){.op = ANYMUL_OP_SUM_ROWS}, 8, 35 * 8);
    node_case.fill = fill_any_scale;
    anymul_add_to_group(list, "reduction", &node_case);
    node_case = anymul_make_node_case(node_case.node, 20000, 8);
    node_case.fill = fill_norm_hazards;
    anymul_add_to_group(list, "reduction", &node_case);
}

/* ---- Softmax -------------------------------------------------------------------------------- */

/* Row 0 is fully masked, row 1 except for one element, and the others in a pattern. */
static bool is_masked(const uint32_t index[MAX_DIMENSIONS]) {
    return index[1] == 0 || (index[1] == 1 ? index[0] != 8 : index[0] / 3 % index[1] == 0);
}

static double generate_mask(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    return is_masked(index) ? -INFINITY : -8 * draw_random_fraction(random);
}

static double generate_masked_logit(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    static const double unused_values[] = {NAN, INFINITY, 6e4, -INFINITY};
    return is_masked(index) ? unused_values[index[0] % COUNT_OF(unused_values)]
                            : 20 * draw_signed(random);
}

static double generate_sink(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    return index[0] % 4 == 1 ? -INFINITY : index[0] % 4 == 2 ? 200 : 8 * draw_signed(random);
}

static void fill_masked_rows(const anymul_node *node, uint64_t *random) {
    const anymul_softmax_desc *softmax = &node->softmax;
    anymul_generate_elements(
        &softmax->x, softmax->mask.buffer.host ? generate_masked_logit : generate_mask, random);
    anymul_generate_elements(&softmax->mask, generate_mask, random);
    anymul_generate_elements(&softmax->sinks, generate_sink, random);
}

/* With a mask for all heads, and sinks. */
static struct node_case make_softmax(uint32_t size, uint32_t row_count, uint32_t head_count) {
    struct node_case node_case = anymul_make_shaped_case(
        (anymul_node){ANYMUL_OP_SOFTMAX, .softmax = {.scale = 0.3F, .max_bias = 8}},
        (const uint32_t[]){size, row_count, head_count, 1});
    node_case.node.softmax.mask.sizes[2] = 1;
    node_case.node.softmax.sinks.sizes[0] = head_count;
    return node_case;
}

static void add_softmaxes(struct case_list *list) {
    struct node_case node_case = make_softmax(64, 3, 12);
    anymul_add_to_group(list, "reduction", &node_case);
    struct check_case split = {
        .group = "reduction", .limits.max_binding_bytes = 2048, .must_split = true};
    anymul_add_node_case(list, split, &node_case);
    node_case = make_softmax(16388, 2, 3);
    node_case.in_place_operand = 1;
    split.limits.max_binding_bytes = 1 << 17;
    anymul_add_node_case(list, split, &node_case);

    static const uint32_t sizes[] = {VOCABULARY_SIZE, 540001}; /* the second has 132 tiles */
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        node_case = anymul_make_node_case((anymul_node){.op = ANYMUL_OP_SOFTMAX}, sizes[i], 1);
        node_case.node.softmax.mask = (anymul_tensor_view){0};
        node_case.magnitude = 10;
        anymul_add_to_group(list, "reduction", &node_case);
    }
    node_case = anymul_make_node_case(node_case.node, 68, 35);
    node_case.node.softmax.mask = (anymul_tensor_view){0};
    node_case.fill = fill_any_scale;
    anymul_add_to_group(list, "reduction", &node_case);
    node_case.node.softmax.scale = -0.7F;
    anymul_add_to_group(list, "reduction", &node_case);
}

/* With NaN around the mask, 3 queries by 113 keys also show a read out of its bounds. */
static void add_masked_rows(struct case_list *list) {
    static const uint32_t sizes[] = {113, 256, 16400};
    for (uint32_t i = 0; i <= 6; i++) { /* three forms of each size, but one of the last */
        struct node_case node_case = make_softmax(sizes[i / 3], 3, i / 3 == 2 ? 2 : 5);
        anymul_softmax_desc *softmax = &node_case.node.softmax;
        if (i % 3 == 0) {
            softmax->mask.type = ANYMUL_F16;
            softmax->sinks = (anymul_tensor_view){0};
        } else if (i % 3 == 1) {
            softmax->mask = (anymul_tensor_view){0}; /* x holds the -infinity */
        }
        node_case.fill = fill_masked_rows;
        anymul_add_to_group(list, "hazard/fully-masked-row", &node_case);
    }
}

/* ---- Top-k ---------------------------------------------------------------------------------- */

/* Row 0 is all NaN, row 1 is constant, and the others draw from a few values. */
static double generate_tie(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    static const double values[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1, -1, 1e-7, 1e-40};
    return index[1] == 0   ? NAN
           : index[1] == 1 ? 3
                           : values[draw_random_below(random, COUNT_OF(values))];
}

static void fill_ties(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(&node->top_k.x, generate_tie, random);
}

static struct node_case make_top_k(uint32_t size, uint32_t k, uint32_t row_count) {
    struct node_case node_case =
        anymul_make_node_case((anymul_node){.op = ANYMUL_OP_TOP_K}, size, row_count);
    node_case.node.top_k.y.sizes[0] = k;
    return node_case;
}

/* Row size, k and row count: each sequence of passes, with whole and partial last tiles. */
static void add_top_ks(struct case_list *list) {
    static const uint32_t shapes[][3] = {
        {2, 2, 300},
        {5, 3, 70},
        {128, 8, 11},
        {128, 128, 3},
        {1023, 1023, 2},
        {1024, 513, 2},
        {1025, 2, 2},
        {1025, 1025, 2},
        {3000, 400, 3},
        {5003, 1000, 2},
        {9000, 1500, 2},
        {8192, 8192, 1},
        {VOCABULARY_SIZE, 1, 2},
        {VOCABULARY_SIZE, 40, 1},
        {33001, 33001, 1},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct node_case node_case = make_top_k(shapes[i][0], shapes[i][1], shapes[i][2]);
        node_case.node.top_k.ascending = i % 2;
        anymul_add_to_group(list, "reduction", &node_case);
    }
    const struct node_case node_case = make_top_k(2100, 2100, 5);
    anymul_add_node_case(list,
                         (struct check_case){.group = "reduction",
                                             .limits.max_binding_bytes = 80000,
                                             .must_split = true},
                         &node_case);
}

static void add_ties(struct case_list *list) {
    static const uint32_t shapes[][2] = {{7, 1},   {5000, 1},  {60, 8},
                                         {61, 61}, {2500, 40}, {2500, 2500}};
    for (size_t i = 0; i < 3 * COUNT_OF(shapes); i++) {
        struct node_case node_case = make_top_k(shapes[i / 3][0], shapes[i / 3][1], 4);
        node_case.node.top_k.ascending = i % 3 == 1;
        node_case.node.top_k.x.type = i % 3 == 2 ? ANYMUL_F16 : ANYMUL_F32;
        node_case.fill = fill_ties;
        anymul_add_to_group(list, "hazard/top-k-ties-and-nan", &node_case);
    }
}

/* ---- All ------------------------------------------------------------------------------------ */

static const anymul_op row_operations[] = {ANYMUL_OP_NORM, ANYMUL_OP_SOFTMAX, ANYMUL_OP_SUM_ROWS,
                                           ANYMUL_OP_TOP_K, ANYMUL_OP_BINARY};

/* Short rows share a workgroup, so the grid's limit is lowered for them to exceed it. */
static void add_many_rows(struct case_list *list) {
    for (size_t i = 0; i < COUNT_OF(row_operations); i++) {
        struct node_case node_case =
            anymul_make_node_case((anymul_node){.op = row_operations[i]}, 3, 70000);
        node_case.layouts[1].padding = 1;
        anymul_add_node_case(
            list,
            (struct check_case){.group = "hazard/over-65535-rows", .limits.max_workgroups = 100},
            &node_case);
    }
}

void anymul_list_reduction_cases(const struct planner *planner, struct case_list *list) {
    (void)planner;
    add_sums(list);
    add_softmaxes(list);
    add_top_ks(list);
    add_norms(list);
    add_consecutive_reductions(list);
    add_masked_rows(list);
    add_ties(list);
    add_many_rows(list);
}

void anymul_add_random_reduction_case(const struct planner *planner, uint64_t *random,
                                      struct case_list *list) {
    (void)planner;
    struct node_case node_case = {.node.op = row_operations[draw_random_below(random, 4)]};
    node_case.magnitude = ldexp(1, (int)draw_random_below(random, 12) - 6);
    const struct check_case test = anymul_randomize_node_case(&node_case, random);
    anymul_node *node = &node_case.node;
    if (node->op == ANYMUL_OP_NORM) {
        node->norm.kind = draw_random_below(random, NORM_KIND_COUNT);
        node->norm.epsilon = draw_random_below(random, 2) ? 1e-5F : 0;
    } else if (node->op == ANYMUL_OP_SOFTMAX) {
        node->softmax.scale = draw_random_below(random, 2) ? (float)draw_signed(random) : 0;
        node->softmax.max_bias = draw_random_below(random, 2) ? 8 : 0;
        node->softmax.sinks.sizes[0] = draw_random_below(random, 2) ? node->softmax.y.sizes[2] : 0;
    } else if (node->op == ANYMUL_OP_TOP_K) {
        const uint32_t max_k = draw_random_below(random, 2) ? 64 : UINT32_MAX;
        node->top_k.y.sizes[0] =
            1 + draw_random_below(random, (uint32_t)min_u64(node->top_k.x.sizes[0], max_k));
        node->top_k.ascending = draw_random_below(random, 2);
    }
    anymul_add_node_case(list, test, &node_case);
}
