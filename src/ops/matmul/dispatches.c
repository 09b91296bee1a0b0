/* A range takes up to three stages of dispatches, of which the first and the last are often empty:
 *
 * 1. sort the token rows by expert, convert X, and find the row exponents of a view of W
 * 2. multiply, into Y or into partial sums
 * 3. reduce the partial sums into Y */
#include "ops/matmul/dispatches.h"

#include "core/arithmetic.h"
#include "ops/matmul/operands.h"
#include "ops/matmul/selection.h"
#include "weights/pack.h"
#include "weights/shards.h"

enum { AUXILIARY_THREADS = 256, CONVERTED_TILE_ROWS = 8 };

struct builder {
    struct operand_context context; /* its range is the current chunk of k */
    struct plan *plan;
    struct matmul_dispatch dispatch; /* between begin_dispatch() and end_dispatch() */
    bool stage_has_begun;

    struct choice choice;
    enum routing routing;
    uint32_t rows, token_rows, matrices;
    uint32_t columns; /* of partial sums: rows of W, or k for ANYMUL_GET_ROWS */
    uint32_t split_tiles;

    struct binding metadata, converted_x, partials;
    uint64_t scratch_bytes;
    uint32_t partial_count; /* of partial sums, written so far */
};

uint64_t anymul_count_token_rows(const struct matmul_desc *matmul,
                                 const struct iteration_range *iteration_range) {
    uint64_t token_rows = 1;
    for (int axis = AXIS_TOKEN; axis < AXIS_COUNT; axis++) {
        const bool is_selected_by_id = axis == AXIS_MATRIX0 && has_experts(matmul);
        token_rows =
            multiply_sizes(token_rows, is_selected_by_id ? 1 : iteration_range->count[axis]);
    }
    return token_rows;
}

/* ---- Sizes ---------------------------------------------------------------------------------- */

static uint32_t count_k_tiles(const struct builder *b) {
    return (uint32_t)divide_up(b->context.iteration_range->count[AXIS_K], TILE_COLUMNS);
}

static uint32_t count_splits(const struct builder *b, uint64_t k) {
    return (uint32_t)max_u64(divide_up(divide_up(k, TILE_COLUMNS), b->split_tiles), 1);
}

static uint32_t count_x_rows(const struct builder *b) {
    return slots_share_x(b->context.matmul) ? b->context.iteration_range->count[AXIS_REPEAT0]
                                            : b->token_rows;
}

/* Every expert, and the ids out of range, may end in a tile that is not full. */
static uint32_t count_token_tiles(const struct builder *b) {
    const uint32_t tokens = count_tile_tokens(&b->choice.kernel.tiling);
    switch (b->routing) {
    case ROUTING_IDS: return b->token_rows;
    case ROUTING_SORTED:
        return (uint32_t)min_u64(b->token_rows,
                                 (b->token_rows + (b->matrices + 1ULL) * (tokens - 1)) / tokens);
    default: return (uint32_t)divide_up(b->token_rows / b->matrices, tokens);
    }
}

static uint64_t count_partial_bytes(const struct builder *b) {
    return multiply_sizes(b->token_rows, round_up(b->columns, 2) * sizeof(float));
}

static bool converts_x(const struct builder *b) {
    return b->choice.kernel.tiling.x_source != X_RAW;
}

static bool needs_row_exponents(const struct builder *b) {
    const struct format *view = b->context.matmul->operands[BINDING_W].format;
    return view && view->type != ANYMUL_F16 && b->choice.kernel.tier >= ANYMUL_TIER_STAGED;
}

static uint32_t count_workgroups(uint64_t items, uint32_t per_workgroup) {
    return (uint32_t)min_u64(divide_up(items, per_workgroup), UINT32_MAX);
}

/* ---- Scratch -------------------------------------------------------------------------------- */

static struct binding reserve_scratch(struct builder *b, uint64_t size_bytes) {
    const struct binding binding = {0, b->scratch_bytes, size_bytes};
    const uint64_t padded = add_sizes(size_bytes, -size_bytes % ANYMUL_ALIGNMENT_BYTES);
    b->scratch_bytes = add_sizes(b->scratch_bytes, padded);
    return binding;
}

/* In the order that src/ops/matmul/glsl/address.glsl describes. */
static uint64_t count_metadata_bytes(const struct builder *b) {
    const bool is_sorted = b->routing == ROUTING_SORTED;
    if (!is_sorted && !converts_x(b) && !needs_row_exponents(b)) {
        return 0;
    }
    const bool has_row_exponents =
        !b->context.matmul->weights && (is_sorted || needs_row_exponents(b));
    const uint64_t words = 2ULL * b->token_rows +
                           (has_row_exponents ? b->matrices * round_up(b->rows, 2) : 0) +
                           (is_sorted ? 3ULL * count_token_tiles(b) : 0);
    return multiply_sizes(words, sizeof(uint32_t));
}

