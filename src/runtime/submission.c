#include "runtime/submission.h"

#include "core/error.h"

anymul_status anymul_submit(struct submission *submission) {
    const anymul_device *device = submission->device;
    double seconds = 0;
    const anymul_status status = device->backend->finish(
        device->context, submission->seconds ? &seconds : NULL, submission->error);
    if (submission->seconds) {
        *submission->seconds += seconds;
    }
    submission->commands = NULL;
    submission->products = 0;
    submission->dispatch_count = 0;
    return status;
}

/* One dispatch at a time, so that a submission can end between any two. */
anymul_status anymul_record_submission(struct submission *submission, const struct plan *plan,
                                       void *const *pipelines) {
    const anymul_device *device = submission->device;
    for (uint32_t i = 0; i < plan->count; i++) {
        const struct dispatch *dispatch = &plan->dispatches[i];
        if (submission->products + dispatch->products > device->planner.capabilities.max_products) {
            TRY(anymul_submit(submission));
        }
        if (!submission->commands) {
            TRY(device->backend->commands(device->context, &submission->commands,
                                          submission->error));
        }
        TRY(device->backend->record(device->recorder->pool, submission->commands, dispatch,
                                    &pipelines[i], 1, submission->error));
        submission->products += dispatch->products;
        submission->dispatch_count++;
    }
    return ANYMUL_OK;
}
