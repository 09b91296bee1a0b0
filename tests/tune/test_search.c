/* The search, on a mock device whose times and faults each test sets. */
#include "assertions.h"
#include "devices.h"

#include "core/error.h"
#include "tools/tune/search.h"

#include <string.h>

/* The planner's planned choice takes 1 s, and the others take longer unless they are named. */
struct scenario {
    struct choice fastest, second_fastest;
    double fastest_seconds, outlier_seconds; /* the latter in coarse timings, if it is not zero */
    bool fastest_is_incorrect, is_lost;
};

static struct mock_device device;
static struct workload workload;
static struct tuning tuning;

/* The choices that the last search timed. */
static struct choice timed_choices[4096];
static uint32_t timed_count, check_count;

static bool is_same_choice(struct choice a, struct choice b) {
    return memcmp(&a.kernel, &b.kernel, sizeof a.kernel) == 0 && a.splits == b.splits;
}

static struct choice get_planned_choice(uint32_t n) {
    workload.token_rows = n;
    return anymul_select_kernel(&device.planner, &workload);
}

static anymul_status time_choice(void *context, const struct choice *choice, uint32_t n,
                                 enum timing timing, double *seconds, anymul_error *error) {
    const struct scenario *scenario = context;
    if (scenario->is_lost) {
        return FAIL(error, ANYMUL_ERROR_DEVICE, "lost");
    }
    if (timing == TIMING_COARSE) {
        timed_choices[timed_count++] = *choice;
    }
    const bool is_outlier = timing == TIMING_COARSE && scenario->outlier_seconds > 0;
    *seconds = is_same_choice(*choice, get_planned_choice(n))      ? 1
               : is_same_choice(*choice, scenario->second_fastest) ? 0.9
               : !is_same_choice(*choice, scenario->fastest)       ? 1.5
               : is_outlier                                        ? scenario->outlier_seconds
                                                                   : scenario->fastest_seconds;
    return ANYMUL_OK;
}

static anymul_status check_choice(void *context, const struct choice *choice, uint32_t n,
                                  bool *is_correct, anymul_error *error) {
    (void)n, (void)error;
    const struct scenario *scenario = context;
    *is_correct = !(scenario->fastest_is_incorrect && is_same_choice(*choice, scenario->fastest));
    check_count++;
    return ANYMUL_OK;
}

/* Searches at `previous_n`, unless that is zero, and at `n`. */
static anymul_status run_search(struct scenario scenario, uint32_t previous_n, uint32_t n) {
    struct sweep_sample samples[] = {{.n = previous_n}, {.n = n}};
    const struct search_callbacks callbacks = {time_choice, check_choice, &scenario};
    tuning.count = timed_count = check_count = 0;
    return anymul_search(&device.planner, workload, &callbacks, samples + !previous_n,
                         2 - !previous_n, &tuning, NULL);
}

static bool has_only_entry(struct choice choice) {
    const struct tuning_entry *entry = tuning.entries;
    return tuning.count == 1 &&
           is_same_choice(choice, (struct choice){device.planner.kernels.kernels[entry->kernel],
                                                  entry->splits, false});
}

/* A scenario in which two of the timed choices are faster than the planner's. */
static struct scenario create_two_faster_scenario(uint32_t n) {
    assert_that(run_search((struct scenario){0}, 0, n) == ANYMUL_OK && timed_count >= 2, "n=%u", n);
    return (struct scenario){timed_choices[1], timed_choices[0], .fastest_seconds = 0.5};
}

static void test_no_entry_when_the_planner_is_fastest(void **state) {
    (void)state;
    assert_that(run_search((struct scenario){0}, 1, 16) == ANYMUL_OK, "the search failed");
    assert_that(timed_count > 0 && check_count == 0 && tuning.count == 0, "%u entries",
                tuning.count);
}

static void test_fastest_candidate_is_verified_and_selected(void **state) {
    (void)state;
    const struct scenario scenario = create_two_faster_scenario(16);
    run_search(scenario, 0, 16);
    assert_that(has_only_entry(scenario.fastest) && check_count == 1, "%u checks", check_count);
}

