/* get_rows and set_rows: copies between the indexed rows of a table and consecutive rows. */
#include "core/error.h"
#include "ops/copy/problem.h"
#include "ops/copy/reference.h"

/* Either operation. `indices` has the dimensions of `rows`, so its sizes[0] is 1. */
struct indexed_rows {
    bool is_gather;
    anymul_tensor_view table, rows, indices;
};

static struct indexed_rows get_indexed_rows(const anymul_node *node) {
    const bool is_gather = node->op == ANYMUL_OP_GET_ROWS;
    const anymul_tensor_view *indices =
        is_gather ? &node->get_rows.indices : &node->set_rows.indices;
    struct indexed_rows desc = {is_gather, is_gather ? node->get_rows.x : node->set_rows.y,
                                is_gather ? node->get_rows.y : node->set_rows.x, *indices};
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        const int source = (i + MAX_DIMENSIONS - 1) % MAX_DIMENSIONS;
        desc.indices.sizes[i] = indices->sizes[source];
        desc.indices.stride_bytes[i] = indices->stride_bytes[source];
    }
    return desc;
}

static anymul_status validate_indexed_rows(const anymul_node *node, struct access_list *accesses,
                                           anymul_error *error) {
    (void)accesses;
    const struct indexed_rows desc = get_indexed_rows(node);
    const char *table_name = desc.is_gather ? "x" : "y";
    const char *rows_name = desc.is_gather ? "y" : "x";
    REQUIRE(error, desc.table.sizes[1] <= INT32_MAX, "%s.sizes[1] (%u) must be below 2^31",
            table_name, desc.table.sizes[1]);
    REQUIRE(error, desc.indices.sizes[0] == 1, "indices.sizes[3] (%u) must be 1",
            desc.indices.sizes[0]);
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        const uint32_t size = desc.rows.sizes[i];
        const uint32_t index_count = desc.indices.sizes[i];
        const bool may_broadcast = !desc.is_gather && i > 1;
        REQUIRE(error, i == 1 || desc.table.sizes[i] == size,
                "%s.sizes[%d] (%u) must equal %s.sizes[%d] (%u)", table_name, i,
                desc.table.sizes[i], rows_name, i, size);
        REQUIRE(error, i == 0 || (may_broadcast ? size % index_count == 0 : size == index_count),
                "indices.sizes[%d] (%u) must %s %s.sizes[%d] (%u)", i - 1, index_count,
                may_broadcast ? "divide" : "equal", rows_name, i, size);
    }
    return ANYMUL_OK;
}

static anymul_status plan_indexed_rows(const struct planner *planner, const anymul_node *node,
                                       struct plan *plan, anymul_error *error) {
    const struct indexed_rows desc = get_indexed_rows(node);
    const struct copy_problem problem = {
        .mapping = desc.is_gather ? MAPPING_GATHER : MAPPING_SCATTER,
        .views = {[COPY_Y] = desc.is_gather ? desc.rows : desc.table,
                  [COPY_X] = desc.is_gather ? desc.table : desc.rows,
                  [COPY_EXTRA] = desc.indices}};
    return anymul_plan_copy_problem(&planner->capabilities, problem, plan, error);
}

static anymul_status compute_reference(const anymul_node *node, const struct reference_sink *sink,
                                       anymul_error *error) {
    (void)error;
    const struct indexed_rows desc = get_indexed_rows(node);
    const uint32_t row_size = desc.rows.sizes[0];
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        const double row = anymul_load_element(&desc.indices, index);
        const bool is_in_range = row >= 0 && row < desc.table.sizes[1];
        const uint32_t table_index[] = {0, is_in_range ? (uint32_t)row : 0, index[2], index[3]};
        if (desc.is_gather) {
            anymul_copy_elements(sink, is_in_range ? &desc.table : NULL, table_index, &desc.rows,
                                 index, row_size);
        } else if (is_in_range) {
            anymul_copy_elements(sink, &desc.rows, index, &desc.table, table_index, row_size);
        }
    } while (anymul_advance_index(&desc.rows, 1, index));
    return ANYMUL_OK;
}

const struct operation anymul_get_rows_operation = {
    .name = "get_rows",
    .operands = {{NODE_FIELD(get_rows, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(get_rows, x), CACHE_TYPES, 0},
                 {NODE_FIELD(get_rows, indices), INDEX_TYPES, 0}},
    .tile_size = COPY_TILE_SIZE,
    .validate = validate_indexed_rows,
    .plan = plan_indexed_rows,
    .reference = compute_reference,
};

const struct operation anymul_set_rows_operation = {
    .name = "set_rows",
    .operands = {{NODE_FIELD(set_rows, y), CACHE_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(set_rows, x), FLOAT_TYPES, 0},
                 {NODE_FIELD(set_rows, indices), INDEX_TYPES, 0}},
    .tile_size = COPY_TILE_SIZE,
    .validate = validate_indexed_rows,
    .plan = plan_indexed_rows,
    .reference = compute_reference,
};
