/* Checks a problem and converts it to a matmul_desc. */
#include "ops/matmul/desc.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "weights/shards.h"

#include <inttypes.h>
#include <math.h>

const char *anymul_get_operand_name(enum binding_slot slot) {
    static const char *const names[OPERAND_COUNT] = {"W", "X", "Y", "ids", "bias", "scales"};
    return names[slot];
}

bool anymul_matmul_is_empty(const struct matmul_desc *matmul) {
    for (int axis = AXIS_K; axis < AXIS_COUNT; axis++) {
        const bool is_summed = axis == (matmul->operation == ANYMUL_GET_ROWS ? AXIS_ROW : AXIS_K);
        if (matmul->iteration_range.count[axis] == 0 && !is_summed) {
            return true;
        }
    }
    return false;
}

struct byte_range anymul_get_operand_range(const struct operand *operand,
                                           const struct iteration_range *iteration_range) {
    struct byte_range range = {operand->offset_bytes,
                               operand->format->block_bytes + operand->gap_bytes};
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        const uint64_t stride = operand->stride_bytes[axis];
        if (stride == 0) {
            continue;
        }
        uint32_t start = iteration_range->start[axis];
        uint32_t count = iteration_range->count[axis];
        if (axis == AXIS_K && operand->format->block_values > 1) {
            start /= operand->format->block_values;
            count /= operand->format->block_values;
        }
        if (count == 0) {
            return (struct byte_range){0, 0};
        }
        range.offset_bytes += start * stride;
        range.size_bytes = add_sizes(range.size_bytes, multiply_sizes(count - 1, stride));
    }
    return range;
}

anymul_tensor_view anymul_get_operand_view(const struct matmul_desc *matmul,
                                           enum binding_slot slot) {
    const struct operand *operand = &matmul->operands[slot];
    const uint32_t *count = matmul->iteration_range.count;
    if (!operand->format) {
        return (anymul_tensor_view){0};
    }
    const bool spans_k = slot == BINDING_X || matmul->operation == ANYMUL_GET_ROWS;
    const enum axis axes[] = {spans_k ? AXIS_K : AXIS_ROW, AXIS_TOKEN, AXIS_REPEAT0, AXIS_REPEAT1};
    anymul_tensor_view view = {
        operand->buffer, operand->format->type, operand->offset_bytes, {0}, {0}};
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        const bool is_batch = axes[i] >= AXIS_REPEAT0 && matmul->operation == ANYMUL_MULTIPLY;
        view.stride_bytes[i] = operand->stride_bytes[axes[i]];
        view.sizes[i] =
            view.stride_bytes[i] ? count[axes[i]] * (is_batch ? count[axes[i] + 1] : 1) : 1;
    }
    return view;
}

void anymul_add_residual(struct matmul_desc *matmul, anymul_buffer buffer, uint64_t offset_bytes) {
    struct operand *residual = &matmul->operands[BINDING_SCALES];
    *residual = matmul->operands[BINDING_Y];
    residual->buffer = buffer;
    residual->offset_bytes = offset_bytes;
    matmul->combine = ANYMUL_COMBINE_ADD;
    matmul->has_residual = true;
}

/* ---- Sizes ---------------------------------------------------------------------------------- */

static uint32_t get_or_default(uint32_t value, uint32_t fallback) {
    return value ? value : fallback;
}

static anymul_status count_weight_axes(const anymul_problem *problem, uint32_t *count,
                                       anymul_error *error) {
    const anymul_weights *weights = problem->weights;
    count[AXIS_ROW] = weights ? weights->m : problem->m;
    count[AXIS_K] = weights ? weights->k : problem->k;
    count[AXIS_MATRIX0] = weights ? weights->batches[0] : get_or_default(problem->w_batches[0], 1);
    count[AXIS_MATRIX1] = weights ? weights->batches[1] : get_or_default(problem->w_batches[1], 1);

    const uint32_t stated[] = {problem->m, problem->k, problem->w_batches[0],
                               problem->w_batches[1]};
    const enum axis axes[] = {AXIS_ROW, AXIS_K, AXIS_MATRIX0, AXIS_MATRIX1};
    static const char *const names[] = {"m", "k", "w_batches[0]", "w_batches[1]"};
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        REQUIRE(error, stated[i] == 0 || stated[i] == count[axes[i]],
                "%s = %" PRIu32 " must be 0 or equal that of the packed weights (%" PRIu32 ")",
                names[i], stated[i], count[axes[i]]);
    }
    return anymul_check_k(count[AXIS_K], error);
}

