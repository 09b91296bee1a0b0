/* Row sums: one dispatch of sum_rows.comp. */
#include "core/error.h"
#include "ops/row_dispatch.h"
#include "ops/sum_rows/interface.h"
#include "ops/sum_rows/reference.h"

enum { SUM_ROWS_NAMES(DECLARE_NAME) };

static const struct shader sum_rows_shader = {
    ROW_SHADER(sum_rows, 0), .written_slots = 1 << SUM_ROWS_Y, .scalar_slots = 1 << SUM_ROWS_Y};

static anymul_status validate_sum_rows(const anymul_node *node, struct access_list *accesses,
                                       anymul_error *error) {
    (void)accesses;
    REQUIRE(error, node->sum_rows.y.sizes[0] == 1, "y.sizes[0] (%u) must be 1",
            node->sum_rows.y.sizes[0]);
    return ANYMUL_OK;
}

static anymul_status plan_slice(const struct capabilities *capabilities, const anymul_node *node,
                                const uint32_t origin[MAX_DIMENSIONS], struct plan *plan,
                                anymul_error *error) {
    (void)origin;
    const struct row_launch launch = {
        .shader = &sum_rows_shader,
        .views = {&node->sum_rows.y, &node->sum_rows.x},
        .shape = &node->sum_rows.x,
    };
    return anymul_append_row_dispatch(capabilities, &launch, plan, error);
}

static anymul_status plan_sum_rows(const struct planner *planner, const anymul_node *node,
                                   struct plan *plan, anymul_error *error) {
    return anymul_plan_in_slices(&planner->capabilities, node, 1, plan_slice, plan, error);
}

const struct operation anymul_sum_rows_operation = {
    .name = "sum_rows",
    .operands = {{NODE_FIELD(sum_rows, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(sum_rows, x), FLOAT_TYPES, OPERAND_SAME_ROWS}},
    .tile_size = MAX_TILE_SIZE,
    .validate = validate_sum_rows,
    .plan = plan_sum_rows,
    .get_warming_node = anymul_get_node_with_fewer_rows,
    .reference = anymul_compute_sum_rows_reference,
};
