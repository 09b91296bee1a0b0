/* Pins the float64 references to values that NumPy computed from the operations' definitions. */
#include "assertions.h"
#include "core/arithmetic.h"

#include <anymul/graph.h>
#include <math.h>

enum { SIZE = 3 };

static float x[SIZE] = {-1.5F, 0.25F, 4};
static float other[SIZE] = {2, -3, 0.5F};
static float y[SIZE * SIZE];

static anymul_tensor_view make_view(void *data, uint32_t size, uint32_t head_count) {
    return (anymul_tensor_view){anymul_host_buffer(data, sizeof(float) * size * head_count),
                                ANYMUL_F32, .sizes = {size, 1, head_count}};
}

static anymul_tensor_view make_row(float *data) {
    return make_view(data, SIZE, 1);
}

static void expect_values(anymul_node node, const double *expected, uint32_t count) {
    anymul_error error = {0};
    assert_that(anymul_reference_node(&node, &error) == ANYMUL_OK, "%s", error.message);
    for (uint32_t i = 0; i < count; i++) {
        assert_that(isnan(expected[i]) ? isnan(y[i])
                                       : fabs(y[i] - expected[i]) <= 1e-7 * fabs(expected[i]),
                    "element %u is %.9g, not %.9g", i, y[i], expected[i]);
    }
}

static void test_unary(void **state) {
    (void)state;
    static const double expected[][SIZE] = {
        [ANYMUL_UNARY_SCALE] = {1.25, 2.125, 4},
        [ANYMUL_UNARY_CLAMP] = {0.5, 0.5, 2},
        [ANYMUL_UNARY_ABS] = {1.5, 0.25, 4},
        [ANYMUL_UNARY_NEGATE] = {1.5, -0.25, -4},
        [ANYMUL_UNARY_SIGN] = {-1, 1, 1},
        [ANYMUL_UNARY_STEP] = {0, 1, 1},
        [ANYMUL_UNARY_SQUARE] = {2.25, 0.0625, 16},
        [ANYMUL_UNARY_SQRT] = {NAN, 0.5, 2},
        [ANYMUL_UNARY_EXP] = {0.22313016, 1.28402542, 54.59815},
        [ANYMUL_UNARY_LOG] = {NAN, -1.38629436, 1.38629436},
        [ANYMUL_UNARY_SIN] = {-0.997494987, 0.247403959, -0.756802495},
        [ANYMUL_UNARY_COS] = {0.0707372017, 0.968912422, -0.653643621},
        [ANYMUL_UNARY_TANH] = {-0.905148254, 0.244918662, 0.9993293},
        [ANYMUL_UNARY_SIGMOID] = {0.182425524, 0.562176501, 0.98201379},
        [ANYMUL_UNARY_HARD_SIGMOID] = {0.25, 0.541666667, 1},
        [ANYMUL_UNARY_SOFTPLUS] = {0.201413278, 0.82593942, 4.01814993},
        [ANYMUL_UNARY_RELU] = {0, 0.25, 4},
        [ANYMUL_UNARY_LEAKY_RELU] = {-0.75, 0.25, 4},
        [ANYMUL_UNARY_ELU] = {-0.77686984, 0.25, 4},
        [ANYMUL_UNARY_GELU] = {-0.100428423, 0.149675351, 3.99992975},
        [ANYMUL_UNARY_GELU_ERF] = {-0.100210802, 0.149676581, 3.99987332},
        [ANYMUL_UNARY_GELU_QUICK] = {-0.108337802, 0.15119965, 3.99558528},
        [ANYMUL_UNARY_SILU] = {-0.273638286, 0.140544125, 3.92805516},
        [ANYMUL_UNARY_HARD_SWISH] = {-0.375, 0.135416667, 4},
    };
    for (uint32_t kind = 0; kind < COUNT_OF(expected); kind++) {
        expect_values(
            (anymul_node){ANYMUL_OP_UNARY, .unary = {kind, make_row(x), make_row(y), 0.5F, 2}},
            expected[kind], SIZE);
    }
}

