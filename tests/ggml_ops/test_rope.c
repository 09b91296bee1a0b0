/* RoPE. ggml's angles are f32, so the positions are small. */
#include "comparison.h"

#include "conformance/samples.h"

enum { HEAD_SIZE = 128, TOKEN_COUNT = 5, MAX_POSITION = 100 };

static const int ggml_modes[] = {
    [ANYMUL_ROPE_NORMAL] = GGML_ROPE_TYPE_NORMAL,
    [ANYMUL_ROPE_NEOX] = GGML_ROPE_TYPE_NEOX,
    [ANYMUL_ROPE_SECTIONS] = GGML_ROPE_TYPE_MROPE,
    [ANYMUL_ROPE_INTERLEAVED_SECTIONS] = GGML_ROPE_TYPE_IMROPE,
    [ANYMUL_ROPE_VISION] = GGML_ROPE_TYPE_VISION,
};

static float get_or_default(float value, float default_value) {
    return value != 0 ? value : default_value;
}

/* `rope` has its attributes only. */
static void compare_rope(struct comparison *comparison, const char *name, anymul_rope_desc rope,
                         bool has_factors) {
    struct ggml_context *context = comparison->context;
    const bool has_sections = rope.mode >= ANYMUL_ROPE_SECTIONS;
    const int64_t section_count = has_sections ? 4 : 1;
    struct ggml_tensor *x =
        create_random_tensor(comparison, GGML_TYPE_F32, HEAD_SIZE, 3, TOKEN_COUNT, 2);
    struct ggml_tensor *positions =
        ggml_new_tensor_1d(context, GGML_TYPE_I32, TOKEN_COUNT * section_count);
    for (int64_t i = 0; i < positions->ne[0]; i++) {
        ((int32_t *)positions->data)[i] =
            (int32_t)draw_random_below(&comparison->random, 2 * MAX_POSITION) - MAX_POSITION;
    }
    struct ggml_tensor *factors =
        has_factors ? ggml_new_tensor_1d(context, GGML_TYPE_F32, HEAD_SIZE / 2) : NULL;
    for (int i = 0; factors && i < HEAD_SIZE / 2; i++) {
        ((float *)factors->data)[i] = (float)(1 + 7 * draw_random_fraction(&comparison->random));
    }
    int sections[GGML_MROPE_SECTIONS];
    memcpy(sections, rope.sections, sizeof sections);

#define ROPE_ATTRIBUTES                                                                            \
    ggml_modes[rope.mode], (int)rope.original_context, get_or_default(rope.frequency_base, 10000), \
        get_or_default(rope.frequency_scale, 1), rope.extrapolation_factor,                        \
        get_or_default(rope.attention_factor, 1), get_or_default(rope.beta_fast, 32),              \
        get_or_default(rope.beta_slow, 1)
    const int count = (int)rope.rotated_count;
    struct ggml_tensor *expected =
        has_sections
            ? ggml_rope_multi(context, x, positions, factors, count, sections, ROPE_ATTRIBUTES)
            : ggml_rope_ext(context, x, positions, factors, count, ROPE_ATTRIBUTES);

    rope.x = get_view(x);
    rope.y = create_output(comparison, expected);
    rope.positions = get_view(ggml_reshape_2d(context, positions, TOKEN_COUNT, section_count));
    rope.frequency_factors = get_view(factors);
    assert_same_result(comparison, name, expected,
                       (anymul_node){.op = ANYMUL_OP_ROPE, .rope = rope},
                       (struct tolerance){.absolute = 4e-4});
}

static void test_modes_match(void **state) {
    static const struct {
        const char *name;
        anymul_rope_desc rope;
    } cases[] = {
        {"normal", {.rotated_count = HEAD_SIZE}},
        {"partial normal", {.rotated_count = 20, .frequency_scale = 0.25F}},
        {"NeoX", {.mode = ANYMUL_ROPE_NEOX, .rotated_count = HEAD_SIZE, .frequency_base = 5e5F}},
        {"partial NeoX", {.mode = ANYMUL_ROPE_NEOX, .rotated_count = 30, .attention_factor = 1.5F}},
        {"Qwen2-VL",
         {.mode = ANYMUL_ROPE_SECTIONS, .rotated_count = HEAD_SIZE, .sections = {16, 24, 24}}},
        {"repeating sections",
         {.mode = ANYMUL_ROPE_SECTIONS, .rotated_count = 64, .sections = {3, 0, 5, 2}}},
        {"Qwen3-VL",
         {.mode = ANYMUL_ROPE_INTERLEAVED_SECTIONS,
          .rotated_count = HEAD_SIZE,
          .sections = {24, 20, 20}}},
        {"uneven interleaving",
         {.mode = ANYMUL_ROPE_INTERLEAVED_SECTIONS, .rotated_count = 64, .sections = {2, 9, 4, 5}}},
        {"Qwen2-VL's encoder",
         {.mode = ANYMUL_ROPE_VISION, .rotated_count = 64, .sections = {32, 32, 32, 32}}},
        {"repeating vision sections",
         {.mode = ANYMUL_ROPE_VISION, .rotated_count = 64, .sections = {5, 7, 9, 3}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        compare_rope(*state, cases[i].name, cases[i].rope, false);
        compare_rope(*state, cases[i].name, cases[i].rope, true);
    }
}

static void test_yarn_matches(void **state) {
    static const uint32_t contexts[] = {0, 100, 4096, 1 << 30};
    for (uint32_t i = 0; i < 3 * COUNT_OF(contexts); i++) {
        const anymul_rope_desc rope = {
            .mode = i % 3 == 2 ? ANYMUL_ROPE_VISION : i % 3,
            .rotated_count = 64,
            .sections = {32, 32},
            .frequency_scale = i % 2 ? 0.025F : 1.4245F,
            .extrapolation_factor = i % 5 ? 1 : 0.7465F,
            .beta_fast = i % 3 == 1 ? 8 : 0,
            .beta_slow = i % 3 == 1 ? 2 : 0,
            .original_context = contexts[i / 3],
        };
        compare_rope(*state, "YaRN", rope, i % 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {COMPARISON_TEST(test_modes_match),
                                       COMPARISON_TEST(test_yarn_matches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
