/* Runs cases on a device, through the public API. */
#ifndef ANYMUL_CONFORMANCE_RUNNER_H
#define ANYMUL_CONFORMANCE_RUNNER_H

#include "conformance/fixture.h"

/* Starts as zeros but for the device, which nothing else may use meanwhile. Buffers and weights are
 * reused between cases. */
struct runner {
    anymul_device *device;
    anymul_buffer inputs, outputs, scratch, memory;
    anymul_weights *weights;
    const char *tensor_name; /* of the model's tensor that `weights` holds, if any */
};

/* Fails if the case does. It updates the maxima in `score`. */
anymul_status anymul_run_case(struct runner *runner, const struct check_case *test,
                              struct score *score, anymul_error *error);
void anymul_free_runner(struct runner *runner);

#endif