/* Where a dispatch may not read a buffer and write it, results are staged in scratch. */
static bool y_aliases_input_buffer(const struct operand_context *context) {
    const struct matmul_desc *matmul = context->matmul;
    const uint64_t y = matmul->operands[BINDING_Y].buffer.handle;
    if (!context->capabilities->exclusive_buffers) {
        return false;
    }
    bool shares = matmul->weights && matmul->weights->shards[0].buffer.handle == y;
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        shares |= slot != BINDING_Y && matmul->operands[slot].buffer.handle == y;
    }
    return shares;
}

/* ---- Dispatches ----------------------------------------------------------------------------- */

static struct matmul_dispatch *begin_dispatch(struct builder *b, enum matmul_shader shader) {
    const uint32_t *count = b->context.iteration_range->count;
    b->dispatch = (struct matmul_dispatch){
        .variant = {.shader = shader,
                    .threads =
                        (uint32_t)min_u64(AUXILIARY_THREADS, b->context.capabilities->max_threads)},
        .parameters = {.rows = b->rows,
                       .k = count[AXIS_K],
                       .n = count[AXIS_TOKEN],
                       .token_rows = b->token_rows,
                       .matrices0 = count[AXIS_MATRIX0],
                       .repeat0 = count[AXIS_REPEAT0],
                       .repeat1 = count[AXIS_REPEAT1]},
        .bindings = {[BINDING_METADATA] = b->metadata},
        .grid = {1, 1, 1},
        .needs_barrier = b->plan->count > 0 && !b->stage_has_begun,
    };
    return &b->dispatch;
}

static void end_dispatch(struct builder *b) {
    b->dispatch.variant.may_flush_f16 = !b->context.capabilities->preserves_f16_subnormals;
    anymul_encode_matmul_dispatch(&b->dispatch, &b->plan->dispatches[b->plan->count++]);
    b->stage_has_begun = true;
}

/* The plain epilogue has pipelines of its own, without the branches that the others need. */
static void select_epilogue(struct matmul_dispatch *dispatch) {
    dispatch->variant.has_plain_epilogue =
        (dispatch->parameters.flags & EPILOGUE_FLAGS) == FLAG_Y_PAIRS;
}

static void end_stage(struct builder *b) {
    b->stage_has_begun = false;
}

static void add_sort(struct builder *b) {
    struct matmul_dispatch *dispatch = begin_dispatch(b, SHADER_SORT_EXPERTS);
    anymul_bind_ids(&b->context, dispatch);
    dispatch->variant.threads = b->context.capabilities->max_threads;
    dispatch->variant.tiling.warp_tiles_n = 1;
    dispatch->variant.tiling.warp_tile_tokens = count_tile_tokens(&b->choice.kernel.tiling);
    dispatch->variant.w_access = b->context.matmul->weights ? ACCESS_PACKED : ACCESS_SCALAR;
    dispatch->parameters.sorted_tiles = count_token_tiles(b);
    end_dispatch(b);
}

/* One invocation for each fragment of a token row if there are enough, so that short token rows
 * share a workgroup. */
static void distribute_rows(const struct builder *b, uint32_t token_rows,
                            struct matmul_dispatch *dispatch) {
    const uint32_t fragments = count_k_tiles(b) * (TILE_COLUMNS / FRAGMENT_COLUMNS);
    if (fragments > 2 * dispatch->variant.threads) {
        dispatch->variant.threads = b->context.capabilities->max_threads;
    }
    uint32_t threads = dispatch->variant.threads;
    while (threads / 2 >= fragments) {
        threads /= 2;
    }
    dispatch->parameters.threads_per_row = threads;
    dispatch->grid[0] = count_workgroups(token_rows, dispatch->variant.threads / threads);
}

static void add_conversion(struct builder *b) {
    struct matmul_dispatch *dispatch = begin_dispatch(b, SHADER_CONVERT_ACTIVATIONS);
    anymul_bind_x(&b->context, dispatch);
    dispatch->bindings[BINDING_WORKSPACE] = b->converted_x;
    dispatch->parameters.token_rows = count_x_rows(b);
    if (b->routing != ROUTING_NONE && !slots_share_x(b->context.matmul)) {
        dispatch->variant.routing = ROUTING_BATCHES;
    }
    if (has_experts(b->context.matmul)) {
        dispatch->parameters.matrices0 = 1;
    }
    distribute_rows(b, count_x_rows(b), dispatch);
    end_dispatch(b);
}

