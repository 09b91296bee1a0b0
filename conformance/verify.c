/* Verifies a device's results against the guarantees of docs/accuracy.md. */
#include "conformance/fixture.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/half.h"
#include "ops/matmul/reference.h"

#include <inttypes.h>
#include <stdlib.h>

#define F32_ROW_TOLERANCE 1e-5
#define F16_ROW_TOLERANCE 1e-3
#define F32_WORST_CASE_TOLERANCE 1e-4
#define F16_WORST_CASE_TOLERANCE 4e-3

enum {
    SAMPLED_PRODUCTS = 1 << 23, /* what a sampled case may cost the CPU, */
    SAMPLED_ROWS = 32,          /* unless that is fewer rows than this */
    AVERAGING_VALUES = 16,      /* rounding errors do not average out over fewer */
};

/* Sums of squares along a row of Y. */
struct row_sums {
    double error, value, spread, largest_spread;
};

struct verifier {
    const struct fixture *fixture;
    uint8_t *outputs;
    bool propagates_nan; /* WGSL may turn a NaN or an infinity into any value */
    double row_tolerance;
    struct row_sums *rows;
    struct score *score;

    uint64_t wrong_count;
    struct element first_wrong;
    double first_wrong_value;
};

anymul_status anymul_verify_plan(const struct check_case *test, const anymul_plan_info *plan,
                                 anymul_error *error) {
    const struct kernel *kernel = &test->choice.kernel;
    REQUIRE(error, !test->must_split || plan->dispatch_count > 1,
            "dispatch_count is %u, but the limits require a split", plan->dispatch_count);
    if (is_all_f32(test)) {
        REQUIRE(error, plan->tier < ANYMUL_TIER_STAGED,
                "F32 by F32 was planned on the matrix kernel %s", plan->kernel);
    }
    if (kernel->tier == ANYMUL_TIER_ANY ||
        (is_all_f32(test) && kernel->tier >= ANYMUL_TIER_STAGED)) {
        return ANYMUL_OK;
    }
    char name[KERNEL_NAME_BYTES];
    anymul_format_kernel_name(kernel, name);
    REQUIRE(error, plan->tier == kernel->tier && strcmp(plan->kernel, name) == 0,
            "the planned kernel is %s, expected %s", plan->kernel, name);
    return ANYMUL_OK;
}

/* ---- Elements ------------------------------------------------------------------------------- */

/* All roundings have one sign, so the worst-case bound applies and the statistical one does not.
 * All products have one sign too, so the bound is relative to the result. */
static bool has_correlated_errors(const struct check_case *test) {
    return test->values == VALUES_REPEATED_X || test->values == VALUES_REPEATED_W;
}

double anymul_round_as_stored(anymul_type type, double value) {
    return type == ANYMUL_F16    ? half_to_float(half_from_double(value))
           : type == ANYMUL_BF16 ? float_from_bits((uint32_t)float_to_bfloat16((float)value) << 16)
                                 : value;
}

double anymul_get_error_before_storing(anymul_type type, double stored, double exact) {
    if (type != ANYMUL_F16 && type != ANYMUL_BF16) {
        return fabs(stored - exact);
    }
    const int precision_bits = type == ANYMUL_F16 ? 11 : 8;
    const int max_exponent = type == ANYMUL_F16 ? 15 : 127;
    if (isinf(stored)) {
        const double overflow_threshold = ldexp(2 - ldexp(1, -precision_bits), max_exponent);
        return fmax(overflow_threshold - exact * copysign(1, stored), 0);
    }
    const int exponent = ilogb(fmax(fabs(stored), ldexp(1, 1 - max_exponent)));
    return fmax(fabs(stored - exact) - ldexp(1, exponent - precision_bits), 0);
}

static double get_element_bound(const struct verifier *verifier,
                                const struct bounded_value *exact) {
    const struct check_case *test = verifier->fixture->test;
    if (has_correlated_errors(test)) {
        return verifier->row_tolerance * fabs(exact->value);
    }
    return test->values == VALUES_CONSTANT ? 0 : exact->bound;
}

