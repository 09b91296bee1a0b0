/* Computes a multiplication on the CPU. Token rows that meet the same matrix go through it in
 * groups, so that each row of W is decoded once for the whole group. */
#include "ops/matmul/reference.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/half.h"
#include "ops/matmul/desc.h"

#include <stdlib.h>

enum { GROUP_ROWS = 32 };

struct position {
    uint32_t along[AXIS_COUNT];
};

struct evaluator {
    struct matmul_desc matmul;
    const struct reference *reference;
    struct operand gate;

    uint8_t *gathered; /* a row's bytes, made contiguous */
    struct row w_row, gate_row, x_rows[GROUP_ROWS];
    struct position positions[GROUP_ROWS];
    uint32_t group_size;
};

/* ---- Reading operands ----------------------------------------------------------------------- */

static uint64_t get_offset(const struct operand *operand, const struct position *position) {
    uint64_t offset = operand->offset_bytes;
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        offset += position->along[axis] * operand->stride_bytes[axis];
    }
    return offset;
}

static const uint8_t *get_address(const struct operand *operand, const struct position *position) {
    return (const uint8_t *)operand->buffer.host + get_offset(operand, position);
}

static double load_value(const struct operand *operand, const struct position *position) {
    return anymul_load_float(operand->format->type, get_address(operand, position));
}

/* Negative ids become large ones. */
static uint32_t load_id(const struct matmul_desc *matmul, const struct position *position) {
    uint32_t id;
    memcpy(&id, get_address(&matmul->operands[BINDING_IDS], position), sizeof id);
    return id;
}

static void load_row(struct evaluator *evaluator, const struct operand *operand,
                     const struct position *position, struct row *row) {
    const uint32_t k = evaluator->matmul.iteration_range.count[AXIS_K];
    const uint8_t *bytes = get_address(operand, position);
    if (operand->transposed) {
        const size_t size = operand->format->block_bytes;
        for (uint32_t i = 0; i < k; i++) {
            memcpy(evaluator->gathered + i * size, bytes + i * operand->stride_bytes[AXIS_K], size);
        }
        bytes = evaluator->gathered;
    }
    anymul_decode(operand->format->type, bytes, k, row->values, NULL);
    anymul_compute_row_statistics(row, k);
}

/* ---- Elements ------------------------------------------------------------------------------- */

static uint64_t get_token_row(const struct matmul_desc *matmul, const struct position *position) {
    uint64_t token_row = 0;
    for (int axis = AXIS_COUNT - 1; axis >= AXIS_TOKEN; axis--) {
        if (axis != AXIS_MATRIX0 || matmul->operation != ANYMUL_MULTIPLY_EXPERTS) {
            token_row = token_row * matmul->iteration_range.count[axis] + position->along[axis];
        }
    }
    return token_row;
}

/* `result` is NULL for an element that is skipped. */
static void visit(const struct evaluator *evaluator, const struct position *position,
                  const struct bounded_value *result) {
    const struct matmul_desc *matmul = &evaluator->matmul;
    const struct operand *y = &matmul->operands[BINDING_Y];
    struct element element = {
        .token_row = get_token_row(matmul, position),
        .column = position->along[matmul->operation == ANYMUL_GET_ROWS ? AXIS_K : AXIS_ROW],
        .offset_bytes = get_offset(y, position),
        .skipped = !result,
    };
    if (result && matmul->combine == ANYMUL_COMBINE_ADD) {
        element.estimate = anymul_estimate_sum(*result, exactly(load_value(y, position)));
    } else if (result && matmul->combine == ANYMUL_COMBINE_MULTIPLY) {
        element.estimate = anymul_estimate_product(*result, exactly(load_value(y, position)));
    } else if (result) {
        element.estimate = *result;
    }
    evaluator->reference->visit(evaluator->reference->context, &element);
}