static anymul_status count_batch_axes(const anymul_problem *problem, uint32_t *count,
                                      anymul_error *error) {
    for (int i = 0; i < 2; i++) {
        const uint32_t matrices = count[AXIS_MATRIX0 + 2 * i];
        const uint32_t batches = get_or_default(problem->batches[i], matrices);
        REQUIRE(error, batches % matrices == 0,
                "batches[%d] (%" PRIu32 ") is not a multiple of w_batches[%d] (%" PRIu32 ")", i,
                batches, i, matrices);
        count[AXIS_REPEAT0 + 2 * i] = batches / matrices;
    }
    return ANYMUL_OK;
}

static anymul_status count_axes(const anymul_problem *problem, uint32_t *count,
                                anymul_error *error) {
    TRY(count_weight_axes(problem, count, error));
    count[AXIS_TOKEN] = problem->n;
    count[AXIS_REPEAT0] = count[AXIS_REPEAT1] = 1;
    if (problem->operation == ANYMUL_MULTIPLY) {
        REQUIRE(error, !buffer_is_given(problem->ids.buffer),
                "ids are given, but ids.buffer must be absent when operation is ANYMUL_MULTIPLY");
        return count_batch_axes(problem, count, error);
    }
    REQUIRE(error, problem->batches[0] <= 1 && problem->batches[1] <= 1 && count[AXIS_MATRIX1] == 1,
            "batches (%u, %u) and w_batches[1] (%u) must be at most 1 unless operation is "
            "ANYMUL_MULTIPLY",
            problem->batches[0], problem->batches[1], count[AXIS_MATRIX1]);
    if (problem->operation == ANYMUL_MULTIPLY_EXPERTS) {
        count[AXIS_TOKEN] = problem->slots;
        count[AXIS_REPEAT0] = problem->n;
        return ANYMUL_OK;
    }
    REQUIRE(error, problem->operation == ANYMUL_GET_ROWS,
            "operation (%d) is not an operation: it must be an anymul_operation",
            (int)problem->operation);
    REQUIRE(error,
            count[AXIS_MATRIX0] == 1 && count[AXIS_ROW] > 0 &&
                !(problem->weights && problem->weights->gated),
            "ANYMUL_GET_ROWS takes one matrix that is not gated: w_batches[0] (%u) must be 1 and m "
            "(%u) must be positive",
            count[AXIS_MATRIX0], count[AXIS_ROW]);
    return ANYMUL_OK;
}

/* ---- Operands ------------------------------------------------------------------------------- */

/* The axes along which a view's columns, rows and two batch dimensions run. */
struct view_axes {
    enum axis columns, rows;
    enum { ONE_MATRIX, PER_MATRIX, PER_REPEAT, PER_TOKEN } batching;
};

static void set_batch_strides(const anymul_view *view, struct view_axes axes, uint64_t matrix_bytes,
                              const uint32_t *count, uint64_t *stride_bytes) {
    for (int i = 0; i < (axes.batching == PER_TOKEN ? 1 : 2); i++) {
        const enum axis repeat = AXIS_REPEAT0 + 2 * i;
        const enum axis matrix = AXIS_MATRIX0 + 2 * i;
        uint64_t stride = view->batch_stride_bytes[i] ? view->batch_stride_bytes[i] : matrix_bytes;
        if (axes.batching != PER_MATRIX) {
            stride_bytes[repeat] = stride;
            stride = multiply_sizes(stride, count[repeat]);
        }
        if (axes.batching != PER_TOKEN) {
            stride_bytes[matrix] = stride;
        }
        matrix_bytes = multiply_sizes(stride, count[matrix]);
    }
}