static void test_binary(void **state) {
    (void)state;
    static const double expected[][SIZE] = {
        [ANYMUL_BINARY_ADD] = {0.5, -2.75, 4.5},
        [ANYMUL_BINARY_SUBTRACT] = {-3.5, 3.25, 3.5},
        [ANYMUL_BINARY_MULTIPLY] = {-3, -0.75, 2},
        [ANYMUL_BINARY_DIVIDE] = {-0.75, -0.0833333333, 8},
    };
    for (uint32_t kind = 0; kind < COUNT_OF(expected); kind++) {
        expect_values((anymul_node){ANYMUL_OP_BINARY,
                                    .binary = {kind, make_row(x), make_row(other), make_row(y)}},
                      expected[kind], SIZE);
    }
}

static void test_glu(void **state) {
    (void)state;
    static const double expected[][SIZE] = {
        [ANYMUL_GLU_SWIGLU] = {-0.547276571, -0.421632376, 1.96402758},
        [ANYMUL_GLU_REGLU] = {0, -0.75, 2},
        [ANYMUL_GLU_GEGLU] = {-0.200856846, -0.449026052, 1.99996488},
        [ANYMUL_GLU_GEGLU_ERF] = {-0.200421604, -0.449029744, 1.99993666},
        [ANYMUL_GLU_GEGLU_QUICK] = {-0.216675603, -0.45359895, 1.99779264},
        [ANYMUL_GLU_SWIGLU_OAI] = {-0.429072592, -0.14816665, 2.85772238},
    };
    for (uint32_t kind = 0; kind < COUNT_OF(expected); kind++) {
        expect_values((anymul_node){ANYMUL_OP_GLU, .glu = {kind, make_row(x), make_row(other),
                                                           make_row(y), 1.5F, 2}},
                      expected[kind], SIZE);
    }
}

static void test_norm(void **state) {
    (void)state;
    static const double expected[][SIZE] = {
        [ANYMUL_NORM_RMS] = {-0.167379983, 0.708155004, 1.77825332},
        [ANYMUL_NORM_LAYER] = {-1.01320939, 1.83305216, 1.64214437},
        [ANYMUL_NORM_L2] = {0.298952515, 0.824738129, 1.46736499},
    };
    float bias = 1;
    for (uint32_t kind = 0; kind < COUNT_OF(expected); kind++) {
        expect_values(
            (anymul_node){ANYMUL_OP_NORM, .norm = {kind, make_row(x), make_row(y), make_row(other),
                                                   make_view(&bias, 1, 1), 0.5F}},
            expected[kind], SIZE);
    }
    expect_values((anymul_node){ANYMUL_OP_NORM,
                                .norm = {ANYMUL_NORM_L2, make_row(x), make_row(y), .epsilon = 8}},
                  (const double[]){-0.1875, 0.03125, 0.5}, SIZE);
    expect_values(
        (anymul_node){ANYMUL_OP_NORM,
                      .norm = {ANYMUL_NORM_LAYER, make_row((float[]){7, 7, 7}), .y = make_row(y)}},
        (const double[]){0, 0, 0}, SIZE);
}

/* Three heads have the slopes 2^-4, 2^-8 and 2^-2. */
static void test_softmax(void **state) {
    (void)state;
    static const double expected[] = {0.0275648578, 0, 0.261528089, 0.0614624234, 0, 0.931853848,
                                      0.0345932902, 0, 0.073233996};
    float logits[] = {-1.5F, NAN, 4, -1.5F, INFINITY, 4, -1.5F, 0, 4};
    float mask[] = {-8, -INFINITY, -16};
    anymul_node node = {ANYMUL_OP_SOFTMAX,
                        .softmax = {make_view(logits, SIZE, 3), make_view(y, SIZE, 3),
                                    make_row(mask), make_row(other), 0.5F, 8}};
    expect_values(node, expected, COUNT_OF(expected));
    mask[0] = mask[2] = -INFINITY;
    node.softmax.sinks = (anymul_tensor_view){0};
    expect_values(node, (const double[COUNT_OF(expected)]){0}, COUNT_OF(expected));
}

