/* Lays out a case's operands between guards. It shares no arithmetic with the library's own, so
 * that a wrong stride there shows as a modified guard here. */
#include "conformance/fixture.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = ANYMUL_ALIGNMENT_BYTES, GUARD_HALFWORD = 0x7FC5 };

/* ---- Shapes --------------------------------------------------------------------------------- */

struct shape {
    uint32_t columns, rows, batches[2];
};

static uint32_t default_to_one(uint32_t count) {
    return count ? count : 1;
}

static uint32_t count_matrices(const struct check_case *test) {
    return default_to_one(test->matrices[0]) * default_to_one(test->matrices[1]);
}

static struct shape get_token_rows_shape(const struct check_case *test, uint32_t columns,
                                         bool per_slot) {
    if (test->operation == ANYMUL_MULTIPLY_EXPERTS) {
        return per_slot ? (struct shape){columns, test->slots, {test->n, 1}}
                        : (struct shape){columns, test->n, {1, 1}};
    }
    struct shape shape = {columns, test->n, {0}};
    for (int i = 0; i < 2; i++) {
        shape.batches[i] = default_to_one(test->matrices[i]) * default_to_one(test->repeats[i]);
    }
    return shape;
}

static struct shape get_operand_shape(const struct check_case *test, enum binding_slot slot) {
    const bool gets_rows = test->operation == ANYMUL_GET_ROWS;
    const uint32_t bias_rows = test->bias == BIAS_PER_MATRIX ? count_matrices(test) : 1;
    switch (slot) {
    case BINDING_W:
        return (struct shape){
            test->k,
            test->m,
            {default_to_one(test->matrices[0]), default_to_one(test->matrices[1])}};
    case BINDING_X:
        return gets_rows ? (struct shape){0}
                         : get_token_rows_shape(test, test->k, test->x_per_slot);
    case BINDING_Y: return get_token_rows_shape(test, gets_rows ? test->k : test->m, true);
    case BINDING_IDS:
        return gets_rows ? (struct shape){test->n, 1, {1, 1}}
                         : (struct shape){test->slots, test->slots ? test->n : 0, {1, 1}};
    case BINDING_BIAS:
        return (struct shape){test->m << test->gated, test->bias ? bias_rows : 0, {1, 1}};
    default: return (struct shape){count_matrices(test), test->has_scales, {1, 1}};
    }
}

/* ---- Layout --------------------------------------------------------------------------------- */

/* Allocates an operand at `end`, and advances `end` past it and the following guard. */
static struct operand_geometry allocate_operand(struct operand_layout layout, struct shape shape,
                                                size_t *end) {
    const anymul_type_info type = anymul_type_describe(layout.type);
    const size_t padding = (size_t)layout.padding * type.block_bytes;
    const size_t blocks = shape.columns / type.block_values;
    const size_t outer = layout.transposed ? blocks : shape.rows;
    const size_t stride = (layout.transposed ? shape.rows : blocks) * type.block_bytes + padding;
    const size_t outer_stride = layout.permuted ? stride * shape.batches[0] : stride;
    const size_t matrix_bytes = outer * stride + padding;
    const struct operand_geometry geometry = {
        .layout = layout,
        .columns = shape.columns,
        .counts = {shape.rows, shape.batches[0], shape.batches[1]},
        .offset = *end + (size_t)layout.offset * type.block_bytes,
        .block_stride = layout.transposed ? outer_stride : type.block_bytes,
        .strides = {layout.transposed ? type.block_bytes : outer_stride,
                    layout.permuted ? stride : matrix_bytes, matrix_bytes * shape.batches[0]},
    };
    *end =
        round_up(geometry.offset + geometry.strides[2] * shape.batches[1], ANYMUL_ALIGNMENT_BYTES) +
        GUARD_BYTES;
    return geometry;
}

static uint64_t count_tensor_bytes(const struct check_case *test) {
    const anymul_type_info type = anymul_type_describe(test->w.type);
    return (uint64_t)(test->k / type.block_values) * type.block_bytes * test->m *
           count_matrices(test);
}

struct fixture anymul_lay_out_fixture(const struct check_case *test) {
    struct fixture fixture = {.test = test};
    size_t end = 0;
    if (test->w_is_view) {
        end = GUARD_BYTES;
        fixture.geometries[BINDING_W] =
            allocate_operand(test->w, get_operand_shape(test, BINDING_W), &end);
    } else {
        size_t source_end = 0;
        fixture.geometries[BINDING_W] =
            allocate_operand(test->w, get_operand_shape(test, BINDING_W), &source_end);
        fixture.weights = (anymul_weights_desc){
            .tensor = {test->w.type,
                       test->m,
                       test->k,
                       {test->matrices[0], test->matrices[1]},
                       test->tensor_data,
                       count_tensor_bytes(test)},
            .gated = test->gated,
            .defer_upload = test->deferred_upload,
        };
    }
    end += GUARD_BYTES;
    fixture.geometries[BINDING_X] =
        allocate_operand(test->x, get_operand_shape(test, BINDING_X), &end);
    for (enum binding_slot slot = BINDING_IDS; slot <= BINDING_SCALES; slot++) {
        fixture.geometries[slot] =
            allocate_operand(test->arrays, get_operand_shape(test, slot), &end);
    }
    fixture.input_bytes = end;
    end += GUARD_BYTES;
    fixture.geometries[BINDING_Y] =
        allocate_operand(test->y, get_operand_shape(test, BINDING_Y), &end);
    fixture.y_bytes = end - fixture.input_bytes;
    return fixture;
}

