/* Norms of rows: one dispatch of norm.comp. */
#include "core/error.h"
#include "ops/norm/interface.h"
#include "ops/norm/reference.h"
#include "ops/row_dispatch.h"

#include <float.h>
#include <math.h>

enum { NORM_NAMES(DECLARE_NAME) };
_Static_assert((unsigned)KIND_LAYER == ANYMUL_NORM_LAYER && (unsigned)KIND_L2 == ANYMUL_NORM_L2,
               "KIND is an anymul_norm_kind");

struct norm_parameters {
    NORM_PARAMETERS(DECLARE_PARAMETER)
};

static const struct shader norm_shader = {ROW_SHADER(norm, sizeof(struct norm_parameters)),
                                          .written_slots = 1 << NORM_Y};

static anymul_status validate_norm(const anymul_node *node, struct access_list *accesses,
                                   anymul_error *error) {
    (void)accesses;
    const float epsilon = node->norm.epsilon;
    REQUIRE(error, epsilon >= 0 && isfinite(epsilon),
            "epsilon (%g) must be finite and not negative", epsilon);
    return ANYMUL_OK;
}

static anymul_status plan_slice(const struct capabilities *capabilities, const anymul_node *node,
                                const uint32_t origin[MAX_DIMENSIONS], struct plan *plan,
                                anymul_error *error) {
    (void)origin;
    const anymul_norm_desc *norm = &node->norm;
    const bool is_l2 = norm->kind == ANYMUL_NORM_L2;
    const double epsilon = is_l2 ? (double)norm->epsilon * norm->epsilon : norm->epsilon;
    const struct norm_parameters parameters = {
        .epsilon_scaled_down = (float)(epsilon * 0x1p-160),
        .epsilon = (float)fmin(epsilon, FLT_MAX),
        .epsilon_scaled_up = (float)fmin(epsilon * 0x1p160, FLT_MAX),
        .inverse_count = is_l2 ? 1 : (float)(1.0 / norm->x.sizes[0]),
    };
    const struct row_launch launch = {
        .shader = &norm_shader,
        .kind = norm->kind,
        .parameters = &parameters,
        .views = {&norm->y, &norm->x, &norm->weight, &norm->bias},
        .shape = &norm->y,
    };
    return anymul_append_row_dispatch(capabilities, &launch, plan, error);
}

static anymul_status plan_norm(const struct planner *planner, const anymul_node *node,
                               struct plan *plan, anymul_error *error) {
    return anymul_plan_in_slices(&planner->capabilities, node, 1, plan_slice, plan, error);
}

const struct operation anymul_norm_operation = {
    .name = "norm",
    .operands = {{NODE_FIELD(norm, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(norm, x), FLOAT_TYPES, OPERAND_SAME_SHAPE | OPERAND_IN_PLACE},
                 {NODE_FIELD(norm, weight), FLOAT_TYPES, OPERAND_BROADCAST | OPERAND_OPTIONAL},
                 {NODE_FIELD(norm, bias), FLOAT_TYPES, OPERAND_BROADCAST | OPERAND_OPTIONAL}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(norm, kind), ATTRIBUTE_ENUM,
                                         (const char *const[]){"rms", "layer", "l2", NULL}},
                                        {NODE_FIELD(norm, epsilon), ATTRIBUTE_FLOAT, NULL},
                                        {0}},
    .tile_size = MAX_TILE_SIZE,
    .validate = validate_norm,
    .plan = plan_norm,
    .get_warming_node = anymul_get_node_with_fewer_rows,
    .reference = anymul_compute_norm_reference,
};
