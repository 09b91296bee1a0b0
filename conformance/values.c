/* Generates a fixture's values. Adjacent rows differ in magnitude, so that a kernel that uses
 * another row's exponent fails. */
#include "conformance/fixture.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Larger tensors are sampled in one call, which is much faster than row by row. */
enum { MAX_ROW_BY_ROW_BYTES = 1 << 24 };

struct generator {
    const struct check_case *test;
    uint64_t random;
};

/* Writes one row of an operand contiguously. */
typedef void row_generator(struct generator *generator, const struct operand_geometry *geometry,
                           uint64_t row, uint8_t *bytes);

/* ---- Weights -------------------------------------------------------------------------------- */

static double get_w_magnitude(const struct check_case *test) {
    return test->w_magnitude != 0 ? test->w_magnitude : 1;
}

/* Gives each Q4_K group a minimum equal to its scale, as weights that centre on zero have. */
static void center_q4_k_groups(uint8_t *block) {
    uint8_t *fields = block + 4;
    for (int i = 0; i < 4; i++) {
        fields[4 + i] = fields[i];
        fields[8 + i] = (uint8_t)((fields[8 + i] & 0xFU) * 0x11);
    }
}

/* A Q4_K block of one weight, whose f16 decoding errs by up to 1.1e-3 in even rows and by 1.7e-3
 * in odd rows. The latter is the worst of 12 million random blocks. */
static void write_repeated_q4_k_block(uint64_t row, uint8_t *block, size_t size) {
    static const struct repeated_block {
        double d, dmin;
        int scale, min, code;
    } blocks[] = {{0.018188, 0.094482, 15, 15, 10}, {0x1.9Bp3, 0x1.894p0, 10, 42, 0}};
    const struct repeated_block *fields = &blocks[row % COUNT_OF(blocks)];
    anymul_encode_float(ANYMUL_F16, fields->d, block);
    anymul_encode_float(ANYMUL_F16, fields->dmin, block + 2);
    memset(block + 4, fields->scale + fields->scale / 16 * 64, 4);
    memset(block + 8, fields->min + fields->min / 16 * 64, 4);
    memset(block + 12, fields->scale % 16 + fields->min % 16 * 16, 4);
    memset(block + 16, fields->code * 0x11, size - 16);
}

static void apply_block_pattern(enum value_pattern values, uint64_t row, uint8_t *block,
                                size_t size) {
    if (values == VALUES_CONSTANT || values == VALUES_REPEATED_X) {
        anymul_encode_float(ANYMUL_F16, values == VALUES_CONSTANT ? 1 : 0.25, block);
        memset(block + 2, (8 + 4) * 0x11, size - 2);
    } else if (values == VALUES_NAN_CODES) {
        for (size_t i = 2; i < size; i++) {
            block[i] |= 0x7EU;
        }
    } else if (values == VALUES_ONE_SIGNED) {
        center_q4_k_groups(block);
    } else if (values == VALUES_REPEATED_W) {
        write_repeated_q4_k_block(row, block, size);
    } else if (values == VALUES_MASKED_OUTLIER) {
        block[2] = (uint8_t)((block[2] & 0xF0U) | 8U);
    }
}

static void make_w_row(struct generator *generator, const struct operand_geometry *geometry,
                       uint64_t row, uint8_t *bytes) {
    const struct check_case *test = generator->test;
    const anymul_type_info type = anymul_type_describe(test->w.type);
    const double magnitude = ldexp(get_w_magnitude(test), (int)(row % 3) - 1);
    anymul_sample_blocks(test->w.type, magnitude, &generator->random, bytes, geometry->columns);
    for (size_t block = 0; block < geometry->columns / type.block_values; block++) {
        apply_block_pattern(test->values, row, bytes + block * type.block_bytes, type.block_bytes);
    }
}

/* ---- Activations ---------------------------------------------------------------------------- */

