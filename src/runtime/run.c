/* Problems that the library submits itself, with operands on the host or on the GPU. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/mutex.h"
#include "runtime/staging.h"
#include "runtime/submission.h"
#include "weights/shards.h"

/* Keeps the recorder small however many problems one call has. */
enum { MAX_SUBMITTED_DISPATCHES = 4096 };

/* Staging buffers and scratch are each kept between calls up to this size. Above it, allocating
 * again is cheap relative to the work that fills them. */
#define MAX_RETAINED_BYTES (UINT64_C(64) << 20)

struct problem_run {
    struct submission submission;
    const anymul_problem *problem; /* the one whose tiles are being visited */
};

static anymul_status run_tile(void *argument, struct staging_tile *tile) {
    struct problem_run *run = argument;
    struct submission *submission = &run->submission;
    anymul_device *device = submission->device;
    TRY(anymul_bind_staging(device, tile, submission->error));
    TRY(anymul_prepare_plan(device->recorder, &tile->matmul, run->problem, submission->error));
    /* A copy closes the open commands. */
    submission->commands = tile->has_host_operands ? NULL : submission->commands;
    TRY(anymul_upload_inputs(device, tile, submission->error));
    TRY(anymul_record_submission(submission, &device->recorder->plan, device->recorder->pipelines));
    submission->commands = tile->has_host_operands ? NULL : submission->commands;
    TRY(anymul_download_y(device, tile, submission->error));
    if (submission->dispatch_count >= MAX_SUBMITTED_DISPATCHES) {
        TRY(anymul_submit(submission));
        anymul_recorder_reset(device->recorder);
    }
    return ANYMUL_OK;
}

/* Does every step that can reject the tile, without running it. Staging buffers reach their full
 * size here, so none is replaced while the GPU uses it. */
static anymul_status validate_tile(void *argument, struct staging_tile *tile) {
    const struct problem_run *run = argument;
    const struct submission *submission = &run->submission;
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        REQUIRE(submission->error, !submission->seconds || !tile->sources[slot].buffer.host,
                "%s is on the host; it must be in a GPU buffer for anymul_time()",
                anymul_get_operand_name(slot));
    }
    TRY(anymul_validate_buffers(submission->device->recorder, &tile->matmul, run->problem,
                                submission->error));
    TRY(anymul_bind_staging(submission->device, tile, submission->error));
    return anymul_prepare_plan(submission->device->recorder, &tile->matmul, run->problem,
                               submission->error);
}

static anymul_status visit_problems(struct problem_run *run, const anymul_problem *problems,
                                    size_t count, tile_visitor visit) {
    for (size_t i = 0; i < count; i++) {
        run->problem = &problems[i];
        TRY(anymul_visit_tiles(run->submission.device, run->problem, visit, run,
                               run->submission.error));
    }
    return ANYMUL_OK;
}

static anymul_status run_all(struct problem_run *run, const anymul_problem *problems,
                             size_t count) {
    TRY(visit_problems(run, problems, count, validate_tile));
    TRY(visit_problems(run, problems, count, run_tile));
    return anymul_submit(&run->submission);
}

static anymul_status run_locked(struct submission *submission, const anymul_problem *problems,
                                size_t count) {
    anymul_device *device = submission->device;
    REQUIRE(submission->error, problems || count == 0,
            "problems must not be NULL when count is %zu", count);
    TRY(anymul_lock_queue(device, submission->error));
    const anymul_status status =
        run_all(&(struct problem_run){.submission = *submission}, problems, count);
    if (status != ANYMUL_OK) {
        /* Leaves nothing recorded for the next call to submit. */
        (void)device->backend->finish(device->context, NULL, NULL);
    }
    anymul_trim_recorder(device->recorder, MAX_RETAINED_BYTES);
    anymul_trim_staging(device, MAX_RETAINED_BYTES);
    anymul_mutex_unlock(device->queue_lock);
    return status;
}

anymul_status anymul_run(anymul_device *device, const anymul_problem *problems, size_t count,
                         anymul_error *error) {
    return run_locked(&(struct submission){.device = device, .error = error}, problems, count);
}

anymul_status anymul_time(anymul_device *device, const anymul_problem *problems, size_t count,
                          double *seconds, anymul_error *error) {
    REQUIRE_NOT_NULL(error, seconds);
    *seconds = 0;
    return run_locked(&(struct submission){.device = device, .seconds = seconds, .error = error},
                      problems, count);
}

anymul_status anymul_multiply(const anymul_weights *weights, const float *x, uint32_t n, float *y,
                              anymul_error *error) {
    REQUIRE_NOT_NULL(error, weights);
    const uint64_t bytes_per_column = multiply_sizes(
        (uint64_t)weights->batches[0] * weights->batches[1], n * (uint64_t)sizeof *x);
    const anymul_problem problem = {
        .weights = weights,
        .x = {.buffer =
                  anymul_host_buffer(x, (size_t)multiply_sizes(bytes_per_column, weights->k))},
        .y = {.buffer =
                  anymul_host_buffer(y, (size_t)multiply_sizes(bytes_per_column, weights->m))},
        .n = n,
    };
    return anymul_run(weights->device, &problem, 1, error);
}
