/* The timing method of docs/benchmark.md, which anymul and its peers share. */
#ifndef ANYMUL_TOOLS_BENCH_TIMER_H
#define ANYMUL_TOOLS_BENCH_TIMER_H

#include <anymul/anymul.h>

enum { MAX_CHAIN_LENGTH = 1024, TIMED_RUN_COUNT = 5 };

/* Runs `length` iterations, each dependent on the previous one, and reports their total time. */
typedef anymul_status chain_runner(void *context, uint32_t length, double *seconds,
                                   anymul_error *error);

/* One for each device. The caller sets `chain_seconds` and `is_software`. */
struct timer {
    double chain_seconds; /* the minimum, which amortizes the submission overhead */
    bool is_software;
    bool is_warm;
    double last_busy_seconds;
};

/* The number of copies of `size_bytes` to rotate through, so that none stays cached. */
uint32_t count_rotation_copies(const struct timer *timer, uint64_t size_bytes);

/* The time of one iteration:  the median of several chains, after a warm-up. */
anymul_status time_chains(struct timer *timer, chain_runner *run, void *context, double *seconds,
                          anymul_error *error);

/* Sorts the values. */
double compute_median(double *values, size_t count);

#endif
