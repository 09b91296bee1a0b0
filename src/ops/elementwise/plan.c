/* Unary, binary and GLU nodes: one dispatch of elementwise.comp. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/elementwise/interface.h"
#include "ops/elementwise/reference.h"
#include "ops/row_dispatch.h"

#include <math.h>
#include <stdio.h>

enum { ELEMENTWISE_NAMES(DECLARE_NAME) OPERAND_COUNT = ELEMENTWISE_B + 1 };

/* A small tensor is spread over many invocations, for latency. For bandwidth, each invocation of a
 * large one has two loads in flight for each input. */
enum { THREADS = 128, MAX_SMALL_ELEMENTS = 1 << 17 };

struct elementwise_parameters {
    ELEMENTWISE_PARAMETERS(DECLARE_PARAMETER)
};

#define LIST_NAME(id, name, expression) [id] = #name,
static const char *const unary_names[] = {UNARY_OPERATORS(LIST_NAME) NULL};
static const char *const binary_names[] = {BINARY_OPERATORS(LIST_NAME) NULL};
static const char *const glu_names[] = {GLU_OPERATORS(LIST_NAME) NULL};

static void format_name(const struct variant *variant, char name[KERNEL_NAME_BYTES]) {
    const uint32_t kind = variant->constants[sizeof(struct portable_constants) / sizeof(uint32_t)];
    (void)snprintf(name, KERNEL_NAME_BYTES, "%s",
                   kind >= FIRST_GLU_OPERATOR      ? glu_names[kind - FIRST_GLU_OPERATOR]
                   : kind >= FIRST_BINARY_OPERATOR ? binary_names[kind - FIRST_BINARY_OPERATOR]
                                                   : unary_names[kind]);
}

static const struct shader elementwise_shader = {
    ROW_SHADER(elementwise, sizeof(struct elementwise_parameters)),
    .written_slots = 1 << ELEMENTWISE_Y, .format_name = format_name};

static anymul_status validate_unary(const anymul_node *node, struct access_list *accesses,
                                    anymul_error *error) {
    (void)accesses;
    const anymul_unary_desc *unary = &node->unary;
    REQUIRE(error, unary->kind != ANYMUL_UNARY_CLAMP || unary->alpha <= unary->beta,
            "alpha (%g) must not exceed beta (%g) for ANYMUL_UNARY_CLAMP", unary->alpha,
            unary->beta);
    return ANYMUL_OK;
}

static anymul_status validate_glu(const anymul_node *node, struct access_list *accesses,
                                  anymul_error *error) {
    (void)accesses;
    if (node->glu.kind == ANYMUL_GLU_SWIGLU_OAI) {
        REQUIRE(error, isfinite(node->glu.alpha), "alpha (%g) must be finite", node->glu.alpha);
        REQUIRE(error, node->glu.limit >= 0, "limit (%g) must not be negative", node->glu.limit);
    }
    return ANYMUL_OK;
}

/* ---- Collapsing dimensions ------------------------------------------------------------------ */

/* Whether one index can run over `dimension` and the next, in every view. views[0] is the output.
 */
static bool can_merge(const anymul_tensor_view *views, int view_count, int dimension) {
    const uint32_t *output_sizes = views[0].sizes + dimension;
    bool is_possible = (uint64_t)output_sizes[0] * output_sizes[1] <= INT32_MAX;
    for (int i = 0; i < view_count; i++) {
        const uint32_t *sizes = views[i].sizes + dimension;
        const uint64_t *strides = views[i].stride_bytes + dimension;
        const bool is_contiguous = sizes[0] == output_sizes[0] && sizes[1] == output_sizes[1] &&
                                   strides[1] == strides[0] * sizes[0];
        is_possible &= output_sizes[0] == 1 || output_sizes[1] == 1 || is_contiguous ||
                       (sizes[0] == 1 && sizes[1] == 1);
    }
    return is_possible;
}

static void merge_dimensions(anymul_tensor_view *view, int dimension) {
    if (view->sizes[dimension] == 1) {
        view->stride_bytes[dimension] = view->stride_bytes[dimension + 1];
    }
    view->sizes[dimension] *= view->sizes[dimension + 1];
    for (int i = dimension + 1; i + 1 < MAX_DIMENSIONS; i++) {
        view->sizes[i] = view->sizes[i + 1];
        view->stride_bytes[i] = view->stride_bytes[i + 1];
    }
    view->sizes[MAX_DIMENSIONS - 1] = 1;
}

