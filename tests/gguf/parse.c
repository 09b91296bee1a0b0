/* Parsing from bytes that the caller supplies. tests/cli covers files on disk, through the command.
 */
#include "assertions.h"

#include <anymul/gguf.h>
#include <stdlib.h>
#include <string.h>

#define GIB (1ULL << 30)

/* The header being written: version 3, with the default alignment of 32. */
static struct {
    uint8_t bytes[6 << 20];
    size_t size;
    bool big_endian;
} writer;

static void write_number(uint64_t number, size_t width) {
    for (size_t i = 0; i < width; i++) {
        writer.bytes[writer.size++] =
            (uint8_t)(number >> 8 * (writer.big_endian ? width - 1 - i : i));
    }
}

static void write_text(const char *text) {
    for (; *text; text++) {
        write_number((uint8_t)*text, 1);
    }
}

static void write_string(const char *text) {
    write_number(strlen(text), 8);
    write_text(text);
}

static void write_preamble(uint64_t tensor_count, uint64_t pair_count) {
    write_text("GGUF");
    write_number(3, 4);
    write_number(tensor_count, 8);
    write_number(pair_count, 8);
}

static void write_u16_key(const char *key, uint16_t value) {
    write_string(key);
    write_number(2, 4);
    write_number(value, 2);
}

static void write_vocabulary(size_t token_count) {
    write_string("tokenizer.ggml.tokens");
    write_number(9, 4);
    write_number(8, 4);
    write_number(token_count, 8);
    for (size_t i = 0; i < token_count; i++) {
        write_string("token");
    }
}

static void write_matrix_entry(const char *name, anymul_type type, uint64_t m, uint64_t k,
                               uint64_t offset) {
    write_string(name);
    write_number(2, 4);
    write_number(k, 8);
    write_number(m, 8);
    write_number(type, 4);
    write_number(offset, 8);
}

/* The file whose header was written from `start` on, and is followed by this much data. */
static anymul_gguf_file describe_file(size_t start, uint64_t data_bytes) {
    const size_t header_bytes = writer.size - start;
    return (anymul_gguf_file){.size_bytes = (header_bytes + 31) / 32 * 32 + data_bytes,
                              .prefix = writer.bytes + start,
                              .prefix_size_bytes = header_bytes};
}

static anymul_gguf_file write_small_file(anymul_type type, bool big_endian) {
    writer.size = 0;
    writer.big_endian = big_endian;
    write_preamble(1, 1);
    write_vocabulary(3);
    write_matrix_entry("w", type, 2, 256, 0);
    writer.big_endian = false;
    return describe_file(0, 2048);
}

static anymul_gguf *parse_files(anymul_gguf_file *files, uint32_t count) {
    anymul_error error = {0};
    anymul_gguf *model = NULL;
    assert_that(anymul_gguf_parse(files, count, &model, &error) == ANYMUL_OK, "%s", error.message);
    return model;
}

static void expect_file_error(anymul_gguf_file *files, uint32_t count, const char *cause) {
    anymul_error error = {0};
    anymul_gguf *model = NULL;
    assert_that(anymul_gguf_parse(files, count, &model, &error) == ANYMUL_ERROR_FILE, "%s", cause);
    assert_that(!model && strstr(error.message, cause), "%s", error.message);
}

static void test_a_large_file_opens_from_a_few_growing_prefixes(void **state) {
    (void)state;
    writer.size = 0;
    write_preamble(2, 1);
    write_vocabulary(300000);
    write_matrix_entry("first", ANYMUL_F32, 1 << 20, 1024, 0);
    write_matrix_entry("beyond 4 GiB", ANYMUL_F16, 1 << 19, 1024, 4 * GIB);
    anymul_gguf_file file = describe_file(0, 5 * GIB);
    file.prefix_size_bytes = 0;

    int attempt_count = 0;
    anymul_gguf *model = NULL;
    while (!model && attempt_count++ < 4) {
        model = parse_files(&file, 1);
        file.prefix_size_bytes = file.wanted_size_bytes;
        assert_that(file.wanted_size_bytes <= 2 * writer.size, "%zu", file.wanted_size_bytes);
    }
    memset(writer.bytes, 0, sizeof writer.bytes); /* the model keeps no pointer to the prefix */

    anymul_tensor tensor = {0};
    assert_that(anymul_gguf_find(model, "beyond 4 GiB", &tensor, NULL) == ANYMUL_OK,
                "it to be found");
    assert_that(tensor.m == 1 << 19 && tensor.k == 1024 && tensor.size_bytes == GIB, "its shape");
    assert_that(tensor.type == ANYMUL_F16 && !tensor.data, "its type, and no data");
    assert_that(model &&
                    anymul_gguf_describe(model)->entries[1].offset_bytes == file.size_bytes - GIB,
                "the last tensor to end the file");

    anymul_gguf_value value;
    assert_int_equal(anymul_gguf_find_value(model, "tokenizer.ggml.tokens", &value, NULL),
                     ANYMUL_OK);
    assert_int_equal(value.count, 300000);
    assert_int_equal(anymul_gguf_get_element(model, &value, 299999, &value, NULL), ANYMUL_OK);
    assert_string_equal(value.string, "token");
    anymul_gguf_destroy(model);
}

