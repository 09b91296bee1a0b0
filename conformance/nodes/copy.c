/* Cases for data movement: copy, repeat, concat, pad, get_rows and set_rows. */
#include "conformance/nodes/suite.h"

#include "conformance/nodes/generators.h"
#include "core/arithmetic.h"
#include "ops/host_floats.h"

#include <float.h>

enum { Y, X, EXTRA };

static const anymul_type cache_types[] = {ANYMUL_F32, ANYMUL_F16, ANYMUL_BF16, ANYMUL_Q8_0,
                                          ANYMUL_Q4_0};
static const struct operand_layout layouts[] = {
    {0}, {.padding = 4, .permuted = true}, {.offset = 1, .padding = 1}, {.transposed = true}};

#define VIEW(element_type, ...)                                                                    \
    ((anymul_tensor_view){.type = (element_type), .sizes = {__VA_ARGS__}})

/* ---- Values --------------------------------------------------------------------------------- */

/* As f32 values, small integers are subnormal, and small negative ones are NaN. */
static double generate_integer(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    return index[0] % 2 ? (int32_t)draw_random_bits(random)
                        : (int32_t)draw_random_below(random, 64) - 32;
}

/* Ties of f16 and bf16 and their neighbours, from below the subnormals of f16 to past its range. */
static double generate_float_tie(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    static const double values[] = {1 + 0x3p-12, 65519.99, 65520, 0x1p-25, 0x1.000002p-25, 0};
    if (index[0] < COUNT_OF(values)) {
        return index[1] % 2 ? -values[index[0]] : values[index[0]];
    }
    const int mantissa_bits = index[0] % 2 ? 10 : 7;
    const double tie =
        1 + ldexp(draw_random_below(random, 1U << mantissa_bits) + 0.5, -mantissa_bits);
    const double nudge = (draw_random_below(random, 3) - 1.0) * FLT_EPSILON;
    return ldexp(tie + nudge, (int)draw_random_below(random, 45) - 27);
}

/* Each block starts with its largest value, followed by that value's negation. The others lie
 * within an ULP of a boundary between two codes, where an inexact scale changes the code. */
static double generate_code_tie(const uint32_t index[MAX_DIMENSIONS], uint64_t *random) {
    static const double extremes[] = {0,        127,     -8,       0x1p-117, 0x1p-118,
                                      0x1p-140, FLT_MAX, INFINITY, NAN};
    const uint32_t block = index[0] / 32;
    uint64_t block_random = (uint64_t)index[1] << 32 | block;
    const double largest =
        index[1] == 0 && block < COUNT_OF(extremes)
            ? extremes[block]
            : (float)ldexp(draw_random_fraction(&block_random) - 0.5, (int)block - 20);
    if (index[0] % 32 < 2 || largest == 0) {
        return index[0] % 32 ? -largest : largest;
    }
    const uint32_t code_count = index[0] % 2 ? 127 : 8;
    const double tie = (draw_random_below(random, 2 * code_count) + 0.5 - code_count) / code_count;
    return (isfinite(largest) ? largest : 1) * tie *
           (1 + (draw_random_below(random, 3) - 1.0) * 0x1p-23);
}

static void fill_integers(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(&node->copy.x, generate_integer, random);
}

static void fill_float_ties(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(&node->copy.x, generate_float_tie, random);
}

static void fill_code_ties(const anymul_node *node, uint64_t *random) {
    anymul_generate_elements(&node->copy.x, generate_code_tie, random);
}

