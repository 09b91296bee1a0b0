/* Top-k, argsort and argmax: passes that each reduce a row's candidates to fewer, or to longer
 * sorted sequences, until one sequence remains. They alternate between two halves of the scratch.
 */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/row_dispatch.h"
#include "ops/top_k/interface.h"
#include "ops/top_k/reference.h"

enum { TOP_K_NAMES(DECLARE_NAME) };
enum { CANDIDATES_PER_THREAD = 4 };

struct top_k_parameters {
    TOP_K_PARAMETERS(DECLARE_PARAMETER)
};

#define TOP_K_SHADER(file)                                                                         \
    ROW_SHADER(file, sizeof(struct top_k_parameters)),                                             \
        .written_slots = 1 << TOP_K_Y | 1 << TOP_K_DESTINATION

static const struct shader top_k_shader = {TOP_K_SHADER(top_k)};
static const struct shader argmax_shader = {TOP_K_SHADER(argmax)};

static anymul_status validate_top_k(const anymul_node *node, struct access_list *accesses,
                                    anymul_error *error) {
    (void)accesses;
    const uint32_t size = node->top_k.x.sizes[0];
    REQUIRE(error, size <= INT32_MAX, "x.sizes[0] (%u) must not exceed the largest I32 (%d)", size,
            INT32_MAX);
    REQUIRE(error, node->top_k.y.sizes[0] <= size,
            "y.sizes[0] (%u) must not exceed x.sizes[0] (%u)", node->top_k.y.sizes[0], size);
    return ANYMUL_OK;
}

static uint32_t get_kept_length(uint32_t k) {
    uint32_t length = k == 1 ? 1 : CANDIDATES_PER_THREAD;
    while (length < k) {
        length *= 2;
    }
    return length;
}

static anymul_status plan_slice(const struct capabilities *capabilities, const anymul_node *node,
                                const uint32_t origin[MAX_DIMENSIONS], struct plan *plan,
                                anymul_error *error) {
    (void)origin;
    const anymul_top_k_desc *top_k = &node->top_k;
    const uint32_t k = top_k->y.sizes[0];
    struct top_k_parameters parameters = {top_k->ascending, 1, get_kept_length(k), 0};
    anymul_tensor_view shape = top_k->x;
    anymul_tensor_view scratch[2] = {0};
    struct row_launch launch = {
        .shader = k == 1 ? &argmax_shader : &top_k_shader,
        .parameters = &parameters,
        .views[TOP_K_X] = &top_k->x,
        .shape = &shape,
        .tile_vectors = k == 1 ? 0 : 1,
    };
    const uint32_t tile_size =
        anymul_get_portable_threads(capabilities) * 4 * (k == 1 ? MAX_TILE_VECTORS : 1);
    uint64_t scratch_offsets[2] = {0};
    uint64_t scratch_bytes = 0;
    for (uint32_t pass = 0;; pass++) {
        const uint32_t size = shape.sizes[0];
        const uint32_t merged_length =
            (uint32_t)max_u64(2 * (uint64_t)parameters.sorted_length, tile_size);
        const uint32_t kept_length = (uint32_t)min_u64(merged_length, parameters.kept_length);
        launch.kind = merged_length > tile_size ? KIND_MERGE_PAIRS : KIND_SORT_TILES;
        launch.chunk_count = (uint32_t)divide_up(size, tile_size);
        if (size <= merged_length) {
            break;
        }
        parameters.output_size = size / merged_length * kept_length +
                                 (uint32_t)min_u64(size % merged_length, kept_length);
        anymul_tensor_view *output = &scratch[pass % 2];
        *output =
            anymul_get_scratch_pairs(&shape, parameters.output_size, scratch_offsets[pass % 2]);
        scratch_bytes = max_u64(scratch_bytes, output->buffer.size_bytes);
        TRY(anymul_check_limit("scratch size in bytes", scratch_bytes,
                               capabilities->max_binding_bytes, error));
        launch.views[TOP_K_DESTINATION] = output;
        TRY(anymul_append_row_dispatch(capabilities, &launch, plan, error));

        if (pass == 0) {
            scratch_offsets[1] = round_up(scratch_bytes, capabilities->binding_alignment);
        }
        launch.views[TOP_K_X] = NULL;
        launch.views[TOP_K_SOURCE] = output;
        shape.sizes[0] = parameters.output_size;
        parameters.sorted_length = kept_length;
    }
    parameters.output_size = k;
    launch.views[TOP_K_DESTINATION] = NULL;
    launch.views[TOP_K_Y] = &top_k->y;
    TRY(anymul_append_row_dispatch(capabilities, &launch, plan, error));
    plan->scratch_bytes = max_u64(plan->scratch_bytes, scratch_bytes);
    return ANYMUL_OK;
}

static anymul_status plan_top_k(const struct planner *planner, const anymul_node *node,
                                struct plan *plan, anymul_error *error) {
    return anymul_plan_in_slices(&planner->capabilities, node, 1, plan_slice, plan, error);
}

const struct operation anymul_top_k_operation = {
    .name = "top_k",
    .operands = {{NODE_FIELD(top_k, y), TYPE_BIT(ANYMUL_I32), OPERAND_OUTPUT},
                 {NODE_FIELD(top_k, x), FLOAT_TYPES, OPERAND_SAME_ROWS}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(top_k, ascending), ATTRIBUTE_BOOL, NULL}, {0}},
    .tile_size = MAX_TILE_SIZE,
    .validate = validate_top_k,
    .plan = plan_top_k,
    .get_warming_node = anymul_get_node_with_fewer_rows,
    .reference = anymul_compute_top_k_reference,
};
