/* Attention, against ggml_flash_attn_ext. */
#include "comparison.h"

#include <math.h>

enum { KEY_SIZE = 64, VALUE_SIZE = 32, KEY_COUNT = 45, QUERY_COUNT = 3, HEAD_COUNT = 6 };

struct attention_case {
    const char *name;
    enum ggml_type k_type, v_type;
    int64_t mask_head_count; /* 0 for no mask */
    bool has_sinks;
    float max_bias, soft_cap;
};

/* Every fifth key is masked, and so is the whole of the last query. */
static struct ggml_tensor *create_mask(struct comparison *comparison, int64_t head_count) {
    struct ggml_tensor *mask =
        create_random_tensor(comparison, GGML_TYPE_F16, KEY_COUNT, QUERY_COUNT, head_count, 2);
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        if (i % 5 == 0 || i / KEY_COUNT % QUERY_COUNT == QUERY_COUNT - 1) {
            ((ggml_fp16_t *)mask->data)[i] = ggml_fp32_to_fp16(-INFINITY);
        }
    }
    return mask;
}

/* ggml converts q to suit the type of k. Every such type holds these values exactly. */
static struct ggml_tensor *create_queries(struct comparison *comparison) {
    struct ggml_tensor *q =
        create_random_tensor(comparison, GGML_TYPE_F32, KEY_SIZE, QUERY_COUNT, HEAD_COUNT, 2);
    float *values = q->data;
    for (int64_t i = 0; i < ggml_nelements(q); i++) {
        values[i] = (i % 32 ? roundf(values[i] * 31) : 127) / 32;
    }
    return q;
}

static void compare_attention(struct comparison *comparison, const struct attention_case *test) {
    const float scale = 0.05F;
    struct ggml_tensor *q = create_queries(comparison);
    struct ggml_tensor *k =
        create_random_tensor(comparison, test->k_type, KEY_SIZE, KEY_COUNT, 2, 2);
    struct ggml_tensor *v =
        create_random_tensor(comparison, test->v_type, VALUE_SIZE, KEY_COUNT, 2, 2);
    struct ggml_tensor *mask =
        test->mask_head_count ? create_mask(comparison, test->mask_head_count) : NULL;
    struct ggml_tensor *sinks =
        test->has_sinks ? create_random_tensor(comparison, GGML_TYPE_F32, HEAD_COUNT, 1, 1, 1)
                        : NULL;
    struct ggml_tensor *result = ggml_flash_attn_ext(comparison->context, q, k, v, mask, scale,
                                                     test->max_bias, test->soft_cap);
    ggml_flash_attn_ext_add_sinks(result, sinks);

    /* ggml's result has its heads before its queries. */
    struct ggml_tensor *expected =
        ggml_cont(comparison->context, ggml_permute(comparison->context, result, 0, 2, 1, 3));
    const anymul_node node = {
        .op = ANYMUL_OP_ATTENTION,
        .attention = {get_view(q), get_view(k), get_view(v), create_output(comparison, expected),
                      get_view(mask), get_view(sinks), scale, test->max_bias, test->soft_cap}};
    /* ggml accumulates in f16 if v has that type. */
    const struct tolerance tolerance = {.absolute = test->v_type == GGML_TYPE_F16 ? 2e-2 : 2e-5};
    assert_same_result(comparison, test->name, expected, node, tolerance);
}

static void test_features_match(void **state) {
    static const struct attention_case cases[] = {
        {.name = "no mask"},
        {.name = "mask", .mask_head_count = 1},
        {.name = "mask for each of several heads", .mask_head_count = 3},
        {.name = "ALiBi", .mask_head_count = 1, .max_bias = 8},
        {.name = "soft cap", .mask_head_count = 1, .soft_cap = 2},
        {.name = "sinks", .has_sinks = true},
        {.name = "all", .mask_head_count = 1, .has_sinks = true, .max_bias = 8, .soft_cap = 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        compare_attention(*state, &cases[i]);
    }
}

static void test_cache_types_match(void **state) {
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0,
                                           GGML_TYPE_Q4_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        compare_attention(*state, &(struct attention_case){.name = ggml_type_name(types[i]),
                                                           .k_type = types[i],
                                                           .v_type = types[i],
                                                           .mask_head_count = 1});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {COMPARISON_TEST(test_features_match),
                                       COMPARISON_TEST(test_cache_types_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