/* Consecutive rows of the table from a random one on, descending. Every fifth is out of range. */
static void fill_indices(const anymul_node *node, uint64_t *random) {
    const struct operand_info *operands = anymul_get_operation(node->op)->operands;
    const anymul_tensor_view *indices = get_const_operand(node, &operands[EXTRA]);
    const uint32_t row_count =
        get_const_operand(node, &operands[node->op == ANYMUL_OP_GET_ROWS ? X : Y])->sizes[1];
    const double invalid[] = {row_count, -1, indices->type == ANYMUL_I64 ? 0x1p32 : INT32_MIN};
    uint32_t index[MAX_DIMENSIONS] = {0};
    uint32_t row = 0;
    do {
        row = index[0] ? (row + row_count - 1) % row_count : draw_random_below(random, row_count);
        anymul_store_float(
            indices->type, index[0] % 5 == 4 ? invalid[index[0] / 5 % COUNT_OF(invalid)] : row,
            (uint8_t *)indices->buffer.host + anymul_get_element_offset(indices, index));
    } while (anymul_advance_index(indices, 0, index));
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

static struct node_case make_copy(anymul_tensor_view x, anymul_tensor_view y) {
    return (struct node_case){.node = {.op = ANYMUL_OP_COPY, .copy = {x, y}},
                              .fill = x.type == ANYMUL_I32 ? fill_integers : NULL};
}

static struct node_case make_conversion(anymul_tensor_view x, anymul_type y_type) {
    anymul_tensor_view y = x;
    y.type = y_type;
    return make_copy(x, y);
}

/* `rows` has all four sizes. */
static struct node_case make_indexed_rows(anymul_op op, anymul_tensor_view rows,
                                          anymul_type table_type, uint32_t table_row_count,
                                          anymul_type index_type) {
    const uint32_t *sizes = rows.sizes;
    const anymul_tensor_view table =
        VIEW(table_type, sizes[0], table_row_count, sizes[2], sizes[3]);
    const anymul_tensor_view indices = VIEW(index_type, sizes[1], sizes[2], sizes[3]);
    struct node_case node_case = {.node.op = op, .fill = fill_indices};
    if (op == ANYMUL_OP_GET_ROWS) {
        node_case.node.get_rows = (anymul_get_rows_desc){table, indices, rows};
    } else {
        node_case.node.set_rows = (anymul_set_rows_desc){rows, indices, table};
    }
    return node_case;
}

static struct node_case make_concat(anymul_tensor_view a, uint32_t dimension, uint32_t b_size) {
    struct node_case node_case = {.node = {.op = ANYMUL_OP_CONCAT, .concat = {a, a, a, dimension}}};
    node_case.node.concat.b.sizes[dimension] = b_size;
    node_case.node.concat.y.sizes[dimension] += b_size;
    return node_case;
}

static struct node_case make_pad(anymul_tensor_view x, const uint32_t leading[MAX_DIMENSIONS],
                                 const uint32_t trailing[MAX_DIMENSIONS]) {
    struct node_case node_case = {.node = {.op = ANYMUL_OP_PAD, .pad = {.x = x, .y = x}}};
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        node_case.node.pad.leading[i] = leading[i];
        node_case.node.pad.y.sizes[i] += leading[i] + trailing[i];
    }
    return node_case;
}

/* Adds the case as it is, and again under each limit that forces several dispatches. */
static void add_with_limits(struct case_list *list, const char *group, struct node_case node_case) {
    static const struct limits limits[] = {{.max_binding_bytes = 1024}, {.max_products = 256}};
    anymul_add_to_group(list, group, &node_case);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        anymul_add_node_case(
            list, (struct check_case){.group = group, .limits = limits[i], .must_split = true},
            &node_case);
    }
}

/* Rotates the operands through the layouts, and alternates the operand_location. */
static void add_with_layouts(struct case_list *list, const char *group, struct node_case node_case,
                             uint32_t variation) {
    for (uint32_t operand = Y; operand <= EXTRA; operand++) {
        node_case.layouts[operand] = layouts[(variation >> operand) % COUNT_OF(layouts)];
    }
    anymul_add_node_case(list,
                         (struct check_case){.group = group, .operand_location = variation / 2 % 2},
                         &node_case);
}

/* ---- Operations ----------------------------------------------------------------------------- */

