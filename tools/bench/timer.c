/* Times chains of dependent operations, which a callback runs. */
#include "tools/bench/timer.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/timer.h"

#include <math.h>
#include <stdlib.h>

#define MAX_IDLE_SECONDS 0.05 /* after which a GPU may have lowered its clocks */
#define WARM_UP_SECONDS 0.3
#define TIMEOUT_SECONDS 1.0 /* slow cases get fewer timed runs */

enum { ROTATION_BYTES = 300 * 1000 * 1000, MAX_COPIES = 4096, SOFTWARE_COPIES = 2 };

uint32_t count_rotation_copies(const struct timer *timer, uint64_t size_bytes) {
    return (uint32_t)min_u64(divide_up(ROTATION_BYTES, size_bytes),
                             timer->is_software ? SOFTWARE_COPIES : MAX_COPIES);
}

static int compare_doubles(const void *a, const void *b) {
    const double difference = *(const double *)a - *(const double *)b;
    return (difference > 0) - (difference < 0);
}

double compute_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

struct chain {
    struct timer *timer;
    chain_runner *run;
    void *context;
    uint32_t length;
    double seconds; /* of its last run */
    anymul_error *error;
};

static anymul_status run_chain(struct chain *chain) {
    TRY(chain->run(chain->context, chain->length, &chain->seconds, chain->error));
    const double now = anymul_get_time_seconds();
    if (now - chain->seconds - chain->timer->last_busy_seconds > MAX_IDLE_SECONDS) {
        chain->timer->is_warm = false;
    }
    chain->timer->last_busy_seconds = now;
    return ANYMUL_OK;
}

/* Overshoots by 10%, since submission overhead dominates a short chain's time. */
static anymul_status calibrate_length(struct chain *chain) {
    const double min_seconds = chain->timer->chain_seconds;
    TRY(run_chain(chain));
    while (chain->seconds < min_seconds && chain->length < MAX_CHAIN_LENGTH) {
        const double estimated_length = ceil(1.1 * chain->length * min_seconds / chain->seconds);
        chain->length = (uint32_t)fmin(estimated_length, MAX_CHAIN_LENGTH);
        TRY(run_chain(chain));
    }
    return ANYMUL_OK;
}

/* The length is recalibrated throughout, since the device's clocks rise under load. */
static anymul_status warm_up(struct chain *chain) {
    struct timer *timer = chain->timer;
    TRY(calibrate_length(chain));
    if (!timer->is_warm && !timer->is_software) {
        const double end = timer->last_busy_seconds + WARM_UP_SECONDS;
        while (timer->last_busy_seconds < end) {
            TRY(calibrate_length(chain));
        }
        timer->is_warm = true;
    }
    return ANYMUL_OK;
}

anymul_status time_chains(struct timer *timer, chain_runner *run, void *context, double *seconds,
                          anymul_error *error) {
    struct chain chain = {timer, run, context, .length = 1, .error = error};
    TRY(run_chain(&chain)); /* the first run may compile */
    TRY(warm_up(&chain));
    const double end = timer->last_busy_seconds + TIMEOUT_SECONDS;
    double times[TIMED_RUN_COUNT];
    size_t count = 0;
    do {
        TRY(run_chain(&chain));
        times[count++] = chain.seconds / chain.length;
    } while (count < TIMED_RUN_COUNT && timer->last_busy_seconds < end);
    *seconds = compute_median(times, count);
    return ANYMUL_OK;
}
