/* The packed form of weights. src/ops/matmul/glsl/weights.glsl and its WGSL counterpart read what
 * this writes.
 *
 * A *fragment* is 16 consecutive values of each of two adjacent rows: what one lane decodes at a
 * time. A *tile* is 16 rows × 64 values, so 32 fragments. Its fragment of index `slot` = 4·pair +
 * quarter holds rows 2·pair and 2·pair + 1 from column 16·quarter on. A *row panel* is 16 whole
 * rows. Rows and columns past the matrix decode to zero. Everything is in little-endian 32-bit
 * words.
 *
 * A row panel is five planes, one after another, then padding up to panel_words:
 *
 * 1. Codes. Of a fragment's fragment_bits, W = fragment_bits / 32 whole words are here, 32·W words
 *    to a tile. Lanes load them four at a time while they can: word w of a fragment is at
 *    (w / 4)·128 + slot·4 + w % 4 if w < W / 4 · 4, and otherwise at w·32 + slot.
 * 2. Tails: each fragment's other fragment_bits % 32 bits (0, 4, 8 or 16), a field of span 16.
 * 3. Groups, a field of span group_span. From the low bits up: the scale of the even row, that of
 *    the odd row, then their mins if has_min.
 * 4. Blocks, a field of span block_span: likewise in f16, so one word, or two if has_min.
 * 5. Exponents: a byte e + 127 for each row, where -126 ≤ e ≤ 126. Matrix kernels divide the row by
 *    2^e, which brings the largest magnitude that its finite scales can express (for F32 and BF16,
 *    its largest finite value) into [2^14, 2^15), as far as e reaches. F16 rows have e = 0, and F8
 *    rows e = 8.
 *
 * A plane of fields with span S has one field for each pair of rows and each S columns. With
 * g = column / S and per = max(1, 64 / S), its index is (g / per · 8 + pair) · per + g % per.
 * Fields follow each other from the low bits of a word up.
 *
 * Inside a fragment, value v = 16·(row % 2) + column % 16, and values 2p and 2p + 1 are *pair* p.
 *
 * - Codes of B = 1, 2, 4, 8 or 16 bits put a pair at the same offset in the two halves of a word,
 *   so that one mask extracts both: pair p is in word p·B / 16, at bits p·B % 16 and
 *   16 + p·B % 16. F32 value v is word v.
 * - Codes of 3, 5 and 6 bits are their low L = 2, 4 and 4 bits in that way, then the other H bits
 *   likewise, except that the i-th pair in a byte of those lies at bit i·L % 8 + i·L / 8 · H. So
 *   one shift brings the high bits of several pairs to their low bits.
 * - Table codes are a word of signs if has_signs (as 1-bit codes; set means negative), then the
 *   codes in order of v as one stream of bits, from the low bits up, which continues into the tail.
 *
 * A table precedes the row panels. Its entries of 4 and 8 values are one and two words of 8-bit
 * codes, in the order above. An entry of 2 values is a word of those values, as f16. */
#ifndef ANYMUL_WEIGHTS_PACK_H
#define ANYMUL_WEIGHTS_PACK_H

#include "weights/formats/format.h"

enum { FRAGMENT_COLUMNS = 16, TILE_COLUMNS = 64, PANEL_ROWS = 16 };

/* The stride between row panels, in words: a multiple of 4, and of 32 (a cache line) from 2048 up.
 */
uint32_t anymul_count_panel_words(const struct layout *layout, uint32_t k);

/* The words that the table takes, padded to a multiple of 64; 0 without one. */
uint32_t anymul_count_table_words(const struct layout *layout);

void anymul_pack_table(const struct format *format, uint32_t *table);

/* Writes every word of a row panel. Each row is k values of GGUF blocks at any alignment, or NULL.
 */
void anymul_pack_row_panel(const struct format *format, const uint8_t *const rows[PANEL_ROWS],
                           uint32_t k, uint32_t *panel);

#endif