static void add_copy_types(struct case_list *list) {
    const uint32_t count = COUNT_OF(cache_types);
    for (uint32_t i = 0; i < count * count; i++) {
        add_with_layouts(
            list, "copy",
            make_conversion(VIEW(cache_types[i / count], 96, 3, 2, 2), cache_types[i % count]), i);
    }
    for (uint32_t i = 0; i < COUNT_OF(layouts); i++) {
        add_with_layouts(list, "copy", make_conversion(VIEW(ANYMUL_I32, 12, 8, 2), ANYMUL_I32), i);
        add_with_layouts(list, "copy", make_conversion(VIEW(ANYMUL_Q8_0, 64, 3), ANYMUL_Q8_0), i);
    }
}

static void add_copy_shapes(const struct planner *planner, struct case_list *list) {
    const uint32_t tile = anymul_get_operation(ANYMUL_OP_COPY)->tile_size;
    /* The last two fill the device, so that each invocation takes several vectors. */
    const uint32_t large = 1024 * planner->capabilities.cores;
    const uint32_t sizes[] = {1, 3, 4, tile - 1, tile, tile + 4, large + 1, 4 * large + 4};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct node_case node_case = make_conversion(VIEW(ANYMUL_F32, sizes[i]), ANYMUL_F16);
        anymul_add_to_group(list, "copy", &node_case);
    }
    static const uint32_t matrices[][2] = {{36, 132}, {300, 4}, {35, 33}, {36, 33}};
    for (uint32_t i = 0; i < 2 * COUNT_OF(matrices); i++) {
        struct node_case node_case = make_conversion(
            VIEW(i % 2 ? ANYMUL_F16 : ANYMUL_F32, matrices[i / 2][0], matrices[i / 2][1], 2),
            i % 4 == 1 ? ANYMUL_F16 : ANYMUL_F32);
        node_case.layouts[i % 3 ? X : Y].transposed = true;
        add_with_limits(list, "copy", node_case);
    }
}

/* With padding on both sides, most of these have no shape in common. */
static void add_reshapes(struct case_list *list) {
    const anymul_tensor_view pairs[][2] = {
        {VIEW(ANYMUL_F32, 2, 3, 5, 7), VIEW(ANYMUL_F32, 7, 5, 3, 2)},
        {VIEW(ANYMUL_I32, 8, 6, 4), VIEW(ANYMUL_I32, 1, 48, 1, 4)},
        {VIEW(ANYMUL_F16, 16, 12), VIEW(ANYMUL_Q8_0, 64, 3)},
        {VIEW(ANYMUL_Q4_0, 96, 2), VIEW(ANYMUL_F32, 12, 16)},
        {VIEW(ANYMUL_Q4_0, 96, 2), VIEW(ANYMUL_Q4_0, 64, 3)},
    };
    for (uint32_t i = 0; i < 4 * COUNT_OF(pairs); i++) {
        struct node_case node_case = make_copy(pairs[i / 4][0], pairs[i / 4][1]);
        node_case.layouts[X].padding = i % 2 * 4;
        node_case.layouts[Y].padding = i / 2 % 2 * 4;
        anymul_add_to_group(list, "copy", &node_case);
    }
}

static void add_indexed_rows(struct case_list *list, anymul_op op) {
    const char *group = anymul_get_operation(op)->name;
    for (uint32_t i = 0; i < 2 * COUNT_OF(cache_types); i++) {
        const struct node_case node_case =
            make_indexed_rows(op, VIEW(i % 2 ? ANYMUL_F16 : ANYMUL_F32, 96, 15, 4, 2),
                              cache_types[i / 2], 19, i % 3 ? ANYMUL_I64 : ANYMUL_I32);
        add_with_layouts(list, group, node_case, i % 2 ? i : 0);
    }
    const uint32_t row_sizes[] = {1, 7, anymul_get_operation(op)->tile_size + 4};
    for (size_t i = 0; i < COUNT_OF(row_sizes); i++) {
        const struct node_case node_case = make_indexed_rows(
            op, VIEW(ANYMUL_F32, row_sizes[i], 6, 1, 1), ANYMUL_F16, 6, ANYMUL_I64);
        anymul_add_to_group(list, group, &node_case);
    }
    struct node_case node_case =
        make_indexed_rows(op, VIEW(ANYMUL_F32, 32, 15, 6, 2), ANYMUL_F16, 40, ANYMUL_I32);
    if (op == ANYMUL_OP_SET_ROWS) {
        node_case.node.set_rows.indices = VIEW(ANYMUL_I32, 15, 3, 1);
    }
    add_with_limits(list, group, node_case);
}

