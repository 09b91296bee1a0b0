/* The only part of the suite that waits for a GPU. */
#include "conformance/runner.h"

#include "conformance/nodes/node_case.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

/* Before and after the memory that the caller supplies to the library. */
enum { GUARD_BYTES = ANYMUL_ALIGNMENT_BYTES };

/* ---- Buffers -------------------------------------------------------------------------------- */

static anymul_status reserve_buffer(anymul_device *device, anymul_buffer *buffer,
                                    uint64_t size_bytes, anymul_error *error) {
    if (buffer->size_bytes >= size_bytes) {
        return ANYMUL_OK;
    }
    anymul_buffer_destroy(device, *buffer);
    *buffer = (anymul_buffer){0};
    return anymul_buffer_create(device, round_up(size_bytes, 1 << 20), buffer, error);
}

/* So that the library rejects any access past `size_bytes`. */
static anymul_buffer truncate_buffer(anymul_buffer buffer, uint64_t size_bytes) {
    buffer.size_bytes = size_bytes;
    return buffer;
}

/* Memory for the library, full of NaN and with a guard on each side. */
static anymul_status allocate_guarded_memory(anymul_device *device, anymul_buffer *buffer,
                                             uint64_t size_bytes, anymul_memory *memory,
                                             anymul_error *error) {
    const size_t total = round_up(size_bytes, 4) + (size_t)2 * GUARD_BYTES;
    TRY(reserve_buffer(device, buffer, total, error));
    uint8_t *guards = malloc(total);
    if (!guards) {
        return OUT_OF_MEMORY(error);
    }
    anymul_write_guards(guards, total);
    const anymul_status status = anymul_buffer_write(device, *buffer, 0, guards, total, error);
    free(guards);
    *memory = (anymul_memory){truncate_buffer(*buffer, total - GUARD_BYTES), GUARD_BYTES};
    return status;
}

static anymul_status check_guards(anymul_device *device, anymul_buffer buffer, anymul_memory memory,
                                  anymul_error *error) {
    uint8_t guards[GUARD_BYTES];
    uint8_t actual[GUARD_BYTES];
    anymul_write_guards(guards, sizeof guards);
    const uint64_t offsets[] = {0, memory.buffer.size_bytes};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        TRY(anymul_buffer_read(device, buffer, offsets[i], actual, sizeof actual, error));
        REQUIRE(error, memcmp(actual, guards, sizeof actual) == 0,
                "a guard beside the caller's scratch or weight memory was overwritten");
    }
    return ANYMUL_OK;
}

/* ---- Weights -------------------------------------------------------------------------------- */

static anymul_status upload_chunk(const struct runner *runner, const anymul_weights_desc *desc,
                                  uint32_t index, anymul_error *error) {
    const anymul_piece chunk = anymul_weights_piece(runner->weights, index);
    const uint8_t *source = (const uint8_t *)desc->tensor.data + chunk.source_offset_bytes;
    const uint8_t *gate =
        desc->gated ? (const uint8_t *)desc->gate_data + chunk.source_offset_bytes : NULL;
    void *packed = malloc(chunk.size_bytes);
    if (!packed) {
        return OUT_OF_MEMORY(error);
    }
    anymul_status status = anymul_weights_pack(runner->weights, index, source, gate, packed, error);
    if (status == ANYMUL_OK) {
        status = anymul_buffer_write(runner->device, chunk.buffer, chunk.offset_bytes, packed,
                                     chunk.size_bytes, error);
    }
    free(packed);
    return status;
}

static void release_weights(struct runner *runner) {
    anymul_weights_destroy(runner->weights);
    runner->weights = NULL;
    runner->tensor_name = NULL;
}

static anymul_status create_weights(struct runner *runner, const struct fixture *fixture,
                                    anymul_error *error) {
    anymul_weights_desc desc = fixture->weights;
    if (fixture->test->own_memory) {
        uint64_t size_bytes = 0;
        TRY(anymul_weights_size(runner->device, &desc, &size_bytes, error));
        TRY(allocate_guarded_memory(runner->device, &runner->memory, size_bytes, &desc.memory,
                                    error));
    }
    TRY(anymul_weights_create(runner->device, &desc, &runner->weights, error));
    if (desc.defer_upload) {
        for (uint32_t i = anymul_weights_piece_count(runner->weights); i-- > 0;) {
            TRY(upload_chunk(runner, &desc, i, error));
        }
    }
    if (fixture->test->own_memory) {
        TRY(check_guards(runner->device, runner->memory, desc.memory, error));
    }
    return ANYMUL_OK;
}

static anymul_status prepare_weights(struct runner *runner, const struct fixture *fixture,
                                     anymul_error *error) {
    const struct check_case *test = fixture->test;
    if (test->tensor_data && test->tensor_name == runner->tensor_name) {
        return ANYMUL_OK;
    }
    release_weights(runner);
    if (!test->w_is_view) {
        TRY(create_weights(runner, fixture, error));
    }
    runner->tensor_name = test->tensor_name;
    return ANYMUL_OK;
}

/* ---- Running -------------------------------------------------------------------------------- */

static anymul_status check_warming(anymul_device *device, anymul_problem problem,
                                   anymul_error *error) {
    TRY(anymul_warm(device, &problem, error));
    const uint32_t compiled = device->pipelines.count;
    for (; problem.n > 0; problem.n--) {
        TRY(anymul_run(device, &problem, 1, error));
        REQUIRE(error, device->pipelines.count == compiled,
                "n=%u compiled a pipeline after anymul_warm()", problem.n);
    }
    return ANYMUL_OK;
}

