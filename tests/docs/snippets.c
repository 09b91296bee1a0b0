/* Runs the code in the docs that is part of no example. test_pages.py compares the docs with it. */
#include "assertions.h"

#include <anymul/gguf.h>

/* Version 3, no tensors, and one key: a uint32 of 30. */
static const char model_bytes[64] = "GGUF\3\0\0\0"
                                    "\0\0\0\0\0\0\0\0"
                                    "\1\0\0\0\0\0\0\0"
                                    "\21\0\0\0\0\0\0\0llama.block_count"
                                    "\4\0\0\0\36";

static const void *read_prefix(size_t size_bytes) {
    assert_that(size_bytes <= sizeof model_bytes, "requested %zu bytes", size_bytes);
    return model_bytes;
}

static void test_parsing_a_prefix_and_reading_metadata(void **state) {
    (void)state;
    const uint64_t total_size = sizeof model_bytes;
    anymul_error error = {0};
    anymul_gguf_file file = {.name = "model.gguf", .size_bytes = total_size};
    anymul_gguf *model = NULL;
    while (anymul_gguf_parse(&file, 1, &model, &error) == ANYMUL_OK && !model) {
        file.prefix = read_prefix(file.wanted_size_bytes); /* your function */
        file.prefix_size_bytes = file.wanted_size_bytes;
    }
    assert_that(model && anymul_gguf_describe(model)->version == 3, "%s", error.message);

    uint32_t layer_count = 0;
    anymul_status status =
        anymul_gguf_find_uint32(model, "llama.block_count", &layer_count, &error);
    assert_that(status == ANYMUL_OK && layer_count == 30, "%s", error.message);
    anymul_gguf_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parsing_a_prefix_and_reading_metadata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
