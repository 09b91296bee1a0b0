/* The packer implements the layout of pack.h, for every type. */
#include "assertions.h"
#include "random.h"
#include "unpack.h"

#include "core/arithmetic.h"
#include "weights/pack.h"

#include <math.h>
#include <string.h>

enum { GUARD_WORDS = 64, MAX_K = 1024 };

/* A row panel with its source, whose rows each end where their allocation does. */
struct sample {
    const struct format *format;
    uint8_t *rows[PANEL_ROWS];
    struct packed packed;
};

static uint32_t *allocate_guarded(size_t word_count, int fill) {
    const size_t bytes = (word_count + GUARD_WORDS + GUARD_WORDS) * sizeof(uint32_t);
    return (uint32_t *)memset(malloc(bytes), fill, bytes) + GUARD_WORDS;
}

/* Packs into memory full of `fill`. */
static struct packed pack_sample(const struct sample *sample, uint32_t k, int fill) {
    const struct layout *layout = &sample->format->layout;
    const struct packed packed = {layout, k,
                                  allocate_guarded(anymul_count_table_words(layout), fill),
                                  allocate_guarded(anymul_count_panel_words(layout, k), fill)};
    anymul_pack_table(sample->format, packed.table);
    anymul_pack_row_panel(sample->format, (const uint8_t *const *)sample->rows, k, packed.panel);
    return packed;
}

static void free_packed(struct packed packed) {
    free(packed.table - GUARD_WORDS);
    free(packed.panel - GUARD_WORDS);
}

/* Row 0 is zero bytes and row 1 all ones, which encode NaN. Rows 2 to 6 keep fewer and fewer bits
 * of each byte, for small scales. `absent` has a bit set for each row that is NULL. */
static void check_sample(void (*check)(const struct sample *), const struct format *format,
                         uint32_t k, uint32_t null_row_mask) {
    static const uint8_t masks[] = {0, 0xFF, 0xBF, 0x9F, 0x8F, 0x83, 0x01};
    const size_t row_bytes = count_format_bytes(format, k);
    struct sample sample = {.format = format};
    for (uint32_t row = 0; row < PANEL_ROWS; row++) {
        if (null_row_mask >> row & 1) {
            continue;
        }
        uint8_t *bytes = sample.rows[row] = generate_random_bytes(row_bytes, k * PANEL_ROWS + row);
        for (size_t i = 0; row < COUNT_OF(masks) && i < row_bytes; i++) {
            bytes[i] = (row == 1 ? 0xFF : bytes[i]) & masks[row];
        }
    }
    sample.packed = pack_sample(&sample, k, 0xFF);
    check(&sample);
    free_packed(sample.packed);
    for (size_t row = 0; row < PANEL_ROWS; row++) {
        free(sample.rows[row]);
    }
}

/* Lengths around the ends of fragments, tiles and superblocks, with whole and partial row panels.
 */
static void for_each_sample(void (*check)(const struct sample *)) {
    static const uint32_t lengths[] = {1, 33, 64, 67, 193, 256, 257, 600};
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        const struct format *format = anymul_get_format(type);
        for (size_t i = 0; format && i < COUNT_OF(lengths); i++) {
            const uint32_t k = (uint32_t)round_up(lengths[i], format->block_values);
            check_sample(check, format, k, (uint32_t[]){0, 0xFE00, 0x5555}[i % 3]);
        }
    }
}

static void check_values(const struct sample *sample) {
    const uint32_t k = sample->packed.k;
    size_t wrong_count = 0;
    for (uint32_t row = 0; row < PANEL_ROWS; row++) {
        float expected[MAX_K] = {0};
        anymul_decode(sample->format->type, sample->rows[row], sample->rows[row] ? k : 0, expected,
                      NULL);
        for (uint32_t column = 0; column < round_up(k, TILE_COLUMNS); column++) {
            const struct terms terms = unpack_terms(&sample->packed, row, column);
            const float weight = terms.scale * terms.value + terms.min;
            wrong_count +=
                weight != expected[column] && !(isnan(weight) && isnan(expected[column]));
        }
    }
    assert_that(wrong_count == 0, "%s, k = %u: %zu weights", sample->format->name, k, wrong_count);
}

static void test_unpacking_gives_the_decoded_weights_and_zeros_past_them(void **state) {
    (void)state;
    for_each_sample(check_values);
}

/* The buffers began as all zeros and all ones, so they agree just where words were written. */
static size_t count_wrong_words(const uint32_t *zeros, const uint32_t *ones, ptrdiff_t word_count) {
    size_t wrong_count = 0;
    for (ptrdiff_t i = -GUARD_WORDS; i < word_count + GUARD_WORDS; i++) {
        wrong_count += i >= 0 && i < word_count ? zeros[i] != ones[i] : zeros[i] || ~ones[i];
    }
    return wrong_count;
}

