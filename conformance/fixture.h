/* A case's data on the host, and the verification of a device's results. Neither calls a GPU. */
#ifndef ANYMUL_CONFORMANCE_FIXTURE_H
#define ANYMUL_CONFORMANCE_FIXTURE_H

#include "conformance/cases.h"

/* The problem runs twice, each time into a Y of its own, to show that results repeat. */
enum { RUN_COUNT = 2 };

/* An operand's offset and strides, in bytes. One that the case lacks has no rows. */
struct operand_geometry {
    struct operand_layout layout;
    uint32_t columns;
    uint32_t counts[3]; /* rows, then the two batches */
    size_t offset, block_stride, strides[3];
};

/* Every byte that is no element of an operand is a guard, and reads as NaN in any type. So does Y
 * before the run, unless the epilogue reads it. */
struct fixture {
    const struct check_case *test;

    uint8_t *bytes; /* the inputs, then a Y with its guards for each run */
    size_t input_bytes, y_bytes;
    /* In `bytes`, or for packed weights in their source. */
    struct operand_geometry geometries[OPERAND_COUNT];

    anymul_weights_desc weights; /* unless W is a view */
    uint8_t *sampled_weights;
};

/* The fixture keeps the case. Free it even after a failure. */
anymul_status anymul_build_fixture(const struct check_case *test, struct fixture *fixture,
                                   anymul_error *error);
void anymul_free_fixture(struct fixture *fixture);

/* The offsets in a fixture, for planning a case without its data. It needs no freeing. */
struct fixture anymul_lay_out_fixture(const struct check_case *test);

static inline size_t count_output_bytes(const struct fixture *fixture) {
    return RUN_COUNT * fixture->y_bytes;
}

static inline size_t count_fixture_bytes(const struct fixture *fixture) {
    return fixture->input_bytes + count_output_bytes(fixture);
}

/* The problem of one run, on buffers that hold the fixture's bytes at their own offsets. */
anymul_problem anymul_get_fixture_problem(const struct fixture *fixture, uint32_t run,
                                          const anymul_weights *weights, anymul_buffer inputs,
                                          anymul_buffer outputs);

void anymul_write_guards(uint8_t *bytes, size_t size);

/* Fills in the values of a fixture that is laid out, and whose bytes are all guards. */
anymul_status anymul_fill_fixture(struct fixture *fixture, anymul_error *error);

/* The maximum errors of a case or of many. */
struct score {
    double row_error;      /* relative L2 */
    double bound_fraction; /* of an element's bound that its error takes */
};

double anymul_round_as_stored(anymul_type type, double value);

/* The minimum error that the f32 result can have had, before it was stored. */
double anymul_get_error_before_storing(anymul_type type, double stored, double exact);

/* Fails unless the plan is the one that the case requests. */
anymul_status anymul_verify_plan(const struct check_case *test, const anymul_plan_info *plan,
                                 anymul_error *error);

/* Fails unless `outputs` are correct: count_output_bytes() from input_bytes on, after
 * all runs on a device with these capabilities. It overwrites them. */
anymul_status anymul_verify_outputs(const struct fixture *fixture,
                                    const struct capabilities *capabilities, uint8_t *outputs,
                                    struct score *score, anymul_error *error);

#endif
