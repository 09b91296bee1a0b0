/* Invalid problems are rejected with their cause, and empty ones succeed. */
#include "assertions.h"
#include "core/error.h"
#include "devices.h"

#include <math.h>
#include <string.h>

enum { M = 8, K = 64, N = 4, X_BYTES = N * K * 4, Y_BYTES = N * M * 4, LARGE_BYTES = 1 << 20 };

static struct mock_device device;

static anymul_buffer make_buffer(uint64_t handle, uint64_t size_bytes) {
    return (anymul_buffer){.handle = handle, .size_bytes = size_bytes};
}

/* X and Y fill their buffers exactly. */
static anymul_problem make_valid_problem(void) {
    return (anymul_problem){.w = {.buffer = make_buffer(1, LARGE_BYTES), .type = ANYMUL_F16},
                            .x.buffer = make_buffer(2, X_BYTES),
                            .y.buffer = make_buffer(3, Y_BYTES),
                            .m = M,
                            .k = K,
                            .n = N};
}

static anymul_status count_dispatches(const anymul_problem *problem, uint32_t *count,
                                      anymul_error *error) {
    struct matmul_desc matmul;
    struct plan plan = {0};
    TRY(anymul_validate_matmul(problem, &matmul, error));
    const anymul_status status = anymul_plan_matmul(&device.planner, &matmul, &plan, error);
    *count = plan.count;
    anymul_plan_free(&plan);
    return status;
}

static void expect_error(const anymul_problem *problem, const char *cause, int line) {
    anymul_error error = {0};
    uint32_t count = 0;
    const anymul_status status = count_dispatches(problem, &count, &error);
    assert_that(status != ANYMUL_OK && status == error.status && strstr(error.message, cause),
                "line %d: expected \"%s\", got \"%s\"", line, cause, error.message);
    assert_that(count_dispatches(problem, &count, NULL) == status, "line %d, without a message",
                line);
}

static void expect_dispatches(const anymul_problem *problem, bool expects_dispatches, int line) {
    anymul_error error = {0};
    uint32_t count = 0;
    assert_that(count_dispatches(problem, &count, &error) == ANYMUL_OK &&
                    (count > 0) == expects_dispatches,
                "line %d: %u dispatches; %s", line, count, error.message);
}

/* The last arguments are assignments to `p`, which starts as a valid problem. */
#define WITH(expectation, expected, ...)                                                           \
    do {                                                                                           \
        anymul_problem p = make_valid_problem();                                                   \
        __VA_ARGS__;                                                                               \
        expectation(&p, expected, __LINE__);                                                       \
    } while (0)
#define REJECTED(cause, ...) WITH(expect_error, cause, __VA_ARGS__)
#define ACCEPTED(...) WITH(expect_dispatches, true, __VA_ARGS__)
#define EMPTY(...) WITH(expect_dispatches, false, __VA_ARGS__)

static void test_missing_arguments_are_rejected(void **state) {
    (void)state;
    const anymul_buffer none = {0};
    expect_error(NULL, "NULL", __LINE__);
    REJECTED("W has no buffer", p.w.buffer = none);
    REJECTED("X has no buffer", p.x.buffer = none);
    REJECTED("Y has no buffer", p.y.buffer = none);
    REJECTED("ids has no buffer", p.operation = ANYMUL_MULTIPLY_EXPERTS, p.slots = 1);
}

static void test_invalid_values_are_rejected(void **state) {
    (void)state;
    REJECTED("not an operation", p.operation = (anymul_operation)-1);
    REJECTED("not an activation", p.ending.activation = (anymul_activation)-1);
    REJECTED("combine", p.ending.combine = (anymul_combine)3);
    REJECTED("not finite", p.ending.scale = NAN);
    REJECTED("type 1000", p.w.type = (anymul_type)1000);
    REJECTED("pack Q5_0", p.w.type = ANYMUL_Q5_0);
    REJECTED("X must be", p.x.type = ANYMUL_Q8_0);
    REJECTED("Y must be", p.y.type = ANYMUL_BF16);
    REJECTED("block size", p.w.type = ANYMUL_Q4_0, p.k = 48);
    REJECTED("transposed", p.w.type = ANYMUL_Q4_0, p.w.transposed = true);
    REJECTED("not a multiple", p.w_batches[0] = 2, p.batches[0] = 3);
    REJECTED("ids are given", p.ids.buffer = make_buffer(4, LARGE_BYTES));
}

static void test_misaligned_operands_are_rejected(void **state) {
    (void)state;
    REJECTED("strides of X", p.x.offset_bytes = 2);
    REJECTED("strides of W", p.w.stride_bytes = 129);
    REJECTED("strides of W", p.w.type = ANYMUL_Q8_0, p.w.stride_bytes = 70);
    ACCEPTED(p.w.type = ANYMUL_Q8_0, p.w.offset_bytes = 2, p.w.stride_bytes = 102);
}