static void check_extent(const struct sample *sample) {
    const struct packed ones = sample->packed, zeros = pack_sample(sample, ones.k, 0);
    const char *name = sample->format->name;
    const uint32_t panel_words = anymul_count_panel_words(ones.layout, ones.k);
    const uint32_t table_words = anymul_count_table_words(ones.layout);
    const uint32_t multiple = panel_words < 2048 ? 4 : 32;
    assert_that(panel_words == round_up(count_unpadded_words(&ones), multiple), "%s, k = %u", name,
                ones.k);
    assert_that(table_words % 64 == 0, "%s", name);
    assert_that(count_wrong_words(zeros.panel, ones.panel, panel_words) == 0, "%s, k = %u", name,
                ones.k);
    assert_that(count_wrong_words(zeros.table, ones.table, table_words) == 0, "%s", name);
    free_packed(zeros);
}

static void test_every_word_is_written_and_no_other(void **state) {
    (void)state;
    for_each_sample(check_extent);
}

/* The minimum and maximum of value(code). */
static void find_value_range(const struct packed *packed, float range[2]) {
    const struct layout *layout = packed->layout;
    range[0] = range[1] = 0;
    for (uint32_t code = 0; layout->code_kind <= CODE_TABLE && code < 1U << layout->code_bits;
         code++) {
        for (uint32_t i = 0; i < layout->code_values; i++) {
            const float value = layout->code_kind == CODE_TABLE
                                    ? unpack_table_value(packed, code, i)
                                    : (float)code - (float)layout->code_zero;
            range[0] = fminf(range[0], value);
            range[1] = fmaxf(range[1], value);
        }
    }
}

static double zero_if_nonfinite(float value) {
    return isfinite(value) ? value : 0;
}

static void check_row_exponent(const struct sample *sample, uint32_t row, const float range[2]) {
    const enum code_kind kind = sample->format->layout.code_kind;
    const bool has_scales = kind == CODE_INTEGER || kind == CODE_TABLE;
    double largest = 0, largest_scale = 0;
    for (uint32_t column = 0; column < sample->packed.k;
         column += has_scales ? FRAGMENT_COLUMNS : 1) {
        const struct terms terms = unpack_terms(&sample->packed, row, column);
        const double scale = zero_if_nonfinite(has_scales ? terms.scale : terms.value);
        for (size_t end = 0; end < 2; end++) {
            const double value = has_scales ? range[end] : 1;
            largest = fmax(largest, fabs(scale * value + zero_if_nonfinite(terms.min)));
        }
        largest_scale = fmax(largest_scale, fabs(scale));
    }
    const int e = unpack_exponent(&sample->packed, row);
    const double scaled = ldexp(largest, -e);
    bool is_correct = largest == 0 ? e == 0 : scaled < 0x1p15 && (scaled >= 0x1p14 || e == -126);
    if (kind == CODE_F16 || kind == CODE_F8) {
        is_correct = e == (kind == CODE_F8 ? 8 : 0);
    }
    assert_that(is_correct && abs(e) <= 126 && ldexp(largest_scale, -e) <= 65504,
                "%s, k = %u, row %u: e = %d for %g", sample->format->name, sample->packed.k, row, e,
                largest);
}

static void check_exponents(const struct sample *sample) {
    float range[2];
    find_value_range(&sample->packed, range);
    for (uint32_t row = 0; row < PANEL_ROWS; row++) {
        check_row_exponent(sample, row, range);
    }
}

static void test_exponents_bring_finite_scales_into_half_range(void **state) {
    (void)state;
    for_each_sample(check_exponents);
}

static void test_packing_overhead_is_bounded(void **state) {
    (void)state;
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        const struct format *format = anymul_get_format(type);
        if (format) {
            const bool is_documented_exception = type == ANYMUL_TQ1_0 || type == ANYMUL_IQ1_S ||
                                                 type == ANYMUL_IQ2_XXS || type == ANYMUL_IQ2_XS;
            const double ratio = 4.0 * anymul_count_panel_words(&format->layout, 4096) /
                                 PANEL_ROWS / count_format_bytes(format, 4096);
            assert_that(ratio <= (is_documented_exception ? 1.3 : 1.06), "%s: %.3f", format->name,
                        ratio);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unpacking_gives_the_decoded_weights_and_zeros_past_them),
        cmocka_unit_test(test_every_word_is_written_and_no_other),
        cmocka_unit_test(test_exponents_bring_finite_scales_into_half_range),
        cmocka_unit_test(test_packing_overhead_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