static void add_row_exponents(struct builder *b) {
    struct matmul_dispatch *dispatch = begin_dispatch(b, SHADER_ROW_EXPONENTS);
    anymul_bind_w(&b->context, dispatch);
    distribute_rows(b, (uint32_t)divide_up(b->rows, 2), dispatch);
    dispatch->grid[1] = b->matrices;
    end_dispatch(b);
}

/* Into Y, or into the next `partial_count` split-k partials, each laid out like a dense Y. */
static void bind_results(struct builder *b, uint32_t partial_count,
                         struct matmul_dispatch *dispatch) {
    if (!b->partials.size_bytes) {
        anymul_bind_y(&b->context, dispatch);
        return;
    }
    struct matmul_parameters *p = &dispatch->parameters;
    dispatch->bindings[BINDING_Y] = b->partials;
    dispatch->variant.y_kind = CODE_F32;
    p->flags |= FLAG_PARTIAL | FLAG_Y_PAIRS;
    p->y_stride = (uint32_t)round_up(b->columns, 2);
    p->y_stride0 = p->y_stride * p->n;
    p->y_stride1 = p->y_stride0 * p->repeat0 * p->matrices0;
    p->first_partial = b->partial_count;
    b->partial_count += partial_count;
}

static void add_multiply(struct builder *b) {
    const struct kernel *kernel = &b->choice.kernel;
    struct matmul_dispatch *dispatch = begin_dispatch(b, SHADER_VECTOR);
    struct matmul_parameters *p = &dispatch->parameters;
    dispatch->variant = anymul_get_kernel_variant(b->context.capabilities, kernel);
    dispatch->variant.routing = b->routing;
    p->splits = count_splits(b, p->k);
    p->split_tiles = b->split_tiles;

    anymul_bind_w(&b->context, dispatch);
    dispatch->variant.shares_table =
        anymul_kernel_shares_table(b->context.capabilities, kernel, &dispatch->variant);
    if (converts_x(b)) {
        dispatch->bindings[BINDING_WORKSPACE] = b->converted_x;
        p->flags |= slots_share_x(b->context.matmul) ? FLAG_X_BROADCAST : 0;
    } else {
        anymul_bind_x(&b->context, dispatch);
    }
    if (b->routing == ROUTING_IDS) {
        anymul_bind_ids(&b->context, dispatch);
    }
    anymul_bind_scale_and_bias(&b->context, dispatch);
    bind_results(b, p->splits, dispatch);
    select_epilogue(dispatch);

    const uint32_t grid_matrices = b->routing == ROUTING_BATCHES ? b->matrices : 1;
    dispatch->grid[0] = count_token_tiles(b);
    dispatch->grid[1] = count_workgroups(b->rows, count_tile_rows(&kernel->tiling));
    dispatch->grid[2] = count_workgroups((uint64_t)grid_matrices * p->splits, 1);
    dispatch->products = multiply_sizes((uint64_t)b->rows * p->k, b->token_rows);
    end_dispatch(b);
}

static void add_split_k_reduction(struct builder *b) {
    struct matmul_dispatch *dispatch = begin_dispatch(b, SHADER_SPLIT_K_REDUCE);
    anymul_bind_y(&b->context, dispatch);
    select_epilogue(dispatch);
    dispatch->bindings[BINDING_WORKSPACE] = b->partials;
    dispatch->variant.routing = b->routing;
    dispatch->parameters.rows = b->columns;
    dispatch->parameters.splits = b->partial_count;
    dispatch->grid[0] =
        count_workgroups(divide_up(b->columns, 2) * b->token_rows, dispatch->variant.threads);
    end_dispatch(b);
}

/* ---- Operations ----------------------------------------------------------------------------- */

static void add_get_rows(struct builder *b) {
    b->columns = b->context.iteration_range->count[AXIS_K];
    if (y_aliases_input_buffer(&b->context)) {
        b->routing = ROUTING_SORTED; /* the metadata says which token rows this range has written */
        b->metadata = reserve_scratch(b, 2ULL * b->token_rows * sizeof(uint32_t));
        b->partials = reserve_scratch(b, count_partial_bytes(b));
    }
    struct matmul_dispatch *dispatch = begin_dispatch(b, SHADER_GET_PACKED_ROWS);
    anymul_bind_w(&b->context, dispatch);
    anymul_bind_ids(&b->context, dispatch);
    bind_results(b, 1, dispatch);
    dispatch->grid[0] = count_workgroups(divide_up(b->columns, FRAGMENT_COLUMNS) * b->token_rows,
                                         dispatch->variant.threads);
    dispatch->products = (uint64_t)b->columns * b->token_rows;
    end_dispatch(b);
    end_stage(b);
}

