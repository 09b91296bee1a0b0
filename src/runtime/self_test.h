/* The self-test of the matrix tiers, as steps that any queue can run: initialize the data, record
 * the step, execute it, and verify the data. A tier is enabled only once its steps have passed. */
#ifndef ANYMUL_RUNTIME_SELF_TEST_H
#define ANYMUL_RUNTIME_SELF_TEST_H

#include "ops/matmul/element_order.h"
#include "runtime/device.h"

enum { MAX_LANES = 128, SELF_TEST_M = 40, SELF_TEST_N = 19, SELF_TEST_K = 128 };

struct self_test_data {
    uint32_t report[3 * MAX_LANES * PROBE_RECORD_WORDS]; /* the probe's; bound at offset 0 */
    float y[SELF_TEST_N * SELF_TEST_M];
    float x[SELF_TEST_N * SELF_TEST_K];
    uint16_t w[SELF_TEST_M * SELF_TEST_K];
};

void anymul_initialize_self_test(struct self_test_data *data);

/* Records device->self_test_step through the device's own recorder. `inputs` and `outputs` each
 * hold initialized data, and may be the same buffer. If the driver rejects the step's shaders,
 * nothing is recorded and the step becomes SELF_TEST_DONE. */
anymul_status anymul_record_self_test(anymul_device *device, void *commands, anymul_buffer inputs,
                                      anymul_buffer outputs, anymul_error *error);

/* Advances device->self_test_step, given the contents of `outputs` after execution. */
void anymul_verify_self_test(anymul_device *device, const struct self_test_data *data);

#endif