static void test_sum_rows(void **state) {
    (void)state;
    expect_values((anymul_node){ANYMUL_OP_SUM_ROWS, .sum_rows = {make_row(x), make_view(y, 1, 1)}},
                  (const double[]){2.75}, 1);
}

static void test_top_k(void **state) {
    (void)state;
    float values[] = {NAN, 1, -0.0F, INFINITY, 0, 1, -INFINITY};
    static const int32_t expected[][COUNT_OF(values)] = {{3, 1, 5, 2, 4, 6, 0},
                                                         {6, 2, 4, 1, 5, 3, 0}};
    for (int is_ascending = 0; is_ascending < 2; is_ascending++) {
        int32_t columns[COUNT_OF(values)];
        anymul_node node = {ANYMUL_OP_TOP_K,
                            .top_k = {make_view(values, COUNT_OF(values), 1),
                                      make_view(columns, COUNT_OF(values), 1), is_ascending}};
        node.top_k.y.type = ANYMUL_I32;
        assert_int_equal(anymul_reference_node(&node, NULL), ANYMUL_OK);
        assert_memory_equal(columns, expected[is_ascending], sizeof columns);
    }
}

static void expect_error(anymul_node node, const char *expected_message) {
    anymul_error error = {0};
    assert_int_equal(anymul_reference_node(&node, &error), ANYMUL_ERROR_ARGUMENT);
    assert_string_equal(error.message, expected_message);
}

static void test_errors_name_the_field_and_its_value(void **state) {
    (void)state;
    const anymul_tensor_view input = make_row(x);
    const anymul_tensor_view output = make_row(y);
    anymul_tensor_view columns = make_view(y, 4, 1);
    columns.type = ANYMUL_I32;
    expect_error((anymul_node){ANYMUL_OP_UNARY, .unary = {24, input, .y = output}},
                 "kind (24) must be an enumerator, from 0 to 23");
    expect_error((anymul_node){ANYMUL_OP_UNARY, .unary = {ANYMUL_UNARY_CLAMP, input, output, 2, 1}},
                 "alpha (2) must not exceed beta (1) for ANYMUL_UNARY_CLAMP");
    expect_error(
        (anymul_node){ANYMUL_OP_BINARY, .binary = {0, input, make_view(other, 2, 1), output}},
        "b.sizes[0] (2) must divide y.sizes[0] (3)");
    expect_error(
        (anymul_node){ANYMUL_OP_GLU, .glu = {ANYMUL_GLU_SWIGLU_OAI, input, input, output, 1, -7}},
        "limit (-7) must not be negative");
    expect_error((anymul_node){ANYMUL_OP_NORM, .norm = {0, input, output, .epsilon = -1}},
                 "epsilon (-1) must be finite and not negative");
    expect_error((anymul_node){ANYMUL_OP_SOFTMAX, .softmax = {input, output, .max_bias = -8}},
                 "max_bias (-8) must be finite and not negative");
    expect_error((anymul_node){ANYMUL_OP_SOFTMAX, .softmax = {input, output, .sinks = input}},
                 "sinks.sizes (3, 1, 1, 1) must be (1, 1, 1, 1): one for each head, y.sizes[2]");
    expect_error((anymul_node){ANYMUL_OP_SUM_ROWS, .sum_rows = {input, output}},
                 "y.sizes[0] (3) must be 1");
    expect_error((anymul_node){ANYMUL_OP_SUM_ROWS, .sum_rows = {input, make_view(y, 1, 2)}},
                 "x.sizes[2] (1) must equal y.sizes[2] (2)");
    expect_error((anymul_node){ANYMUL_OP_TOP_K, .top_k = {input, columns, false}},
                 "y.sizes[0] (4) must not exceed x.sizes[0] (3)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unary),   cmocka_unit_test(test_binary),
        cmocka_unit_test(test_glu),     cmocka_unit_test(test_norm),
        cmocka_unit_test(test_softmax), cmocka_unit_test(test_sum_rows),
        cmocka_unit_test(test_top_k),   cmocka_unit_test(test_errors_name_the_field_and_its_value)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
