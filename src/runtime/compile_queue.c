#include "runtime/compile_queue.h"

#include "core/array.h"
#include "core/mutex.h"
#include "core/threads.h"

#include <string.h>

/* What the threads share, under the lock of the device's pipelines. */
struct compilation {
    struct compile_queue *queue;
    anymul_status status;
};

static bool is_enqueued(const struct compile_queue *queue, const struct variant *variant) {
    for (uint32_t i = queue->count; i-- > 0;) {
        if (memcmp(&queue->variants[i], variant, sizeof *variant) == 0) {
            return true;
        }
    }
    return false;
}

anymul_status anymul_enqueue_variants(struct compile_queue *queue, const struct plan *plan) {
    for (uint32_t i = 0; i < plan->count; i++) {
        const struct variant *variant = &plan->dispatches[i].variant;
        if (!is_enqueued(queue, variant) && !anymul_look_up_pipeline(queue->device, variant)) {
            TRY(RESERVE(queue->variants, queue->capacity, queue->count + 1, queue->error));
            queue->variants[queue->count++] = *variant;
        }
    }
    return ANYMUL_OK;
}

static void compile_variants(void *argument) {
    struct compilation *compilation = argument;
    struct compile_queue *queue = compilation->queue;
    struct mutex *lock = queue->device->pipelines.lock;
    anymul_mutex_lock(lock);
    while (queue->count > 0 && compilation->status == ANYMUL_OK) {
        const struct variant *variant = &queue->variants[--queue->count];
        anymul_mutex_unlock(lock);
        anymul_error error;
        const anymul_status status =
            anymul_find_pipeline(queue->device, variant, &(void *){NULL}, &error);
        anymul_mutex_lock(lock);
        if (status != ANYMUL_OK && compilation->status == ANYMUL_OK) {
            compilation->status = FAIL(queue->error, status, "%s", error.message);
        }
    }
    anymul_mutex_unlock(lock);
}

anymul_status anymul_finish_compile_queue(struct compile_queue *queue, anymul_status status) {
    struct compilation compilation = {queue, status};
    if (status == ANYMUL_OK) {
        anymul_run_on_threads(compile_variants, &compilation, queue->count);
    }
    free(queue->variants);
    return compilation.status;
}