static bool verify_value(struct verifier *verifier, const struct element *element, double stored) {
    const anymul_type type = verifier->fixture->test->y.type;
    const struct bounded_value *exact = &element->estimate;
    if (element->skipped) {
        return isfinite(stored);
    }
    if (!isfinite(exact->value)) {
        return !verifier->propagates_nan || !isfinite(stored);
    }
    const double error = anymul_get_error_before_storing(type, stored, exact->value);
    struct row_sums *row = &verifier->rows[element->token_row];
    row->error += error * error;
    row->value += exact->value * exact->value;
    row->spread += exact->spread * exact->spread;
    row->largest_spread = fmax(row->largest_spread, exact->spread * exact->spread);
    const double bound = get_element_bound(verifier, exact);
    if (bound > 0) {
        verifier->score->bound_fraction = fmax(verifier->score->bound_fraction, error / bound);
    }
    return stored >= anymul_round_as_stored(type, exact->value - bound) &&
           stored <= anymul_round_as_stored(type, exact->value + bound);
}

/* Also restores the element's initial value, so that only out-of-bounds writes remain. */
static void verify_element(void *context, const struct element *element) {
    struct verifier *verifier = context;
    const struct fixture *fixture = verifier->fixture;
    const anymul_type type = fixture->test->y.type;
    uint8_t *address = verifier->outputs + (element->offset_bytes - fixture->input_bytes);
    const double stored = anymul_load_float(type, address);
    memcpy(address, fixture->bytes + element->offset_bytes, type == ANYMUL_F16 ? 2 : 4);
    if (!verify_value(verifier, element, stored) && verifier->wrong_count++ == 0) {
        verifier->first_wrong = *element;
        verifier->first_wrong_value = stored;
    }
}

static size_t count_output_rows(const struct fixture *fixture) {
    const uint32_t *counts = fixture->geometries[BINDING_Y].counts;
    return (size_t)counts[0] * counts[1] * counts[2];
}

/* Odd, so that the samples fall on every row of a row panel. */
static uint32_t get_row_step(const struct fixture *fixture) {
    const struct check_case *test = fixture->test;
    const uint64_t products_per_row = max_u64(count_output_rows(fixture) * test->k, 1);
    const uint64_t rows = max_u64(SAMPLED_PRODUCTS / products_per_row, SAMPLED_ROWS);
    return test->sampled ? (uint32_t)(test->m / rows) | 1U : 1;
}

static anymul_status verify_elements(struct verifier *verifier, bool rounds_to_f16,
                                     anymul_error *error) {
    const struct fixture *fixture = verifier->fixture;
    const anymul_buffer bytes = anymul_host_buffer(fixture->bytes, count_fixture_bytes(fixture));
    anymul_problem problem = anymul_get_fixture_problem(fixture, 0, NULL, bytes, bytes);
    if (!fixture->test->w_is_view) {
        const anymul_tensor *tensor = &fixture->weights.tensor;
        problem.w.buffer = anymul_host_buffer(tensor->data, (size_t)tensor->size_bytes);
    }
    /* A view is never gated, so the default stride of its bias would be half of this. */
    if (fixture->test->bias) {
        problem.ending.bias.stride_bytes = fixture->geometries[BINDING_BIAS].strides[0];
    }
    const struct reference reference = {fixture->weights.gate_data, rounds_to_f16,
                                        get_row_step(fixture), verify_element, verifier};
    TRY(anymul_visit_reference(&problem, &reference, error));

    const struct element *first = &verifier->first_wrong;
    REQUIRE(error, verifier->wrong_count == 0,
            "%" PRIu64 " of %" PRIu64 " elements are wrong; row %" PRIu64
            ", column %u of Y is %.9g, not %.9g ± %.2g",
            verifier->wrong_count,
            (uint64_t)count_output_rows(fixture) * fixture->geometries[BINDING_Y].columns,
            first->token_row, first->column, verifier->first_wrong_value, first->estimate.value,
            first->estimate.bound);
    return ANYMUL_OK;
}

