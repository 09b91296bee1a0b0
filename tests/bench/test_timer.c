/* The benchmark's method, on a simulated GPU whose true speed is known. */
#include "assertions.h"
#include "core/timer.h"
#include "tools/bench/timer.h"

#include <math.h>

#define ITERATION_SECONDS 10e-6
#define SUBMISSION_SECONDS 50e-6

static double now, busy_since;
static int run_count, outlier_run;

double anymul_get_time_seconds(void) {
    return now;
}

/* Five times slower until it has been busy for a quarter of a second. */
static anymul_status simulate_chain(void *context, uint32_t length, double *seconds,
                                    anymul_error *error) {
    (void)error;
    const double iteration_seconds = *(const double *)context;
    const double slowdown = now - busy_since < 0.25 || ++run_count == outlier_run ? 5 : 1;
    *seconds = SUBMISSION_SECONDS + length * iteration_seconds * slowdown;
    now += *seconds;
    return ANYMUL_OK;
}

static void simulate_idle_time(double seconds) {
    busy_since = now += seconds;
}

/* Returns the duration of the measurement. */
static double assert_accurate_timing(struct timer *timer, double iteration_seconds) {
    const double start = now;
    double seconds = 0;
    assert_int_equal(time_chains(timer, simulate_chain, &iteration_seconds, &seconds, NULL),
                     ANYMUL_OK);
    assert_that(fabs(seconds / iteration_seconds - 1) < 0.015, "%g s for %g s", seconds,
                iteration_seconds);
    return now - start;
}

static void test_warm_up_runs_only_after_idle_time(void **state) {
    (void)state;
    struct timer timer = {.chain_seconds = 0.004};
    for (int i = 0; i < 2; i++) {
        simulate_idle_time(1);
        assert_that(assert_accurate_timing(&timer, ITERATION_SECONDS) > 0.3, "no warm-up");
        assert_that(assert_accurate_timing(&timer, ITERATION_SECONDS) < 0.04, "a second warm-up");
    }
}

static void test_one_outlier_does_not_change_the_result(void **state) {
    (void)state;
    struct timer timer = {.chain_seconds = 0.004};
    simulate_idle_time(1);
    assert_accurate_timing(&timer, ITERATION_SECONDS);
    for (int i = 0; i < TIMED_RUN_COUNT; i++) {
        outlier_run = run_count + 3 + i; /* an iteration this long needs two runs before timing */
        assert_accurate_timing(&timer, 0.005);
    }
}

static void test_rotation_exceeds_the_cache(void **state) {
    (void)state;
    const struct timer gpu = {0};
    assert_that(count_rotation_copies(&gpu, 9437184) == 32, "Q4_0, 4096×4096");
    assert_that(count_rotation_copies(&gpu, 1000000000) == 1, "a huge matrix");
    assert_that(count_rotation_copies(&(struct timer){.is_software = true}, 9437184) == 2,
                "in software");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_warm_up_runs_only_after_idle_time),
        cmocka_unit_test(test_one_outlier_does_not_change_the_result),
        cmocka_unit_test(test_rotation_exceeds_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