static void test_out_of_bounds_operands_are_rejected(void **state) {
    (void)state;
    ACCEPTED(p.ending.bias.buffer = make_buffer(4, sizeof(float) * M));
    REJECTED("bias ends", p.ending.bias.buffer = make_buffer(4, sizeof(float) * (M - 1)));
    REJECTED("scales ends", p.ending.scales = (anymul_array){make_buffer(4, 4), 4, 0});
    REJECTED("X ends", p.x.offset_bytes = 4);
    REJECTED("Y ends", p.y.buffer.size_bytes -= 4);
    REJECTED("X ends", p.batches[1] = 2);
    REJECTED("whole words", p.y.type = ANYMUL_F16, p.m = p.n = 1, p.y.buffer.size_bytes = 2);
}

static void test_size_arithmetic_never_wraps_around(void **state) {
    (void)state;
    REJECTED("past the limit", p.k = UINT32_MAX);
    REJECTED("X ends", p.n = UINT32_MAX);
    REJECTED("overflows", p.x.offset_bytes = (uint64_t)-4);
    REJECTED("overflows", p.x.stride_bytes = (uint64_t)-256);
    REJECTED("overflows", p.n = 5, p.x.stride_bytes = UINT64_C(1) << 62);
    REJECTED("overflows", p.batches[0] = p.batches[1] = 1U << 31);

    const anymul_weights_desc desc = {
        .tensor = {.type = ANYMUL_F32, .m = 1U << 31, .k = 1 << 20, .batches = {1U << 31, 4}}};
    anymul_weights weights;
    anymul_error error = {0};
    anymul_lay_out_weights(device.planner.capabilities.max_binding_bytes, &desc, &weights, &error);
    assert_that(strstr(error.message, "too large"), "2^86 bytes of weights: \"%s\"", error.message);
}

static void test_y_may_be_adjacent_to_operands_but_not_overlap(void **state) {
    (void)state;
    const anymul_buffer shared = make_buffer(2, LARGE_BYTES);
    ACCEPTED(p.x.buffer = p.y.buffer = shared, p.y.offset_bytes = X_BYTES);
    ACCEPTED(p.x.buffer = p.y.buffer = shared, p.x.offset_bytes = Y_BYTES);
    ACCEPTED(p.w.buffer = p.x.buffer = shared);
    REJECTED("overlaps X", p.x.buffer = p.y.buffer = shared, p.y.offset_bytes = X_BYTES - 4);
    REJECTED("overlaps X", p.x.buffer = p.y.buffer = shared, p.x.offset_bytes = Y_BYTES - 4);
    REJECTED("overlaps W", p.y.buffer = p.w.buffer);
    REJECTED("overlaps bias", p.ending.bias.buffer = p.y.buffer);
    REJECTED("overlap itself", p.y.stride_bytes = sizeof(float) * (M - 1));
    REJECTED("overlap itself", p.n = p.batches[0] = 2, p.y.batch_stride_bytes[0] = 4);
}

static void test_packed_weights_must_match_the_problem(void **state) {
    (void)state;
    const anymul_weights_desc desc = {.tensor = {.type = ANYMUL_Q4_0, .m = M, .k = K}};
    anymul_memory memory = {make_buffer(1, LARGE_BYTES), 0};
    anymul_weights weights;
    anymul_lay_out_weights(device.planner.capabilities.max_binding_bytes, &desc, &weights, NULL);
    weights.shards = &memory;
    const anymul_view none = {0};
    ACCEPTED(p.weights = &weights, p.w = none);
    REJECTED("given twice", p.weights = &weights);
    REJECTED("k = 32", p.weights = &weights, p.w = none, p.k = 32);
    REJECTED("packed weights", p.weights = &weights, p.w = none, p.y.buffer = memory.buffer);
    REJECTED("packed weights", p.operation = ANYMUL_GET_ROWS,
             p.ids.buffer = make_buffer(4, LARGE_BYTES), p.y.buffer.size_bytes = LARGE_BYTES);
}

static void test_empty_problems_succeed(void **state) {
    (void)state;
    EMPTY(p = (anymul_problem){0});
    EMPTY(p.n = 0);
    EMPTY(p.m = 0);
    EMPTY(p.operation = ANYMUL_MULTIPLY_EXPERTS, p.slots = 0);
    ACCEPTED(p.k = 0); /* Y is still written, with zeros */
}

int main(void) {
    get_mock_device(0, &device);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_missing_arguments_are_rejected),
        cmocka_unit_test(test_invalid_values_are_rejected),
        cmocka_unit_test(test_misaligned_operands_are_rejected),
        cmocka_unit_test(test_out_of_bounds_operands_are_rejected),
        cmocka_unit_test(test_size_arithmetic_never_wraps_around),
        cmocka_unit_test(test_y_may_be_adjacent_to_operands_but_not_overlap),
        cmocka_unit_test(test_packed_weights_must_match_the_problem),
        cmocka_unit_test(test_empty_problems_succeed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