/* scale · scales[matrix] · x · w + bias. `bias_shift` skips the gate's biases. */
static struct bounded_value compute_biased_product(const struct evaluator *evaluator,
                                                   const struct row *w, const struct row *x,
                                                   struct position position, uint32_t bias_shift) {
    const struct matmul_desc *matmul = &evaluator->matmul;
    const struct operand *scales = &matmul->operands[BINDING_SCALES];
    const struct operand *bias = &matmul->operands[BINDING_BIAS];
    struct bounded_value result = anymul_estimate_dot(w, x, matmul->iteration_range.count[AXIS_K],
                                                      evaluator->reference->rounds_to_f16);
    result = anymul_estimate_product(result, exactly(matmul->scale));
    if (scales->format) {
        result = anymul_estimate_product(result, exactly(load_value(scales, &position)));
    }
    if (bias->format) {
        const uint8_t *value = get_address(bias, &position) + bias_shift * sizeof(float);
        result = anymul_estimate_sum(result, exactly(anymul_load_float(ANYMUL_F32, value)));
    }
    return result;
}

static struct bounded_value compute_element(const struct evaluator *evaluator, const struct row *x,
                                            struct position position) {
    const bool gated = evaluator->reference->gate_data;
    const struct row *activated = gated ? &evaluator->gate_row : &evaluator->w_row;
    const struct bounded_value result = anymul_estimate_activation(
        evaluator->matmul.activation, compute_biased_product(evaluator, activated, x, position, 0));
    if (!gated) {
        return result;
    }
    const uint32_t m = evaluator->matmul.iteration_range.count[AXIS_ROW];
    return anymul_estimate_product(
        result, compute_biased_product(evaluator, &evaluator->w_row, x, position, m));
}

/* ---- Operations ----------------------------------------------------------------------------- */

static void compute_group(struct evaluator *evaluator) {
    const uint32_t m = evaluator->matmul.iteration_range.count[AXIS_ROW];
    const uint64_t row_step = max_u64(evaluator->reference->row_step, 1);
    for (uint32_t row = 0; row < m && evaluator->group_size; row++) {
        const bool is_sampled = row % row_step == 0 || row == m - 1;
        for (uint32_t member = 0; member < evaluator->group_size; member++) {
            evaluator->positions[member].along[AXIS_ROW] = row;
        }
        if (is_sampled) {
            load_row(evaluator, &evaluator->matmul.operands[BINDING_W], evaluator->positions,
                     &evaluator->w_row);
        }
        if (is_sampled && evaluator->reference->gate_data) {
            load_row(evaluator, &evaluator->gate, evaluator->positions, &evaluator->gate_row);
        }
        for (uint32_t member = 0; member < evaluator->group_size; member++) {
            const struct position *position = &evaluator->positions[member];
            const struct bounded_value result =
                is_sampled ? compute_element(evaluator, &evaluator->x_rows[member], *position)
                           : exactly(0);
            visit(evaluator, position, is_sampled ? &result : NULL);
        }
    }
    evaluator->group_size = 0;
}

static void add_to_group(struct evaluator *evaluator, const struct position *position) {
    load_row(evaluator, &evaluator->matmul.operands[BINDING_X], position,
             &evaluator->x_rows[evaluator->group_size]);
    evaluator->positions[evaluator->group_size++] = *position;
    if (evaluator->group_size == GROUP_ROWS) {
        compute_group(evaluator);
    }
}

static void visit_zeros(const struct evaluator *evaluator, struct position position) {
    const struct bounded_value zero = exactly(0);
    for (; position.along[AXIS_ROW] < evaluator->matmul.iteration_range.count[AXIS_ROW];
         position.along[AXIS_ROW]++) {
        visit(evaluator, &position, &zero);
    }
}

/* Increments a position along some axes, with carry. False once it is back at the start. */
static bool advance_position(struct position *position,
                             const struct iteration_range *iteration_range, const enum axis *axes,
                             size_t axis_count) {
    for (size_t i = 0; i < axis_count; i++) {
        if (++position->along[axes[i]] < iteration_range->count[axes[i]]) {
            return true;
        }
        position->along[axes[i]] = 0;
    }
    return false;
}

