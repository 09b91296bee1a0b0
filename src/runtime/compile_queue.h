/* Collects the variants that a device has not compiled, and compiles them in parallel. */
#ifndef ANYMUL_RUNTIME_COMPILE_QUEUE_H
#define ANYMUL_RUNTIME_COMPILE_QUEUE_H

#include "runtime/device.h"

/* Zero-initialized, except for `device` and `error`. */
struct compile_queue {
    anymul_device *device;
    anymul_error *error;
    struct variant *variants; /* distinct */
    uint32_t count, capacity;
};

anymul_status anymul_enqueue_variants(struct compile_queue *queue, const struct plan *plan);

/* Compiles the variants unless `status` is a failure, and frees them. Returns the first failure. */
anymul_status anymul_finish_compile_queue(struct compile_queue *queue, anymul_status status);

#endif
