/* Uploads a case's operands, and runs chains of its problem. */
#include "tools/bench/fixture.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>

/* A copy of W is packed, or is a buffer that a view addresses. */
struct weight_copy {
    anymul_weights *weights;
    anymul_buffer buffer;
};

struct bench_fixture {
    anymul_device *device;
    struct timer *timer;
    struct bench_case test;
    anymul_buffer x, y, bias, ids;
    uint64_t random;
    uint32_t rotation_index;
    uint32_t timed_n; /* of the chains being run */
    anymul_problem chain[MAX_CHAIN_LENGTH];
    uint32_t copy_count;
    struct weight_copy copies[];
};

/* Chains of 8 ms, in which the submission overhead of about 80 µs is 1%. */
struct timer create_timer(const anymul_device *device) {
    return (struct timer){.chain_seconds = 0.008,
                          .is_software =
                              anymul_device_describe(device)->kind == ANYMUL_DEVICE_SOFTWARE};
}

/* ---- Operands ------------------------------------------------------------------------------- */

/* Returns NULL if out of memory. The values are padded to whole words. */
static void *generate_values(struct bench_fixture *fixture, anymul_type type, double magnitude,
                             uint64_t count) {
    const anymul_type_info info = anymul_type_describe(type);
    void *data = calloc((size_t)(count / info.block_values) + 4, info.block_bytes);
    if (data) {
        anymul_sample_blocks(type, magnitude, &fixture->random, data, (size_t)count);
    }
    return data;
}

static anymul_status upload_buffer(const struct bench_fixture *fixture, anymul_buffer buffer,
                                   const void *data, anymul_error *error) {
    return data ? anymul_buffer_write(fixture->device, buffer, 0, data, (size_t)buffer.size_bytes,
                                      error)
                : OUT_OF_MEMORY(error);
}

static anymul_status create_floats(struct bench_fixture *fixture, uint64_t count,
                                   anymul_buffer *buffer, anymul_error *error) {
    TRY(anymul_buffer_create(fixture->device, count * sizeof(float), buffer, error));
    void *values = generate_values(fixture, ANYMUL_F32, 1, count);
    const anymul_status status = upload_buffer(fixture, *buffer, values, error);
    free(values);
    return status;
}

static uint64_t get_id_set_bytes(const struct bench_case *test) {
    return (uint64_t)test->n * test->products * sizeof(int32_t);
}

static anymul_status create_ids(struct bench_fixture *fixture, anymul_error *error) {
    TRY(anymul_buffer_create(fixture->device, ID_SET_COUNT * get_id_set_bytes(&fixture->test),
                             &fixture->ids, error));
    int32_t *ids = malloc((size_t)fixture->ids.size_bytes);
    if (ids) {
        sample_ids(&fixture->test, ids);
    }
    const anymul_status status = upload_buffer(fixture, fixture->ids, ids, error);
    free(ids);
    return status;
}

static anymul_status create_copy(struct bench_fixture *fixture, struct weight_copy *copy,
                                 anymul_error *error) {
    const struct bench_case *test = &fixture->test;
    if (is_cache_multiply(test)) {
        return anymul_buffer_create(fixture->device, test->matrices * get_matrix_bytes(test),
                                    &copy->buffer, error);
    }
    const anymul_weights_desc desc = {
        .tensor = {test->type, test->m, test->k, .batches = {test->matrices}},
        .gated = test->operation == GATED,
        .defer_upload = true};
    return anymul_weights_create(fixture->device, &desc, &copy->weights, error);
}

/* Packing dominates the time, so each chunk is packed once for all copies. */
static anymul_status upload_chunk(const struct bench_fixture *fixture, uint32_t index,
                                  const uint8_t *data, anymul_error *error) {
    const anymul_weights *first = fixture->copies[0].weights;
    anymul_piece chunk = anymul_weights_piece(first, index);
    const uint8_t *source = data + chunk.source_offset_bytes;
    void *packed = malloc((size_t)chunk.size_bytes);
    anymul_status status = packed ? anymul_weights_pack(first, index, source, source, packed, error)
                                  : OUT_OF_MEMORY(error);
    for (uint32_t i = 0; i < fixture->copy_count && status == ANYMUL_OK; i++) {
        chunk = anymul_weights_piece(fixture->copies[i].weights, index);
        status = anymul_buffer_write(fixture->device, chunk.buffer, chunk.offset_bytes, packed,
                                     (size_t)chunk.size_bytes, error);
    }
    free(packed);
    return status;
}

static anymul_status upload_copies(const struct bench_fixture *fixture, const uint8_t *data,
                                   anymul_error *error) {
    if (is_cache_multiply(&fixture->test)) {
        for (uint32_t i = 0; i < fixture->copy_count; i++) {
            TRY(upload_buffer(fixture, fixture->copies[i].buffer, data, error));
        }
        return ANYMUL_OK;
    }
    for (uint32_t i = 0; i < anymul_weights_piece_count(fixture->copies[0].weights); i++) {
        TRY(upload_chunk(fixture, i, data, error));
    }
    return ANYMUL_OK;
}

