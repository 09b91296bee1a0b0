/* Measures the wall time of the host-side calls. */
#include "tools/bench/costs.h"

#include "conformance/samples.h"
#include "core/error.h"
#include "core/timer.h"
#include "runtime/device.h"

#include <stdlib.h>

/* About as many multiplications as one pass through a model has. */
enum { RECORDED_PROBLEM_COUNT = 256, SOFTWARE_RECORDED_PROBLEM_COUNT = 2 };

struct measurement {
    anymul_device *device;
    const struct bench_case *test;
    anymul_problem problem;
    float *x, *y; /* on the host */
    anymul_error *error;
};

typedef anymul_status timed_step(const struct measurement *measurement, double *seconds);

static anymul_status time_host_multiply(const struct measurement *measurement, double *seconds) {
    const double start = anymul_get_time_seconds();
    TRY(anymul_multiply(measurement->problem.weights, measurement->x, measurement->test->n,
                        measurement->y, measurement->error));
    *seconds = anymul_get_time_seconds() - start;
    return ANYMUL_OK;
}

/* As an engine does, but into the library's own commands, so that it works on every back end. */
static anymul_status time_recording(const struct measurement *measurement, double *seconds) {
    const anymul_device *device = measurement->device;
    const bool is_software = device->device_properties.info.kind == ANYMUL_DEVICE_SOFTWARE;
    const int count = is_software ? SOFTWARE_RECORDED_PROBLEM_COUNT : RECORDED_PROBLEM_COUNT;
    void *commands = NULL;
    TRY(device->backend->commands(device->context, &commands, measurement->error));
    const double start = anymul_get_time_seconds();
    for (int i = 0; i < count; i++) {
        TRY(anymul_record(device->backend, device->recorder, commands, &measurement->problem,
                          measurement->error));
    }
    *seconds = (anymul_get_time_seconds() - start) / count;
    TRY(device->backend->finish(device->context, NULL, measurement->error));
    anymul_recorder_reset(device->recorder);
    return ANYMUL_OK;
}

static anymul_status time_repeatedly(timed_step *step, const struct measurement *measurement,
                                     double *seconds) {
    double times[TIMED_RUN_COUNT];
    for (int i = 0; i < TIMED_RUN_COUNT; i++) {
        TRY(step(measurement, &times[i]));
    }
    *seconds = compute_median(times, TIMED_RUN_COUNT);
    return ANYMUL_OK;
}

/* Packs a tensor and multiplies by it, with no pipeline compiled. */
static anymul_status time_cold_start(const struct measurement *measurement, double *seconds) {
    const struct bench_case *test = measurement->test;
    void *data = malloc((size_t)get_matrix_bytes(test));
    if (!data) {
        return OUT_OF_MEMORY(measurement->error);
    }
    anymul_sample_blocks(test->type, 1, &(uint64_t){1}, data, (size_t)test->m * test->k);
    const anymul_weights_desc desc = {.tensor = {test->type, test->m, test->k, .data = data,
                                                 .size_bytes = get_matrix_bytes(test)}};
    anymul_weights *weights = NULL;
    const double start = anymul_get_time_seconds();
    anymul_status status =
        anymul_weights_create(measurement->device, &desc, &weights, measurement->error);
    if (status == ANYMUL_OK) {
        status =
            anymul_multiply(weights, measurement->x, test->n, measurement->y, measurement->error);
    }
    *seconds = anymul_get_time_seconds() - start;
    anymul_weights_destroy(weights);
    free(data);
    return status;
}

static anymul_status run_measurement(const struct measurement *measurement, double *seconds) {
    switch (measurement->test->operation) {
    case START: return time_cold_start(measurement, seconds);
    case RECORD: return time_repeatedly(time_recording, measurement, seconds);
    default: return time_repeatedly(time_host_multiply, measurement, seconds);
    }
}

anymul_status time_cost(anymul_device *device, struct bench_fixture *fixture,
                        const struct bench_case *test, double *seconds, anymul_error *error) {
    const size_t x_count = (size_t)test->n * test->k;
    float *values = malloc((x_count + (size_t)test->n * test->m) * sizeof *values);
    if (!values) {
        return OUT_OF_MEMORY(error);
    }
    anymul_sample_blocks(ANYMUL_F32, 1, &(uint64_t){1}, values, x_count);
    const struct measurement measurement = {
        device, test, get_next_problem(fixture, test->n), values, values + x_count, error};
    const anymul_status status = run_measurement(&measurement, seconds);
    free(values);
    return status;
}

/* Warming touches no operand, so none is initialized. */
static anymul_status create_uninitialized_problem(anymul_device *device,
                                                  const struct bench_case *test,
                                                  anymul_problem *problem, anymul_error *error) {
    const anymul_weights_desc desc = {.tensor = {test->type, test->m, .k = test->k},
                                      .defer_upload = true};
    anymul_weights *weights = NULL;
    TRY(anymul_weights_create(device, &desc, &weights, error));
    *problem = (anymul_problem){.weights = weights, .n = test->n};
    const uint64_t column_bytes = test->n * (uint64_t)sizeof(float);
    TRY(anymul_buffer_create(device, column_bytes * test->k, &problem->x.buffer, error));
    return anymul_buffer_create(device, column_bytes * test->m, &problem->y.buffer, error);
}

anymul_status time_warming(anymul_device *device, struct bench_list model, double *seconds,
                           anymul_error *error) {
    anymul_problem *problems = calloc(model.count, sizeof *problems);
    if (!problems) {
        return OUT_OF_MEMORY(error);
    }
    anymul_status status = ANYMUL_OK;
    for (size_t i = 0; i < model.count && status == ANYMUL_OK; i++) {
        status = create_uninitialized_problem(device, &model.cases[i], &problems[i], error);
    }
    const double start = anymul_get_time_seconds();
    if (status == ANYMUL_OK) {
        status = anymul_warm_all(device, problems, model.count, error);
    }
    *seconds = anymul_get_time_seconds() - start;
    for (size_t i = 0; i < model.count; i++) {
        anymul_weights_destroy((anymul_weights *)problems[i].weights);
        anymul_buffer_destroy(device, problems[i].x.buffer);
        anymul_buffer_destroy(device, problems[i].y.buffer);
    }
    free(problems);
    return status;
}
