/* One small multiplication whose answer is known, for tests that are not about arithmetic. */
#ifndef ANYMUL_TESTS_SAMPLE_H
#define ANYMUL_TESTS_SAMPLE_H

#include "assertions.h"

#include <anymul/graph.h>

enum { SAMPLE_M = 24, SAMPLE_K = 512, SAMPLE_N = 20 };

extern struct sample {
    anymul_weights_desc w;
    float x[SAMPLE_N][SAMPLE_K];
    float y[SAMPLE_N][SAMPLE_M]; /* from the float64 reference */
} sample;

/* Call it before any other use of `sample`. */
void initialize_sample(void);

bool matches_sample_y(const float *y, uint32_t n);

/* Creates a graph of two nodes that compute Y for one token, through a temporary. */
anymul_status create_sample_graph(anymul_device *device, const anymul_weights *weights,
                                  anymul_buffer x, anymul_buffer y, anymul_graph **graph,
                                  anymul_error *error);

/* Uploads the first token, runs such a graph and downloads Y, which it verifies after a success. */
anymul_status run_sample_graph(anymul_graph *graph, anymul_buffer x, anymul_buffer y,
                               anymul_error *error);

/* Forces split-k, so that every problem needs scratch. */
void force_scratch(anymul_device *device);

/* The call's last argument is &error. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        anymul_error error;                                                                        \
        assert_that((call) == ANYMUL_OK, "%s", error.message);                                     \
    } while (0)

#endif
