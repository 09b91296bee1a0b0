/* Untrusted text is escaped for a terminal, JSON and CSV. */
#include "assertions.h"
#include "tools/common/text.h"

static void assert_output(void (*print)(FILE *, const char *), const char *text,
                          const char *expected) {
    char output[128] = "";
    FILE *stream = tmpfile();
    if (stream) {
        print(stream, text);
        if (fseek(stream, 0, SEEK_SET) == 0) {
            output[fread(output, 1, sizeof output - 1, stream)] = '\0';
        }
        fclose(stream);
    }
    assert_string_equal(output, expected);
}

static void test_control_characters_are_escaped(void **state) {
    (void)state;
    assert_output(print_text, "h\xC3\xA9 \xF0\x9F\x98\x80", "h\xC3\xA9 \xF0\x9F\x98\x80");
    assert_output(print_text, "\x1B[2J\r\n\x7F", "\\x1b[2J\\x0d\\x0a\\x7f");
    assert_output(print_text, "\xC2\x9B \xE2\x80\xAE\xE2\x80\xAC", "\\u009b \\u202e\\u202c");
    assert_that(get_text_width("\xC3\xA9\n") == 5, "one for the letter and four for the escape");
}

static void test_invalid_utf8_is_escaped(void **state) {
    (void)state;
    assert_output(print_text, "\x9B", "\\x9b");
    assert_output(print_text, "\xC0\x9B", "\\xc0\\x9b");                   /* overlong */
    assert_output(print_text, "\xED\xA0\x80", "\\xed\\xa0\\x80");          /* a surrogate */
    assert_output(print_text, "\xF4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"); /* too high */
    assert_output(print_json_string, "\xE2\x80", "\"\\ufffd\\ufffd\"");    /* truncated */
}

static void test_json_delimiters_are_escaped(void **state) {
    (void)state;
    assert_output(print_json_string, "a\"b\\c\n", "\"a\\\"b\\\\c\\u000a\"");
}

static void print_three_json_bytes(FILE *stream, const char *bytes) {
    print_json_bytes(stream, bytes, 3);
}

static void test_json_bytes_include_zeros_and_end_at_the_size(void **state) {
    (void)state;
    assert_output(print_three_json_bytes, "a\0\xC3\xA9", "\"a\\u0000\\ufffd\"");
}

static void test_csv_delimiters_are_quoted(void **state) {
    (void)state;
    assert_output(print_csv_field, "blk.0.ffn_up.weight", "blk.0.ffn_up.weight");
    assert_output(print_csv_field, "", "");
    assert_output(print_csv_field, "a,b", "\"a,b\"");
    assert_output(print_csv_field, "a\"b", "\"a\"\"b\"");
    assert_output(print_csv_field, "a\nb", "a\\x0ab");
}

static void test_csv_formulas_are_escaped(void **state) {
    (void)state;
    assert_output(print_csv_field, "=1+1", "\"'=1+1\"");
    assert_output(print_csv_field, "+1", "\"'+1\"");
    assert_output(print_csv_field, "-1", "\"'-1\"");
    assert_output(print_csv_field, " @SUM(A1)", "\"' @SUM(A1)\"");
    assert_output(print_csv_field, "\t=1", "\\x09=1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_control_characters_are_escaped),
        cmocka_unit_test(test_invalid_utf8_is_escaped),
        cmocka_unit_test(test_json_delimiters_are_escaped),
        cmocka_unit_test(test_json_bytes_include_zeros_and_end_at_the_size),
        cmocka_unit_test(test_csv_delimiters_are_quoted),
        cmocka_unit_test(test_csv_formulas_are_escaped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
