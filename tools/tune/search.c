/* An idle GPU lowers its clocks. So the search compiles for all samples, then times them all, and
 * only then verifies the selected candidates against the reference. */
#include "tools/tune/search.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/matmul/tuning_file.h"

#include <math.h>

#define MAX_ESTIMATE_RATIO 2.5F /* times the estimate of the planner's own choice */
#define MIN_SPEEDUP 1.03

static const uint32_t split_counts[] = {2, 3, 4, 6, 8, 12, 16, 24, 32};

/* The state of the search at one sample. */
struct search_state {
    const struct planner *planner;
    const struct search_callbacks *callbacks;
    struct workload workload;
    struct choice planned;
    struct sweep_sample *sample;
    anymul_error *error;
};

static struct choice get_choice(const struct search_state *search, struct candidate candidate) {
    return (struct choice){search->planner->kernels.kernels[candidate.kernel], candidate.splits,
                           .sorted = false};
}

static bool is_planned(const struct search_state *search, struct choice choice) {
    return is_same_kernel(&choice.kernel, &search->planned.kernel) &&
           choice.splits == search->planned.splits;
}

/* ---- Candidates ----------------------------------------------------------------------------- */

/* Infinite for splits that would leave a workgroup without a whole step of k. */
static float estimate_time(const struct search_state *search, struct candidate candidate) {
    const struct capabilities *capabilities = &search->planner->capabilities;
    const struct choice choice = get_choice(search, candidate);
    const uint32_t steps =
        search->workload.k / anymul_get_kernel_k_step(capabilities, &choice.kernel);
    return choice.splits > max_u64(steps, 1)
               ? INFINITY
               : anymul_estimate_microseconds(capabilities, &search->workload, &choice);
}

/* The planner ignores a forced choice that would violate the accuracy bound. */
static bool is_allowed(const struct search_state *search, struct choice choice) {
    struct planner forced_planner = *search->planner;
    forced_planner.forced = choice;
    return anymul_select_kernel(&forced_planner, &search->workload).kernel.tier ==
           choice.kernel.tier;
}

static bool is_candidate(const struct search_state *search, struct candidate candidate) {
    const struct choice choice = get_choice(search, candidate);
    const float planned = anymul_estimate_microseconds(&search->planner->capabilities,
                                                       &search->workload, &search->planned);
    return estimate_time(search, candidate) <= MAX_ESTIMATE_RATIO * planned &&
           !is_planned(search, choice) && is_allowed(search, choice);
}

static struct candidate find_best_split(const struct search_state *search, uint32_t kernel) {
    struct candidate best = {.kernel = kernel, .splits = split_counts[0]};
    for (size_t i = 1; i < COUNT_OF(split_counts); i++) {
        const struct candidate other = {.kernel = kernel, .splits = split_counts[i]};
        if (estimate_time(search, other) < estimate_time(search, best)) {
            best = other;
        }
    }
    return best;
}

/* ---- Timing --------------------------------------------------------------------------------- */

static anymul_status time_choice(const struct search_state *search, struct choice choice,
                                 enum timing timing, double *seconds) {
    return search->callbacks->time(search->callbacks->context, &choice, search->sample->n, timing,
                                   seconds, search->error);
}

static void clear_best_candidates(struct sweep_sample *sample) {
    for (int i = 0; i < BEST_CANDIDATE_COUNT; i++) {
        sample->best_candidates[i] = (struct candidate){.seconds = INFINITY};
    }
}

static void insert_candidate(struct sweep_sample *sample, struct candidate candidate) {
    for (int i = 0; i < BEST_CANDIDATE_COUNT; i++) {
        if (candidate.seconds < sample->best_candidates[i].seconds) {
            const struct candidate displaced = sample->best_candidates[i];
            sample->best_candidates[i] = candidate;
            candidate = displaced;
        }
    }
}

static anymul_status evaluate_candidate(const struct search_state *search,
                                        struct candidate candidate, enum timing timing) {
    candidate.seconds = INFINITY;
    if (is_candidate(search, candidate)) {
        TRY(time_choice(search, get_choice(search, candidate), timing, &candidate.seconds));
        insert_candidate(search->sample, candidate);
    }
    return ANYMUL_OK;
}

/* Each kernel unsplit, and with its best estimated split count, which compiles all its splits. */
static anymul_status evaluate_kernels(const struct search_state *search, enum timing timing) {
    clear_best_candidates(search->sample);
    for (uint32_t kernel = 0; kernel < search->planner->kernels.count; kernel++) {
        TRY(evaluate_candidate(search, (struct candidate){.kernel = kernel, .splits = 1}, timing));
        TRY(evaluate_candidate(search, find_best_split(search, kernel), timing));
    }
    return ANYMUL_OK;
}