static void test_every_short_prefix_requests_more(void **state) {
    (void)state;
    anymul_gguf_file file = write_small_file(ANYMUL_F32, false);
    for (size_t size = 0; size < writer.size; size++) {
        file.prefix_size_bytes = size;
        assert_that(!parse_files(&file, 1), "no model from %zu bytes", size);
        assert_that(file.wanted_size_bytes > size && file.wanted_size_bytes <= file.size_bytes,
                    "%zu after %zu", file.wanted_size_bytes, size);
    }
}

static void test_every_truncation_is_reported_as_incomplete(void **state) {
    (void)state;
    anymul_gguf_file file = write_small_file(ANYMUL_F32, false);
    for (file.size_bytes--; file.size_bytes >= strlen("GGUF"); file.size_bytes--) {
        file.prefix_size_bytes = (size_t)file.size_bytes;
        expect_file_error(&file, 1, "incomplete");
    }
}

static anymul_gguf_file write_shard(uint16_t shard, const char *tensor_name) {
    const size_t start = writer.size;
    write_preamble(1, 2);
    write_u16_key("split.no", shard);
    write_u16_key("split.count", 3);
    write_matrix_entry(tensor_name, ANYMUL_F32, 1, 8, 0);
    return describe_file(start, 32);
}

static void test_shards_parse_in_any_order(void **state) {
    (void)state;
    writer.size = 0;
    anymul_gguf_file files[3];
    files[0] = write_shard(2, "c");
    files[1] = write_shard(0, "a");
    files[2] = write_shard(1, "b");
    anymul_gguf *model = parse_files(files, 3);
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    assert_that(info && info->shard_count == 3 && info->entry_count == 3, "three shards");
    for (uint32_t i = 0; info && i < 3; i++) {
        assert_that(info->entries[i].name[0] == "abc"[i], "the model's order");
        assert_that(info->entries[i].file == (i + 1) % 3, "the caller's numbering of files");
    }
    uint32_t shard = 1;
    assert_int_equal(anymul_gguf_find_uint32(model, "split.no", &shard, NULL), ANYMUL_OK);
    assert_int_equal(shard, 0); /* the metadata is the first shard's */
    anymul_gguf_destroy(model);

    expect_file_error(files, 2, "shard 2 of 3 is missing");
    expect_file_error(files + 1, 2, "shard 3 of 3 is missing");
    files[0] = files[1];
    expect_file_error(files, 3, "not two shards of one model");
}

static void test_a_caller_can_swap_big_endian_blocks(void **state) {
    (void)state;
    uint8_t q5_1[48] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, [24] = 11, 12};
    const uint8_t expected[48] = {2, 1, 4, 3, 8, 7, 6, 5, 9, 10, [24] = 12, 11};
    assert_that(anymul_gguf_swap(ANYMUL_Q5_1, q5_1, 47, NULL) == ANYMUL_ERROR_ARGUMENT,
                "whole blocks");
    assert_that(anymul_gguf_swap(ANYMUL_Q5_1, q5_1, 48, NULL) == ANYMUL_OK, "two blocks");
    assert_that(memcmp(q5_1, expected, sizeof q5_1) == 0,
                "the scale, the minimum and the high bits");
}

static void test_a_big_endian_codebook_type_is_unsupported(void **state) {
    (void)state;
    anymul_gguf_file file = write_small_file(ANYMUL_IQ2_XS, true);
    anymul_gguf *model = parse_files(&file, 1);
    anymul_tensor tensor;
    assert_that(model && anymul_gguf_describe(model)->big_endian, "a big-endian model");
    assert_that(anymul_gguf_find(model, "w", &tensor, NULL) == ANYMUL_ERROR_UNSUPPORTED, "IQ2_XS");
    anymul_gguf_destroy(model);
}

