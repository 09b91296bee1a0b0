/* The layout of a row panel, and the packer, which works on one superblock of two rows at a time.
 */
#include "weights/pack.h"

#include "core/arithmetic.h"
#include "core/half.h"
#include "weights/exponent.h"
#include "weights/formats/bits.h"
#include "weights/fragments.h"

enum {
    PANEL_ROW_PAIRS = PANEL_ROWS / 2,
    FRAGMENTS_PER_ROW_PAIR = TILE_COLUMNS / FRAGMENT_COLUMNS,
    TILE_FRAGMENTS = PANEL_ROW_PAIRS * FRAGMENTS_PER_ROW_PAIR,
};

/* A plane is a sequence of steps, each a tile or one longer span. In a plane of fields, a step has
 * a cell of whole bytes for each pair of rows. */
struct plane {
    uint32_t offset_bytes, steps, superblock_steps;
    uint32_t field_bits, cell_fields, cell_bytes;
};

struct geometry {
    uint32_t fragment_words, group_bits;
    struct plane codes, tails, groups, blocks;
    uint32_t exponents_offset_bytes;
};

/* Allocates a plane at `end_bytes`, and advances `end_bytes` past it. */
static struct plane append_plane(uint32_t *end_bytes, uint32_t k, uint32_t span,
                                 uint32_t field_bits) {
    if (span == 0 || field_bits == 0) {
        return (struct plane){0};
    }
    const uint32_t step_columns = (uint32_t)max_u64(span, TILE_COLUMNS);
    const struct plane plane = {
        .offset_bytes = *end_bytes,
        .steps = (uint32_t)divide_up(k, step_columns),
        .superblock_steps = SUPERBLOCK_VALUES / step_columns,
        .field_bits = field_bits,
        .cell_fields = step_columns / span,
        .cell_bytes = step_columns / span * field_bits / 8,
    };
    *end_bytes += plane.steps * PANEL_ROW_PAIRS * plane.cell_bytes;
    return plane;
}

static struct geometry compute_geometry(const struct layout *layout, uint32_t k) {
    const uint32_t fragment_bits =
        32 / layout->code_values * layout->code_bits + 32 * layout->has_signs;
    const uint32_t field_scales = layout->has_min ? 4 : 2;
    struct geometry geometry = {
        .fragment_words = fragment_bits / 32,
        .group_bits = layout->group_kind == GROUP_U4 || layout->group_kind == GROUP_ODD4 ? 4 : 8,
    };
    uint32_t end = 0;
    geometry.codes = append_plane(&end, k, FRAGMENT_COLUMNS, 32 * geometry.fragment_words);
    geometry.tails = append_plane(&end, k, FRAGMENT_COLUMNS, fragment_bits % 32);
    geometry.groups = append_plane(&end, k, layout->group_span, field_scales * geometry.group_bits);
    geometry.blocks = append_plane(&end, k, layout->block_span, field_scales * 16);
    geometry.exponents_offset_bytes = end;
    return geometry;
}

uint32_t anymul_count_panel_words(const struct layout *layout, uint32_t k) {
    const uint32_t words = (compute_geometry(layout, k).exponents_offset_bytes + PANEL_ROWS) / 4;
    return (uint32_t)round_up(words, words < 2048 ? 4 : 32);
}

static uint32_t count_entry_words(const struct layout *layout) {
    return layout->code_values == 8 ? 2 : 1;
}

uint32_t anymul_count_table_words(const struct layout *layout) {
    if (layout->code_kind != CODE_TABLE) {
        return 0;
    }
    return (uint32_t)round_up(count_entry_words(layout) << layout->code_bits, 64);
}

static void pack_entry(const struct format *format, uint32_t code, uint32_t *entry) {
    const struct layout *layout = &format->layout;
    if (layout->code_values == 2) {
        *entry = half_from_double(get_codebook_value(format->codebook, code, 0)) |
                 (uint32_t)half_from_double(get_codebook_value(format->codebook, code, 1)) << 16;
        return;
    }
    uint8_t bytes[8] = {0};
    for (uint32_t i = 0; i < layout->code_values; i++) {
        bytes[i] =
            (uint8_t)(get_codebook_value(format->codebook, code, i) + (int)layout->code_zero);
    }
    for (size_t w = 0; w < count_entry_words(layout); w++) {
        entry[w] = swap_middle_bytes(load_u32(bytes + 4 * w));
    }
}

void anymul_pack_table(const struct format *format, uint32_t *table) {
    const struct layout *layout = &format->layout;
    if (layout->code_kind != CODE_TABLE) {
        return;
    }
    memset(table, 0, anymul_count_table_words(layout) * sizeof *table);
    for (uint32_t code = 0; code < 1U << layout->code_bits; code++) {
        pack_entry(format, code, table);
        table += count_entry_words(layout);
    }
}

/* A superblock of a row pair, and its destination panel. */
struct position {
    uint8_t *panel;
    size_t pair, superblock;
};

static inline size_t count_steps(struct plane plane, struct position position) {
    return min_u64(plane.superblock_steps,
                   plane.steps - position.superblock * plane.superblock_steps);
}

static inline uint8_t *get_step_address(struct plane plane, struct position position, size_t step) {
    const size_t index = position.superblock * plane.superblock_steps + step;
    return position.panel + plane.offset_bytes + index * PANEL_ROW_PAIRS * plane.cell_bytes;
}

static inline uint8_t *get_cell_address(struct plane plane, struct position position, size_t step) {
    return get_step_address(plane, position, step) + position.pair * plane.cell_bytes;
}

