/* Prints the table of docs/types.md: each type's sizes, and how fast one core packs it. */
#include "random.h"

#include "weights/pack.h"

#include <stdio.h>
#include <time.h>

enum { K = 4096, SOURCE_BYTES = 64 << 20, PASSES = 7 };

/* In GGUF bytes per second of processor time. */
static double time_pass(const struct format *format, const uint8_t *source, uint32_t *packed) {
    const size_t row_bytes = count_format_bytes(format, K),
                 panel_words = anymul_count_panel_words(&format->layout, K);
    const size_t panel_count = SOURCE_BYTES / (PANEL_ROWS * row_bytes);
    const clock_t start = clock();
    for (size_t panel = 0; panel < panel_count; panel++) {
        const uint8_t *rows[PANEL_ROWS];
        for (size_t row = 0; row < PANEL_ROWS; row++) {
            rows[row] = source + (panel * PANEL_ROWS + row) * row_bytes;
        }
        anymul_pack_row_panel(format, rows, K, packed + panel * panel_words);
    }
    return (double)(panel_count * PANEL_ROWS * row_bytes) * CLOCKS_PER_SEC /
           (double)(clock() - start);
}

static void print_row(const struct format *format, const uint8_t *source, uint32_t *packed) {
    double best = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        const double speed = time_pass(format, source, packed);
        best = speed > best ? speed : best;
    }
    printf("| %s | %u | %u | %.5g | %.3f | %u | %.1f |\n", format->name, format->block_values,
           format->block_bytes, 8.0 * format->block_bytes / format->block_values,
           4.0 * anymul_count_panel_words(&format->layout, K) / PANEL_ROWS /
               count_format_bytes(format, K),
           4 * anymul_count_table_words(&format->layout), best / 1e9);
}

int main(void) {
    uint8_t *source = generate_random_bytes(SOURCE_BYTES, 1);
    uint32_t *packed = malloc((size_t)2 * SOURCE_BYTES);
    puts("| Type | Block values | Block bytes | Bits per weight | Packed ÷ GGUF | Table bytes | "
         "Packing, GB/s |\n"
         "| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for (anymul_type type = 0; packed && type < ANYMUL_TYPE_LIMIT; type++) {
        if (anymul_get_format(type)) {
            print_row(anymul_get_format(type), source, packed);
        }
    }
    free(source);
    free(packed);
}
