/* RoPE: one dispatch, in which a workgroup owns several heads of one token. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/portable.h"
#include "ops/rope/angles.h"
#include "ops/rope/interface.h"
#include "ops/rope/reference.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

enum { ROPE_OPERANDS(DECLARE_NAME) ROPE_LIMITS(DECLARE_NAME) };

struct rope_parameters {
    ROPE_PARAMETERS(DECLARE_PARAMETER)
};

static_assert(sizeof(struct rope_angles) == offsetof(struct rope_parameters, y_strides),
              "struct rope_angles must fill the first two parameters");

static const struct shader rope_shader = {PORTABLE_SHADER(rope, 1, struct rope_parameters),
                                          .written_slots = 1 << ROPE_Y,
                                          .scalar_slots = 1 << ROPE_POSITIONS | 1 << ROPE_FACTORS};

/* ---- Validation ----------------------------------------------------------------------------- */

static anymul_status check_rotated_count(const anymul_rope_desc *rope, anymul_error *error) {
    const uint32_t head_size = rope->x.sizes[0];
    const uint32_t count = get_rotated_count(rope);
    REQUIRE(error, head_size >= 2, "x.sizes[0] (%u) must be at least 2", head_size);
    if (rope->mode == ANYMUL_ROPE_VISION) {
        REQUIRE(error, UINT64_C(2) * count == head_size,
                "rotated_count (%u) must be half of x.sizes[0] (%u) in the vision mode", count,
                head_size);
    } else {
        REQUIRE(error, count % 2 == 0 && count <= head_size,
                "rotated_count (%u) must be even and at most x.sizes[0] (%u)", count, head_size);
    }
    REQUIRE(error, count <= MAX_ROTATED_COUNT, "rotated_count (%u) must be at most %d", count,
            MAX_ROTATED_COUNT);
    return ANYMUL_OK;
}

static anymul_status check_frequencies(const anymul_rope_desc *rope, anymul_error *error) {
    const float base = rope->frequency_base;
    REQUIRE(error, base == 0 || (base > 1 && isfinite(base)),
            "frequency_base (%g) must be finite and above 1, or 0 for the default", base);
    REQUIRE(error, rope->frequency_scale >= 0 && rope->frequency_scale <= MAX_FREQUENCY_SCALE,
            "frequency_scale (%g) must be from 0 to %d", rope->frequency_scale,
            MAX_FREQUENCY_SCALE);
    REQUIRE(error, isfinite(rope->attention_factor), "attention_factor (%g) must be finite",
            rope->attention_factor);
    REQUIRE(error, rope->extrapolation_factor >= 0 && rope->extrapolation_factor <= 1,
            "extrapolation_factor (%g) must be from 0 to 1", rope->extrapolation_factor);
    REQUIRE(error, rope->beta_fast >= 0, "beta_fast (%g) must not be negative", rope->beta_fast);
    REQUIRE(error, rope->beta_slow >= 0, "beta_slow (%g) must not be negative", rope->beta_slow);
    return ANYMUL_OK;
}

static anymul_status check_sections(const anymul_rope_desc *rope, anymul_error *error) {
    const uint32_t *sizes = rope->sections;
    const uint64_t total = (uint64_t)sizes[0] + sizes[1] + sizes[2] + sizes[3];
    const uint64_t limit = min_u64(rope->x.sizes[0], UINT16_MAX);
    REQUIRE(error, !has_sections(rope) || (total > 0 && total <= limit),
            "the sum of sections (%u, %u, %u, %u) must be from 1 to %" PRIu64, sizes[0], sizes[1],
            sizes[2], sizes[3], limit);
    return ANYMUL_OK;
}

static anymul_status validate_rope(const anymul_node *node, struct access_list *accesses,
                                   anymul_error *error) {
    (void)accesses;
    const anymul_rope_desc *rope = &node->rope;
    TRY(check_rotated_count(rope, error));
    TRY(check_frequencies(rope, error));
    TRY(check_sections(rope, error));
    const uint32_t expected_sizes[] = {rope->x.sizes[2], has_sections(rope) ? 4 : 1, 1, 1};
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        REQUIRE(error, rope->positions.sizes[i] == expected_sizes[i],
                "positions.sizes[%d] (%u) must equal %u%s", i, rope->positions.sizes[i],
                expected_sizes[i], i == 0 ? ", the token count x.sizes[2]" : " in this mode");
    }
    const uint32_t *sizes = rope->frequency_factors.sizes;
    const uint32_t pair_count = anymul_get_rope_frequencies(rope).pair_count;
    REQUIRE(error,
            !buffer_is_given(rope->frequency_factors.buffer) ||
                (sizes[0] >= pair_count && anymul_count_rows(&rope->frequency_factors) == 1),
            "frequency_factors.sizes (%u, %u, %u, %u) must be one row of at least %u pairs",
            sizes[0], sizes[1], sizes[2], sizes[3], pair_count);
    return ANYMUL_OK;
}

/* ---- Planning ------------------------------------------------------------------------------- */

static struct portable_dispatch bind_slice(const struct capabilities *capabilities,
                                           anymul_node slice, uint32_t first_token,
                                           uint32_t pair_count) {
    anymul_tensor_view *positions = &slice.rope.positions;
    positions->offset_bytes += first_token * positions->stride_bytes[0];
    positions->sizes[0] = slice.rope.x.sizes[2];

    /* The second elements of the pairs and the unrotated elements must start at whole vectors. */
    struct shader shader = rope_shader;
    if (pair_count % (slice.rope.mode == ANYMUL_ROPE_NORMAL ? 2 : 4) != 0) {
        shader.scalar_slots |= 1 << ROPE_X | 1 << ROPE_Y;
    }
    return anymul_bind_node(capabilities, &shader, &slice);
}