/* ---- Rows and guards ------------------------------------------------------------------------ */

/* A row that is smaller than its terms suggest has cancelled, and is measured against them. */
static double compute_row_error(const struct row_sums *row) {
    const double size = fmax(fmax(row->value, row->spread), AVERAGING_VALUES * row->largest_spread);
    return size > 0 ? sqrt(row->error / size) : 0;
}

static anymul_status verify_rows(const struct verifier *verifier, anymul_error *error) {
    for (uint64_t row = 0; row < count_output_rows(verifier->fixture); row++) {
        const double relative = compute_row_error(&verifier->rows[row]);
        verifier->score->row_error = fmax(verifier->score->row_error, relative);
        REQUIRE(error, relative <= verifier->row_tolerance,
                "row %" PRIu64 " of Y has a relative error of %.3g, which is over %g", row,
                relative, verifier->row_tolerance);
    }
    return ANYMUL_OK;
}

/* Fails with the offset at which two copies of Y and its guards first differ. */
static anymul_status require_equal(const struct fixture *fixture, const uint8_t *a,
                                   const uint8_t *b, const char *message, anymul_error *error) {
    const int64_t start = (int64_t)(fixture->geometries[BINDING_Y].offset - fixture->input_bytes);
    for (size_t i = 0; i < fixture->y_bytes; i++) {
        REQUIRE(error, a[i] == b[i], "%s, at byte %" PRId64 " from the start of Y", message,
                (int64_t)i - start);
    }
    return ANYMUL_OK;
}

static bool may_pass_through_f16(const struct check_case *test,
                                 const struct capabilities *capabilities) {
    const anymul_tier forced = test->choice.kernel.tier;
    const anymul_tier tier = forced == ANYMUL_TIER_ANY ? capabilities->best_tier : forced;
    return tier >= ANYMUL_TIER_STAGED && !is_all_f32(test);
}

static double get_row_tolerance(const struct check_case *test, bool rounds_to_f16) {
    if (has_correlated_errors(test)) {
        return rounds_to_f16 ? F16_WORST_CASE_TOLERANCE : F32_WORST_CASE_TOLERANCE;
    }
    return rounds_to_f16 ? F16_ROW_TOLERANCE : F32_ROW_TOLERANCE;
}

static anymul_status verify_run(struct verifier *verifier, bool rounds_to_f16,
                                anymul_error *error) {
    const struct fixture *fixture = verifier->fixture;
    verifier->row_tolerance = get_row_tolerance(fixture->test, rounds_to_f16);
    TRY(verify_elements(verifier, rounds_to_f16, error));
    TRY(require_equal(fixture, verifier->outputs, fixture->bytes + fixture->input_bytes,
                      "a guard was overwritten", error));
    return verify_rows(verifier, error);
}

anymul_status anymul_verify_outputs(const struct fixture *fixture,
                                    const struct capabilities *capabilities, uint8_t *outputs,
                                    struct score *score, anymul_error *error) {
    /* Compared first, since verification overwrites; reported last, as the less informative error.
     */
    const anymul_status repeated =
        require_equal(fixture, outputs, outputs + fixture->y_bytes, "two runs differ", error);
    struct verifier verifier = {
        .fixture = fixture,
        .outputs = outputs,
        .propagates_nan = capabilities->backend == ANYMUL_BACKEND_VULKAN,
        .rows = calloc(count_output_rows(fixture), sizeof *verifier.rows),
        .score = score,
    };
    if (!verifier.rows) {
        return OUT_OF_MEMORY(error);
    }
    const anymul_status status =
        verify_run(&verifier, may_pass_through_f16(fixture->test, capabilities), error);
    free(verifier.rows);
    return status == ANYMUL_OK ? repeated : status;
}
