/* Softmax: one dispatch of softmax.comp, or two for long rows. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/alibi.h"
#include "ops/row_dispatch.h"
#include "ops/softmax/interface.h"
#include "ops/softmax/reference.h"

enum { SOFTMAX_NAMES(DECLARE_NAME) };

enum {
    MAX_UNSPLIT_TILES = 4, /* one workgroup takes about as long for these as a second dispatch */
    MAX_CHUNKS = MAX_PORTABLE_THREADS / 2, /* one for each invocation, on any device */
};

struct softmax_parameters {
    SOFTMAX_PARAMETERS(DECLARE_PARAMETER)
};

static const struct shader softmax_shader = {
    ROW_SHADER(softmax, sizeof(struct softmax_parameters)),
    .written_slots = 1 << SOFTMAX_Y | 1 << SOFTMAX_PARTIALS, .scalar_slots = 1 << SOFTMAX_SINKS};

static anymul_status validate_softmax(const anymul_node *node, struct access_list *accesses,
                                      anymul_error *error) {
    (void)accesses;
    const anymul_softmax_desc *softmax = &node->softmax;
    REQUIRE(error, isfinite(softmax->scale), "scale (%g) must be finite", softmax->scale);
    REQUIRE(error, softmax->max_bias >= 0 && isfinite(softmax->max_bias),
            "max_bias (%g) must be finite and not negative", softmax->max_bias);
    const uint32_t *sizes = softmax->sinks.sizes;
    REQUIRE(error,
            !buffer_is_given(softmax->sinks.buffer) ||
                (sizes[0] == softmax->y.sizes[2] && anymul_count_rows(&softmax->sinks) == 1),
            "sinks.sizes (%u, %u, %u, %u) must be (%u, 1, 1, 1): one for each head, y.sizes[2]",
            sizes[0], sizes[1], sizes[2], sizes[3], softmax->y.sizes[2]);
    return ANYMUL_OK;
}

/* The sinks of a slice's heads, as an input that broadcasts. */
static anymul_tensor_view get_sink_view(const anymul_softmax_desc *slice, uint32_t first_head) {
    anymul_tensor_view view = slice->sinks;
    view.offset_bytes += first_head * view.stride_bytes[0];
    view.stride_bytes[2] = view.stride_bytes[0];
    view.sizes[0] = 1;
    view.sizes[2] = slice->y.sizes[2];
    return view;
}

static anymul_status plan_split_rows(const struct capabilities *capabilities,
                                     const struct row_launch *whole_rows, struct plan *plan,
                                     anymul_error *error) {
    struct row_launch second = *whole_rows;
    second.kind = KIND_LOAD_PARTIALS;
    second.chunk_count =
        (uint32_t)min_u64(divide_up(second.shape->sizes[0], MAX_TILE_SIZE), MAX_CHUNKS);
    const anymul_tensor_view partials =
        anymul_get_scratch_pairs(second.shape, second.chunk_count, 0);
    second.views[SOFTMAX_PARTIALS] = &partials;

    struct row_launch first = second;
    first.kind = KIND_STORE_PARTIALS;
    first.views[SOFTMAX_Y] = first.views[SOFTMAX_SINKS] = NULL;
    TRY(anymul_append_row_dispatch(capabilities, &first, plan, error));
    TRY(anymul_append_row_dispatch(capabilities, &second, plan, error));
    plan->scratch_bytes = max_u64(plan->scratch_bytes, partials.buffer.size_bytes);
    return ANYMUL_OK;
}

static anymul_status plan_slice(const struct capabilities *capabilities, const anymul_node *node,
                                const uint32_t origin[MAX_DIMENSIONS], struct plan *plan,
                                anymul_error *error) {
    const anymul_softmax_desc *softmax = &node->softmax;
    const struct alibi alibi = get_alibi_parameters(softmax->max_bias, softmax->sinks.sizes[0]);
    const struct softmax_parameters parameters = {softmax->scale != 0 ? softmax->scale : 1,
                                                  alibi.exponent_step, alibi.power_of_two_heads,
                                                  origin[2]};
    const anymul_tensor_view sinks = get_sink_view(softmax, origin[2]);
    const struct row_launch launch = {
        .shader = &softmax_shader,
        .kind = KIND_WHOLE_ROWS,
        .parameters = &parameters,
        .views = {&softmax->y, &softmax->x, &softmax->mask, &sinks},
        .shape = &softmax->y,
    };
    return softmax->y.sizes[0] > MAX_UNSPLIT_TILES * MAX_TILE_SIZE
               ? plan_split_rows(capabilities, &launch, plan, error)
               : anymul_append_row_dispatch(capabilities, &launch, plan, error);
}

static anymul_status plan_softmax(const struct planner *planner, const anymul_node *node,
                                  struct plan *plan, anymul_error *error) {
    /* Slices take the sinks whole, so that view, present or not, gives them the head count. */
    anymul_node whole = *node;
    whole.softmax.sinks.sizes[0] = node->softmax.y.sizes[2];
    return anymul_plan_in_slices(&planner->capabilities, &whole, 1, plan_slice, plan, error);
}

/* In attention, dimension 0 counts keys and dimension 1 queries. */
static bool get_warming_node(const anymul_node *node, uint32_t index, anymul_node *smaller) {
    return anymul_get_warming_slice(node, 0, 1, index, smaller);
}

const struct operation anymul_softmax_operation = {
    .name = "softmax",
    .operands = {{NODE_FIELD(softmax, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(softmax, x), FLOAT_TYPES, OPERAND_SAME_SHAPE | OPERAND_IN_PLACE},
                 {NODE_FIELD(softmax, mask), FLOAT_TYPES, OPERAND_BROADCAST | OPERAND_OPTIONAL},
                 {NODE_FIELD(softmax, sinks), TYPE_BIT(ANYMUL_F32), OPERAND_OPTIONAL}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(softmax, scale), ATTRIBUTE_FLOAT, NULL},
                                        {NODE_FIELD(softmax, max_bias), ATTRIBUTE_FLOAT, NULL},
                                        {0}},
    .tile_size = MAX_TILE_SIZE,
    .validate = validate_softmax,
    .plan = plan_softmax,
    .get_warming_node = get_warming_node,
    .reference = anymul_compute_softmax_reference,
};