static void add_concats(struct case_list *list) {
    for (uint32_t i = 0; i < MAX_DIMENSIONS; i++) {
        add_with_limits(list, "concat", make_concat(VIEW(ANYMUL_F32, 24, 3, 3, 2), i, 4));
        struct node_case node_case = make_concat(VIEW(ANYMUL_F16, 8, 3, 3, 2), i, 4);
        node_case.node.concat.b.type = i % 2 ? ANYMUL_F32 : ANYMUL_F16;
        add_with_layouts(list, "concat", node_case, 5 * i);
    }
    /* An aligned output whose vectors span both inputs, as in a convolution's state. */
    add_with_limits(list, "concat", make_concat(VIEW(ANYMUL_F32, 3, 70, 1, 1), 0, 5));
}

static void add_pads(struct case_list *list) {
    static const uint32_t paddings[][2][MAX_DIMENSIONS] = {
        {{0}, {0}}, {{4, 1, 2, 1}, {8, 2, 0, 1}}, {{1, 0, 0, 0}, {3, 9, 0, 0}}, {{600}, {1}}};
    for (uint32_t i = 0; i < COUNT_OF(paddings); i++) {
        struct node_case node_case =
            make_pad(VIEW(ANYMUL_F32, 24, 3, 3, 2), paddings[i][0], paddings[i][1]);
        add_with_limits(list, "pad", node_case);
        node_case.node.pad.y.type = ANYMUL_F16;
        add_with_layouts(list, "pad", node_case, 5 * i);
    }
}

/* ---- Hazards -------------------------------------------------------------------------------- */

static void add_rounding_hazards(struct case_list *list) {
    for (size_t i = 1; i < COUNT_OF(cache_types); i++) {
        struct node_case node_case = make_conversion(VIEW(ANYMUL_F32, 1280, 16), cache_types[i]);
        const bool has_blocks = anymul_type_describe(cache_types[i]).block_values > 1;
        node_case.fill = has_blocks ? fill_code_ties : fill_float_ties;
        anymul_add_to_group(list, "hazard/cache-writes-truncate", &node_case);
    }
}

static void add_cache_hazards(struct case_list *list) {
    const anymul_type types[] = {ANYMUL_Q8_0, ANYMUL_Q4_0, ANYMUL_F16};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const struct node_case node_case = make_indexed_rows(
            ANYMUL_OP_SET_ROWS, VIEW(ANYMUL_F32, types[i] == ANYMUL_F16 ? 17 : 32, 600, 1, 1),
            types[i], 601, ANYMUL_I64);
        add_with_limits(list, "hazard/cache-rows-share-a-word", node_case);
    }
    /* The copies before and after RoPE, on heads that are a view of the cache. */
    for (uint32_t i = 0; i < 4; i++) {
        struct node_case node_case = make_conversion(
            VIEW(i % 2 ? types[i / 2] : ANYMUL_F32, 64, 3, 20), i % 2 ? ANYMUL_F32 : types[i / 2]);
        node_case.layouts[i % 2 ? X : Y].padding = 1;
        anymul_add_to_group(list, "hazard/quantized-cache-shift", &node_case);
    }
}

static void add_size_hazards(struct case_list *list) {
    const char *const group = "hazard/data-movement-at-long-context";
    for (anymul_op op = ANYMUL_OP_GET_ROWS; op <= ANYMUL_OP_SET_ROWS; op++) {
        const struct node_case many_rows =
            make_indexed_rows(op, VIEW(ANYMUL_F32, 4, 70000, 1, 1), ANYMUL_F16, 70001, ANYMUL_I64);
        anymul_add_to_group(list, group, &many_rows);
        anymul_add_node_case(list, (struct check_case){.group = group, .limits.max_workgroups = 9},
                             &many_rows);
        add_with_limits(
            list, group,
            make_indexed_rows(op, VIEW(ANYMUL_F32, 1056, 6, 1, 1), ANYMUL_Q8_0, 9, ANYMUL_I64));
    }
}