/* Dense tensors become one row, which fills every tile but the last and needs no division. */
static void collapse_dimensions(anymul_tensor_view *views, int view_count) {
    int dimension = 0;
    for (int step = 1; step < MAX_DIMENSIONS; step++) {
        if (!can_merge(views, view_count, dimension)) {
            dimension++;
            continue;
        }
        for (int i = 0; i < view_count; i++) {
            merge_dimensions(&views[i], dimension);
        }
    }
}

/* ---- Planning ------------------------------------------------------------------------------- */

static anymul_status plan_slice(const struct capabilities *capabilities, const anymul_node *node,
                                const uint32_t origin[MAX_DIMENSIONS], struct plan *plan,
                                anymul_error *error) {
    (void)origin;
    const struct operand_info *operands = anymul_get_operation(node->op)->operands;
    anymul_tensor_view views[OPERAND_COUNT] = {0};
    int view_count = 0;
    for (; operands[view_count].name; view_count++) {
        views[view_count] = *get_const_operand(node, &operands[view_count]);
    }
    collapse_dimensions(views, view_count);

    const uint32_t tile_vectors =
        anymul_count_elements(&views[ELEMENTWISE_Y]) > MAX_SMALL_ELEMENTS ? 2 : 1;
    struct elementwise_parameters parameters = {0};
    struct row_launch launch = {
        .shader = &elementwise_shader,
        .parameters = &parameters,
        .views = {&views[ELEMENTWISE_Y], &views[ELEMENTWISE_A], &views[ELEMENTWISE_B]},
        .shape = &views[ELEMENTWISE_Y],
        .tile_vectors = tile_vectors,
        .threads = THREADS,
        .chunk_count = (uint32_t)divide_up(views[ELEMENTWISE_Y].sizes[0],
                                           UINT64_C(4) * THREADS * tile_vectors),
    };
    if (node->op == ANYMUL_OP_UNARY) {
        launch.kind = node->unary.kind;
        parameters = (struct elementwise_parameters){node->unary.alpha, node->unary.beta};
    } else if (node->op == ANYMUL_OP_BINARY) {
        launch.kind = FIRST_BINARY_OPERATOR + (uint32_t)node->binary.kind;
    } else {
        launch.kind = FIRST_GLU_OPERATOR + (uint32_t)node->glu.kind;
        parameters = (struct elementwise_parameters){node->glu.alpha, node->glu.limit};
    }
    return anymul_append_row_dispatch(capabilities, &launch, plan, error);
}

static anymul_status plan_elementwise(const struct planner *planner, const anymul_node *node,
                                      struct plan *plan, anymul_error *error) {
    return anymul_plan_in_slices(&planner->capabilities, node, 0, plan_slice, plan, error);
}

#define ELEMENTWISE_FIELDS                                                                         \
    .tile_size = 4 * THREADS, .plan = plan_elementwise,                                            \
    .get_warming_node = anymul_get_node_with_fewer_rows,                                           \
    .reference = anymul_compute_elementwise_reference

const struct operation anymul_unary_operation = {
    .name = "unary",
    .operands = {{NODE_FIELD(unary, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(unary, x), FLOAT_TYPES, OPERAND_SAME_SHAPE | OPERAND_IN_PLACE}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(unary, kind), ATTRIBUTE_ENUM, unary_names},
                                        {NODE_FIELD(unary, alpha), ATTRIBUTE_FLOAT, NULL},
                                        {NODE_FIELD(unary, beta), ATTRIBUTE_FLOAT, NULL},
                                        {0}},
    .validate = validate_unary,
    ELEMENTWISE_FIELDS,
};

const struct operation anymul_binary_operation = {
    .name = "binary",
    .operands = {{NODE_FIELD(binary, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(binary, a), FLOAT_TYPES, OPERAND_BROADCAST | OPERAND_IN_PLACE},
                 {NODE_FIELD(binary, b), FLOAT_TYPES, OPERAND_BROADCAST | OPERAND_IN_PLACE}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(binary, kind), ATTRIBUTE_ENUM, binary_names},
                                        {0}},
    ELEMENTWISE_FIELDS,
};

const struct operation anymul_glu_operation = {
    .name = "glu",
    .operands = {{NODE_FIELD(glu, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(glu, gate), FLOAT_TYPES, OPERAND_SAME_SHAPE | OPERAND_IN_PLACE},
                 {NODE_FIELD(glu, up), FLOAT_TYPES, OPERAND_SAME_SHAPE | OPERAND_IN_PLACE}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(glu, kind), ATTRIBUTE_ENUM, glu_names},
                                        {NODE_FIELD(glu, alpha), ATTRIBUTE_FLOAT, NULL},
                                        {NODE_FIELD(glu, limit), ATTRIBUTE_FLOAT, NULL},
                                        {0}},
    .validate = validate_glu,
    ELEMENTWISE_FIELDS,
};
