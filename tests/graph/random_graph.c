#include "random_graph.h"

#include "conformance/samples.h"

enum { HEAD_COUNT = 2, HEAD_SIZE = ROW_SIZE / HEAD_COUNT, PATTERN_COUNT = 6, NO_TENSOR = -1 };

/* A tensor is a slot, or SLOT_COUNT plus the id of a temporary. */
struct generator {
    uint64_t random;
    const struct graph_resources *resources;
    struct random_graph *graph;
    uint32_t token_count;
    int tensor_count;
};

static bool flip_coin(struct generator *generator) {
    return draw_random_below(&generator->random, 2);
}

static anymul_tensor_view view_tensor(const struct generator *generator, int tensor) {
    const struct graph_resources *resources = generator->resources;
    return tensor < SLOT_COUNT
               ? view_rows(resources->buffers[tensor / 2], tensor % 2 * MAX_TOKEN_COUNT,
                           generator->token_count)
               : view_rows(resources->temporaries[tensor - SLOT_COUNT], 0, generator->token_count);
}

static int select_input(struct generator *generator) {
    return (int)draw_random_below(&generator->random, (uint32_t)generator->tensor_count);
}

/* Appends a node, and returns its output: a new temporary, or any slot but `excluded`. That slot
 * may hold an input of an earlier node, which a fused dispatch would still be reading. */
static int append_node(struct generator *generator, anymul_node node, int excluded,
                       anymul_node **appended) {
    struct random_graph *graph = generator->graph;
    int output = (int)draw_random_below(&generator->random, 2 * SLOT_COUNT);
    if (output >= SLOT_COUNT || output == excluded) {
        output = generator->tensor_count++;
    } else {
        graph->is_intermediate[output] = node.is_intermediate = flip_coin(generator);
    }
    *appended = &graph->nodes[graph->node_count++];
    **appended = node;
    return output;
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

static int add_binary(struct generator *generator, anymul_binary_kind kind, int a,
                      anymul_tensor_view b) {
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_BINARY}, NO_TENSOR, &node);
    node->binary =
        (anymul_binary_desc){kind, view_tensor(generator, a), b, view_tensor(generator, y)};
    return y;
}

/* With its weight as an operand, or as a node of its own. */
static int add_norm(struct generator *generator, int x) {
    const anymul_tensor_view weight = view_row(generator->resources->buffers[CONSTANT_BUFFER], 0);
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_NORM}, NO_TENSOR, &node);
    node->norm = (anymul_norm_desc){
        .x = view_tensor(generator, x), .y = view_tensor(generator, y), .epsilon = 1e-6F};
    if (flip_coin(generator)) {
        return add_binary(generator, ANYMUL_BINARY_MULTIPLY, y, weight);
    }
    node->norm.weight = weight;
    return y;
}

static int add_product(struct generator *generator, int matrix, int x) {
    anymul_node *node = NULL;
    const int y = append_node(
        generator, (anymul_node){.multiply = generator->resources->products[matrix]}, x, &node);
    const anymul_tensor_view input = view_tensor(generator, x);
    const anymul_tensor_view output = view_tensor(generator, y);
    node->multiply.x = (anymul_view){input.buffer, .offset_bytes = input.offset_bytes};
    node->multiply.y = (anymul_view){output.buffer, .offset_bytes = output.offset_bytes};
    node->multiply.n = generator->token_count;
    return y;
}

static anymul_tensor_view split_into_heads(anymul_tensor_view rows) {
    return (anymul_tensor_view){
        rows.buffer, rows.type, rows.offset_bytes, {HEAD_SIZE, HEAD_COUNT, rows.sizes[1]}, {0}};
}

/* As attention takes them: {head size, rows, heads}. */
static anymul_tensor_view group_by_head(anymul_tensor_view rows) {
    const uint64_t head_bytes = (uint64_t)HEAD_SIZE * anymul_type_describe(rows.type).block_bytes;
    return (anymul_tensor_view){rows.buffer,
                                rows.type,
                                rows.offset_bytes,
                                {HEAD_SIZE, rows.sizes[1], HEAD_COUNT},
                                {0, HEAD_COUNT * head_bytes, head_bytes}};
}

static anymul_tensor_view view_indices(const struct generator *generator) {
    return (anymul_tensor_view){generator->resources->buffers[INDEX_BUFFER], ANYMUL_I32,
                                .sizes = {generator->token_count}};
}

static anymul_tensor_view view_cache(const struct generator *generator, uint64_t index) {
    return (anymul_tensor_view){generator->resources->buffers[CACHE_BUFFER], ANYMUL_F16,
                                index * KEY_COUNT * ROW_BYTES / 2, .sizes = {ROW_SIZE, KEY_COUNT}};
}

