/* From a problem to recorded dispatches: check, plan, find scratch and pipelines, record. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "runtime/device.h"
#include "weights/shards.h"

#include <inttypes.h>
#include <stdlib.h>

#define MIN_SCRATCH_BYTES (UINT64_C(1) << 20)

anymul_status anymul_allocate_recorder(anymul_device *device, anymul_recorder **recorder,
                                       anymul_error *error) {
    *recorder = NULL;
    void *pool = NULL;
    TRY(device->backend->create_pool(device->context, &pool, error));
    *recorder = malloc(sizeof **recorder);
    if (!*recorder) {
        device->backend->destroy_pool(pool);
        return OUT_OF_MEMORY(error);
    }
    **recorder = (anymul_recorder){.device = device, .pool = pool};
    return ANYMUL_OK;
}

anymul_status anymul_recorder_create(anymul_device *device, anymul_recorder **recorder,
                                     anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE_NOT_NULL(error, recorder);
    TRY(anymul_allocate_recorder(device, recorder, error));
    anymul_retain_device(device);
    return ANYMUL_OK;
}

void anymul_recorder_reset(anymul_recorder *recorder) {
    if (!recorder) {
        return;
    }
    recorder->device->backend->reset_pool(recorder->pool);
    for (; recorder->scratch_count > 1; recorder->scratch_count--) {
        anymul_buffer *newest = &recorder->scratch[recorder->scratch_count - 1];
        anymul_free_buffer(recorder->device, newest[-1]);
        newest[-1] = *newest;
    }
}

void anymul_trim_recorder(anymul_recorder *recorder, uint64_t retained_bytes) {
    anymul_recorder_reset(recorder);
    if (recorder->scratch_count && recorder->scratch[0].size_bytes > retained_bytes) {
        anymul_free_buffer(recorder->device, recorder->scratch[0]);
        recorder->scratch_count = 0;
    }
}

void anymul_free_recorder(anymul_recorder *recorder) {
    anymul_trim_recorder(recorder, 0);
    recorder->device->backend->destroy_pool(recorder->pool);
    anymul_plan_free(&recorder->plan);
    free((void *)recorder->pipelines);
    free(recorder);
}

void anymul_recorder_destroy(anymul_recorder *recorder) {
    if (recorder) {
        anymul_device *device = recorder->device;
        anymul_free_recorder(recorder);
        anymul_release_device(device);
    }
}

/* ---- Scratch -------------------------------------------------------------------------------- */

static anymul_status reserve_scratch(anymul_recorder *recorder, anymul_memory *scratch,
                                     anymul_error *error) {
    const uint32_t count = recorder->scratch_count;
    const uint64_t size = count ? recorder->scratch[count - 1].size_bytes : 0;
    if (size < recorder->plan.scratch_bytes) {
        const uint64_t grown_bytes =
            min_u64(max_u64(2 * size, MIN_SCRATCH_BYTES),
                    recorder->device->device_properties.info.max_buffer_bytes / 4 * 4);
        TRY(anymul_allocate_buffer(recorder->device,
                                   max_u64(grown_bytes, recorder->plan.scratch_bytes),
                                   &recorder->scratch[count], error));
        recorder->scratch_count++;
    }
    *scratch = (anymul_memory){recorder->scratch[recorder->scratch_count - 1], 0};
    return ANYMUL_OK;
}

static anymul_status check_callers_scratch(const anymul_device *device,
                                           const struct matmul_desc *matmul, anymul_memory scratch,
                                           uint64_t size_bytes, anymul_error *error) {
    TRY(anymul_check_memory("scratch", scratch, size_bytes, error));
    const bool is_exclusive = device->planner.capabilities.exclusive_buffers;
    const char *conflict = is_exclusive ? "share a buffer with" : "overlap";
    const struct byte_range scratch_range =
        is_exclusive ? (struct byte_range){0, scratch.buffer.size_bytes}
                     : (struct byte_range){scratch.offset_bytes, size_bytes};
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        const struct operand *operand = &matmul->operands[slot];
        REQUIRE(
            error,
            !operand->format ||
                !anymul_ranges_overlap(scratch.buffer, scratch_range, operand->buffer,
                                       anymul_get_operand_range(operand, &matmul->iteration_range)),
            "scratch (%" PRIu64 " bytes from byte %" PRIu64 ") must not %s %s", size_bytes,
            scratch.offset_bytes, conflict, anymul_get_operand_name(slot));
    }
    REQUIRE(error,
            !matmul->weights ||
                !anymul_weights_overlap(matmul->weights, scratch.buffer, scratch_range),
            "scratch (%" PRIu64 " bytes from byte %" PRIu64 ") must not %s the packed weights",
            size_bytes, scratch.offset_bytes, conflict);
    return ANYMUL_OK;
}