static anymul_status plan_slice(const struct capabilities *capabilities, const anymul_node *node,
                                const uint32_t origin[MAX_DIMENSIONS], struct plan *plan,
                                anymul_error *error) {
    const anymul_rope_desc *rope = &node->rope;
    const uint32_t *sizes = rope->y.sizes;
    const uint32_t pair_count = anymul_get_rope_frequencies(rope).pair_count;
    struct portable_dispatch dispatch = bind_slice(capabilities, *node, origin[2], pair_count);
    dispatch.constants.threads = ROPE_THREADS;
    const struct shader_view *views = dispatch.views;

    const uint32_t column_count =
        anymul_views_are_equal(&rope->x, &rope->y) ? 2 * pair_count : sizes[0];
    const uint64_t threads_per_head =
        divide_up(pair_count, PAIRS_PER_THREAD) +
        divide_up(column_count - 2 * pair_count, UINT64_C(2) * PAIRS_PER_THREAD);
    /* A workgroup has an invocation for each angle of its tile. */
    uint32_t shift = 0;
    while (1U << shift < min_u64(threads_per_head, ROPE_THREADS / PAIRS_PER_THREAD)) {
        shift++;
    }
    struct rope_parameters parameters = {
        .y_strides = views[ROPE_Y].strides,
        .x_strides = views[ROPE_X].strides,
        .y_offset = views[ROPE_Y].offset,
        .x_offset = views[ROPE_X].offset,
        .positions_offset = views[ROPE_POSITIONS].offset,
        .positions_token_stride = views[ROPE_POSITIONS].strides.at[0],
        .positions_section_stride = views[ROPE_POSITIONS].strides.at[1],
        .factors_offset = views[ROPE_FACTORS].offset,
        .factors_stride = views[ROPE_FACTORS].strides.at[0],
        .sections01 = rope->sections[0] | rope->sections[1] << 16,
        .sections23 = rope->sections[2] | rope->sections[3] << 16,
        .pair_count = pair_count,
        .column_count = column_count,
        .head_count = sizes[1],
        .token_count = sizes[2],
        .log2_threads_per_head = shift,
    };
    const struct rope_angles angles = anymul_get_rope_angles(rope);
    memcpy(&parameters, &angles, sizeof angles);

    const uint64_t tiles_per_token =
        divide_up(threads_per_head, 1U << shift) * divide_up(sizes[1], ROPE_THREADS >> shift);
    const struct portable_launch launch = {
        .shader = &rope_shader,
        .constants = &(uint32_t){rope->mode},
        .parameters = &parameters,
        .workgroup_count = multiply_sizes(tiles_per_token, (uint64_t)sizes[2] * sizes[3]),
        .products = anymul_count_elements(&rope->y),
    };
    return anymul_append_portable_dispatch(&dispatch, &launch, plan, error);
}

static anymul_status plan_rope(const struct planner *planner, const anymul_node *node,
                               struct plan *plan, anymul_error *error) {
    return anymul_plan_in_slices(&planner->capabilities, node, 1, plan_slice, plan, error);
}

static const char *const mode_names[] = {"normal", "neox", "sections", "interleaved_sections",
                                         "vision", NULL};

const struct operation anymul_rope_operation = {
    .name = "rope",
    .operands =
        {
            [ROPE_Y] = {NODE_FIELD(rope, y), FLOAT_TYPES, OPERAND_OUTPUT},
            [ROPE_X] = {NODE_FIELD(rope, x), FLOAT_TYPES, OPERAND_SAME_SHAPE | OPERAND_IN_PLACE},
            [ROPE_POSITIONS] = {NODE_FIELD(rope, positions), TYPE_BIT(ANYMUL_I32), 0},
            [ROPE_FACTORS] = {NODE_FIELD(rope, frequency_factors), TYPE_BIT(ANYMUL_F32),
                              OPERAND_OPTIONAL},
        },
    .attributes =
        (const struct attribute_info[]){
            {NODE_FIELD(rope, mode), ATTRIBUTE_ENUM, mode_names},
            {NODE_FIELD(rope, rotated_count), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(rope, sections[0]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(rope, sections[1]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(rope, sections[2]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(rope, sections[3]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(rope, frequency_base), ATTRIBUTE_FLOAT, NULL},
            {NODE_FIELD(rope, frequency_scale), ATTRIBUTE_FLOAT, NULL},
            {NODE_FIELD(rope, attention_factor), ATTRIBUTE_FLOAT, NULL},
            {NODE_FIELD(rope, extrapolation_factor), ATTRIBUTE_FLOAT, NULL},
            {NODE_FIELD(rope, beta_fast), ATTRIBUTE_FLOAT, NULL},
            {NODE_FIELD(rope, beta_slow), ATTRIBUTE_FLOAT, NULL},
            {NODE_FIELD(rope, original_context), ATTRIBUTE_UINT32, NULL},
            {0},
        },
    .tile_size = 2 * ROPE_THREADS,
    .validate = validate_rope,
    .plan = plan_rope,
    .reference = anymul_compute_rope_reference,
};