/* ---- Problems ------------------------------------------------------------------------------- */

/* Dense operands leave their strides at the default. */
static anymul_view make_view(const struct operand_geometry *geometry, anymul_buffer buffer) {
    const struct operand_layout *layout = &geometry->layout;
    anymul_view view = {buffer, layout->type, layout->transposed, .offset_bytes = geometry->offset};
    if (layout->padding || layout->permuted) {
        view.stride_bytes = layout->transposed ? geometry->block_stride : geometry->strides[0];
        view.batch_stride_bytes[0] = geometry->strides[1];
        view.batch_stride_bytes[1] = geometry->strides[2];
    }
    return geometry->counts[0] ? view : (anymul_view){0};
}

static anymul_array make_array(const struct operand_geometry *geometry, anymul_buffer buffer) {
    const anymul_view view = make_view(geometry, buffer);
    return (anymul_array){view.buffer, view.offset_bytes, view.stride_bytes};
}

anymul_problem anymul_get_fixture_problem(const struct fixture *fixture, uint32_t run,
                                          const anymul_weights *weights, anymul_buffer inputs,
                                          anymul_buffer outputs) {
    const struct check_case *test = fixture->test;
    const struct operand_geometry *geometries = fixture->geometries;
    anymul_problem problem = {
        .operation = test->operation,
        .weights = weights,
        .x = make_view(&geometries[BINDING_X], inputs),
        .y = make_view(&geometries[BINDING_Y], outputs),
        .n = test->n,
        .ids = make_array(&geometries[BINDING_IDS], inputs),
        .slots = test->slots,
        .x_per_slot = test->x_per_slot,
        .ending = {test->scale, make_array(&geometries[BINDING_SCALES], inputs),
                   make_array(&geometries[BINDING_BIAS], inputs), test->bias == BIAS_PER_MATRIX,
                   test->activation, test->combine},
    };
    problem.y.offset_bytes += run * fixture->y_bytes;
    if (!weights) {
        problem.w = make_view(&geometries[BINDING_W], inputs);
        problem.m = test->m;
        problem.k = test->k;
        memcpy(problem.w_batches, test->matrices, sizeof problem.w_batches);
    }
    for (int i = 0; i < 2; i++) {
        problem.batches[i] = test->repeats[i] ? geometries[BINDING_Y].counts[1 + i] : 0;
    }
    return problem;
}

/* ---- Building ------------------------------------------------------------------------------- */

static anymul_status allocate_weights(struct fixture *fixture, anymul_error *error) {
    const uint64_t size = fixture->weights.tensor.size_bytes;
    const uint64_t total = size << fixture->test->gated;
    fixture->sampled_weights = total <= SIZE_MAX ? malloc((size_t)total) : NULL;
    if (!fixture->sampled_weights) {
        return OUT_OF_MEMORY(error);
    }
    fixture->weights.tensor.data = fixture->sampled_weights;
    fixture->weights.gate_data = fixture->test->gated ? fixture->sampled_weights + size : NULL;
    return ANYMUL_OK;
}

void anymul_write_guards(uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)(GUARD_HALFWORD >> i % 2 * 8);
    }
}

anymul_status anymul_build_fixture(const struct check_case *test, struct fixture *fixture,
                                   anymul_error *error) {
    *fixture = anymul_lay_out_fixture(test);
    fixture->bytes = malloc(count_fixture_bytes(fixture));
    if (!fixture->bytes) {
        return OUT_OF_MEMORY(error);
    }
    anymul_write_guards(fixture->bytes, count_fixture_bytes(fixture));
    if (!test->w_is_view && !test->tensor_data) {
        TRY(allocate_weights(fixture, error));
    }
    TRY(anymul_fill_fixture(fixture, error));
    uint8_t *first_y = fixture->bytes + fixture->input_bytes;
    for (size_t run = 1; run < RUN_COUNT; run++) {
        memcpy(first_y + run * fixture->y_bytes, first_y, fixture->y_bytes);
    }
    return ANYMUL_OK;
}

void anymul_free_fixture(struct fixture *fixture) {
    free(fixture->bytes);
    free(fixture->sampled_weights);
}