static void test_outer_dimensions_are_flattened_in_the_entry(void **state) {
    (void)state;
    const uint64_t expected[] = {2, 3, 5, 7, 11};
    writer.size = 0;
    write_preamble(1, 0);
    write_string("w");
    write_number(5, 4);
    for (size_t i = 0; i < 5; i++) {
        write_number(expected[i], 8);
    }
    write_number(ANYMUL_F32, 4);
    write_number(0, 8);
    anymul_gguf_file file = describe_file(0, 9240);
    anymul_gguf *model = parse_files(&file, 1);
    const anymul_gguf_entry *entry = model ? anymul_gguf_describe(model)->entries : NULL;
    assert_that(entry && entry->dimension_count == ANYMUL_GGUF_MAX_DIMENSIONS &&
                    entry->dimensions[3] == 77 && entry->size_bytes == 9240,
                "dimensions (2, 3, 5, 77)");
    uint32_t rank = 0;
    const uint64_t *dimensions = NULL;
    assert_that(anymul_gguf_get_shape(model, 0, &rank, &dimensions, NULL) == ANYMUL_OK &&
                    rank == 5 && memcmp(dimensions, expected, sizeof expected) == 0,
                "all five dimensions");
    anymul_gguf_destroy(model);
}

static void write_key(const char *key, anymul_gguf_value_type type, uint64_t bits, size_t width) {
    write_string(key);
    write_number(type, 4);
    write_number(bits, width);
}

static anymul_gguf *parse_scalar_metadata(void) {
    writer.size = 0;
    write_preamble(0, 9);
    write_key("repeated", ANYMUL_GGUF_UINT8, 1, 1);
    write_key("largest", ANYMUL_GGUF_INT64, UINT32_MAX, 8);
    write_key("too large", ANYMUL_GGUF_UINT64, 4 * GIB, 8);
    write_key("negative", ANYMUL_GGUF_INT16, 0xFFFE, 2);
    write_key("half", ANYMUL_GGUF_FLOAT32, 0x3F000000, 4);
    write_key("flag", ANYMUL_GGUF_BOOL, 1, 1);
    write_key("text", ANYMUL_GGUF_STRING, 5, 8);
    write_text("llama");
    write_key("binary", ANYMUL_GGUF_STRING, 2, 8);
    write_number('a', 2);
    write_key("repeated", ANYMUL_GGUF_UINT16, 2, 2);
    anymul_gguf_file file = describe_file(0, 0);
    return parse_files(&file, 1);
}

static void test_typed_lookup_converts_values(void **state) {
    (void)state;
    anymul_gguf *model = parse_scalar_metadata();
    uint32_t integer = 0;
    double number = 0;
    bool flag = false;
    const char *text = NULL;
    assert_int_equal(anymul_gguf_count_keys(model), 8);
    assert_true(anymul_gguf_has_key(model, "half") && !anymul_gguf_has_key(model, "hal"));
    assert_true(anymul_gguf_find_uint32(model, "repeated", &integer, NULL) == ANYMUL_OK &&
                integer == 2);
    assert_true(anymul_gguf_find_uint32(model, "largest", &integer, NULL) == ANYMUL_OK &&
                integer == UINT32_MAX);
    assert_true(anymul_gguf_find_double(model, "negative", &number, NULL) == ANYMUL_OK &&
                number == -2);
    assert_true(anymul_gguf_find_double(model, "half", &number, NULL) == ANYMUL_OK &&
                number == 0.5);
    assert_true(anymul_gguf_find_bool(model, "flag", &flag, NULL) == ANYMUL_OK && flag);
    assert_int_equal(anymul_gguf_find_string(model, "text", &text, NULL), ANYMUL_OK);
    assert_string_equal(text, "llama");
    anymul_gguf_destroy(model);
}

static void expect_argument_error(anymul_status status, const anymul_error *error,
                                  const char *cause) {
    assert_that(status == ANYMUL_ERROR_ARGUMENT && strstr(error->message, cause), "%s, not %s",
                error->message, cause);
}