static double draw_x_magnitude(struct generator *generator) {
    const struct check_case *test = generator->test;
    if (test->values == VALUES_UNEVEN_ROWS) {
        return pow(10, 4.0 * draw_random_below(&generator->random, 5) - 8);
    }
    const double typical = test->x_magnitude != 0 ? test->x_magnitude : 1 / sqrt(test->k);
    return ldexp(typical, (int)draw_random_below(&generator->random, 5) - 2);
}

/* Each value that follows the outlier rounds an f32 running sum by almost half an ulp. */
static double get_repeated_x(uint64_t row, uint32_t column) {
    const double value = row % 2 ? 1.001 : 1.3047245;
    const double outlier_ratio = row % 2 ? 0x1p24 : 1e5;
    return column == 0 ? outlier_ratio * value : value;
}

/* The matrix tiers are limited by the range of f16. */
static double get_masked_outlier_ratio(const struct check_case *test) {
    return test->choice.kernel.tier >= ANYMUL_TIER_STAGED ? 1e7 : 1e12;
}

static double get_x_value(const struct check_case *test, uint64_t row, uint32_t column,
                          double noise) {
    static const double special_factors[] = {NAN, 1, INFINITY, 1, 1, -INFINITY, 1};
    switch (test->values) {
    case VALUES_CONSTANT: return 6;
    case VALUES_EARLY_OUTLIER: return column == 1 ? 1e5 * noise : noise;
    case VALUES_LATE_OUTLIER: return column == test->k - 2 ? 1e5 * noise : noise;
    case VALUES_STEP_UP: return copysign(column < test->k / 2 ? 1 : 2 << row % 16, noise);
    case VALUES_ONE_SIGNED: return fabs(noise);
    case VALUES_REPEATED_X: return get_repeated_x(row, column);
    case VALUES_REPEATED_W: return 1.0005162;
    case VALUES_MASKED_OUTLIER: return column == 0 ? get_masked_outlier_ratio(test) * noise : noise;
    case VALUES_NOT_FINITE:
        return column == row * 61 % test->k
                   ? noise * special_factors[row % COUNT_OF(special_factors)]
                   : noise;
    default: return noise;
    }
}

static void make_x_row(struct generator *generator, const struct operand_geometry *geometry,
                       uint64_t row, uint8_t *bytes) {
    const anymul_type type = geometry->layout.type;
    const size_t size = anymul_type_describe(type).block_bytes;
    const double amplitude = sqrt(3) * draw_x_magnitude(generator);
    for (uint32_t column = 0; column < geometry->columns; column++) {
        const double noise = amplitude * (2 * draw_random_fraction(&generator->random) - 1);
        anymul_encode_float(type, get_x_value(generator->test, row, column, noise),
                            bytes + column * size);
    }
}

/* ---- The other operands --------------------------------------------------------------------- */

static void make_unit_row(struct generator *generator, const struct operand_geometry *geometry,
                          uint64_t row, uint8_t *bytes) {
    (void)row;
    anymul_sample_blocks(geometry->layout.type, 1, &generator->random, bytes, geometry->columns);
}

static void make_y_row(struct generator *generator, const struct operand_geometry *geometry,
                       uint64_t row, uint8_t *bytes) {
    (void)row;
    const double magnitude = generator->test->y_magnitude != 0 ? generator->test->y_magnitude : 1;
    anymul_sample_blocks(geometry->layout.type, magnitude, &generator->random, bytes,
                         geometry->columns);
}