static anymul_status create_operands(struct bench_fixture *fixture, anymul_error *error) {
    const struct bench_case *test = &fixture->test;
    for (uint32_t i = 0; i < fixture->copy_count; i++) {
        TRY(create_copy(fixture, &fixture->copies[i], error));
    }
    const uint64_t y_row_count = (uint64_t)test->n * test->products;
    TRY(create_floats(fixture, (is_cache_multiply(test) ? y_row_count : test->n) * test->k,
                      &fixture->x, error));
    TRY(create_floats(fixture, y_row_count * test->m, &fixture->y, error));
    TRY(create_floats(fixture, test->m, &fixture->bias, error));
    if (test->operation == EXPERTS) {
        TRY(create_ids(fixture, error));
    }

    const uint64_t count = (uint64_t)test->matrices * test->m * test->k;
    uint8_t *data = generate_values(fixture, test->type, WEIGHT_MAGNITUDE, count);
    const anymul_status status = data ? upload_copies(fixture, data, error) : OUT_OF_MEMORY(error);
    free(data);
    return status;
}

anymul_status create_bench_fixture(anymul_device *device, struct timer *timer,
                                   const struct bench_case *test, struct bench_fixture **fixture,
                                   anymul_error *error) {
    const uint32_t copy_count =
        count_rotation_copies(timer, test->matrices * get_matrix_bytes(test));
    struct bench_fixture *created =
        calloc(1, sizeof *created + copy_count * sizeof *created->copies);
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    created->device = device;
    created->timer = timer;
    created->test = *test;
    created->copy_count = copy_count;
    const anymul_status status = create_operands(created, error);
    if (status != ANYMUL_OK) {
        destroy_bench_fixture(created);
        return status;
    }
    *fixture = created;
    return ANYMUL_OK;
}

void destroy_bench_fixture(struct bench_fixture *fixture) {
    if (!fixture) {
        return;
    }
    for (uint32_t i = 0; i < fixture->copy_count; i++) {
        anymul_weights_destroy(fixture->copies[i].weights);
        anymul_buffer_destroy(fixture->device, fixture->copies[i].buffer);
    }
    anymul_buffer_destroy(fixture->device, fixture->x);
    anymul_buffer_destroy(fixture->device, fixture->y);
    anymul_buffer_destroy(fixture->device, fixture->bias);
    anymul_buffer_destroy(fixture->device, fixture->ids);
    free(fixture);
}

/* ---- Problems ------------------------------------------------------------------------------- */

static void interleave_heads(anymul_view *view, uint32_t heads, uint64_t row_bytes) {
    view->batch_stride_bytes[0] = row_bytes;
    view->stride_bytes = heads * row_bytes;
}

static void bind_cache(const struct bench_case *test, anymul_buffer cache,
                       anymul_problem *problem) {
    problem->w = (anymul_view){.buffer = cache, .type = test->type};
    problem->w_batches[0] = test->matrices;
    problem->batches[0] = test->products;
    if (test->operation == KEYS) {
        interleave_heads(&problem->w, test->matrices, get_matrix_bytes(test) / test->m);
        interleave_heads(&problem->x, test->products, test->k * sizeof(float));
    }
}

anymul_problem get_next_problem(struct bench_fixture *fixture, uint32_t n) {
    const struct bench_case *test = &fixture->test;
    const struct weight_copy *copy =
        &fixture->copies[fixture->rotation_index % fixture->copy_count];
    const uint32_t id_set = fixture->rotation_index++ / fixture->copy_count % ID_SET_COUNT;
    anymul_problem problem = {.weights = copy->weights,
                              .m = test->m,
                              .k = test->k,
                              .n = n,
                              .x.buffer = fixture->x,
                              .y.buffer = fixture->y};
    switch (test->operation) {
    case BIAS_GELU:
        problem.ending.bias.buffer = fixture->bias;
        problem.ending.activation = ANYMUL_ACTIVATION_GELU;
        break;
    case RESIDUAL: problem.ending.combine = ANYMUL_COMBINE_ADD; break;
    case GATED: problem.ending.activation = ANYMUL_ACTIVATION_SILU; break;
    case EXPERTS:
        problem.operation = ANYMUL_MULTIPLY_EXPERTS;
        problem.ids = (anymul_array){fixture->ids, .offset_bytes = id_set * get_id_set_bytes(test)};
        problem.slots = test->products;
        break;
    case KEYS:
    case VALUES: bind_cache(test, copy->buffer, &problem); break;
    default: break;
    }
    return problem;
}

static anymul_status run_chain(void *context, uint32_t length, double *seconds,
                               anymul_error *error) {
    struct bench_fixture *fixture = context;
    for (uint32_t i = 0; i < length; i++) {
        fixture->chain[i] = get_next_problem(fixture, fixture->timed_n);
    }
    return anymul_time(fixture->device, fixture->chain, length, seconds, error);
}

anymul_status time_multiplication(struct bench_fixture *fixture, uint32_t n, double *seconds,
                                  anymul_error *error) {
    fixture->timed_n = n;
    return time_chains(fixture->timer, run_chain, fixture, seconds, error);
}
