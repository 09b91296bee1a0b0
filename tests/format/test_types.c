/* What the type functions do with good and bad arguments. */
#include "assertions.h"

#include <anymul/anymul.h>

#include <string.h>

static void test_names_parse_in_either_case(void **state) {
    (void)state;
    anymul_type type = 0;
    assert_that(anymul_type_parse("q4_K", &type, NULL) == ANYMUL_OK && type == ANYMUL_Q4_K, "%d",
                type);
    assert_that(anymul_type_parse("iq2_xs", &type, NULL) == ANYMUL_OK && type == ANYMUL_IQ2_XS,
                "%d", type);
}

static void test_errors_quote_unknown_names(void **state) {
    (void)state;
    for (const char *const *name = (const char *[]){"Q4", "Q4_K_M", "I32", "", NULL}; *name;
         name++) {
        anymul_error error = {0};
        anymul_type type = 0;
        assert_that(anymul_type_parse(*name, &type, &error) == ANYMUL_ERROR_ARGUMENT, "'%s'",
                    *name);
        assert_that(strstr(error.message, *name), "%s", error.message);
    }
    assert_that(anymul_type_parse(NULL, &(anymul_type){0}, NULL) == ANYMUL_ERROR_ARGUMENT, "NULL");
}

static void test_unknown_numbers_have_no_description(void **state) {
    (void)state;
    const anymul_type unknown[] = {(anymul_type)4, ANYMUL_TYPE_LIMIT, ANYMUL_TYPE_MAX,
                                   (anymul_type)-1};
    for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++) {
        const anymul_type_info info = anymul_type_describe(unknown[i]);
        assert_that(!info.name && !info.block_values && !info.block_bytes && !info.multiplies, "%d",
                    unknown[i]);
    }
}

static void expect_decode_error(anymul_type type, const void *blocks, size_t count,
                                const char *cause) {
    anymul_error error = {0};
    float values[64];
    const anymul_status status = anymul_decode(type, blocks, count, values, &error);
    assert_that(status == ANYMUL_ERROR_ARGUMENT && strstr(error.message, cause), "%s",
                error.message);
}

static void test_decoding_rejects_invalid_arguments(void **state) {
    (void)state;
    const uint8_t blocks[256] = {0};
    expect_decode_error(ANYMUL_Q4_0, blocks, 33, "blocks of 32");
    expect_decode_error((anymul_type)26, blocks, 32, "type 26");
    expect_decode_error(ANYMUL_Q4_0, NULL, 32, "NULL");
    assert_that(anymul_decode(ANYMUL_Q4_0, NULL, 0, NULL, NULL) == ANYMUL_OK, "no values");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_parse_in_either_case),
        cmocka_unit_test(test_errors_quote_unknown_names),
        cmocka_unit_test(test_unknown_numbers_have_no_description),
        cmocka_unit_test(test_decoding_rejects_invalid_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
