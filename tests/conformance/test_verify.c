/* The suite can fail: a device that is simulated on the CPU passes, and not with an injected fault.
 */
#include "assertions.h"
#include "conformance/fixture.h"
#include "conformance/samples.h"
#include "core/half.h"

#include <stdlib.h>

enum { M = 64, K = 1024, N = 3 };

struct simulation {
    struct check_case test;
    struct fixture fixture;
    uint8_t *bytes;
    float w[2][M][K], x[N][K]; /* w[1] is the gate */
};

typedef float dot_product(const float *w, const float *x);

static float round_to_f16(float value) {
    return half_to_float(half_from_double(value));
}

static float dot_in_f32(const float *w, const float *x) {
    float sum = 0;
    for (int i = 0; i < K; i++) {
        sum += w[i] * x[i];
    }
    return sum;
}

static float dot_with_f16_operands(const float *w, const float *x) {
    float sum = 0;
    for (int i = 0; i < K; i++) {
        sum += round_to_f16(w[i]) * round_to_f16(x[i]);
    }
    return sum;
}

static float dot_with_f16_sums(const float *w, const float *x) {
    float sum = 0;
    for (int i = 0; i < K; i++) {
        sum = round_to_f16(sum + w[i] * x[i]);
    }
    return sum;
}

static float dot_without_last_product(const float *w, const float *x) {
    return dot_in_f32(w, x) - w[K - 1] * x[K - 1];
}

static struct check_case make_case(anymul_tier tier) {
    return (struct check_case){
        .choice.kernel.tier = tier, .w.type = ANYMUL_Q4_K, .m = M, .k = K, .n = N, .y.padding = 1};
}

static uint8_t *get_y_address(const struct simulation *simulation, size_t run, size_t token,
                              size_t row) {
    const struct operand_geometry *y = &simulation->fixture.geometries[BINDING_Y];
    return simulation->bytes + y->offset + run * simulation->fixture.y_bytes +
           token * y->strides[0] + row * y->block_stride;
}

/* With gated weights, the epilogue is ReLU and a bias for each of the two products. */
static float simulate_element(const struct simulation *simulation, dot_product *dot, size_t token,
                              size_t row) {
    const float up = dot(simulation->w[0][row], simulation->x[token]);
    if (!simulation->test.gated) {
        return up;
    }
    const float *bias =
        (const float *)(simulation->bytes + simulation->fixture.geometries[BINDING_BIAS].offset);
    return fmaxf(dot(simulation->w[1][row], simulation->x[token]) + bias[row], 0) *
           (up + bias[M + row]);
}

static struct simulation *simulate_device(struct check_case test, dot_product *dot) {
    struct simulation *simulation = malloc(sizeof *simulation);
    struct fixture *fixture = &simulation->fixture;
    simulation->test = test;
    assert_that(anymul_build_fixture(&simulation->test, fixture, NULL) == ANYMUL_OK,
                "building the fixture");
    simulation->bytes =
        memcpy(malloc(count_fixture_bytes(fixture)), fixture->bytes, count_fixture_bytes(fixture));
    memcpy(simulation->x, fixture->bytes + fixture->geometries[BINDING_X].offset,
           sizeof simulation->x);
    anymul_decode(test.w.type, fixture->sampled_weights, (size_t)M * K << test.gated,
                  (float *)simulation->w, NULL);
    for (size_t i = 0; i < (size_t)RUN_COUNT * N * M; i++) {
        anymul_encode_float(test.y.type, simulate_element(simulation, dot, i / M % N, i % M),
                            get_y_address(simulation, i / M / N, i / M % N, i % M));
    }
    return simulation;
}