static void test_incorrect_candidate_is_skipped(void **state) {
    (void)state;
    struct scenario scenario = create_two_faster_scenario(16);
    scenario.fastest_is_incorrect = true;
    run_search(scenario, 0, 16);
    assert_that(has_only_entry(scenario.second_fastest), "%u entries", tuning.count);
    scenario.second_fastest = (struct choice){0};
    run_search(scenario, 0, 16);
    assert_that(tuning.count == 0, "%u entries", tuning.count);
}

static void test_precise_speedup_must_exceed_three_percent(void **state) {
    (void)state;
    struct scenario scenario = {create_two_faster_scenario(16).fastest, .fastest_seconds = 0.98,
                                .outlier_seconds = 0.5};
    run_search(scenario, 0, 16);
    assert_that(tuning.count == 0, "2%% is kept");
    scenario.fastest_seconds = 0.96;
    run_search(scenario, 0, 16);
    assert_that(has_only_entry(scenario.fastest), "4%% is not kept");
}

static void test_entry_extends_only_over_the_same_planner_choice(void **state) {
    (void)state;
    uint32_t range_count = 0;
    for (uint32_t n = 1; n <= 512; n *= 2) {
        run_search(create_two_faster_scenario(n), 0, n);
        const struct tuning_entry *entry = tuning.entries;
        assert_that(tuning.count == 1 && entry->first_n > n / 2 && entry->last_n == n, "n=%u", n);
        for (uint32_t smaller_n = entry->first_n; smaller_n < n; smaller_n++) {
            assert_that(is_same_choice(get_planned_choice(smaller_n), get_planned_choice(n)),
                        "n=%u", smaller_n);
        }
        range_count += entry->first_n < n;
    }
    assert_that(range_count > 0, "no entry has a range");
    run_search(create_two_faster_scenario(512), 510, 512);
    assert_that(tuning.count == 2 && tuning.entries[1].first_n == 511, "%u entries", tuning.count);
}

static void test_choices_with_high_estimates_are_not_timed(void **state) {
    (void)state;
    run_search((struct scenario){0}, 0, 512);
    const struct choice planned = get_planned_choice(512);
    const float limit =
        2.5F * anymul_estimate_microseconds(&device.planner.capabilities, &workload, &planned);
    for (uint32_t i = 0; i < timed_count; i++) {
        assert_that(anymul_estimate_microseconds(&device.planner.capabilities, &workload,
                                                 &timed_choices[i]) <= limit,
                    "choice %u", i);
    }
}

static void test_device_loss_ends_the_search(void **state) {
    (void)state;
    assert_that(run_search((struct scenario){.is_lost = true}, 0, 1) == ANYMUL_ERROR_DEVICE,
                "the search continued");
}

static void test_f32_by_f32_times_no_matrix_tier(void **state) {
    (void)state;
    workload.format = anymul_get_format(ANYMUL_F32);
    run_search((struct scenario){0}, 8, 512);
    assert_that(timed_count > 0, "no choice was timed");
    for (uint32_t i = 0; i < timed_count; i++) {
        assert_that(timed_choices[i].kernel.tier <= ANYMUL_TIER_TILED, "choice %u", i);
    }
}

static int set_up(void **state) {
    (void)state;
    get_mock_device(0, &device);
    workload = (struct workload){anymul_get_format(ANYMUL_Q4_K), 4096, 4096, 1, .x_bytes = 4};
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_no_entry_when_the_planner_is_fastest, set_up),
        cmocka_unit_test_setup(test_fastest_candidate_is_verified_and_selected, set_up),
        cmocka_unit_test_setup(test_incorrect_candidate_is_skipped, set_up),
        cmocka_unit_test_setup(test_precise_speedup_must_exceed_three_percent, set_up),
        cmocka_unit_test_setup(test_entry_extends_only_over_the_same_planner_choice, set_up),
        cmocka_unit_test_setup(test_choices_with_high_estimates_are_not_timed, set_up),
        cmocka_unit_test_setup(test_device_loss_ends_the_search, set_up),
        cmocka_unit_test_setup(test_f32_by_f32_times_no_matrix_tier, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