static struct workload get_workload(const struct builder *b, uint32_t k) {
    const struct matmul_desc *matmul = b->context.matmul;
    return (struct workload){
        .format = matmul->weights ? matmul->weights->format : matmul->operands[BINDING_W].format,
        .rows = b->rows,
        .k = k,
        .matrices = b->matrices,
        .token_rows = b->token_rows,
        .x_bytes = matmul->operands[BINDING_X].format->block_bytes,
        .has_experts = has_experts(matmul),
        .is_view = !matmul->weights,
    };
}

/* Decides how the range is multiplied, and reserves its scratch. */
static void configure_multiplication(const struct planner *planner, uint32_t k_chunk,
                                     struct builder *b) {
    const struct matmul_desc *matmul = b->context.matmul;
    const uint32_t k = b->context.iteration_range->count[AXIS_K];
    const struct workload workload = get_workload(b, (uint32_t)min_u64(k, k_chunk));
    const uint64_t tiles = divide_up(workload.k, TILE_COLUMNS);
    b->choice = anymul_select_kernel_cached(planner, &workload, b->plan->selection_cache);
    const uint64_t splits =
        max_u64(b->choice.splits, anymul_get_min_splits(&b->choice.kernel, workload.k));
    b->split_tiles = (uint32_t)max_u64(divide_up(tiles, splits), 1);

    const uint64_t partial_count = k / k_chunk * (uint64_t)count_splits(b, k_chunk) +
                                   (k % k_chunk || !k ? count_splits(b, k % k_chunk) : 0);
    const bool has_partials = partial_count > 1 || y_aliases_input_buffer(&b->context);
    if (has_experts(matmul)) {
        /* Only sorting tells the reduction which token rows belong to this range's experts. */
        const bool must_sort =
            has_partials && b->matrices < matmul->iteration_range.count[AXIS_MATRIX0];
        b->routing = b->choice.sorted || must_sort ? ROUTING_SORTED : ROUTING_IDS;
    } else {
        b->routing = b->token_rows > b->context.iteration_range->count[AXIS_TOKEN] ? ROUTING_BATCHES
                                                                                   : ROUTING_NONE;
    }
    const uint64_t converted_bytes =
        round_up(count_x_rows(b), CONVERTED_TILE_ROWS) * tiles * TILE_COLUMNS * sizeof(uint16_t);
    b->metadata = reserve_scratch(b, count_metadata_bytes(b));
    b->converted_x = reserve_scratch(b, converts_x(b) ? converted_bytes : 0);
    b->partials = reserve_scratch(
        b, has_partials ? multiply_sizes(partial_count, count_partial_bytes(b)) : 0);
}

static void add_multiplication(const struct planner *planner, uint32_t k_chunk, struct builder *b) {
    const struct iteration_range *iteration_range = b->context.iteration_range;
    const uint32_t k = iteration_range->count[AXIS_K];
    configure_multiplication(planner, k_chunk, b);

    if (b->routing == ROUTING_SORTED) {
        add_sort(b);
    }
    struct iteration_range chunk = *iteration_range;
    b->context.iteration_range = &chunk;
    do {
        chunk.count[AXIS_K] = (uint32_t)min_u64(k_chunk, k - chunk.start[AXIS_K]);
        if (converts_x(b)) {
            add_conversion(b);
        }
        if (needs_row_exponents(b)) {
            add_row_exponents(b);
        }
        end_stage(b);
        add_multiply(b);
        end_stage(b);
        chunk.start[AXIS_K] += k_chunk;
    } while (chunk.start[AXIS_K] < k);
    b->context.iteration_range = iteration_range;
}

uint64_t anymul_add_dispatches(const struct planner *planner, const struct matmul_desc *matmul,
                               const struct iteration_range *iteration_range, uint32_t k_chunk,
                               struct plan *plan) {
    const uint32_t rows =
        iteration_range->count[AXIS_ROW] * (matmul->weights && matmul->weights->gated ? 2 : 1);
    struct builder builder = {
        .context = {&planner->capabilities, matmul, iteration_range},
        .plan = plan,
        .rows = rows,
        .columns = rows,
        .token_rows = (uint32_t)anymul_count_token_rows(matmul, iteration_range),
        .matrices = iteration_range->count[AXIS_MATRIX0] * iteration_range->count[AXIS_MATRIX1],
    };
    if (matmul->operation == ANYMUL_GET_ROWS) {
        add_get_rows(&builder);
    } else {
        add_multiplication(planner, k_chunk, &builder);
    }
    if (builder.partials.size_bytes) {
        add_split_k_reduction(&builder);
    }
    return builder.scratch_bytes;
}
