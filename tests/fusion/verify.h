/* Runs a graph fused, unfused and on the float64 reference, and compares the results. */
#ifndef ANYMUL_TESTS_FUSION_VERIFY_H
#define ANYMUL_TESTS_FUSION_VERIFY_H

#include "builder.h"

enum { MAX_SUMMARY_BYTES = 1024 };

#define MATRIX_TOLERANCE 2e-3

struct graph_case {
    void (*build)(struct builder *builder, const void *arguments);
    const void *arguments;
    bool shares_buffer;
    double tolerance; /* of each F32 result's relative L2 error; 0 means that of f32 arithmetic */
};

/* The nodes of each fused dispatch, in the order of recording, as in "0+1 2". */
struct summary {
    char text[MAX_SUMMARY_BYTES];
    uint32_t dispatch_count;
    char first_kernel[KERNEL_NAME_BYTES];
};

struct summary verify_graph(anymul_device *device, struct graph_case test);

/* Only compiles, for a mock device. */
struct summary plan_graph(const struct planner *planner, struct graph_case test);

#endif
