/* Records dispatches into the library's own submissions, and ends a submission wherever it would
 * exceed the timeout of the driver's watchdog. The caller holds the device's queue lock. */
#ifndef ANYMUL_RUNTIME_SUBMISSION_H
#define ANYMUL_RUNTIME_SUBMISSION_H

#include "runtime/device.h"

/* Zero-initialized, except for `device`, `error` and optionally `seconds`. */
struct submission {
    anymul_device *device;
    anymul_error *error;
    double *seconds; /* accumulates the GPU's time, if given */

    void *commands; /* NULL until something is recorded, and again after a copy */
    uint64_t products;
    uint32_t dispatch_count;
};

anymul_status anymul_record_submission(struct submission *submission, const struct plan *plan,
                                       void *const *pipelines);

/* Submits what is recorded, and waits for it. */
anymul_status anymul_submit(struct submission *submission);

#endif
