/* The host-side costs of a multiplication: the operations from START on. */
#ifndef ANYMUL_TOOLS_BENCH_COSTS_H
#define ANYMUL_TOOLS_BENCH_COSTS_H

#include "tools/bench/fixture.h"

/* For START, the time from an open device to the first result. */
anymul_status time_cost(anymul_device *device, struct bench_fixture *fixture,
                        const struct bench_case *test, double *seconds, anymul_error *error);

/* For WARM, whose cases are the shapes of one model, and are warmed in one call. */
anymul_status time_warming(anymul_device *device, struct bench_list model, double *seconds,
                           anymul_error *error);

#endif