static anymul_status add_view(struct matmul_desc *matmul, enum binding_slot slot,
                              const anymul_view *view, struct view_axes axes, anymul_error *error) {
    const char *name = anymul_get_operand_name(slot);
    const struct format *format = NULL;
    TRY(anymul_find_format(view->type, matmul->iteration_range.count[axes.columns], &format,
                           error));
    REQUIRE(error, !view->transposed || format->block_values == 1,
            "%s.transposed (true) must be false for the block type %s", name, format->name);

    /* Sizes of elements are powers of two, so one test serves for all three strides. */
    const uint64_t unit = format->block_bytes;
    const uint64_t *batch = view->batch_stride_bytes;
    const bool is_aligned =
        format->block_values == 1
            ? ((view->offset_bytes | view->stride_bytes | batch[0] | batch[1]) & (unit - 1)) == 0
            : view->offset_bytes % 2 == 0 && view->stride_bytes % unit == 0 &&
                  batch[0] % unit == 0 && batch[1] % unit == 0;
    REQUIRE(error, is_aligned,
            "the offset and strides of %s (offset_bytes %" PRIu64 ", stride_bytes %" PRIu64
            ", batch_stride_bytes %" PRIu64 " and %" PRIu64
            ") must be multiples of the size of %s (%" PRIu64 ")%s",
            name, view->offset_bytes, view->stride_bytes, batch[0], batch[1], format->name, unit,
            format->block_values > 1 ? "; the offset only of 2" : "");

    struct operand *operand = &matmul->operands[slot];
    *operand = (struct operand){view->buffer, format, view->transposed, view->offset_bytes, {0}, 0};
    const enum axis inner = view->transposed ? axes.rows : axes.columns;
    const enum axis outer = view->transposed ? axes.columns : axes.rows;
    const uint64_t dense = matmul->iteration_range.count[inner] / format->block_values * unit;
    operand->stride_bytes[inner] = unit;
    operand->stride_bytes[outer] = view->stride_bytes ? view->stride_bytes : dense;
    if (axes.batching != ONE_MATRIX) {
        set_batch_strides(
            view, axes,
            multiply_sizes(operand->stride_bytes[outer], matmul->iteration_range.count[outer]),
            matmul->iteration_range.count, operand->stride_bytes);
    }
    return ANYMUL_OK;
}

static anymul_status add_array(struct matmul_desc *matmul, enum binding_slot slot,
                               const anymul_array *array, struct view_axes axes,
                               anymul_error *error) {
    const anymul_view view = {.buffer = array->buffer,
                              .offset_bytes = array->offset_bytes,
                              .stride_bytes = array->stride_bytes};
    return add_view(matmul, slot, &view, axes, error);
}

static anymul_status add_bias(struct matmul_desc *matmul, const anymul_ending *ending,
                              anymul_error *error) {
    const uint32_t *count = matmul->iteration_range.count;
    TRY(add_array(matmul, BINDING_BIAS, &ending->bias,
                  (struct view_axes){AXIS_ROW, AXIS_MATRIX0, ONE_MATRIX}, error));
    struct operand *bias = &matmul->operands[BINDING_BIAS];
    if (matmul->weights && matmul->weights->gated) {
        bias->gap_bytes = (uint64_t)count[AXIS_ROW] * sizeof(float);
        bias->stride_bytes[AXIS_MATRIX0] += ending->bias.stride_bytes ? 0 : bias->gap_bytes;
    }
    if (!ending->bias_per_matrix) {
        bias->stride_bytes[AXIS_MATRIX0] = 0;
    }
    bias->stride_bytes[AXIS_MATRIX1] =
        multiply_sizes(bias->stride_bytes[AXIS_MATRIX0], count[AXIS_MATRIX0]);
    return ANYMUL_OK;
}

static anymul_status add_epilogue(struct matmul_desc *matmul, const anymul_ending *ending,
                                  anymul_error *error) {
    REQUIRE(error, (unsigned)ending->activation <= ANYMUL_ACTIVATION_SILU,
            "ending.activation (%d) is not an activation: it must be an anymul_activation",
            (int)ending->activation);
    REQUIRE(error, (unsigned)ending->combine <= ANYMUL_COMBINE_MULTIPLY,
            "ending.combine (%d) must be an anymul_combine", (int)ending->combine);
    REQUIRE(error, isfinite(ending->scale),
            "ending.scale (%g) is not finite: it must be a finite number", ending->scale);
    matmul->scale = ending->scale == 0 ? 1 : ending->scale;
    matmul->activation = ending->activation;
    matmul->combine = ending->combine;
    if (buffer_is_given(ending->scales.buffer)) {
        const anymul_array row = {ending->scales.buffer, ending->scales.offset_bytes, 0};
        TRY(add_array(matmul, BINDING_SCALES, &row,
                      (struct view_axes){AXIS_MATRIX0, AXIS_MATRIX1, ONE_MATRIX}, error));
    }
    return buffer_is_given(ending->bias.buffer) ? add_bias(matmul, ending, error) : ANYMUL_OK;
}

