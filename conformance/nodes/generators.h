/* Values, shapes and layouts for the cases of row shaders. */
#ifndef ANYMUL_CONFORMANCE_NODES_GENERATORS_H
#define ANYMUL_CONFORMANCE_NODES_GENERATORS_H

#include "conformance/nodes/node_case.h"
#include "conformance/samples.h"

typedef double element_generator(const uint32_t index[MAX_DIMENSIONS], uint64_t *random);

static inline const anymul_tensor_view *get_first_input(const anymul_node *node) {
    return get_const_operand(node, &anymul_get_operation(node->op)->operands[1]);
}

/* Overwrites each element of a host view, unless the view is absent. */
void anymul_generate_elements(const anymul_tensor_view *view, element_generator *generate,
                              uint64_t *random);

/* Gives every operand that follows the output's shape, optional or not, these sizes. The output of
 * a reduction has rows of one element. */
struct node_case anymul_make_shaped_case(anymul_node node, const uint32_t sizes[MAX_DIMENSIONS]);
struct node_case anymul_make_node_case(anymul_node node, uint32_t row_size, uint32_t row_count);

/* Adds a case with no limits, whose inputs and outputs are in two buffers. */
void anymul_add_to_group(struct case_list *list, const char *group,
                         const struct node_case *node_case);

/* Draws the output's sizes; the types and layouts of the operands that follow its shape; which of
 * those broadcast, are absent or are in place; and the returned operand_location and limits. */
struct check_case anymul_randomize_node_case(struct node_case *node_case, uint64_t *random);

#endif
