/* Derives an operation's edge cases from its row of the table: its tile, its operands' types and
 * flags, and its attributes. */
#include "conformance/nodes/generators.h"

#include "core/arithmetic.h"

struct edge_builder {
    struct case_list *list;
    anymul_op op;
    const struct operation *operation;
};

static struct node_case make_base_case(const struct edge_builder *builder, uint32_t row_size) {
    return anymul_make_shaped_case((anymul_node){.op = builder->op},
                                   (const uint32_t[]){row_size, row_size < 1000 ? 6 : 1, 2, 3});
}

static void add_case(const struct edge_builder *builder, struct check_case test,
                     const struct node_case *node_case) {
    test.group = builder->operation->name;
    anymul_add_node_case(builder->list, test, node_case);
}

static void add_in_both_residences(const struct edge_builder *builder,
                                   const struct node_case *node_case) {
    add_case(builder, (struct check_case){.operand_location = IN_TWO_BUFFERS}, node_case);
    add_case(builder, (struct check_case){.operand_location = IN_ONE_BUFFER}, node_case);
}

static void add_row_sizes(const struct edge_builder *builder) {
    const uint32_t tile = builder->operation->tile_size;
    const uint32_t sizes[] = {1, 3, 4, 5, 68, tile - 1, tile, tile + 1, tile + 4, 3 * tile + 2};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct node_case node_case = make_base_case(builder, sizes[i]);
        add_case(builder, (struct check_case){0}, &node_case);
    }
}

static void add_layouts(const struct edge_builder *builder, uint32_t operand, anymul_type type) {
    static const struct operand_layout layouts[] = {
        {.padding = 4, .permuted = true}, {.offset = 1, .padding = 1}, {.transposed = true}};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        struct node_case node_case = make_base_case(builder, i == 1 ? 7 : 12);
        get_operand(&node_case.node, &builder->operation->operands[operand])->type = type;
        node_case.layouts[operand] = layouts[i];
        add_in_both_residences(builder, &node_case);
    }
}

static void add_broadcasts(const struct edge_builder *builder, const struct operand_info *info) {
    static const uint32_t shapes[][MAX_DIMENSIONS] = {
        {24, 1, 1, 1}, {1, 6, 1, 3}, {8, 2, 2, 1}, {3, 3, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct node_case node_case = make_base_case(builder, 24);
        memcpy(get_operand(&node_case.node, info)->sizes, shapes[i], sizeof shapes[i]);
        add_case(builder, (struct check_case){0}, &node_case);
        add_case(builder, (struct check_case){.limits.max_binding_bytes = 512, .must_split = true},
                 &node_case);
    }
}

static void add_in_place(const struct edge_builder *builder, uint32_t operand) {
    for (uint32_t i = 0; i < 4; i++) {
        struct node_case node_case =
            make_base_case(builder, i ? 68 : builder->operation->tile_size + 4);
        get_operand(&node_case.node, builder->operation->operands)->type =
            i % 2 ? ANYMUL_F16 : ANYMUL_F32;
        node_case.layouts[0].offset = i / 2;
        node_case.in_place_operand = operand;
        add_case(builder, (struct check_case){0}, &node_case);
    }
}

static void add_operand_cases(const struct edge_builder *builder, uint32_t operand) {
    const struct operand_info *info = &builder->operation->operands[operand];
    if (operand > 0 && !follows_output(info, 1)) {
        return;
    }
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        if (info->types & TYPE_BIT(type) && anymul_type_describe(type).block_values == 1) {
            add_layouts(builder, operand, type);
        }
    }
    if (info->flags & OPERAND_BROADCAST) {
        add_broadcasts(builder, info);
    }
    if (info->flags & OPERAND_IN_PLACE) {
        add_in_place(builder, operand);
    }
    if (info->flags & OPERAND_OPTIONAL) {
        struct node_case node_case = make_base_case(builder, 68);
        *get_operand(&node_case.node, info) = (anymul_tensor_view){0};
        add_case(builder, (struct check_case){0}, &node_case);
    }
}

/* Each enumerator, or two values of a float, with inputs across the range of f32. */
static void add_attribute_cases(const struct edge_builder *builder,
                                const struct attribute_info *info) {
    static const float floats[] = {0, 1e-5F};
    static const double magnitudes[] = {1e-30, 1, 1e30};
    const bool is_float = info->kind == ATTRIBUTE_FLOAT;
    for (uint32_t i = 0;
         is_float ? i < COUNT_OF(floats) : info->enumerators && info->enumerators[i]; i++) {
        for (size_t j = 0; j < COUNT_OF(magnitudes); j++) {
            struct node_case node_case = make_base_case(builder, 68);
            memcpy((char *)&node_case.node + info->offset, is_float ? (const void *)&floats[i] : &i,
                   sizeof i);
            node_case.magnitude = magnitudes[j];
            add_case(builder, (struct check_case){0}, &node_case);
        }
    }
}

static void add_limits(const struct edge_builder *builder) {
    const uint32_t tile = builder->operation->tile_size;
    const struct node_case node_case = anymul_make_shaped_case((anymul_node){.op = builder->op},
                                                               (const uint32_t[]){tile, 3, 2, 2});
    add_case(builder, (struct check_case){.limits.max_workgroups = 5}, &node_case);
    add_case(builder, (struct check_case){.limits.max_workgroups = 2, .must_split = true},
             &node_case);
    add_case(
        builder,
        (struct check_case){.limits.exclusive_buffers = true, .operand_location = IN_ONE_BUFFER},
        &node_case);
}

static bool has_uniform_shape(const struct operation *operation) {
    bool is_uniform = operation->operands[0].name;
    for (const struct operand_info *info = operation->operands + 1; is_uniform && info->name;
         info++) {
        is_uniform = follows_output(info, 1) || info->flags & OPERAND_OPTIONAL;
    }
    return is_uniform;
}

void anymul_list_node_edges(struct case_list *list) {
    for (anymul_op op = 0; anymul_get_operation(op); op++) {
        const struct edge_builder builder = {list, op, anymul_get_operation(op)};
        if (!has_uniform_shape(builder.operation)) {
            continue;
        }
        add_row_sizes(&builder);
        for (uint32_t operand = 0; builder.operation->operands[operand].name; operand++) {
            add_operand_cases(&builder, operand);
        }
        for (const struct attribute_info *info = builder.operation->attributes; info && info->name;
             info++) {
            add_attribute_cases(&builder, info);
        }
        add_limits(&builder);
    }
}