static anymul_status add_operands(const anymul_problem *problem, struct matmul_desc *matmul,
                                  anymul_error *error) {
    const anymul_type x = problem->x.type;
    REQUIRE(error, x == ANYMUL_F32 || x == ANYMUL_F16 || x == ANYMUL_BF16,
            "X must be of F32, F16 or BF16, but x.type is %d", (int)x);
    REQUIRE(error, problem->y.type == ANYMUL_F32 || problem->y.type == ANYMUL_F16,
            "Y must be of F32 or F16, but y.type is %d", (int)problem->y.type);
    if (!problem->weights) {
        TRY(add_view(matmul, BINDING_W, &problem->w,
                     (struct view_axes){AXIS_K, AXIS_ROW, PER_MATRIX}, error));
    }
    if (problem->operation != ANYMUL_MULTIPLY) {
        TRY(add_array(matmul, BINDING_IDS, &problem->ids,
                      (struct view_axes){AXIS_TOKEN, AXIS_REPEAT0, ONE_MATRIX}, error));
    }
    if (problem->operation == ANYMUL_GET_ROWS) {
        return add_view(matmul, BINDING_Y, &problem->y,
                        (struct view_axes){AXIS_K, AXIS_TOKEN, ONE_MATRIX}, error);
    }
    const bool has_experts = problem->operation == ANYMUL_MULTIPLY_EXPERTS;
    const struct view_axes y_axes = {AXIS_ROW, AXIS_TOKEN, has_experts ? PER_TOKEN : PER_REPEAT};
    const struct view_axes x_axes = has_experts && !problem->x_per_slot
                                        ? (struct view_axes){AXIS_K, AXIS_REPEAT0, ONE_MATRIX}
                                        : (struct view_axes){AXIS_K, AXIS_TOKEN, y_axes.batching};
    TRY(add_view(matmul, BINDING_X, &problem->x, x_axes, error));
    TRY(add_view(matmul, BINDING_Y, &problem->y, y_axes, error));
    return add_epilogue(matmul, &problem->ending, error);
}

/* ---- Bounds and overlap --------------------------------------------------------------------- */

static anymul_status check_operands(const struct matmul_desc *matmul, anymul_error *error) {
    struct byte_range ranges[OPERAND_COUNT] = {{0}};
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        const struct operand *operand = &matmul->operands[slot];
        if (operand->format) {
            ranges[slot] = anymul_get_operand_range(operand, &matmul->iteration_range);
        }
        if (ranges[slot].size_bytes) {
            TRY(anymul_check_bounds(anymul_get_operand_name(slot), operand->buffer, ranges[slot],
                                    error));
        }
    }
    const struct operand *y = &matmul->operands[BINDING_Y];
    REQUIRE(error,
            !anymul_strides_overlap(y->format->block_bytes, matmul->iteration_range.count,
                                    y->stride_bytes, AXIS_COUNT),
            "y.stride_bytes (%" PRIu64 ") and y.batch_stride_bytes must not make Y overlap itself",
            y->stride_bytes[y->transposed ? AXIS_ROW : AXIS_TOKEN]);
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        REQUIRE(error,
                slot == BINDING_Y ||
                    !anymul_ranges_overlap(y->buffer, ranges[BINDING_Y],
                                           matmul->operands[slot].buffer, ranges[slot]),
                "Y overlaps %s", anymul_get_operand_name(slot));
    }
    REQUIRE(error,
            !matmul->weights ||
                !anymul_weights_overlap(matmul->weights, y->buffer, ranges[BINDING_Y]),
            "Y overlaps the packed weights");
    return ANYMUL_OK;
}

anymul_status anymul_validate_matmul(const anymul_problem *problem, struct matmul_desc *matmul,
                                     anymul_error *error) {
    REQUIRE(error, problem, "problem must not be NULL");
    REQUIRE(error, !problem->weights || !buffer_is_given(problem->w.buffer),
            "W is given twice: only one of weights and w.buffer may be set");
    REQUIRE(error, problem->weights || problem->m || problem->k || !problem->n,
            "the problem has neither weights nor a view of W: set weights, or w, m and k");
    *matmul = (struct matmul_desc){
        .operation = problem->operation, .weights = problem->weights, .scale = 1};
    TRY(count_axes(problem, matmul->iteration_range.count, error));
    if (anymul_matmul_is_empty(matmul)) {
        return ANYMUL_OK;
    }
    TRY(add_operands(problem, matmul, error));
    return check_operands(matmul, error);
}