static anymul_status evaluate_other_splits(const struct search_state *search, uint32_t kernel) {
    const uint32_t evaluated_splits = find_best_split(search, kernel).splits;
    for (size_t i = 0; i < COUNT_OF(split_counts); i++) {
        const struct candidate candidate = {.kernel = kernel, .splits = split_counts[i]};
        if (candidate.splits != evaluated_splits) {
            TRY(evaluate_candidate(search, candidate, TIMING_COARSE));
        }
    }
    return ANYMUL_OK;
}

static anymul_status compile_candidates(const struct search_state *search) {
    TRY(time_choice(search, search->planned, TIMING_NONE, &search->sample->planned_seconds));
    return evaluate_kernels(search, TIMING_NONE);
}

/* The best candidates are timed again, since the minimum of many coarse timings is biased. */
static anymul_status time_candidates(const struct search_state *search) {
    struct sweep_sample *sample = search->sample;
    TRY(evaluate_kernels(search, TIMING_COARSE));
    if (isfinite(sample->best_candidates[0].seconds)) {
        TRY(evaluate_other_splits(search, sample->best_candidates[0].kernel));
    }
    const struct sweep_sample coarse = *sample;
    clear_best_candidates(sample);
    for (int i = 0; i < BEST_CANDIDATE_COUNT && isfinite(coarse.best_candidates[i].seconds); i++) {
        TRY(evaluate_candidate(search, coarse.best_candidates[i], TIMING_PRECISE));
    }
    return time_choice(search, search->planned, TIMING_PRECISE, &sample->planned_seconds);
}

/* ---- Selection ------------------------------------------------------------------------------ */

static anymul_status select_candidate(const struct search_state *search) {
    struct sweep_sample *sample = search->sample;
    sample->selected = NULL;
    for (int i = 0; i < BEST_CANDIDATE_COUNT && !sample->selected; i++) {
        const struct candidate *best_candidate = &sample->best_candidates[i];
        if (best_candidate->seconds * MIN_SPEEDUP < sample->planned_seconds) {
            const struct choice choice = get_choice(search, *best_candidate);
            bool is_correct = false;
            TRY(search->callbacks->check(search->callbacks->context, &choice, sample->n,
                                         &is_correct, search->error));
            sample->selected = is_correct ? best_candidate : NULL;
        }
    }
    return ANYMUL_OK;
}

/* An entry extends to smaller n for as long as the planner's choice stays the same. Larger n could
 * need another tile, and belong to the next sample. */
static struct tuning_entry create_entry(const struct search_state *search, uint32_t previous_n) {
    const struct sweep_sample *sample = search->sample;
    const uint64_t lower_bound_n = max_u64(previous_n, sample->n / 2);
    struct workload below = search->workload;
    do {
        below.token_rows--;
    } while (below.token_rows > lower_bound_n &&
             is_planned(search, anymul_select_kernel(search->planner, &below)));
    return (struct tuning_entry){.type = below.format->type,
                                 .m = below.rows,
                                 .k = below.k,
                                 .first_n = below.token_rows + 1,
                                 .last_n = sample->n,
                                 .kernel = sample->selected->kernel,
                                 .splits = sample->selected->splits};
}

static const struct search_state *set_sample(struct search_state *search,
                                             struct sweep_sample *sample) {
    search->sample = sample;
    search->workload.token_rows = sample->n;
    search->planned = anymul_select_kernel(search->planner, &search->workload);
    return search;
}

anymul_status anymul_search(const struct planner *planner, struct workload workload,
                            const struct search_callbacks *callbacks, struct sweep_sample *samples,
                            size_t sample_count, struct tuning *tuning, anymul_error *error) {
    struct search_state search = {planner, callbacks, workload, .error = error};
    for (size_t i = 0; i < sample_count; i++) {
        TRY(compile_candidates(set_sample(&search, &samples[i])));
    }
    for (size_t i = 0; i < sample_count; i++) {
        TRY(time_candidates(set_sample(&search, &samples[i])));
    }
    for (size_t i = 0; i < sample_count; i++) {
        TRY(select_candidate(set_sample(&search, &samples[i])));
        if (samples[i].selected) {
            const struct tuning_entry entry = create_entry(&search, i ? samples[i - 1].n : 0);
            anymul_add_tuning_entry(tuning, &entry);
        }
    }
    return ANYMUL_OK;
}
