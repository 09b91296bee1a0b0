/* The templates that WGSL variants are assembled from. */
#include "assertions.h"
#include "backends/wgsl/template.h"

#include <stdlib.h>
#include <string.h>

static const struct template_file files[] = {
    {"two.wgsl.old", "wrong\n"}, {"two.wgsl", "#define TWO 2\n"}, {0}};

static void assert_expansion(const char *text, const char *expected) {
    char *expanded = NULL;
    anymul_error error = {0};
    const bool is_ok = anymul_expand_template(text, files, &expanded, &error) == ANYMUL_OK;
    assert_that(is_ok && strcmp(expanded, expected) == 0, "%s gives %s", text,
                is_ok ? expanded : error.message);
    free(expanded);
}

/* C itself says what the value should be. */
#pragma GCC diagnostic ignored "-Wparentheses"
#define ASSERT_VALUE(expression)                                                                   \
    do {                                                                                           \
        uint32_t value = 0;                                                                        \
        assert_that(anymul_evaluate_expression(#expression "\n", NULL, &value) &&                  \
                        value == (expression),                                                     \
                    "%u", value);                                                                  \
    } while (0)

static void test_expressions_have_the_precedence_of_c(void **state) {
    (void)state;
    ASSERT_VALUE(2 + 3 * 4 - 20 / 3 % 4);
    ASSERT_VALUE(100 - 10 - (3 + 1) * 2);
    ASSERT_VALUE(1 || 0 && 0);
    ASSERT_VALUE(256 >> 1 + 2);
    ASSERT_VALUE(5 > 64 >> 4);
    ASSERT_VALUE(256 >> 3 >> 1 >= 16);
    ASSERT_VALUE(!0 + !5 + (1 + 1 != 2));
    ASSERT_VALUE((3 <= 3) + 2 * (3 < 3) + 4 * (3 >= 3) + 8 * (3 > 3));
    ASSERT_VALUE(1 == 0 ? 5 : 2 > 1 ? 6 : 7);
}

static void test_definitions_reach_wgsl_and_later_values(void **state) {
    (void)state;
    assert_expansion("#include two.wgsl\n#define SIX 3 * TWO\nplain\n",
                     "const TWO = 2u;\nconst SIX = 6u;\nplain\n");
    assert_expansion("#define A 1\n#define A A + 1\n", "const A = 1u;\nconst A = 2u;\n");
}

static void test_only_the_first_true_branch_is_expanded(void **state) {
    (void)state;
    assert_expansion("#if 0\na\n#elif 1\nb\n#elif 1\nc\n#else\nd\n#end\ne\n", "b\ne\n");
    assert_expansion("#if 0\n#if UNKNOWN\na\n#else\nb\n#end\n#else\nc\n#end\n", "c\n");
    assert_expansion("#if 0\na\n#end\n", "");
}

static void test_unrolled_lines_see_their_index(void **state) {
    (void)state;
    assert_expansion("#unroll i, 2\n#if i\nodd\n#end\n#unroll j, i\nx\n#end\n#end\n",
                     "{ const i = 0u;\n}\n{ const i = 1u;\nodd\n{ const j = 0u;\nx\n}\n}\n");
}

static void test_repeat_substitutes_its_index(void **state) {
    (void)state;
    assert_expansion("#repeat i, 3\n#if 5 >> i == 2\nskipped\n#else\nx$ = y$$;\n#end\n#end\n",
                     "x0 = y00;\nskipped\nx2 = y22;\n");
    assert_expansion("#repeat i, 0\nx$\n#end\nz\n", "z\n");
    assert_expansion("#repeat i, 2\n#repeat j, 2\ninner$\n#end\nouter$\n#end\n",
                     "inner0\ninner1\nouter0\ninner0\ninner1\nouter1\n");
}

static void test_namespace_renames_module_scope_declarations(void **state) {
    (void)state;
    assert_expansion(
        "#define A 7\n#repeat i, 2\n#namespace\n#define A i\n#end\nf$(A)\n#define B A\n#end\n",
        "const A = 7u;\nconst A_0 = 0u;\nf0(A)\nconst B = 7u;\n"
        "const A_1 = 1u;\nf1(A)\nconst B = 7u;\n");
    assert_expansion(
        "#repeat i, 1\n#namespace\nvar<storage, read> w: W;\nstruct W { a: T }\nalias T = u32;\n"
        "fn f() { const c = 1; var ww = w.a + f2(c); }\n#end\n#end\n",
        "var<storage, read> w_0: W_0;\nstruct W_0 { a: T_0 }\nalias T_0 = u32;\n"
        "fn f_0() { const c = 1; var ww = w_0.a + f2(c); }\n");
}

static void test_errors_quote_the_line(void **state) {
    (void)state;
    static const char *const errors[][2] = {
        {"#if UNKNOWN\n#end\n", "#if UNKNOWN"},
        {"#if 1\nunclosed\n", "#if 1"},
        {"#define A (1\n", "#define A (1"},
        {"#define A 1 2\n", "#define A 1 2"},
        {"#include three.wgsl\n", "three.wgsl"},
        {"#pragma once\n", "#pragma once"},
        {"a\n#end\nb\n", "#end"},
        {"#unroll i, 1\n#end\n#if i\n#end\n", "#if i"},
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        char *expanded = NULL;
        anymul_error error = {0};
        assert_that(anymul_expand_template(errors[i][0], files, &expanded, &error) != ANYMUL_OK &&
                        strstr(error.message, errors[i][1]),
                    "%s gives \"%s\"", errors[i][0], error.message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_expressions_have_the_precedence_of_c),
        cmocka_unit_test(test_definitions_reach_wgsl_and_later_values),
        cmocka_unit_test(test_only_the_first_true_branch_is_expanded),
        cmocka_unit_test(test_unrolled_lines_see_their_index),
        cmocka_unit_test(test_repeat_substitutes_its_index),
        cmocka_unit_test(test_namespace_renames_module_scope_declarations),
        cmocka_unit_test(test_errors_quote_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
