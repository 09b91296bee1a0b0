/* Each invalid node gets an error that names the field and its value. */
#include "nodes.h"

#include <math.h>

struct invalid_node {
    const char *message;
    anymul_node node;
};

static void assert_rejected(const struct invalid_node *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        anymul_node node = cases[i].node;
        anymul_error error = {0};
        const anymul_status status = anymul_validate_node(&node, &(struct access_list){0}, &error);
        assert_that(status == ANYMUL_ERROR_ARGUMENT && strstr(error.message, cases[i].message),
                    "\"%s\" does not contain \"%s\"", error.message, cases[i].message);
    }
}

#define ROPE(head_size, ...)                                                                       \
    {                                                                                              \
        .op = ANYMUL_OP_ROPE, .rope = {                                                            \
            .x = VIEW(1, F32, head_size, 2, 3),                                                    \
            .y = VIEW(2, F32, head_size, 2, 3),                                                    \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define POSITIONS .positions = VIEW(3, I32, 3)
#define NODE(op_name, member, ...)                                                                 \
    {                                                                                              \
        .op = ANYMUL_OP_##op_name, .member = { __VA_ARGS__ }                                       \
    }

static void test_rope_rejects_invalid_fields(void **state) {
    (void)state;
    static const struct invalid_node cases[] = {
        {"x.sizes[0] (1)", ROPE(1, POSITIONS)},
        {"mode (5)", ROPE(8, POSITIONS, .mode = 5)},
        {"rotated_count (3)", ROPE(8, POSITIONS, .rotated_count = 3)},
        {"rotated_count (10)", ROPE(8, POSITIONS, .rotated_count = 10)},
        {"rotated_count (40000)", ROPE(40000, POSITIONS)},
        {"rotated_count (8) must be half",
         ROPE(8, POSITIONS, .mode = ANYMUL_ROPE_VISION, .rotated_count = 8)},
        {"frequency_base (1)", ROPE(8, POSITIONS, .frequency_base = 1)},
        {"frequency_scale (-1)", ROPE(8, POSITIONS, .frequency_scale = -1)},
        {"attention_factor (inf)", ROPE(8, POSITIONS, .attention_factor = INFINITY)},
        {"extrapolation_factor (2)", ROPE(8, POSITIONS, .extrapolation_factor = 2)},
        {"beta_fast (-1)", ROPE(8, POSITIONS, .beta_fast = -1)},
        {"beta_slow (-1)", ROPE(8, POSITIONS, .beta_slow = -1)},
        {"sections (0, 0, 0, 0)", ROPE(8, POSITIONS, .mode = ANYMUL_ROPE_SECTIONS)},
        {"sections (4294967295, 2, 0, 0)",
         ROPE(8, POSITIONS, .mode = ANYMUL_ROPE_SECTIONS, .sections = {UINT32_MAX, 2})},
        {"positions.sizes[1] (1) must equal 4",
         ROPE(8, POSITIONS, .mode = ANYMUL_ROPE_SECTIONS, .sections = {4})},
        {"positions.sizes[0] (2) must equal 3", ROPE(8, .positions = VIEW(3, I32, 2))},
        {"frequency_factors.sizes (3, 1, 1, 1)",
         ROPE(8, POSITIONS, .frequency_factors = VIEW(4, F32, 3))},
    };
    assert_rejected(cases, COUNT_OF(cases));
}

static void test_indexed_rows_reject_invalid_shapes(void **state) {
    (void)state;
    static const struct invalid_node cases[] = {
        {"x.sizes[0] (8) must equal y.sizes[0] (4)",
         NODE(GET_ROWS, get_rows, VIEW(1, F16, 8, 9), VIEW(2, I32, 3), VIEW(3, F32, 4, 3))},
        {"indices.sizes[1] (1) must equal y.sizes[2] (2)",
         NODE(GET_ROWS, get_rows, VIEW(1, F16, 8, 9, 2), VIEW(2, I32, 3), VIEW(3, F32, 8, 3, 2))},
        {"x.sizes[1] (2147483648)",
         NODE(GET_ROWS, get_rows, VIEW(1, F16, 8, 1U << 31), VIEW(2, I32, 3), VIEW(3, F32, 8, 3))},
        {"indices.sizes[0] (1) must equal x.sizes[1] (3)",
         NODE(SET_ROWS, set_rows, VIEW(1, F32, 8, 3), VIEW(2, I64, 1), VIEW(3, F16, 8, 9))},
        {"indices.sizes[1] (2) must divide x.sizes[2] (3)",
         NODE(SET_ROWS, set_rows, VIEW(1, F32, 8, 3, 3), VIEW(2, I64, 3, 2),
              VIEW(3, F16, 8, 9, 3))},
        {"indices.sizes[3] (2)", NODE(SET_ROWS, set_rows, VIEW(1, F32, 8, 3),
                                      VIEW(2, I64, 3, 1, 1, 2), VIEW(3, F16, 8, 9))},
    };
    assert_rejected(cases, COUNT_OF(cases));
}

static void test_copies_reject_invalid_shapes(void **state) {
    (void)state;
    static const struct invalid_node cases[] = {
        {"x.type (I32) and y.type (F32)", NODE(COPY, copy, VIEW(1, I32, 8), VIEW(2, F32, 8))},
        {"x.sizes (16) must equal that of y.sizes (8)",
         NODE(COPY, copy, VIEW(1, F32, 8, 2), VIEW(2, F32, 8))},
        {"x.sizes[0] (3) must divide", NODE(REPEAT, repeat, VIEW(1, F32, 3), VIEW(2, F32, 8))},
        {"dimension (4)",
         NODE(CONCAT, concat, VIEW(1, F32, 3), VIEW(2, F32, 3), VIEW(3, F32, 3), 4)},
        {"b.sizes[0] (3) must sum to y.sizes[0] (7)",
         NODE(CONCAT, concat, VIEW(1, F32, 3), VIEW(2, F32, 3), VIEW(3, F32, 7), 0)},
        {"b.sizes[1] (2) must equal y.sizes[1] (1)",
         NODE(CONCAT, concat, VIEW(1, F32, 3), VIEW(2, F32, 3, 2), VIEW(3, F32, 6), 0)},
        {"leading[0] (4294967295)", NODE(PAD, pad, VIEW(1, F32, 3), VIEW(2, F32, 8), {UINT32_MAX})},
    };
    assert_rejected(cases, COUNT_OF(cases));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_rope_rejects_invalid_fields),
                                       cmocka_unit_test(test_indexed_rows_reject_invalid_shapes),
                                       cmocka_unit_test(test_copies_reject_invalid_shapes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
