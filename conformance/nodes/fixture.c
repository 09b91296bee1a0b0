/* Lays out a node case's operands on the host, and fills them with random values. */
#include "conformance/nodes/node_case.h"

#include "conformance/case_builder.h"
#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>

/* Less than a binding's alignment, so that the bindings of neighbours overlap. */
enum { GUARD_BYTES = 32 };

void anymul_add_node_case(struct case_list *list, struct check_case test,
                          const struct node_case *node_case) {
    const uint32_t count = list->count;
    test.family = list->family_count++;
    anymul_append_case(list, test);
    struct node_case *copy = list->count > count ? malloc(sizeof *copy) : NULL;
    if (!copy) {
        list->out_of_memory = true;
        return;
    }
    *copy = *node_case;
    list->cases[count].node_case = copy;
}

/* Gives the view its strides and an offset past `end_bytes`, and returns where it ends. */
static uint64_t lay_out_view(const struct operand_layout *layout, uint64_t end_bytes,
                             anymul_tensor_view *view) {
    static const int orders[][MAX_DIMENSIONS] = {
        {0, 1, 2, 3}, {1, 0, 2, 3}, {0, 2, 1, 3}, {2, 1, 0, 3}};
    const int *order = orders[layout->transposed + 2 * layout->permuted];
    const anymul_type_info type = anymul_type_describe(view->type);
    uint64_t extent = type.block_bytes;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        const int dimension = order[i];
        const uint64_t count =
            max_u64(view->sizes[dimension] / (dimension ? 1 : type.block_values), 1);
        view->stride_bytes[dimension] = extent;
        extent = extent * count + (uint64_t)layout->padding * type.block_bytes;
    }
    view->offset_bytes = round_up(end_bytes + GUARD_BYTES, GUARD_BYTES) +
                         (uint64_t)layout->offset * type.block_bytes;
    return view->offset_bytes + extent;
}

/* Integer operands start as zeros. */
static void fill_view(const anymul_tensor_view *view, double magnitude, uint64_t *random) {
    const anymul_type_info type = anymul_type_describe(view->type);
    anymul_tensor_view blocks = *view;
    blocks.sizes[0] /= type.block_values;
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        const uint32_t element_index[] = {index[0] * type.block_values, index[1], index[2],
                                          index[3]};
        uint8_t *block =
            (uint8_t *)view->buffer.host + anymul_get_element_offset(view, element_index);
        if (type.multiplies) {
            anymul_sample_blocks(view->type, magnitude, random, block, type.block_values);
        } else {
            memset(block, 0, type.block_bytes);
        }
    } while (anymul_advance_index(&blocks, 0, index));
}

static bool is_present(const anymul_node *node, const struct operand_info *info) {
    return !(info->flags & OPERAND_OPTIONAL) || get_const_operand(node, info)->sizes[0];
}

anymul_status anymul_build_node_fixture(const struct check_case *test, struct node_fixture *fixture,
                                        anymul_error *error) {
    const struct node_case *node_case = test->node_case;
    const struct operand_info *operands = anymul_get_operation(node_case->node.op)->operands;
    *fixture = (struct node_fixture){.node = node_case->node};
    anymul_node *node = &fixture->node;
    uint64_t end_bytes = 0;
    for (uint32_t i = 0; operands[i].name; i++) {
        if (i > 0 && i == node_case->in_place_operand) {
            *get_operand(node, &operands[i]) = *get_operand(node, operands);
        } else if (is_present(node, &operands[i])) {
            end_bytes =
                lay_out_view(&node_case->layouts[i], end_bytes, get_operand(node, &operands[i]));
        }
    }
    fixture->size_bytes = (size_t)round_up(end_bytes + GUARD_BYTES, GUARD_BYTES);
    fixture->bytes = malloc(fixture->size_bytes);
    if (!fixture->bytes) {
        return OUT_OF_MEMORY(error);
    }
    anymul_write_guards(fixture->bytes, fixture->size_bytes);
    for (const struct operand_info *info = operands; info->name; info++) {
        if (is_present(node, info)) {
            get_operand(node, info)->buffer =
                anymul_host_buffer(fixture->bytes, fixture->size_bytes);
        }
    }
    TRY(anymul_validate_node(node, &(struct access_list){0}, error));

    uint64_t random = test->seed + test->number;
    for (uint32_t i = 0; operands[i].name; i++) {
        if (is_present(node, &operands[i]) && !(operands[i].flags & OPERAND_OUTPUT)) {
            fill_view(get_operand(node, &operands[i]),
                      i == 1 && node_case->magnitude != 0 ? node_case->magnitude : 1, &random);
        }
    }
    if (node_case->fill) {
        node_case->fill(node, &random);
    }
    return ANYMUL_OK;
}
