/* Times a graph node's case on anymul. */
#ifndef ANYMUL_TOOLS_BENCH_NODE_FIXTURE_H
#define ANYMUL_TOOLS_BENCH_NODE_FIXTURE_H

#include "tools/bench/node_operands.h"

struct node_timing {
    double seconds;   /* of one node */
    char kernel[200]; /* the names of its dispatches, joined by '+' */
};

anymul_status time_node(anymul_device *device, struct timer *timer, const struct bench_case *test,
                        struct node_timing *timing, anymul_error *error);

#endif