static inline void store_codes(struct plane plane, struct position position,
                               fragment_word *restrict words) {
    const size_t fragment_words = plane.field_bits / 32,
                 slot = FRAGMENTS_PER_ROW_PAIR * position.pair;
    for (size_t step = 0; step < count_steps(plane, position); step++) {
        uint32_t *restrict tile = (uint32_t *)get_step_address(plane, position, step);
        const size_t fragment = FRAGMENTS_PER_ROW_PAIR * step;
        size_t w = 0;
        for (; w + 4 <= fragment_words; w += 4) {
            for (size_t quarter = 0; quarter < FRAGMENTS_PER_ROW_PAIR; quarter++) {
                for (size_t i = 0; i < 4; i++) {
                    tile[w * TILE_FRAGMENTS + (slot + quarter) * 4 + i] =
                        words[w + i][fragment + quarter];
                }
            }
        }
        for (; w < fragment_words; w++) {
            memcpy(&tile[w * TILE_FRAGMENTS + slot], &words[w][fragment],
                   FRAGMENTS_PER_ROW_PAIR * sizeof *tile);
        }
    }
}

/* For tails and groups, whose cells have 2 or 4 fields in 2, 4 or 8 bytes. */
static inline void store_fields(struct plane plane, struct position position,
                                const uint32_t *fields) {
    for (size_t step = 0; step < count_steps(plane, position);
         step++, fields += plane.cell_fields) {
        uint64_t bits = fields[0] | (uint64_t)fields[1] << plane.field_bits;
        if (plane.cell_fields == 4) {
            bits |= (fields[2] | (uint64_t)fields[3] << plane.field_bits) << (2 * plane.field_bits);
        }
        uint8_t *cell = get_cell_address(plane, position, step);
        switch (plane.cell_bytes) {
        case 2: store_u16(cell, (uint16_t)bits); break;
        case 4: store_u32(cell, (uint32_t)bits); break;
        default: store_u64(cell, bits);
        }
    }
}

static inline void store_groups(struct plane plane, struct position position, uint32_t bits,
                                const struct superblock rows[2]) {
    uint32_t fields[SUPERBLOCK_GROUPS];
    for (size_t g = 0; g < SUPERBLOCK_GROUPS; g++) {
        const uint16_t scales =
            (uint16_t)(rows[0].group_scales[g] | rows[1].group_scales[g] << bits);
        const uint16_t mins = (uint16_t)(rows[0].group_mins[g] | rows[1].group_mins[g] << bits);
        fields[g] = scales | (uint32_t)mins << (2 * bits);
    }
    store_fields(plane, position, fields);
}

static inline void store_blocks(struct plane plane, struct position position,
                                const struct superblock rows[2]) {
    for (size_t step = 0, b = 0; step < count_steps(plane, position); step++) {
        uint8_t *field = get_cell_address(plane, position, step);
        for (size_t i = 0; i < plane.cell_fields; i++, b++, field += plane.field_bits / 8) {
            store_u32(field, rows[0].block_scales[b] | (uint32_t)rows[1].block_scales[b] << 16);
            if (plane.field_bits == 64) {
                store_u32(field + 4, rows[0].block_mins[b] | (uint32_t)rows[1].block_mins[b] << 16);
            }
        }
    }
}

static void store_superblocks(const struct layout *layout, const struct geometry *geometry,
                              struct position position, const struct superblock rows[2]) {
    fragment_word words[MAX_FRAGMENT_WORDS];
    anymul_encode_fragments(layout, rows, words);
    store_codes(geometry->codes, position, words);
    if (geometry->tails.steps) {
        store_fields(geometry->tails, position, words[geometry->fragment_words]);
    }
    if (geometry->groups.steps) {
        store_groups(geometry->groups, position, geometry->group_bits, rows);
    }
    store_blocks(geometry->blocks, position, rows);
}

/* Two rows at a time, since memory is read faster in few streams than in sixteen. */
static void pack_row_pair(const struct format *format, const struct geometry *geometry,
                          const uint8_t *const rows[2], uint32_t k, struct position position) {
    const size_t superblock_bytes = count_format_bytes(format, SUPERBLOCK_VALUES);
    struct superblock superblocks[2] = {0};
    int32_t absmaxes[2] = {0};
    for (uint32_t column = 0; column < k; column += SUPERBLOCK_VALUES, position.superblock++) {
        for (size_t row = 0; row < 2; row++) {
            const uint8_t *blocks =
                rows[row] ? rows[row] + position.superblock * superblock_bytes : NULL;
            anymul_read_superblock(format, blocks, blocks ? k - column : 0, &superblocks[row]);
        }
        store_superblocks(&format->layout, geometry, position, superblocks);
        for (size_t row = 0; row < 2; row++) {
            const int32_t absmax = anymul_estimate_absmax(&format->layout, &superblocks[row]);
            absmaxes[row] = absmax > absmaxes[row] ? absmax : absmaxes[row];
        }
    }
    uint8_t *exponents = position.panel + geometry->exponents_offset_bytes + 2 * position.pair;
    for (size_t row = 0; row < 2; row++) {
        exponents[row] = (uint8_t)(anymul_compute_row_exponent(format, absmaxes[row]) + 127);
    }
}

void anymul_pack_row_panel(const struct format *format, const uint8_t *const rows[PANEL_ROWS],
                           uint32_t k, uint32_t *panel) {
    const struct geometry geometry = compute_geometry(&format->layout, k);
    for (size_t pair = 0; pair < PANEL_ROW_PAIRS; pair++) {
        pack_row_pair(format, &geometry, rows + 2 * pair, k,
                      (struct position){(uint8_t *)panel, pair, 0});
    }
    const uint32_t used_words = (geometry.exponents_offset_bytes + PANEL_ROWS) / 4;
    memset(panel + used_words, 0,
           (anymul_count_panel_words(&format->layout, k) - used_words) * sizeof *panel);
}
