/* Holds a node's outputs to its reference's bounds, and all other bytes to what they were. */
#include "conformance/nodes/node_case.h"

#include "core/error.h"
#include "ops/host_floats.h"

#include <inttypes.h>

struct verifier {
    uint8_t *results;
    bool propagates_nan; /* WGSL may turn a NaN or an infinity into any value */
    struct score *score;
    double squared_error, squared_value;

    uint64_t element_count, wrong_count;
    anymul_error first_failure;
};

static bool verify_value(struct verifier *verifier, anymul_type type, double stored,
                         struct bounded_value expected) {
    const double rounded = (float)anymul_round_as_stored(type, expected.value);
    if (isnan(rounded) || (isinf(rounded) && expected.bound != 0)) {
        /* Overflow may round to the largest finite value. */
        const double largest = type == ANYMUL_F16 ? 65504 : 0x1p127;
        const bool has_known_sign = isinf(rounded) && isfinite(expected.bound);
        return !verifier->propagates_nan ||
               (has_known_sign ? stored * copysign(1, rounded) >= largest
                               : !(fabs(stored) < largest));
    }
    /* A value that f32 may flush to zero is checked, but left out of the statistics. */
    if (isnormal((float)expected.value)) {
        const double error = anymul_get_error_before_storing(type, stored, expected.value);
        verifier->squared_error += error * error;
        verifier->squared_value += expected.value * expected.value;
        if (expected.bound > 0) {
            verifier->score->bound_fraction =
                fmax(verifier->score->bound_fraction, error / expected.bound);
        }
    }
    return stored >= anymul_round_as_stored(type, expected.value - expected.bound) &&
           stored <= anymul_round_as_stored(type, expected.value + expected.bound);
}

/* Also restores what the element held before the run, so that only stray writes remain. */
static void verify_element(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                           anymul_type type, struct bounded_value expected) {
    struct verifier *verifier = context;
    uint8_t *element = verifier->results + offset_bytes;
    const double stored = anymul_load_float(type, element);
    memcpy(element, (const uint8_t *)buffer.host + offset_bytes,
           anymul_type_describe(type).block_bytes);
    if (!verify_value(verifier, type, stored, expected) && verifier->wrong_count++ == 0) {
        anymul_set_error(&verifier->first_failure, ANYMUL_ERROR_ARGUMENT,
                         "element %" PRIu64 " is %.9g, not %.9g ± %.2g", verifier->element_count,
                         stored, expected.value, expected.bound);
    }
    verifier->element_count++;
}

anymul_status anymul_verify_node_outputs(const struct node_fixture *fixture,
                                         const struct capabilities *capabilities, uint8_t *results,
                                         struct score *score, anymul_error *error) {
    struct verifier verifier = {.results = results,
                                .propagates_nan = capabilities->backend == ANYMUL_BACKEND_VULKAN,
                                .score = score};
    const struct reference_sink sink = {verify_element, &verifier};
    TRY(anymul_get_operation(fixture->node.op)->reference(&fixture->node, &sink, error));
    REQUIRE(error, verifier.wrong_count == 0, "%" PRIu64 " of %" PRIu64 " elements are wrong; %s",
            verifier.wrong_count, verifier.element_count, verifier.first_failure.message);
    for (size_t i = 0; i < fixture->size_bytes; i++) {
        REQUIRE(error, results[i] == fixture->bytes[i],
                "byte %zu, which is no output, was overwritten", i);
    }
    if (verifier.squared_value > 0) {
        score->row_error =
            fmax(score->row_error, sqrt(verifier.squared_error / verifier.squared_value));
    }
    return ANYMUL_OK;
}
