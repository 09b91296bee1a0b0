/* Unary, binary and GLU operations. */
#include "comparison.h"

#include <math.h>

/* ggml looks up GELU and quick GELU in tables of f16. */
#define TABLE_TOLERANCE ((struct tolerance){2e-6, 0x1p-11})

static struct ggml_tensor *create_input(struct comparison *comparison) {
    return create_random_tensor(comparison, GGML_TYPE_F32, 36, 6, 2, 3);
}

static void compare_unary(struct comparison *comparison, struct ggml_tensor *expected,
                          anymul_unary_desc unary) {
    const bool uses_table =
        unary.kind == ANYMUL_UNARY_GELU || unary.kind == ANYMUL_UNARY_GELU_QUICK;
    unary.x = get_view(expected->src[0]);
    unary.y = create_output(comparison, expected);
    assert_same_result(comparison, ggml_op_desc(expected), expected,
                       (anymul_node){.op = ANYMUL_OP_UNARY, .unary = unary},
                       uses_table ? TABLE_TOLERANCE : F32_TOLERANCE);
}

static void test_unary_functions_match(void **state) {
    static struct ggml_tensor *(*const functions[])(struct ggml_context *, struct ggml_tensor *) = {
        [ANYMUL_UNARY_ABS] = ggml_abs,
        [ANYMUL_UNARY_NEGATE] = ggml_neg,
        [ANYMUL_UNARY_SIGN] = ggml_sgn,
        [ANYMUL_UNARY_STEP] = ggml_step,
        [ANYMUL_UNARY_SQUARE] = ggml_sqr,
        [ANYMUL_UNARY_SQRT] = ggml_sqrt,
        [ANYMUL_UNARY_EXP] = ggml_exp,
        [ANYMUL_UNARY_LOG] = ggml_log,
        [ANYMUL_UNARY_SIN] = ggml_sin,
        [ANYMUL_UNARY_COS] = ggml_cos,
        [ANYMUL_UNARY_TANH] = ggml_tanh,
        [ANYMUL_UNARY_SIGMOID] = ggml_sigmoid,
        [ANYMUL_UNARY_HARD_SIGMOID] = ggml_hardsigmoid,
        [ANYMUL_UNARY_SOFTPLUS] = ggml_softplus,
        [ANYMUL_UNARY_RELU] = ggml_relu,
        [ANYMUL_UNARY_ELU] = ggml_elu,
        [ANYMUL_UNARY_GELU] = ggml_gelu,
        [ANYMUL_UNARY_GELU_ERF] = ggml_gelu_erf,
        [ANYMUL_UNARY_GELU_QUICK] = ggml_gelu_quick,
        [ANYMUL_UNARY_SILU] = ggml_silu,
        [ANYMUL_UNARY_HARD_SWISH] = ggml_hardswish,
    };
    struct comparison *comparison = *state;
    for (anymul_unary_kind kind = 0; kind < COUNT_OF(functions); kind++) {
        struct ggml_tensor *x = create_input(comparison);
        float *values = x->data;
        values[0] = kind == ANYMUL_UNARY_LOG ? 1 : 0;
        values[1] = 30;
        for (int64_t i = 0; i < ggml_nelements(x); i++) {
            const bool needs_positive = kind == ANYMUL_UNARY_SQRT || kind == ANYMUL_UNARY_LOG;
            values[i] = needs_positive ? fabsf(values[i]) : values[i];
        }
        if (functions[kind]) {
            compare_unary(comparison, functions[kind](comparison->context, x),
                          (anymul_unary_desc){.kind = kind});
        }
    }
}

static void test_unary_parameters_match(void **state) {
    struct comparison *comparison = *state;
    struct ggml_context *context = comparison->context;
    compare_unary(comparison, ggml_scale_bias(context, create_input(comparison), -1.5F, 0.3F),
                  (anymul_unary_desc){.kind = ANYMUL_UNARY_SCALE, .alpha = -1.5F, .beta = 0.3F});
    compare_unary(comparison, ggml_clamp(context, create_input(comparison), -1.5F, 0.3F),
                  (anymul_unary_desc){.kind = ANYMUL_UNARY_CLAMP, .alpha = -1.5F, .beta = 0.3F});
    compare_unary(comparison, ggml_leaky_relu(context, create_input(comparison), 0.1F, false),
                  (anymul_unary_desc){.kind = ANYMUL_UNARY_LEAKY_RELU, .alpha = 0.1F});
}

static void test_binary_broadcasts_match(void **state) {
    static struct ggml_tensor *(*const functions[])(struct ggml_context *, struct ggml_tensor *,
                                                    struct ggml_tensor *) = {
        [ANYMUL_BINARY_ADD] = ggml_add,
        [ANYMUL_BINARY_SUBTRACT] = ggml_sub,
        [ANYMUL_BINARY_MULTIPLY] = ggml_mul,
        [ANYMUL_BINARY_DIVIDE] = ggml_div};
    struct comparison *comparison = *state;
    for (anymul_binary_kind kind = 0; kind < COUNT_OF(functions); kind++) {
        struct ggml_tensor *a = create_input(comparison);
        struct ggml_tensor *b = create_random_tensor(comparison, GGML_TYPE_F32, 12, 2, 1, 3);
        struct ggml_tensor *expected = functions[kind](comparison->context, a, b);
        const anymul_node node = {
            .op = ANYMUL_OP_BINARY,
            .binary = {kind, get_view(a), get_view(b), create_output(comparison, expected)}};
        assert_same_result(comparison, ggml_op_desc(expected), expected, node, F32_TOLERANCE);
    }
}

static void test_glu_kinds_match(void **state) {
    static const enum ggml_glu_op operators[] = {[ANYMUL_GLU_SWIGLU] = GGML_GLU_OP_SWIGLU,
                                                 [ANYMUL_GLU_REGLU] = GGML_GLU_OP_REGLU,
                                                 [ANYMUL_GLU_GEGLU] = GGML_GLU_OP_GEGLU,
                                                 [ANYMUL_GLU_GEGLU_ERF] = GGML_GLU_OP_GEGLU_ERF,
                                                 [ANYMUL_GLU_GEGLU_QUICK] =
                                                     GGML_GLU_OP_GEGLU_QUICK};
    const float alpha = 1.702F, limit = 2.5F;
    struct comparison *comparison = *state;
    for (anymul_glu_kind kind = 0; kind <= ANYMUL_GLU_SWIGLU_OAI; kind++) {
        struct ggml_tensor *gate = create_input(comparison);
        struct ggml_tensor *up = create_input(comparison);
        struct ggml_tensor *expected =
            kind == ANYMUL_GLU_SWIGLU_OAI
                ? ggml_swiglu_oai(comparison->context, gate, up, alpha, limit)
                : ggml_glu_split(comparison->context, gate, up, operators[kind]);
        const anymul_node node = {.op = ANYMUL_OP_GLU,
                                  .glu = {kind, get_view(gate), get_view(up),
                                          create_output(comparison, expected), alpha, limit}};
        const bool uses_table = kind == ANYMUL_GLU_GEGLU || kind == ANYMUL_GLU_GEGLU_QUICK;
        assert_same_result(comparison, ggml_op_desc(expected), expected, node,
                           uses_table ? TABLE_TOLERANCE : F32_TOLERANCE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        COMPARISON_TEST(test_unary_functions_match), COMPARISON_TEST(test_unary_parameters_match),
        COMPARISON_TEST(test_binary_broadcasts_match), COMPARISON_TEST(test_glu_kinds_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
