#include "conformance/nodes/generators.h"

#include "ops/host_floats.h"

void anymul_generate_elements(const anymul_tensor_view *view, element_generator *generate,
                              uint64_t *random) {
    uint32_t index[MAX_DIMENSIONS] = {0};
    for (bool has_more = view->buffer.host; has_more;
         has_more = anymul_advance_index(view, 0, index)) {
        anymul_store_float(view->type, generate(index, random),
                           (uint8_t *)view->buffer.host + anymul_get_element_offset(view, index));
    }
}

struct node_case anymul_make_shaped_case(anymul_node node, const uint32_t sizes[MAX_DIMENSIONS]) {
    const struct operand_info *operands = anymul_get_operation(node.op)->operands;
    anymul_tensor_view *output = get_operand(&node, operands);
    memcpy(output->sizes, sizes, sizeof output->sizes);
    output->type = operands->types & TYPE_BIT(ANYMUL_F32) ? ANYMUL_F32 : ANYMUL_I32;
    for (const struct operand_info *info = operands + 1; info->name; info++) {
        if (follows_output(info, 1)) {
            memcpy(get_operand(&node, info)->sizes, sizes, sizeof output->sizes);
        }
        if (info->flags & OPERAND_SAME_ROWS) {
            output->sizes[0] = 1;
        }
    }
    return (struct node_case){.node = node};
}

struct node_case anymul_make_node_case(anymul_node node, uint32_t row_size, uint32_t row_count) {
    return anymul_make_shaped_case(node, (const uint32_t[]){row_size, row_count, 1, 1});
}

void anymul_add_to_group(struct case_list *list, const char *group,
                         const struct node_case *node_case) {
    anymul_add_node_case(list, (struct check_case){.group = group}, node_case);
}

static uint32_t draw_divisor(uint32_t size, uint64_t *random) {
    uint32_t divisor = 1 + draw_random_below(random, size);
    while (size % divisor) {
        divisor--;
    }
    return divisor;
}

static struct operand_layout draw_layout(uint64_t *random) {
    struct operand_layout layout = {0};
    if (draw_random_below(random, 2)) {
        layout.transposed = draw_random_below(random, 4) == 0;
        layout.permuted = draw_random_below(random, 2);
        layout.offset = draw_random_below(random, 5);
        layout.padding = draw_random_below(random, 5);
    }
    return layout;
}

static void draw_sizes(uint32_t sizes[MAX_DIMENSIONS], uint64_t *random) {
    const bool has_long_rows = draw_random_below(random, 4) == 0;
    sizes[0] = 1 + draw_random_below(random, has_long_rows ? 5000 : 80);
    sizes[0] *= draw_random_below(random, 2) ? 4 : 1;
    for (int i = 1; i < MAX_DIMENSIONS; i++) {
        sizes[i] = 1 + draw_random_below(random, has_long_rows ? 2 : 6);
    }
}

static void randomize_operand(struct node_case *node_case, uint32_t operand, uint64_t *random) {
    const struct operand_info *info = &anymul_get_operation(node_case->node.op)->operands[operand];
    anymul_tensor_view *view = get_operand(&node_case->node, info);
    if (info->flags & OPERAND_BROADCAST && draw_random_below(random, 2)) {
        for (int i = 0; i < MAX_DIMENSIONS; i++) {
            view->sizes[i] = draw_divisor(view->sizes[i], random);
        }
    }
    if (info->types & TYPE_BIT(ANYMUL_F16) && draw_random_below(random, 3) == 0) {
        view->type = ANYMUL_F16;
    }
    node_case->layouts[operand] = draw_layout(random);
    if (info->flags & OPERAND_IN_PLACE && draw_random_below(random, 4) == 0) {
        node_case->in_place_operand = operand;
    }
    if (info->flags & OPERAND_OPTIONAL && draw_random_below(random, 2)) {
        *view = (anymul_tensor_view){0};
    }
}

struct check_case anymul_randomize_node_case(struct node_case *node_case, uint64_t *random) {
    uint32_t sizes[MAX_DIMENSIONS];
    draw_sizes(sizes, random);
    node_case->node = anymul_make_shaped_case(node_case->node, sizes).node;
    for (uint32_t i = 0; anymul_get_operation(node_case->node.op)->operands[i].name; i++) {
        randomize_operand(node_case, i, random);
    }
    struct check_case test = {.operand_location =
                                  draw_random_below(random, 2) ? IN_ONE_BUFFER : IN_TWO_BUFFERS};
    test.limits.max_workgroups = draw_random_below(random, 4) ? 0 : 5;
    return test;
}
