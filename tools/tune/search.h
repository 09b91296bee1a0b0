/* Searches for the fastest kernel choice for one matrix. All GPU work goes through callbacks. */
#ifndef ANYMUL_TOOLS_TUNE_SEARCH_H
#define ANYMUL_TOOLS_TUNE_SEARCH_H

#include "ops/matmul/selection.h"

enum timing {
    TIMING_NONE,   /* only runs it, to compile its pipelines */
    TIMING_COARSE, /* a short chain, to select the best candidates */
    TIMING_PRECISE,
};

/* Callbacks that evaluate a choice on the matrix, with n tokens. */
struct search_callbacks {
    anymul_status (*time)(void *context, const struct choice *choice, uint32_t n,
                          enum timing timing, double *seconds, anymul_error *error);
    anymul_status (*check)(void *context, const struct choice *choice, uint32_t n, bool *is_correct,
                           anymul_error *error);
    void *context;
};

struct candidate {
    uint32_t kernel; /* an index into the planner's list */
    uint32_t splits;
    double seconds;
};

enum { BEST_CANDIDATE_COUNT = 3 };

/* One point of a sweep over n. The caller sets `n`, and the search the rest. */
struct sweep_sample {
    uint32_t n;
    double planned_seconds; /* of the planner's own choice */
    struct candidate
        best_candidates[BEST_CANDIDATE_COUNT]; /* fastest first; INFINITY seconds if absent */
    const struct candidate *selected; /* NULL if none is both correct and significantly faster */
};

/* `workload.token_rows` is unused, and `samples` ascend in n. Adds an entry for each selected
 * candidate to `tuning`, which has the capacity and no entry for this matrix yet. */
anymul_status anymul_search(const struct planner *planner, struct workload workload,
                            const struct search_callbacks *callbacks, struct sweep_sample *samples,
                            size_t sample_count, struct tuning *tuning, anymul_error *error);

#endif