static void test_metadata_errors_name_the_key_and_the_constraint(void **state) {
    (void)state;
    static const char *const integer_errors[][2] = {
        {"absent", "no metadata key 'absent'"},
        {"too large", "'too large' (4294967296) must be from 0 to 4294967295"},
        {"negative", "'negative' (-2) must be from 0"},
        {"half", "'half' has type float32, but must be an integer"},
        {"flag", "'flag' has type bool"},
        {NULL, "NULL"},
    };
    anymul_gguf *model = parse_scalar_metadata();
    anymul_error error = {0};
    for (size_t i = 0; i < sizeof integer_errors / sizeof *integer_errors; i++) {
        uint32_t integer = 7;
        expect_argument_error(
            anymul_gguf_find_uint32(model, integer_errors[i][0], &integer, &error), &error,
            integer_errors[i][1]);
        assert_int_equal(integer, 7);
    }
    anymul_gguf_value value = {0};
    const char *text = NULL;
    expect_argument_error(anymul_gguf_find_double(model, "text", &(double){0}, &error), &error,
                          "a number");
    expect_argument_error(anymul_gguf_find_bool(model, "repeated", &(bool){0}, &error), &error,
                          "a bool");
    expect_argument_error(anymul_gguf_find_bool(model, "flag", NULL, &error), &error, "NULL");
    expect_argument_error(anymul_gguf_find_string(model, "half", &text, &error), &error,
                          "a string");
    expect_argument_error(anymul_gguf_find_string(model, "binary", &text, &error), &error,
                          "zero byte");
    expect_argument_error(anymul_gguf_get_key_value(model, 8, &value, &value, &error), &error,
                          "index (8)");
    expect_argument_error(anymul_gguf_get_element(model, &value, 0, &value, &error), &error,
                          "must be an array");
    anymul_gguf_destroy(model);

    anymul_gguf_file file = write_small_file(ANYMUL_F32, true);
    model = parse_files(&file, 1);
    assert_int_equal(anymul_gguf_find_value(model, "tokenizer.ggml.tokens", &value, NULL),
                     ANYMUL_OK);
    expect_argument_error(anymul_gguf_get_element(model, &value, 3, &value, &error), &error,
                          "array.count (3)");
    anymul_gguf_destroy(model);
}

static void test_the_key_count_is_limited(void **state) {
    (void)state;
    for (uint32_t excess = 0; excess < 2; excess++) {
        writer.size = 0;
        write_preamble(0, ANYMUL_GGUF_MAX_KEYS + excess);
        for (uint32_t i = 0; i < ANYMUL_GGUF_MAX_KEYS + excess; i++) {
            write_u16_key("", 0);
        }
        anymul_gguf_file file = describe_file(0, 0);
        anymul_gguf *model = NULL;
        assert_int_equal(anymul_gguf_parse(&file, 1, &model, NULL),
                         excess ? ANYMUL_ERROR_UNSUPPORTED : ANYMUL_OK);
        assert_int_equal(anymul_gguf_count_keys(model), 1 - excess);
        anymul_gguf_destroy(model);
    }
}

static void test_invalid_arguments_are_rejected(void **state) {
    (void)state;
    anymul_gguf_file file = write_small_file(ANYMUL_F32, false);
    anymul_gguf_file without_bytes = {.size_bytes = 64, .prefix_size_bytes = 64};
    anymul_gguf *model = parse_files(&file, 1);
    anymul_gguf *other = NULL;
    anymul_tensor tensor;
    const anymul_status statuses[] = {
        anymul_gguf_open(NULL, &other, NULL),
        anymul_gguf_open("model.gguf", NULL, NULL),
        anymul_gguf_parse(NULL, 1, &other, NULL),
        anymul_gguf_parse(&file, 0, &other, NULL),
        anymul_gguf_parse(&file, 1, NULL, NULL),
        anymul_gguf_parse(&without_bytes, 1, &other, NULL),
        anymul_gguf_find(NULL, "w", &tensor, NULL),
        anymul_gguf_find(model, NULL, &tensor, NULL),
        anymul_gguf_find(model, "w", NULL, NULL),
        anymul_gguf_tensor(model, 1, &tensor, NULL),
        anymul_gguf_get_shape(NULL, 0, &(uint32_t){0}, &(const uint64_t *){0}, NULL),
        anymul_gguf_get_shape(model, 1, &(uint32_t){0}, &(const uint64_t *){0}, NULL),
        anymul_gguf_get_shape(model, 0, NULL, NULL, NULL),
        anymul_gguf_swap(ANYMUL_F32, NULL, 4, NULL),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof statuses[0]; i++) {
        assert_that(statuses[i] == ANYMUL_ERROR_ARGUMENT, "call %zu gave %d", i, statuses[i]);
    }
    anymul_gguf_destroy(other);
    anymul_gguf_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_large_file_opens_from_a_few_growing_prefixes),
        cmocka_unit_test(test_every_short_prefix_requests_more),
        cmocka_unit_test(test_every_truncation_is_reported_as_incomplete),
        cmocka_unit_test(test_shards_parse_in_any_order),
        cmocka_unit_test(test_a_caller_can_swap_big_endian_blocks),
        cmocka_unit_test(test_a_big_endian_codebook_type_is_unsupported),
        cmocka_unit_test(test_outer_dimensions_are_flattened_in_the_entry),
        cmocka_unit_test(test_typed_lookup_converts_values),
        cmocka_unit_test(test_metadata_errors_name_the_key_and_the_constraint),
        cmocka_unit_test(test_the_key_count_is_limited),
        cmocka_unit_test(test_invalid_arguments_are_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