/* Those of repeat follow from its row of the table. */
void anymul_list_copy_cases(const struct planner *planner, struct case_list *list) {
    add_copy_types(list);
    add_copy_shapes(planner, list);
    add_reshapes(list);
    add_indexed_rows(list, ANYMUL_OP_GET_ROWS);
    add_indexed_rows(list, ANYMUL_OP_SET_ROWS);
    add_concats(list);
    add_pads(list);
    add_rounding_hazards(list);
    add_cache_hazards(list);
    add_size_hazards(list);
}

/* ---- Random cases --------------------------------------------------------------------------- */

static struct node_case draw_node(anymul_op op, anymul_tensor_view view, uint64_t *random) {
    const anymul_type cache_type = cache_types[draw_random_below(random, COUNT_OF(cache_types))];
    const uint32_t dimension = draw_random_below(random, MAX_DIMENSIONS);
    const uint32_t extra_size = 1 + draw_random_below(random, 12);
    if (op == ANYMUL_OP_CONCAT) {
        return make_concat(view, dimension, extra_size);
    }
    if (op == ANYMUL_OP_PAD) {
        uint32_t padding[2][MAX_DIMENSIONS] = {0};
        padding[0][dimension] = extra_size;
        padding[1][draw_random_below(random, MAX_DIMENSIONS)] = extra_size;
        return make_pad(view, padding[0], padding[1]);
    }
    if (op == ANYMUL_OP_REPEAT) {
        struct node_case node_case = {.node = {.op = op, .repeat = {view, view}}};
        node_case.node.repeat.y.sizes[dimension] *= extra_size;
        return node_case;
    }
    view.sizes[0] =
        (uint32_t)round_up(view.sizes[0], anymul_type_describe(cache_type).block_values);
    if (op != ANYMUL_OP_COPY) {
        return make_indexed_rows(op, view, cache_type, view.sizes[1] + extra_size,
                                 draw_random_below(random, 2) ? ANYMUL_I64 : ANYMUL_I32);
    }
    anymul_tensor_view reshaped = view;
    reshaped.type = cache_type;
    if (dimension) {
        reshaped.sizes[dimension - 1] *= reshaped.sizes[dimension];
        reshaped.sizes[dimension] = 1;
    }
    return draw_random_below(random, 2) ? make_copy(view, reshaped) : make_copy(reshaped, view);
}

void anymul_add_random_copy_case(const struct planner *planner, uint64_t *random,
                                 struct case_list *list) {
    (void)planner;
    static const anymul_op ops[] = {ANYMUL_OP_COPY, ANYMUL_OP_REPEAT,   ANYMUL_OP_CONCAT,
                                    ANYMUL_OP_PAD,  ANYMUL_OP_GET_ROWS, ANYMUL_OP_SET_ROWS};
    anymul_tensor_view view = {.type = draw_random_below(random, 2) ? ANYMUL_F16 : ANYMUL_F32};
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        view.sizes[i] = 1 + draw_random_below(random, i ? 5 : 40);
        view.sizes[i] *= i < 2 && draw_random_below(random, 2) ? 4 : 1;
    }
    struct node_case node_case =
        draw_node(ops[draw_random_below(random, COUNT_OF(ops))], view, random);
    for (uint32_t operand = Y; operand <= EXTRA; operand++) {
        node_case.layouts[operand] = layouts[draw_random_below(random, COUNT_OF(layouts))];
    }
    struct check_case test = {.operand_location = draw_random_below(random, 2)};
    test.limits.max_products = draw_random_below(random, 4) ? 0 : 2048;
    test.limits.max_binding_bytes = draw_random_below(random, 4) ? 0 : 4096;
    anymul_add_node_case(list, test, &node_case);
}
