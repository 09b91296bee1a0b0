/* Data movement and conversions, which must give ggml's results exactly. */
#include "comparison.h"

#include "conformance/samples.h"

#include <math.h>

static const enum ggml_type cache_types[] = {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16,
                                             GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};

static void compare_copy(struct comparison *comparison, struct ggml_tensor *x, enum ggml_type type,
                         const int64_t sizes[GGML_MAX_DIMS]) {
    struct ggml_context *context = comparison->context;
    struct ggml_tensor *expected =
        ggml_cpy(context, x, ggml_new_tensor(context, type, GGML_MAX_DIMS, sizes));
    const anymul_node node = {.op = ANYMUL_OP_COPY,
                              .copy = {get_view(x), create_output(comparison, expected)}};
    assert_same_result(comparison, "copy", expected, node, NO_TOLERANCE);
}

/* Each block has a random scale, and values within an ULP of a multiple of 1/16 or 1/254 of it. */
static void test_conversions_round_alike(void **state) {
    struct comparison *comparison = *state;
    uint64_t *random = &comparison->random;
    struct ggml_tensor *x = ggml_new_tensor_2d(comparison->context, GGML_TYPE_F32, 32, 4096);
    float *values = x->data;
    for (int64_t block = 0; block < x->ne[1]; block++) {
        const double mantissa = block % 3 ? draw_random_fraction(random) - 0.5 : 127;
        const float scale = block ? (float)ldexp(mantissa, (int)(block % 50) - 30) : 0;
        const uint32_t step_count = block % 2 ? 254 : 16;
        for (int i = 0; i < 32; i++) {
            const double fraction =
                (double)draw_random_below(random, 2 * step_count + 1) / step_count - 1;
            *values++ =
                i ? (float)(scale * fraction * (1 + (draw_random_below(random, 3) - 1.0) * 0x1p-23))
                  : scale;
        }
    }
    for (size_t i = 0; i < COUNT_OF(cache_types); i++) {
        compare_copy(comparison, x, cache_types[i], x->ne);
    }
}

static void test_copy_matches(void **state) {
    struct comparison *comparison = *state;
    for (size_t i = 0; i < COUNT_OF(cache_types); i++) {
        struct ggml_tensor *x = create_random_tensor(comparison, cache_types[i], 64, 3, 5, 2);
        compare_copy(comparison, x, GGML_TYPE_F32, x->ne);
        compare_copy(comparison, x, cache_types[i], x->ne);
    }
    struct ggml_tensor *x = create_random_tensor(comparison, GGML_TYPE_F32, 2, 3, 5, 7);
    compare_copy(comparison, ggml_permute(comparison->context, x, 2, 0, 3, 1), GGML_TYPE_F16,
                 (const int64_t[]){5, 6, 1, 7});
}

/* Distinct along dimension 0, below 11. */
static struct ggml_tensor *create_indices(struct comparison *comparison, enum ggml_type type,
                                          int64_t size1, int64_t size2) {
    struct ggml_tensor *indices = ggml_new_tensor_3d(comparison->context, type, 5, size1, size2);
    for (int64_t i = 0; i < ggml_nelements(indices); i++) {
        const int64_t row = 7 * i % 11;
        const size_t size = ggml_element_size(indices);
        memcpy((char *)indices->data + i * size, &row, size);
    }
    return indices;
}

static void test_get_rows_matches(void **state) {
    struct comparison *comparison = *state;
    for (size_t i = 0; i < COUNT_OF(cache_types); i++) {
        struct ggml_tensor *x = create_random_tensor(comparison, cache_types[i], 64, 11, 3, 2);
        struct ggml_tensor *indices = create_indices(comparison, GGML_TYPE_I32, 3, 2);
        struct ggml_tensor *expected = ggml_get_rows(comparison->context, x, indices);
        const anymul_node node = {
            .op = ANYMUL_OP_GET_ROWS,
            .get_rows = {get_view(x), get_view(indices), create_output(comparison, expected)}};
        assert_same_result(comparison, "get_rows", expected, node, NO_TOLERANCE);
    }
}

static void test_set_rows_matches(void **state) {
    struct comparison *comparison = *state;
    for (size_t i = 0; i < COUNT_OF(cache_types); i++) {
        struct ggml_tensor *x = create_random_tensor(comparison, GGML_TYPE_F32, 64, 5, 6, 2);
        struct ggml_tensor *cache = create_random_tensor(comparison, cache_types[i], 64, 11, 6, 2);
        struct ggml_tensor *indices =
            create_indices(comparison, i % 2 ? GGML_TYPE_I32 : GGML_TYPE_I64, 3, 1);
        struct ggml_tensor *expected = ggml_set_rows(comparison->context, cache, x, indices);
        const anymul_node node = {
            .op = ANYMUL_OP_SET_ROWS,
            .set_rows = {get_view(x), get_view(indices), create_output(comparison, cache)}};
        memcpy(node.set_rows.y.buffer.host, cache->data, ggml_nbytes(cache));
        assert_same_result(comparison, "set_rows", expected, node, NO_TOLERANCE);
    }
}

static void test_repeat_matches(void **state) {
    struct comparison *comparison = *state;
    struct ggml_tensor *x = create_random_tensor(comparison, GGML_TYPE_F32, 3, 1, 2, 2);
    struct ggml_tensor *expected = ggml_repeat_4d(comparison->context, x, 6, 4, 6, 2);
    const anymul_node node = {.op = ANYMUL_OP_REPEAT,
                              .repeat = {get_view(x), create_output(comparison, expected)}};
    assert_same_result(comparison, "repeat", expected, node, NO_TOLERANCE);
}

static void test_concat_matches(void **state) {
    struct comparison *comparison = *state;
    for (int dimension = 0; dimension < GGML_MAX_DIMS; dimension++) {
        int64_t sizes[] = {3, 3, 3, 3};
        sizes[dimension] = 5;
        struct ggml_tensor *a = create_random_tensor(comparison, GGML_TYPE_F32, 3, 3, 3, 3);
        struct ggml_tensor *b =
            create_random_tensor(comparison, GGML_TYPE_F32, sizes[0], sizes[1], sizes[2], sizes[3]);
        struct ggml_tensor *expected = ggml_concat(comparison->context, a, b, dimension);
        const anymul_node node = {
            .op = ANYMUL_OP_CONCAT,
            .concat = {get_view(a), get_view(b), create_output(comparison, expected), dimension}};
        assert_same_result(comparison, "concat", expected, node, NO_TOLERANCE);
    }
}

static void test_pad_matches(void **state) {
    struct comparison *comparison = *state;
    struct ggml_tensor *x = create_random_tensor(comparison, GGML_TYPE_F32, 5, 4, 3, 2);
    struct ggml_tensor *expected = ggml_pad_ext(comparison->context, x, 1, 2, 3, 0, 0, 1, 2, 1);
    const anymul_node node = {
        .op = ANYMUL_OP_PAD,
        .pad = {get_view(x), create_output(comparison, expected), {1, 3, 0, 2}}};
    assert_same_result(comparison, "pad", expected, node, NO_TOLERANCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        COMPARISON_TEST(test_conversions_round_alike),
        COMPARISON_TEST(test_copy_matches),
        COMPARISON_TEST(test_get_rows_matches),
        COMPARISON_TEST(test_set_rows_matches),
        COMPARISON_TEST(test_repeat_matches),
        COMPARISON_TEST(test_concat_matches),
        COMPARISON_TEST(test_pad_matches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
