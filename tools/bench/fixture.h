/* A fixture holds a case's random operands on a device, and times anymul on them.
 *
 *     create_bench_fixture()    for the largest n; uploads the copies of W, which is slow
 *     time_multiplication()     for any n up to that, any number of times */
#ifndef ANYMUL_TOOLS_BENCH_FIXTURE_H
#define ANYMUL_TOOLS_BENCH_FIXTURE_H

#include "tools/bench/cases.h"
#include "tools/bench/timer.h"

struct bench_fixture;

/* One timer is shared by all of a device's fixtures. */
struct timer create_timer(const anymul_device *device);

/* The device and the timer outlive the fixture. */
anymul_status create_bench_fixture(anymul_device *device, struct timer *timer,
                                   const struct bench_case *test, struct bench_fixture **fixture,
                                   anymul_error *error);
void destroy_bench_fixture(struct bench_fixture *fixture);

/* The case's problem with n tokens, each time on the next copy of W. */
anymul_problem get_next_problem(struct bench_fixture *fixture, uint32_t n);

/* The seconds that one multiplication takes. Compilation idles the device, which then needs another
 * warm-up, so it is faster to run each problem once before timing any. */
anymul_status time_multiplication(struct bench_fixture *fixture, uint32_t n, double *seconds,
                                  anymul_error *error);

#endif
