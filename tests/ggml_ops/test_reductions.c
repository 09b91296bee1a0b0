/* Norms, softmax, sums and top-k. */
#include "comparison.h"

#include <math.h>

/* The head count is no power of two, so ALiBi uses both of its sequences of slopes. */
enum { ROW_SIZE = 67, ROW_COUNT = 3, HEAD_COUNT = 6 };

static struct ggml_tensor *create_input(struct comparison *comparison) {
    return create_random_tensor(comparison, GGML_TYPE_F32, ROW_SIZE, ROW_COUNT, HEAD_COUNT, 2);
}

static void test_norms_match(void **state) {
    static struct ggml_tensor *(*const functions[])(struct ggml_context *, struct ggml_tensor *,
                                                    float) = {[ANYMUL_NORM_RMS] = ggml_rms_norm,
                                                              [ANYMUL_NORM_LAYER] = ggml_norm,
                                                              [ANYMUL_NORM_L2] = ggml_l2_norm};
    static const float epsilons[] = {0, 0.1F, 100};
    struct comparison *comparison = *state;
    struct ggml_context *context = comparison->context;
    for (size_t i = 0; i < COUNT_OF(functions) * COUNT_OF(epsilons); i++) {
        const anymul_norm_kind kind = i % COUNT_OF(functions);
        const float epsilon = epsilons[i / COUNT_OF(functions)];
        struct ggml_tensor *x = create_input(comparison);
        struct ggml_tensor *weight =
            create_random_tensor(comparison, GGML_TYPE_F32, ROW_SIZE, 1, 1, 1);
        struct ggml_tensor *bias =
            create_random_tensor(comparison, GGML_TYPE_F32, ROW_SIZE, 1, 2, 1);
        struct ggml_tensor *norm = functions[kind](context, x, epsilon);
        struct ggml_tensor *expected = ggml_add(context, ggml_mul(context, norm, weight), bias);
        const anymul_node node = {.op = ANYMUL_OP_NORM,
                                  .norm = {kind, get_view(x), create_output(comparison, expected),
                                           get_view(weight), get_view(bias), epsilon}};
        assert_same_result(comparison, ggml_op_desc(norm), expected, node, F32_TOLERANCE);
    }
}

static void test_softmax_matches(void **state) {
    struct comparison *comparison = *state;
    for (int i = 0; i < 6; i++) {
        const float scale = 0.7F;
        const float max_bias = i / 2 == 2 ? 8 : 0;
        struct ggml_tensor *x = create_input(comparison);
        struct ggml_tensor *mask =
            i / 2 ? create_random_tensor(comparison, GGML_TYPE_F32, ROW_SIZE, ROW_COUNT, 2, 1)
                  : NULL;
        struct ggml_tensor *sinks =
            i % 2 ? create_random_tensor(comparison, GGML_TYPE_F32, HEAD_COUNT, 1, 1, 1) : NULL;
        for (int64_t j = 0; mask && j < ggml_nelements(mask); j += 5) {
            ((float *)mask->data)[j] = -INFINITY;
        }
        struct ggml_tensor *expected =
            ggml_soft_max_ext(comparison->context, x, mask, scale, max_bias);
        ggml_soft_max_add_sinks(expected, sinks);
        const anymul_node node = {.op = ANYMUL_OP_SOFTMAX,
                                  .softmax = {get_view(x), create_output(comparison, expected),
                                              get_view(mask), get_view(sinks), scale, max_bias}};
        assert_same_result(comparison, "softmax", expected, node, (struct tolerance){0, 4e-6});
    }
}

static void test_sum_rows_matches(void **state) {
    struct comparison *comparison = *state;
    struct ggml_tensor *x = create_input(comparison);
    struct ggml_tensor *expected = ggml_sum_rows(comparison->context, x);
    const anymul_node node = {.op = ANYMUL_OP_SUM_ROWS,
                              .sum_rows = {get_view(x), create_output(comparison, expected)}};
    assert_same_result(comparison, "sum_rows", expected, node, F32_TOLERANCE);
}

/* The values of a row are distinct, since ggml leaves the order of ties open. */
static void test_top_k_matches(void **state) {
    struct comparison *comparison = *state;
    struct ggml_context *context = comparison->context;
    struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, ROW_SIZE, ROW_COUNT);
    for (int64_t i = 0; i < ggml_nelements(x); i++) {
        ((float *)x->data)[i] = (float)(i * 37 % 101 - 50);
    }
    const struct {
        const char *name;
        struct ggml_tensor *expected;
        bool ascending;
    } cases[] = {
        {"ascending argsort", ggml_argsort(context, x, GGML_SORT_ORDER_ASC), true},
        {"descending argsort", ggml_argsort(context, x, GGML_SORT_ORDER_DESC), false},
        {"top-k", ggml_cont(context, ggml_argsort_top_k(context, x, 8)), false},
        {"argmax", ggml_reshape_2d(context, ggml_argmax(context, x), 1, ROW_COUNT), false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const anymul_node node = {.op = ANYMUL_OP_TOP_K,
                                  .top_k = {get_view(x),
                                            create_output(comparison, cases[i].expected),
                                            cases[i].ascending}};
        assert_same_result(comparison, cases[i].name, cases[i].expected, node, NO_TOLERANCE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        COMPARISON_TEST(test_norms_match), COMPARISON_TEST(test_softmax_matches),
        COMPARISON_TEST(test_sum_rows_matches), COMPARISON_TEST(test_top_k_matches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