static void compute_products(struct evaluator *evaluator) {
    static const enum axis token_axes[] = {AXIS_TOKEN, AXIS_REPEAT0, AXIS_REPEAT1};
    static const enum axis matrix_axes[] = {AXIS_MATRIX0, AXIS_MATRIX1};
    const struct matmul_desc *matmul = &evaluator->matmul;
    struct position position = {0};
    do {
        const uint32_t matrix = position.along[AXIS_MATRIX0];
        do {
            const uint32_t id =
                matmul->operation == ANYMUL_MULTIPLY_EXPERTS ? load_id(matmul, &position) : matrix;
            if (id == matrix) {
                add_to_group(evaluator, &position);
            } else if (matrix == 0 && id >= matmul->iteration_range.count[AXIS_MATRIX0]) {
                visit_zeros(evaluator, position);
            }
        } while (advance_position(&position, &matmul->iteration_range, token_axes,
                                  COUNT_OF(token_axes)));
        compute_group(evaluator);
    } while (
        advance_position(&position, &matmul->iteration_range, matrix_axes, COUNT_OF(matrix_axes)));
}

static void compute_gathered_rows(struct evaluator *evaluator) {
    const struct matmul_desc *matmul = &evaluator->matmul;
    for (uint32_t token = 0; token < matmul->iteration_range.count[AXIS_TOKEN]; token++) {
        struct position position = {.along[AXIS_TOKEN] = token};
        const struct position source = {.along[AXIS_ROW] = load_id(matmul, &position)};
        const bool exists = source.along[AXIS_ROW] < matmul->iteration_range.count[AXIS_ROW];
        if (exists) {
            load_row(evaluator, &matmul->operands[BINDING_W], &source, &evaluator->w_row);
        }
        for (; position.along[AXIS_K] < matmul->iteration_range.count[AXIS_K];
             position.along[AXIS_K]++) {
            const struct bounded_value value =
                exactly(exists ? evaluator->w_row.values[position.along[AXIS_K]] : 0);
            visit(evaluator, &position, &value);
        }
    }
}

static anymul_status compute_problem(struct evaluator *evaluator, anymul_error *error) {
    const size_t k = evaluator->matmul.iteration_range.count[AXIS_K];
    float *rows = malloc((GROUP_ROWS + 3) * max_u64(k, 1) * sizeof *rows);
    if (!rows) {
        return OUT_OF_MEMORY(error);
    }
    evaluator->gathered = (uint8_t *)rows;
    evaluator->w_row.values = rows + k;
    evaluator->gate_row.values = rows + 2 * k;
    for (size_t member = 0; member < GROUP_ROWS; member++) {
        evaluator->x_rows[member].values = rows + (3 + member) * k;
    }
    if (evaluator->matmul.operation == ANYMUL_GET_ROWS) {
        compute_gathered_rows(evaluator);
    } else {
        compute_products(evaluator);
    }
    free(rows);
    return ANYMUL_OK;
}

anymul_status anymul_visit_reference(const anymul_problem *problem,
                                     const struct reference *reference, anymul_error *error) {
    struct evaluator evaluator = {.reference = reference};
    TRY(anymul_validate_matmul(problem, &evaluator.matmul, error));
    REQUIRE(error, !problem->weights,
            "weights must be NULL: the reference takes W as the view `w`, not packed weights");
    if (anymul_matmul_is_empty(&evaluator.matmul)) {
        return ANYMUL_OK;
    }
    for (enum binding_slot slot = 0; slot < (enum binding_slot)OPERAND_COUNT; slot++) {
        const struct operand *operand = &evaluator.matmul.operands[slot];
        REQUIRE(error, !operand->format || operand->buffer.host,
                "the reference needs %s in a host buffer", anymul_get_operand_name(slot));
    }
    evaluator.gate = evaluator.matmul.operands[BINDING_W];
    evaluator.gate.buffer.host = (void *)reference->gate_data;
    return compute_problem(&evaluator, error);
}

static void store_element(void *context, const struct element *element) {
    const anymul_view *y = context;
    anymul_store_float(y->type, element->estimate.value,
                       (uint8_t *)y->buffer.host + element->offset_bytes);
}

anymul_status anymul_reference(const anymul_problem *problem, anymul_error *error) {
    REQUIRE(error, problem, "problem must not be NULL");
    anymul_view y = problem->y;
    const struct reference reference = {.visit = store_element, .context = &y};
    return anymul_visit_reference(problem, &reference, error);
}
