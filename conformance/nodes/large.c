/* The hazards of other operations at their true sizes, where the suite only lowers the limits. */
#include "conformance/nodes/suite.h"

#include "ops/host_floats.h"

/* With this padding, in F16 elements, so many rows span more than 2^31 bytes. */
enum { SPREAD_ROW_COUNT = 8400, SPREAD_PADDING = 1 << 17 };

// NOLINTNEXTLINE(readability-non-const-parameter): a node_case.fill
static void fill_spread_indices(const anymul_node *node, uint64_t *random) {
    (void)random;
    const anymul_tensor_view *indices = &node->set_rows.indices;
    for (uint32_t i = 0; i < indices->sizes[0]; i++) {
        const uint64_t offset = anymul_get_element_offset(indices, (uint32_t[MAX_DIMENSIONS]){i});
        anymul_store_float(indices->type, SPREAD_ROW_COUNT - 1 - 100.0 * i,
                           (uint8_t *)indices->buffer.host + offset);
    }
}

static void add_long_grid(struct case_list *list) {
    const anymul_tensor_view rows = {.sizes = {516, 140000, 1, 1}};
    const struct node_case node_case = {.node = {ANYMUL_OP_NORM, .norm = {.x = rows, .y = rows}}};
    anymul_add_node_case(list, (struct check_case){.group = "large/norm-workgroups"}, &node_case);
}

static void add_cache_write(struct case_list *list) {
    const anymul_set_rows_desc set_rows = {
        .x = {.sizes = {64, SPREAD_ROW_COUNT / 100, 1, 1}},
        .indices = {.type = ANYMUL_I64, .sizes = {SPREAD_ROW_COUNT / 100, 1, 1, 1}},
        .y = {.type = ANYMUL_F16, .sizes = {64, SPREAD_ROW_COUNT, 1, 1}},
    };
    const struct node_case node_case = {.node = {ANYMUL_OP_SET_ROWS, .set_rows = set_rows},
                                        .layouts[0].padding = SPREAD_PADDING,
                                        .fill = fill_spread_indices};
    anymul_add_node_case(list, (struct check_case){.group = "large/cache-write-offsets"},
                         &node_case);
}

static void add_attention(struct case_list *list) {
    const anymul_tensor_view queries = {.sizes = {64, 3, 4, 1}};
    const anymul_tensor_view cache = {.type = ANYMUL_F16, .sizes = {64, SPREAD_ROW_COUNT, 1, 1}};
    struct node_case node_case = {
        .node = {ANYMUL_OP_ATTENTION,
                 .attention = {.q = queries, .k = cache, .v = cache, .y = queries}}};
    const struct operand_info *operands = anymul_get_operation(ANYMUL_OP_ATTENTION)->operands;
    for (int i = 0; operands[i].name; i++) {
        node_case.layouts[i].padding =
            operands[i].offset == offsetof(anymul_node, attention.k) ? SPREAD_PADDING : 0;
    }
    anymul_add_node_case(list, (struct check_case){.group = "large/attention-offsets"}, &node_case);
}

void anymul_list_large_node_cases(struct case_list *list) {
    add_long_grid(list);
    add_cache_write(list);
    add_attention(list);
}