/* The first id is the last that exists, and about one in eight is out of range. */
static void make_id_row(struct generator *generator, const struct operand_geometry *geometry,
                        uint64_t row, uint8_t *bytes) {
    const struct check_case *test = generator->test;
    const uint32_t count = test->operation == ANYMUL_GET_ROWS ? test->m : test->matrices[0];
    const uint32_t invalid_ids[] = {count, UINT32_MAX, INT32_MAX, 1U << 31};
    for (uint32_t column = 0; column < geometry->columns; column++) {
        const uint32_t invalid_index =
            draw_random_below(&generator->random, 8 * COUNT_OF(invalid_ids));
        uint32_t id = invalid_index < COUNT_OF(invalid_ids)
                          ? invalid_ids[invalid_index]
                          : draw_random_below(&generator->random, count);
        if (row + column == 0 || test->values == VALUES_ONE_EXPERT) {
            id = count - 1;
        }
        memcpy(bytes + column * sizeof id, &id, sizeof id);
    }
}

/* ---- Filling -------------------------------------------------------------------------------- */

static anymul_status fill_operand(struct generator *generator,
                                  const struct operand_geometry *geometry, row_generator *make_row,
                                  uint8_t *bytes, anymul_error *error) {
    const anymul_type_info type = anymul_type_describe(geometry->layout.type);
    const size_t blocks = geometry->columns / type.block_values;
    uint8_t *row_bytes = malloc(max_u64(blocks, 1) * type.block_bytes);
    if (!row_bytes) {
        return OUT_OF_MEMORY(error);
    }
    const uint32_t *counts = geometry->counts;
    for (size_t row = 0; row < (size_t)counts[0] * counts[1] * counts[2]; row++) {
        const size_t matrix = row / counts[0];
        uint8_t *start = bytes + geometry->offset + row % counts[0] * geometry->strides[0] +
                         matrix % counts[1] * geometry->strides[1] +
                         matrix / counts[1] * geometry->strides[2];
        make_row(generator, geometry, row, row_bytes);
        for (size_t block = 0; block < blocks; block++) {
            memcpy(start + block * geometry->block_stride, row_bytes + block * type.block_bytes,
                   type.block_bytes);
        }
    }
    free(row_bytes);
    return ANYMUL_OK;
}

static anymul_status fill_weights(struct generator *generator, struct fixture *fixture,
                                  anymul_error *error) {
    const struct check_case *test = fixture->test;
    const struct operand_geometry *geometry = &fixture->geometries[BINDING_W];
    if (test->w_is_view) {
        return fill_operand(generator, geometry, make_w_row, fixture->bytes, error);
    }
    const anymul_type_info type = anymul_type_describe(test->w.type);
    const size_t size = (size_t)fixture->weights.tensor.size_bytes;
    for (size_t tensor = 0; fixture->sampled_weights && tensor <= test->gated; tensor++) {
        uint8_t *bytes = fixture->sampled_weights + tensor * size;
        if (size <= MAX_ROW_BY_ROW_BYTES) {
            TRY(fill_operand(generator, geometry, make_w_row, bytes, error));
        } else {
            anymul_sample_blocks(test->w.type, get_w_magnitude(test), &generator->random, bytes,
                                 size / type.block_bytes * type.block_values);
        }
    }
    return ANYMUL_OK;
}

anymul_status anymul_fill_fixture(struct fixture *fixture, anymul_error *error) {
    const struct check_case *test = fixture->test;
    const struct operand_geometry *geometries = fixture->geometries;
    struct generator generator = {test, test->seed << 32 | test->number};
    TRY(fill_weights(&generator, fixture, error));
    TRY(fill_operand(&generator, &geometries[BINDING_X], make_x_row, fixture->bytes, error));
    TRY(fill_operand(&generator, &geometries[BINDING_IDS], make_id_row, fixture->bytes, error));
    TRY(fill_operand(&generator, &geometries[BINDING_BIAS], make_unit_row, fixture->bytes, error));
    TRY(fill_operand(&generator, &geometries[BINDING_SCALES], make_unit_row, fixture->bytes,
                     error));
    if (test->combine != ANYMUL_COMBINE_STORE) {
        TRY(fill_operand(&generator, &geometries[BINDING_Y], make_y_row, fixture->bytes, error));
    }
    return ANYMUL_OK;
}