static int add_rope(struct generator *generator, int x) {
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_ROPE}, NO_TENSOR, &node);
    node->rope = (anymul_rope_desc){.x = split_into_heads(view_tensor(generator, x)),
                                    .y = split_into_heads(view_tensor(generator, y)),
                                    .positions = view_indices(generator)};
    return y;
}

static void add_cache_write(struct generator *generator, uint64_t index, int x) {
    generator->graph->nodes[generator->graph->node_count++] = (anymul_node){
        ANYMUL_OP_SET_ROWS, .set_rows = {view_tensor(generator, x), view_indices(generator),
                                         view_cache(generator, index)}};
}

/* ---- Patterns ------------------------------------------------------------------------------- */

static int add_attention(struct generator *generator, int x) {
    const int normalized = add_norm(generator, x);
    const int q = add_rope(generator, add_product(generator, 0, normalized));
    add_cache_write(generator, 0, add_rope(generator, add_product(generator, 1, normalized)));
    add_cache_write(generator, 1, add_product(generator, 2, normalized));
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_ATTENTION}, q, &node);
    node->attention = (anymul_attention_desc){.q = group_by_head(view_tensor(generator, q)),
                                              .k = group_by_head(view_cache(generator, 0)),
                                              .v = group_by_head(view_cache(generator, 1)),
                                              .y = group_by_head(view_tensor(generator, y))};
    return y;
}

static int add_gated_products(struct generator *generator, int x) {
    const int normalized = add_norm(generator, x);
    const int gate = add_product(generator, 0, normalized);
    const int up = add_product(generator, 1, normalized);
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_GLU}, NO_TENSOR, &node);
    node->glu = (anymul_glu_desc){.gate = view_tensor(generator, gate),
                                  .up = view_tensor(generator, up),
                                  .y = view_tensor(generator, y)};
    return y;
}

static int add_residual_product(struct generator *generator, int x) {
    const anymul_tensor_view residual = view_tensor(generator, select_input(generator));
    return add_binary(generator, ANYMUL_BINARY_ADD, add_product(generator, 2, x), residual);
}

static int add_activation(struct generator *generator, int x) {
    const int product = add_product(generator, 1, x);
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_UNARY}, NO_TENSOR, &node);
    node->unary = (anymul_unary_desc){ANYMUL_UNARY_SILU, .x = view_tensor(generator, product),
                                      .y = view_tensor(generator, y)};
    return y;
}

static int add_softmax(struct generator *generator, int x) {
    anymul_node *node = NULL;
    const int y = append_node(generator, (anymul_node){.op = ANYMUL_OP_SOFTMAX}, NO_TENSOR, &node);
    node->softmax =
        (anymul_softmax_desc){.x = view_tensor(generator, x), .y = view_tensor(generator, y)};
    return y;
}

/* Writes through a strided view: the first half of each row, over the second half of a slot's. */
static int add_partial_copy(struct generator *generator, int x) {
    const int y = (x + 1) % SLOT_COUNT;
    if (generator->graph->is_intermediate[y]) { /* the first half of y may be unwritten */
        return x;
    }
    anymul_copy_desc copy = {view_tensor(generator, x), view_tensor(generator, y)};
    copy.x.sizes[0] = copy.y.sizes[0] = ROW_SIZE / 2;
    copy.x.stride_bytes[1] = copy.y.stride_bytes[1] = ROW_BYTES;
    copy.y.offset_bytes += ROW_BYTES / 2;
    generator->graph->nodes[generator->graph->node_count++] =
        (anymul_node){ANYMUL_OP_COPY, .copy = copy};
    return y;
}

void generate_graph(uint64_t seed, const struct graph_resources *resources,
                    struct random_graph *graph) {
    static int (*const patterns[])(struct generator *,
                                   int) = {add_attention,  add_gated_products, add_residual_product,
                                           add_activation, add_softmax,        add_partial_copy};
    *graph = (struct random_graph){0};
    struct generator generator = {seed, resources, graph, seed % 3 ? 1 : MAX_TOKEN_COUNT,
                                  SLOT_COUNT};
    int latest = 0;
    for (int i = 0; i < PATTERN_COUNT; i++) {
        const int x = flip_coin(&generator) ? latest : select_input(&generator);
        latest = patterns[draw_random_below(&generator.random, COUNT_OF(patterns))](&generator, x);
    }
    /* The last result always reaches a slot that is compared. */
    graph->nodes[graph->node_count++] =
        make_affine_node(view_tensor(&generator, 0), 1, view_tensor(&generator, latest), 0);
    graph->is_intermediate[0] = false;
}
