/* Compiles ahead of time: plans each node at smaller sizes, and compiles the variants it finds. */
#include "core/arithmetic.h"
#include "core/array.h"
#include "runtime/compile_queue.h"
#include "runtime/graph.h"
#include "runtime/staging.h"
#include "weights/pack.h"

/* Consecutive samples differ by the reciprocal of these. At a lower density, kernels that are
 * selected only in a narrow range of shapes are missed. */
enum { TOKEN_SAMPLE_DENSITY = 16, SIZE_SAMPLE_DENSITY = 64 };

/* The largest alignment of m or k that a variant depends on. */
enum { MAX_SIZE_ALIGNMENT = TILE_COLUMNS };

struct warmer {
    struct compile_queue queue;
    bool is_graph; /* operands may be temporaries, and none is on the host */
    struct plan plan;

    /* A signature is a hash of a node's dispatches, without their buffers. The layers of a model
     * repeat a few signatures, each of which is swept once. */
    uint64_t signature;
    uint64_t *swept_signatures;
    uint32_t swept_count, swept_capacity;
};

static anymul_status add_plan(struct warmer *warmer) {
    for (uint32_t i = 0; i < warmer->plan.count; i++) {
        const struct dispatch *dispatch = &warmer->plan.dispatches[i];
        const uint64_t hashes[] = {warmer->signature,
                                   hash_words(&dispatch->variant, sizeof dispatch->variant),
                                   hash_words(dispatch->parameters, sizeof dispatch->parameters)};
        warmer->signature = hash_words(hashes, sizeof hashes);
    }
    return anymul_enqueue_variants(&warmer->queue, &warmer->plan);
}

static anymul_status add_tile(void *argument, struct staging_tile *tile) {
    struct warmer *warmer = argument;
    TRY(anymul_plan_matmul(&warmer->queue.device->planner, &tile->matmul, &warmer->plan,
                           warmer->queue.error));
    return add_plan(warmer);
}

/* Fills in the node's default sizes and strides. */
static anymul_status add_node(struct warmer *warmer, anymul_node *node) {
    const anymul_device *device = warmer->queue.device;
    anymul_error *error = warmer->queue.error;
    if (!warmer->is_graph) {
        return anymul_visit_tiles(device, &node->multiply, add_tile, warmer, error);
    }
    struct access_list accesses;
    TRY(anymul_validate_node(node, &accesses, error));
    reset_plan(&warmer->plan);
    TRY(anymul_get_operation(node->op)->plan(&device->planner, node, &warmer->plan, error));
    return add_plan(warmer);
}

/* ---- Sweeps --------------------------------------------------------------------------------- */

/* The next sample below `size`, which is 0 after the last. */
static uint32_t get_smaller_sample(uint32_t size, uint32_t density) {
    return size - (uint32_t)max_u64(size / density, 1);
}

static anymul_status sweep_token_count(struct warmer *warmer, anymul_node node) {
    for (uint32_t *n = &node.multiply.n; *n > 0;
         *n = get_smaller_sample(*n, TOKEN_SAMPLE_DENSITY)) {
        TRY(add_node(warmer, &node));
    }
    return ANYMUL_OK;
}

/* Varies `size`, which is the node's m or k, over multiples of `unit`. Loads and stores are
 * specialized for its alignment, so each alignment is sampled separately. */
static anymul_status sweep_view_size(struct warmer *warmer, const anymul_node *node, uint32_t *size,
                                     uint32_t unit) {
    const uint32_t largest = *size;
    for (uint32_t alignment = unit; alignment <= MAX_SIZE_ALIGNMENT; alignment *= 2) {
        /* Odd multiples have no larger alignment, which matters except for the last. */
        const uint32_t parity = alignment < MAX_SIZE_ALIGNMENT;
        for (uint32_t count = largest / alignment; count > 0;
             count = get_smaller_sample(count, SIZE_SAMPLE_DENSITY)) {
            count -= ~count & parity;
            *size = count * alignment;
            TRY(sweep_token_count(warmer, *node));
        }
    }
    *size = largest;
    return ANYMUL_OK;
}

/* A KV cache grows along m as the keys, and along k as the values. */
static anymul_status sweep_view(struct warmer *warmer, anymul_node node) {
    TRY(sweep_view_size(warmer, &node, &node.multiply.m, 1));
    return sweep_view_size(warmer, &node, &node.multiply.k,
                           anymul_type_describe(node.multiply.w.type).block_values);
}

static anymul_status warm_node(struct warmer *warmer, anymul_node node) {
    warmer->signature = 0;
    TRY(add_node(warmer, &node));
    for (uint32_t i = 0; i < warmer->swept_count; i++) {
        if (warmer->swept_signatures[i] == warmer->signature) {
            return ANYMUL_OK;
        }
    }
    TRY(RESERVE(warmer->swept_signatures, warmer->swept_capacity, warmer->swept_count + 1,
                warmer->queue.error));
    warmer->swept_signatures[warmer->swept_count++] = warmer->signature;

    const struct operation *operation = anymul_get_operation(node.op);
    anymul_node smaller;
    for (uint32_t index = 0;
         operation->get_warming_node && operation->get_warming_node(&node, index, &smaller);
         index++) {
        TRY(add_node(warmer, &smaller));
    }
    const bool has_view = node.op == ANYMUL_OP_MULTIPLY && !node.multiply.weights;
    return has_view ? sweep_view(warmer, node) : ANYMUL_OK;
}

static anymul_status finish_warming(struct warmer *warmer, anymul_status status) {
    anymul_plan_free(&warmer->plan);
    free(warmer->swept_signatures);
    return anymul_finish_compile_queue(&warmer->queue, status);
}

/* ---- Problems and graphs -------------------------------------------------------------------- */

anymul_status anymul_warm_all(anymul_device *device, const anymul_problem *problems, size_t count,
                              anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE(error, problems || count == 0, "problems must not be NULL when count is %zu", count);
    struct warmer warmer = {.queue = {.device = device, .error = error}};
    anymul_status status = ANYMUL_OK;
    for (size_t i = 0; i < count && status == ANYMUL_OK; i++) {
        status = warm_node(&warmer, (anymul_node){.multiply = problems[i]});
    }
    return finish_warming(&warmer, status);
}

anymul_status anymul_warm(anymul_device *device, const anymul_problem *problem,
                          anymul_error *error) {
    REQUIRE_NOT_NULL(error, problem);
    return anymul_warm_all(device, problem, 1, error);
}

static anymul_status warm_graph(struct warmer *warmer, const anymul_graph_desc *desc,
                                struct command_list *list) {
    anymul_error *error = warmer->queue.error;
    TRY(anymul_plan_graph(warmer->queue.device, desc, list, error));
    TRY(anymul_enqueue_variants(&warmer->queue, &list->plan));
    for (uint32_t i = 0; i < desc->node_count; i++) {
        TRY(anymul_attribute_error(&desc->nodes[i], i, warm_node(warmer, desc->nodes[i]), error));
    }
    return ANYMUL_OK;
}

anymul_status anymul_graph_warm(anymul_device *device, const anymul_graph_desc *desc,
                                anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    struct warmer warmer = {.queue = {.device = device, .error = error}, .is_graph = true};
    struct command_list list = {0};
    const anymul_status status = warm_graph(&warmer, desc, &list);
    anymul_free_command_list(&list);
    return finish_warming(&warmer, status);
}
