/* test_staging BACKEND: host operands that exceed the device's largest buffer. All values are small
 * integers, so Y and the padding within it must equal the float64 reference's bit for bit. */
#include "backend.h"
#include "core/half.h"
#include "interposer.h"
#include "runtime/device.h"
#include "sample.h"

#include <stdlib.h>

enum { MOCK_BUFFER_BYTES = 16 << 10, VALUE_COUNT = 1 << 18, EXPERT_COUNT = 3 };

static anymul_device_desc device_desc = {.max_tier = ANYMUL_TIER_VECTOR};
static anymul_device *device;

static float inputs[VALUE_COUNT], actual[VALUE_COUNT], expected[VALUE_COUNT];
static uint16_t f16_inputs[VALUE_COUNT];
static int32_t ids[VALUE_COUNT];

static void initialize_inputs(void) {
    uint32_t state = 1;
    for (size_t i = 0; i < VALUE_COUNT; i++) {
        state = state * 1664525 + 1013904223;
        inputs[i] = (float)(state >> 29) + 1;
        f16_inputs[i] = half_from_double(inputs[i]);
        ids[i] = (int32_t)((state >> 16) % EXPERT_COUNT);
    }
}

static anymul_buffer get_inputs(size_t first_index) {
    return anymul_host_buffer(inputs + first_index, (VALUE_COUNT - first_index) * sizeof *inputs);
}

static anymul_problem make_problem(uint32_t m, uint32_t n, uint32_t k) {
    memcpy(actual, inputs, sizeof inputs);
    memcpy(expected, inputs, sizeof inputs);
    return (anymul_problem){.w.buffer = get_inputs(0),
                            .x.buffer = get_inputs(1001),
                            .y.buffer = anymul_host_buffer(expected, sizeof expected),
                            .m = m,
                            .n = n,
                            .k = k};
}

/* With the packed form of the problem's view of W, and gated if `gate_data` is given. */
static anymul_weights *pack_weights(const anymul_problem *problem, const void *gate_data) {
    const anymul_weights_desc desc = {.tensor = {problem->w.type,
                                                 problem->m,
                                                 problem->k,
                                                 {problem->w_batches[0], problem->w_batches[1]},
                                                 problem->w.buffer.host,
                                                 problem->w.buffer.size_bytes},
                                      .gated = gate_data != NULL,
                                      .gate_data = gate_data};
    anymul_weights *weights = NULL;
    assert_ok(anymul_weights_create(device, &desc, &weights, &error));
    return weights;
}

/* Runs the problem with `weights`, if given, instead of its view of W, and destroys them. */
static void assert_device_result(anymul_problem problem, anymul_weights *weights) {
    problem.y.buffer = anymul_host_buffer(actual, sizeof actual);
    problem.weights = weights;
    problem.w = weights ? (anymul_view){0} : problem.w;
    assert_ok(anymul_run(device, &problem, 1, &error));
    assert_that(memcmp((void *)actual, (void *)expected, sizeof actual) == 0,
                "m = %u, n = %u, k = %u", problem.m, problem.n, problem.k);
    anymul_weights_destroy(weights);
}

static void assert_reference_result(anymul_problem problem, bool is_packed) {
    assert_ok(anymul_reference(&problem, &error));
    assert_device_result(problem, is_packed ? pack_weights(&problem, NULL) : NULL);
}

static void test_dense_operands(void **state) {
    (void)state;
    assert_reference_result(make_problem(301, 150, 64), false);
    assert_reference_result(make_problem(301, 150, 64), true);
}

static void test_empty_sums(void **state) {
    (void)state;
    assert_reference_result(make_problem(301, 150, 0), false);
}

static void test_explained_scratch_suffices_for_every_tile(void **state) {
    (void)state;
    anymul_problem problem = make_problem(45, 301, 128);
    assert_ok(anymul_reference(&problem, &error));
    force_scratch(device);
    anymul_plan_info plan;
    assert_ok(anymul_explain(device, &problem, &plan, &error));
    assert_ok(anymul_buffer_create(device, plan.scratch_bytes, &problem.scratch.buffer, &error));
    assert_device_result(problem, NULL);
    anymul_buffer_destroy(device, problem.scratch.buffer);
    device->planner.forced = (struct choice){0};
}

static void test_one_row_of_y_exceeds_a_buffer(void **state) {
    (void)state;
    anymul_problem problem = make_problem(5001, 2, 8);
    problem.ending = (anymul_ending){.bias.buffer = get_inputs(7), .combine = ANYMUL_COMBINE_ADD};
    assert_reference_result(problem, true);
}

static void test_transposed_and_padded_operands(void **state) {
    (void)state;
    anymul_problem problem = make_problem(131, 141, 64);
    problem.w.transposed = problem.x.transposed = problem.y.transposed = true;
    problem.y.offset_bytes = 12;
    problem.y.stride_bytes = 150 * sizeof(float);
    problem.ending.combine = ANYMUL_COMBINE_MULTIPLY;
    assert_reference_result(problem, false);
}

static void test_f16_operands_that_end_inside_a_word(void **state) {
    (void)state;
    anymul_problem problem = make_problem(257, 67, 3);
    problem.x = (anymul_view){anymul_host_buffer(f16_inputs, sizeof f16_inputs), ANYMUL_F16,
                              .offset_bytes = 2};
    problem.y.type = ANYMUL_F16;
    problem.y.stride_bytes = 259 * sizeof *f16_inputs;
    assert_reference_result(problem, false);
}

