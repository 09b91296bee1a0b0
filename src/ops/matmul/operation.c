/* Multiplication as a node of a graph. */
#include "ops/operation.h"

#include "core/error.h"
#include "ops/matmul/plan.h"
#include "ops/matmul/reference.h"

/* Past this n, every n is planned like one of the last few below it. */
enum { MAX_WARMED_N = 8192 };

static anymul_status validate_matmul(const anymul_node *node, struct access_list *accesses,
                                     anymul_error *error) {
    struct matmul_desc matmul;
    TRY(anymul_validate_matmul(&node->multiply, &matmul, error));
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        const struct operand *operand = &matmul.operands[slot];
        if (operand->format && buffer_is_given(operand->buffer)) {
            accesses->entries[accesses->count++] = (struct memory_access){
                .name = anymul_get_operand_name(slot),
                .buffer = operand->buffer,
                .range = anymul_get_operand_range(operand, &matmul.iteration_range),
                .is_read = slot != BINDING_Y || matmul.combine != ANYMUL_COMBINE_STORE,
                .is_written = slot == BINDING_Y,
            };
        }
    }
    return ANYMUL_OK;
}

static anymul_status plan_matmul(const struct planner *planner, const anymul_node *node,
                                 struct plan *plan, anymul_error *error) {
    struct matmul_desc matmul;
    TRY(anymul_validate_matmul(&node->multiply, &matmul, error));
    return anymul_plan_matmul(planner, &matmul, plan, error);
}

static bool get_warming_node(const anymul_node *node, uint32_t index, anymul_node *smaller) {
    *smaller = *node;
    smaller->multiply.n = index + 1;
    return index + 1 < node->multiply.n && index < MAX_WARMED_N;
}

struct sink_adapter {
    const struct reference_sink *sink;
    const anymul_view *y;
};

static void forward_element(void *context, const struct element *element) {
    const struct sink_adapter *adapter = context;
    adapter->sink->visit(adapter->sink->context, adapter->y->buffer, element->offset_bytes,
                         adapter->y->type, element->estimate);
}

static anymul_status compute_reference(const anymul_node *node, const struct reference_sink *sink,
                                       anymul_error *error) {
    struct sink_adapter adapter = {sink, &node->multiply.y};
    const struct reference reference = {
        .rounds_to_f16 = true, .visit = forward_element, .context = &adapter};
    return anymul_visit_reference(&node->multiply, &reference, error);
}

const struct operation anymul_matmul_operation = {
    .name = "multiply",
    .validate = validate_matmul,
    .plan = plan_matmul,
    .get_warming_node = get_warming_node,
    .reference = compute_reference,
};