static anymul_status run_problems(struct runner *runner, const struct fixture *fixture,
                                  anymul_buffer inputs, anymul_buffer outputs,
                                  anymul_error *error) {
    anymul_device *device = runner->device;
    anymul_problem problems[RUN_COUNT];
    for (uint32_t run = 0; run < RUN_COUNT; run++) {
        problems[run] = anymul_get_fixture_problem(fixture, run, runner->weights, inputs, outputs);
    }
    anymul_plan_info plan;
    TRY(anymul_explain(device, problems, &plan, error));
    TRY(anymul_verify_plan(fixture->test, &plan, error));
    if (fixture->test->warmed) {
        TRY(check_warming(device, problems[0], error));
    }
    if (!fixture->test->own_scratch) {
        return anymul_run(device, problems, RUN_COUNT, error);
    }
    TRY(allocate_guarded_memory(device, &runner->scratch, plan.scratch_bytes, &problems[0].scratch,
                                error));
    TRY(anymul_run(device, problems, RUN_COUNT, error));
    return check_guards(device, runner->scratch, problems[0].scratch, error);
}

static anymul_status run_in_buffers(struct runner *runner, const struct fixture *fixture,
                                    uint8_t *outputs, anymul_error *error) {
    anymul_device *device = runner->device;
    const size_t start = fixture->input_bytes;
    anymul_buffer *y_buffer =
        fixture->test->operand_location == IN_ONE_BUFFER ? &runner->inputs : &runner->outputs;
    TRY(reserve_buffer(device, y_buffer, count_fixture_bytes(fixture), error));
    TRY(reserve_buffer(device, &runner->inputs, start, error));
    TRY(anymul_buffer_write(device, runner->inputs, 0, fixture->bytes, start, error));
    TRY(anymul_buffer_write(device, *y_buffer, start, outputs, count_output_bytes(fixture), error));
    TRY(run_problems(runner, fixture, runner->inputs, *y_buffer, error));
    return anymul_buffer_read(device, *y_buffer, start, outputs, count_output_bytes(fixture),
                              error);
}

/* `copy` starts as the fixture's bytes, and takes the results. */
static anymul_status run_fixture(struct runner *runner, const struct fixture *fixture,
                                 uint8_t *copy, struct score *score, anymul_error *error) {
    uint8_t *outputs = copy + fixture->input_bytes;
    TRY(prepare_weights(runner, fixture, error));
    if (fixture->test->operand_location == IN_HOST_MEMORY) {
        const anymul_buffer host = anymul_host_buffer(copy, count_fixture_bytes(fixture));
        TRY(run_problems(runner, fixture, host, host, error));
    } else {
        TRY(run_in_buffers(runner, fixture, outputs, error));
    }
    return anymul_verify_outputs(fixture, &runner->device->planner.capabilities, outputs, score,
                                 error);
}

static anymul_status run_with_other_weights(struct runner *runner, const struct fixture *fixture,
                                            struct score *score, anymul_error *error) {
    const uint32_t other_count = fixture->test->other_weights;
    anymul_weights **others = calloc(other_count + 1, sizeof(anymul_weights *));
    uint8_t *copy = malloc(count_fixture_bytes(fixture));
    anymul_status status = others && copy ? ANYMUL_OK : OUT_OF_MEMORY(error);
    for (uint32_t i = 0; i < other_count && status == ANYMUL_OK; i++) {
        status = anymul_weights_create(runner->device, &fixture->weights, &others[i], error);
    }
    if (status == ANYMUL_OK) {
        memcpy(copy, fixture->bytes, count_fixture_bytes(fixture));
        status = run_fixture(runner, fixture, copy, score, error);
    }
    for (uint32_t i = 0; others && i < other_count; i++) {
        anymul_weights_destroy(others[i]);
    }
    free((void *)others);
    free(copy);
    return status;
}

static anymul_status run_problem_case(struct runner *runner, const struct check_case *test,
                                      struct score *score, anymul_error *error) {
    struct fixture fixture;
    anymul_status status = anymul_build_fixture(test, &fixture, error);
    if (status == ANYMUL_OK) {
        status = run_with_other_weights(runner, &fixture, score, error);
    }
    anymul_free_fixture(&fixture);
    return status;
}

anymul_status anymul_run_case(struct runner *runner, const struct check_case *test,
                              struct score *score, anymul_error *error) {
    struct planner *planner = &runner->device->planner;
    const struct capabilities original = planner->capabilities;
    planner->capabilities = anymul_limit_capabilities(original, &test->limits);
    planner->forced = test->choice;

    const anymul_status status = test->node_case
                                     ? anymul_run_node_case(runner->device, test, score, error)
                                     : run_problem_case(runner, test, score, error);

    planner->capabilities = original;
    planner->forced = (struct choice){0};
    return status;
}

void anymul_free_runner(struct runner *runner) {
    release_weights(runner);
    anymul_buffer_destroy(runner->device, runner->inputs);
    anymul_buffer_destroy(runner->device, runner->outputs);
    anymul_buffer_destroy(runner->device, runner->scratch);
    anymul_buffer_destroy(runner->device, runner->memory);
}