/* `message` is a substring of the expected error, or NULL if the simulation should pass. */
static void expect_verification(struct simulation *simulation, const char *message) {
    const struct capabilities capabilities = {.backend = ANYMUL_BACKEND_VULKAN};
    struct score score = {0};
    anymul_error error = {0};
    const anymul_status status =
        anymul_verify_outputs(&simulation->fixture, &capabilities,
                              simulation->bytes + simulation->fixture.input_bytes, &score, &error);
    assert_that(message ? status != ANYMUL_OK && strstr(error.message, message)
                        : status == ANYMUL_OK,
                "expected \"%s\", got \"%s\"", message ? message : "", error.message);
    anymul_free_fixture(&simulation->fixture);
    free(simulation->bytes);
    free(simulation);
}

static void test_each_tier_passes_with_its_own_arithmetic(void **state) {
    (void)state;
    expect_verification(simulate_device(make_case(ANYMUL_TIER_TILED), dot_in_f32), NULL);
    expect_verification(simulate_device(make_case(ANYMUL_TIER_DIRECT), dot_with_f16_operands),
                        NULL);
}

static void test_gated_weights_activate_the_gate_and_take_its_bias_first(void **state) {
    (void)state;
    struct check_case test = make_case(ANYMUL_TIER_TILED);
    test.gated = true;
    test.bias = BIAS_SHARED;
    test.activation = ANYMUL_ACTIVATION_RELU;
    expect_verification(simulate_device(test, dot_in_f32), NULL);
}

static void test_coarser_arithmetic_fails(void **state) {
    (void)state;
    expect_verification(simulate_device(make_case(ANYMUL_TIER_TILED), dot_with_f16_operands),
                        "elements are wrong");
    expect_verification(simulate_device(make_case(ANYMUL_TIER_DIRECT), dot_with_f16_sums),
                        "relative error");
}

static void test_f32_by_f32_has_the_f32_bound_in_any_tier(void **state) {
    (void)state;
    struct check_case test = make_case(ANYMUL_TIER_DIRECT);
    test.w.type = ANYMUL_F32;
    expect_verification(simulate_device(test, dot_with_f16_operands), "elements are wrong");
    const anymul_plan_info plan = {.tier = ANYMUL_TIER_DIRECT};
    assert_that(anymul_verify_plan(&test, &plan, NULL) != ANYMUL_OK, "a matrix tier is rejected");
}

static void test_one_lost_product_fails(void **state) {
    (void)state;
    expect_verification(simulate_device(make_case(ANYMUL_TIER_DIRECT), dot_without_last_product),
                        "are wrong");
}

static void test_unscaled_f16_operands_fail(void **state) {
    (void)state;
    struct check_case test = make_case(ANYMUL_TIER_DIRECT);
    test.values = VALUES_UNEVEN_ROWS;
    expect_verification(simulate_device(test, dot_with_f16_operands), "elements are wrong");
}

static void test_an_f16_result_may_be_rounded_only_to_the_nearest(void **state) {
    (void)state;
    struct check_case test = make_case(ANYMUL_TIER_TILED);
    test.y.type = ANYMUL_F16;
    expect_verification(simulate_device(test, dot_in_f32), NULL);
    struct simulation *simulation = simulate_device(test, dot_in_f32);
    for (size_t row = 0; row < M; row++) {
        *get_y_address(simulation, 0, 1, row) ^= 1U;
    }
    expect_verification(simulation, "elements are wrong");
}

static void test_reported_errors_exclude_the_rounding_of_the_store(void **state) {
    (void)state;
    static const struct {
        anymul_type type;
        double stored, exact, expected;
    } cases[] = {
        {ANYMUL_F32, 1, 1 + 0x1p-8, 0x1p-8},
        {ANYMUL_F16, 1, 1 + 0x1p-10, 0x1p-11},
        {ANYMUL_F16, 0, 0x1p-24, 0x1p-25},
        {ANYMUL_F16, -INFINITY, -65504, 16},
        {ANYMUL_BF16, 1, 1 + 0x1p-7, 0x1p-8},
        {ANYMUL_BF16, 0, 0x1p-133, 0x1p-134},
        {ANYMUL_BF16, INFINITY, 0x1.FEp127, 0x1p119},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const double error =
            anymul_get_error_before_storing(cases[i].type, cases[i].stored, cases[i].exact);
        assert_that(error == cases[i].expected, "case %zu: %a", i, error);
    }
}