/* ---- Recording ------------------------------------------------------------------------------ */

anymul_status anymul_validate_problem(const anymul_device *device, const anymul_problem *problem,
                                      struct matmul_desc *matmul, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    TRY(anymul_validate_matmul(problem, matmul, error));
    TRY(anymul_check_weights_device(device, matmul->weights, error));
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        REQUIRE(error, !is_temporary_handle(matmul->operands[slot].buffer.handle),
                "%s.buffer (a temporary) is valid only in a graph", anymul_get_operand_name(slot));
    }
    return ANYMUL_OK;
}

static anymul_status validate_buffer(anymul_recorder *recorder, anymul_buffer buffer,
                                     const char *name, anymul_error *error) {
    const anymul_device *device = recorder->device;
    return device->backend->validate_buffer && buffer.handle && buffer.size_bytes
               ? device->backend->validate_buffer(recorder->pool, buffer, name,
                                                  recorder == device->recorder, error)
               : ANYMUL_OK;
}

anymul_status anymul_validate_buffers(anymul_recorder *recorder, const struct matmul_desc *matmul,
                                      const anymul_problem *problem, anymul_error *error) {
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        TRY(validate_buffer(recorder, matmul->operands[slot].buffer, anymul_get_operand_name(slot),
                            error));
    }
    TRY(validate_buffer(recorder, anymul_get_external_weights_buffer(matmul->weights),
                        "the packed weights", error));
    return validate_buffer(recorder, problem->scratch.buffer, "the scratch", error);
}

static anymul_status find_pipelines(anymul_recorder *recorder, anymul_error *error) {
    const struct plan *plan = &recorder->plan;
    if (recorder->pipeline_capacity < plan->capacity) {
        void **grown =
            (void **)realloc((void *)recorder->pipelines, plan->capacity * sizeof *grown);
        if (!grown) {
            return OUT_OF_MEMORY(error);
        }
        recorder->pipelines = grown;
        recorder->pipeline_capacity = plan->capacity;
    }
    for (uint32_t i = 0; i < plan->count; i++) {
        TRY(anymul_find_pipeline(recorder->device, &plan->dispatches[i].variant,
                                 &recorder->pipelines[i], error));
    }
    return ANYMUL_OK;
}

anymul_status anymul_prepare_plan(anymul_recorder *recorder, const struct matmul_desc *matmul,
                                  const anymul_problem *problem, anymul_error *error) {
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        REQUIRE(error, !matmul->operands[slot].buffer.host,
                "%s is on the host; it must be in a GPU buffer, except for anymul_run()",
                anymul_get_operand_name(slot));
    }
    struct plan *plan = &recorder->plan;
    TRY(anymul_plan_matmul(&recorder->device->planner, matmul, plan, error));
    bool needs_barrier = !problem->independent;
    if (plan->scratch_bytes) {
        anymul_memory scratch = problem->scratch;
        if (buffer_is_given(scratch.buffer)) {
            TRY(check_callers_scratch(recorder->device, matmul, scratch, plan->scratch_bytes,
                                      error));
        } else {
            TRY(reserve_scratch(recorder, &scratch, error));
            needs_barrier = true;
        }
        anymul_bind_scratch(plan, scratch);
    }
    if (plan->count) {
        plan->dispatches[0].needs_barrier = needs_barrier;
    }
    return find_pipelines(recorder, error);
}

anymul_status anymul_record_plan(anymul_recorder *recorder, void *commands, anymul_error *error) {
    return recorder->device->backend->record(recorder->pool, commands, recorder->plan.dispatches,
                                             recorder->pipelines, recorder->plan.count, error);
}

anymul_status anymul_check_recording(const struct backend *backend, const anymul_device *device,
                                     const char *name, const void *commands, anymul_error *error) {
    REQUIRE(error, commands, "the command buffer or pass must not be NULL");
    REQUIRE(error, device->backend == backend,
            "%s (of the %s back end) must belong to this function's back end", name,
            anymul_backend_name(device->device_properties.info.backend));
    return ANYMUL_OK;
}

anymul_status anymul_record(const struct backend *backend, anymul_recorder *recorder,
                            void *commands, const anymul_problem *problem, anymul_error *error) {
    REQUIRE_NOT_NULL(error, recorder);
    TRY(anymul_check_recording(backend, recorder->device, "recorder", commands, error));
    struct matmul_desc matmul;
    TRY(anymul_validate_problem(recorder->device, problem, &matmul, error));
    TRY(anymul_validate_buffers(recorder, &matmul, problem, error));
    TRY(anymul_prepare_plan(recorder, &matmul, problem, error));
    return anymul_record_plan(recorder, commands, error);
}
