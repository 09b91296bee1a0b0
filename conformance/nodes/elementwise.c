/* Unary, binary and GLU cases, beyond those that edges.c derives. */
#include "conformance/nodes/generators.h"
#include "conformance/nodes/suite.h"
#include "core/arithmetic.h"

#include <float.h>
#include <math.h>

enum { UNARY_COUNT = ANYMUL_UNARY_HARD_SWISH + 1, GLU_COUNT = ANYMUL_GLU_SWIGLU_OAI + 1 };

static anymul_node make_unary(uint32_t kind) {
    return (anymul_node){ANYMUL_OP_UNARY, .unary = {kind, .alpha = -0.375F, .beta = 2.5F}};
}

static anymul_node make_binary(uint32_t kind) {
    return (anymul_node){ANYMUL_OP_BINARY, .binary.kind = kind};
}

static anymul_node make_glu(uint32_t kind) {
    return (anymul_node){ANYMUL_OP_GLU, .glu = {kind, .alpha = 1.702F, .limit = 7}};
}

/* Row 0 covers every normal exponent, and the others the ranges where the functions curve. */
static double generate_any_scale(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    static const double ranges[] = {2.5, 16, 110};
    const double sign = draw_random_below(random, 2) ? 1 : -1;
    return sign * (index[1]
                       ? ranges[(index[1] - 1) % COUNT_OF(ranges)] * draw_random_fraction(random)
                       : ldexp(1 + draw_random_fraction(random), (int)(index[0] % 254) - 126));
}

/* Where a formula changes, or where a naive one overflows. */
// NOLINTNEXTLINE(readability-non-const-parameter): an element_generator
static double generate_boundary(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    static const double magnitudes[] = {0,  FLT_MIN, 0.25, 0.5, 0.78, 1,   2,    3,
                                        10, 16,      21,   45,  88,   104, 1e13, FLT_MAX};
    const uint32_t i = index[0] + index[1];
    (void)random;
    return (i % 2 ? -1 : 1) * magnitudes[i / 2 % COUNT_OF(magnitudes)];
}

// NOLINTNEXTLINE(readability-non-const-parameter): an element_generator
static double generate_mask(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    (void)random;
    return index[0] > index[1] ? -INFINITY : 0;
}

static double generate_small_weight(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    return index[1] ? ldexp(1 + draw_random_fraction(random), -3 * (int)index[1] - 18) : 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): an element_generator
static double generate_clamped_sum(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    (void)index;
    (void)random;
    return 0x1p-14;
}

static void fill_any_scale(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(get_first_input(node), generate_any_scale, random);
    if (node->op == ANYMUL_OP_BINARY) {
        anymul_generate_elements(&node->binary.b, generate_any_scale, random);
    }
}

static void fill_boundaries(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(get_first_input(node), generate_boundary, random);
}

static void fill_mask(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(&node->binary.b, generate_mask, random);
}

static void fill_clamped_sums(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(&node->binary.a, generate_small_weight, random);
    anymul_generate_elements(&node->binary.b, generate_clamped_sum, random);
}

static void add_operators(struct case_list *list, const char *group,
                          void (*fill)(const anymul_node *node, uint64_t *random)) {
    for (uint32_t i = 0; i < UNARY_COUNT + GLU_COUNT + ANYMUL_BINARY_DIVIDE + 1; i++) {
        const anymul_node node = i < UNARY_COUNT ? make_unary(i)
                                 : i < UNARY_COUNT + GLU_COUNT
                                     ? make_glu(i - UNARY_COUNT)
                                     : make_binary(i - UNARY_COUNT - GLU_COUNT);
        struct node_case node_case = anymul_make_node_case(node, 1016, 4);
        node_case.fill = fill;
        anymul_add_to_group(list, group, &node_case);
    }
}

/* The sizes of y, and then of b: each way in which dimensions collapse or do not. */
static void add_shapes(struct case_list *list) {
    static const uint32_t shapes[][2][MAX_DIMENSIONS] = {
        {{1, 1, 1, 1}, {1, 1, 1, 1}},         {{4100, 33, 1, 1}, {4100, 33, 1, 1}},
        {{1028, 130, 1, 1}, {1028, 1, 1, 1}}, {{1, 8, 5, 1}, {1, 1, 5, 1}},
        {{1, 1, 1, 12}, {1, 1, 1, 3}},        {{2052, 8, 3, 1}, {1, 8, 3, 1}},
        {{12, 1, 5, 2}, {12, 1, 5, 1}},       {{12, 3, 5, 2}, {12, 3, 1, 1}},
        {{2052, 3, 2, 2}, {4, 1, 1, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct node_case node_case = {.node = make_binary(ANYMUL_BINARY_SUBTRACT)};
        anymul_binary_desc *binary = &node_case.node.binary;
        memcpy(binary->y.sizes, shapes[i][0], sizeof binary->y.sizes);
        memcpy(binary->b.sizes, shapes[i][1], sizeof binary->b.sizes);
        binary->a = binary->y;
        anymul_add_to_group(list, "elementwise", &node_case);
    }
    struct node_case node_case = anymul_make_node_case(make_binary(ANYMUL_BINARY_ADD), 8, 8);
    node_case.fill = fill_mask;
    anymul_add_to_group(list, "elementwise", &node_case);

    node_case = anymul_make_node_case(make_glu(ANYMUL_GLU_SWIGLU), 5004, 1);
    anymul_add_node_case(list,
                         (struct check_case){.group = "elementwise",
                                             .limits.max_binding_bytes = 8192,
                                             .must_split = true},
                         &node_case);
}

/* The unfused steps of a router whose scores, and so their sum, underflow. */
static void add_router_weights(struct case_list *list) {
    const char *group = "hazard/router-weights-underflow";
    struct node_case node_case = anymul_make_node_case(make_unary(ANYMUL_UNARY_SIGMOID), 128, 4);
    node_case.magnitude = 100;
    anymul_add_to_group(list, group, &node_case);

    const anymul_node clamp = {ANYMUL_OP_UNARY,
                               .unary = {ANYMUL_UNARY_CLAMP, .alpha = 0x1p-14F, .beta = INFINITY}};
    node_case = anymul_make_node_case(clamp, 1, 32);
    node_case.fill = fill_boundaries;
    anymul_add_to_group(list, group, &node_case);

    node_case = anymul_make_node_case(make_binary(ANYMUL_BINARY_DIVIDE), 8, 32);
    node_case.node.binary.b.sizes[0] = 1;
    node_case.fill = fill_clamped_sums;
    anymul_add_to_group(list, group, &node_case);
}

void anymul_list_elementwise_cases(const struct planner *planner, struct case_list *list) {
    (void)planner;
    add_operators(list, "elementwise", fill_any_scale);
    add_shapes(list);
    add_operators(list, "hazard/tanh-overflows", fill_boundaries);
    add_router_weights(list);
}

void anymul_add_random_elementwise_case(const struct planner *planner, uint64_t *random,
                                        struct case_list *list) {
    (void)planner;
    const uint32_t op = draw_random_below(random, 3);
    struct node_case node_case = {
        .node = op == 0   ? make_unary(draw_random_below(random, UNARY_COUNT))
                : op == 1 ? make_binary(draw_random_below(random, ANYMUL_BINARY_DIVIDE + 1))
                          : make_glu(draw_random_below(random, GLU_COUNT))};
    node_case.magnitude = ldexp(1, (int)draw_random_below(random, 12) - 6);
    const struct check_case test = anymul_randomize_node_case(&node_case, random);
    anymul_add_node_case(list, test, &node_case);
}