static void test_an_unwritten_element_fails(void **state) {
    (void)state;
    struct simulation *simulation = simulate_device(make_case(ANYMUL_TIER_DIRECT), dot_in_f32);
    anymul_write_guards(get_y_address(simulation, 0, 2, 5), sizeof(float));
    expect_verification(simulation, "row 2, column 5");
}

static void test_a_write_between_rows_fails(void **state) {
    (void)state;
    struct simulation *simulation = simulate_device(make_case(ANYMUL_TIER_DIRECT), dot_in_f32);
    *get_y_address(simulation, 0, 0, M) = *get_y_address(simulation, 1, 0, M) = 0;
    expect_verification(simulation, "guard");
}

static void test_one_bit_of_difference_between_runs_fails(void **state) {
    (void)state;
    struct simulation *simulation = simulate_device(make_case(ANYMUL_TIER_DIRECT), dot_in_f32);
    *get_y_address(simulation, 1, 0, 0) ^= 1U;
    expect_verification(simulation, "two runs differ");
}

static void test_a_nan_must_propagate_to_its_row_only(void **state) {
    (void)state;
    struct check_case test = make_case(ANYMUL_TIER_TILED);
    test.values = VALUES_NOT_FINITE; /* a NaN in row 0, and none in row 1 */
    expect_verification(simulate_device(test, dot_in_f32), NULL);
    for (size_t token = 0; token < 2; token++) {
        struct simulation *simulation = simulate_device(test, dot_in_f32);
        anymul_encode_float(ANYMUL_F32, token ? NAN : 0, get_y_address(simulation, 0, token, 0));
        expect_verification(simulation, "1 of 192 elements are wrong");
    }
}

static void test_samples_of_every_type_have_the_requested_magnitude(void **state) {
    (void)state;
    enum { COUNT = 1 << 15 };
    static uint8_t blocks[COUNT * sizeof(float)];
    static float values[COUNT];
    uint64_t random = 1;
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        if (!anymul_get_format(type)) {
            continue;
        }
        anymul_sample_blocks(type, 3, &random, blocks, COUNT);
        anymul_decode(type, blocks, COUNT, values, NULL);
        double sum = 0;
        double squares = 0;
        for (size_t i = 0; i < COUNT; i++) {
            sum += values[i];
            squares += values[i] * values[i];
        }
        const double magnitude = sqrt(squares / COUNT);
        assert_that(fabs(magnitude - 3) < 0.6 && fabs(sum / COUNT) < 0.3, "%s: %g around %g",
                    anymul_get_format(type)->name, magnitude, sum / COUNT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_tier_passes_with_its_own_arithmetic),
        cmocka_unit_test(test_gated_weights_activate_the_gate_and_take_its_bias_first),
        cmocka_unit_test(test_coarser_arithmetic_fails),
        cmocka_unit_test(test_f32_by_f32_has_the_f32_bound_in_any_tier),
        cmocka_unit_test(test_one_lost_product_fails),
        cmocka_unit_test(test_unscaled_f16_operands_fail),
        cmocka_unit_test(test_an_f16_result_may_be_rounded_only_to_the_nearest),
        cmocka_unit_test(test_reported_errors_exclude_the_rounding_of_the_store),
        cmocka_unit_test(test_an_unwritten_element_fails),
        cmocka_unit_test(test_a_write_between_rows_fails),
        cmocka_unit_test(test_one_bit_of_difference_between_runs_fails),
        cmocka_unit_test(test_a_nan_must_propagate_to_its_row_only),
        cmocka_unit_test(test_samples_of_every_type_have_the_requested_magnitude),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