static void test_batches(void **state) {
    (void)state;
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        anymul_problem problem = make_problem(50, 35, 64);
        problem.w_batches[0] = 3;
        problem.w_batches[1] = 2;
        problem.batches[0] = 9;
        problem.batches[1] = 4;
        problem.ending = (anymul_ending){
            .scales.buffer = get_inputs(3), .bias.buffer = get_inputs(7), .bias_per_matrix = true};
        assert_reference_result(problem, is_packed);
    }
}

static void test_experts(void **state) {
    (void)state;
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        anymul_problem problem = make_problem(70, 50, 64);
        problem.operation = ANYMUL_MULTIPLY_EXPERTS;
        problem.w_batches[0] = EXPERT_COUNT;
        problem.ids.buffer = anymul_host_buffer(ids, sizeof ids);
        problem.slots = 2;
        problem.x_per_slot = is_packed;
        assert_reference_result(problem, is_packed);
    }
}

static void test_get_rows(void **state) {
    (void)state;
    anymul_problem problem = make_problem(20, 300, 64);
    problem.operation = ANYMUL_GET_ROWS;
    problem.ids.buffer = anymul_host_buffer(ids, sizeof ids);
    assert_reference_result(problem, true);
}

static void test_gated_bias(void **state) {
    (void)state;
    enum { M = 4500 };
    anymul_problem problem = make_problem(M, 1, 8);
    anymul_problem gate = problem;
    problem.ending.bias.buffer = get_inputs(M);
    gate.w.buffer = get_inputs(77);
    gate.ending = (anymul_ending){.bias.buffer = get_inputs(0), .combine = ANYMUL_COMBINE_MULTIPLY};
    assert_ok(anymul_reference(&problem, &error));
    assert_ok(anymul_reference(&gate, &error));
    problem.ending.bias.buffer = get_inputs(0);
    assert_device_result(problem, pack_weights(&problem, gate.w.buffer.host));
}

/* Y spans 72 MiB. The dense problem is too slow to run here: an invalid problem after it ends the
 * call once its buffers are allocated. */
static void test_large_buffers_are_freed_after_the_call(void **state) {
    (void)state;
    enum { M = 4096, N = 4608, K = 128, Y_BYTES = M * N * 4 };
    if (device_desc.backend != ANYMUL_BACKEND_VULKAN) { /* only its memory is counted */
        skip();
    }

    anymul_problem problems[2] = {make_problem(2, 2, K)};
    void *y = calloc(Y_BYTES, 1);
    problems[0].y =
        (anymul_view){anymul_host_buffer(y, Y_BYTES), .stride_bytes = Y_BYTES - 2 * sizeof(float)};
    const long initial_bytes = interposer.device_bytes;
    assert_ok(anymul_run(device, problems, 1, &error));
    assert_that(interposer.device_bytes == initial_bytes, "%ld bytes of staging remain",
                interposer.device_bytes - initial_bytes);

    force_scratch(device);
    problems[0].m = M;
    problems[0].n = N;
    problems[0].y.stride_bytes = 0;
    problems[0].w.stride_bytes = problems[0].x.stride_bytes = sizeof(float);
    problems[1].n = 1;
    anymul_plan_info plan;
    assert_ok(anymul_explain(device, problems, &plan, &error));
    assert_that(plan.scratch_bytes > 64 << 20, "%llu bytes",
                (unsigned long long)plan.scratch_bytes);
    anymul_error failure = {0};
    anymul_run(device, problems, 2, &failure);
    assert_that(failure.status == ANYMUL_ERROR_ARGUMENT && strstr(failure.message, "weights"), "%s",
                failure.message);
    assert_that(interposer.device_bytes == initial_bytes, "%ld bytes of scratch remain",
                interposer.device_bytes - initial_bytes);
    device->planner.forced = (struct choice){0};
    free(y);
}

static int open_device(void **state) {
    (void)state;
    assert_ok(anymul_device_open(&device_desc, &device, &error));
    return 0;
}

static int open_device_with_small_buffers(void **state) {
    open_device(state);
    device->device_properties.info.max_buffer_bytes = MOCK_BUFFER_BYTES;
    device->planner.capabilities.max_binding_bytes = MOCK_BUFFER_BYTES;
    return 0;
}

static int close_device(void **state) {
    (void)state;
    anymul_device_destroy(device);
    return 0;
}

int main(int argc, char **argv) {
    device_desc.backend = parse_backend(argv[argc - 1]);
    initialize_inputs();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dense_operands),
        cmocka_unit_test(test_empty_sums),
        cmocka_unit_test(test_explained_scratch_suffices_for_every_tile),
        cmocka_unit_test(test_one_row_of_y_exceeds_a_buffer),
        cmocka_unit_test(test_transposed_and_padded_operands),
        cmocka_unit_test(test_f16_operands_that_end_inside_a_word),
        cmocka_unit_test(test_batches),
        cmocka_unit_test(test_experts),
        cmocka_unit_test(test_get_rows),
        cmocka_unit_test(test_gated_bias),
    };
    const struct CMUnitTest retention_tests[] = {
        cmocka_unit_test(test_large_buffers_are_freed_after_the_call)};
    return cmocka_run_group_tests(tests, open_device_with_small_buffers, close_device) +
           cmocka_run_group_tests(retention_tests, open_device, close_device);
}
