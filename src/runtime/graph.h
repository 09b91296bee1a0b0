/* A compiled graph on a device. graph.c creates it, and replay.c runs and records it. */
#ifndef ANYMUL_RUNTIME_GRAPH_H
#define ANYMUL_RUNTIME_GRAPH_H

#include "graph/graph.h"
#include "runtime/device.h"

/* Consecutive dispatches that are short enough for one submission. */
struct dispatch_batch {
    uint32_t first, count;
    void *bundle; /* created by the first run, if the back end has bundles */
};

/* A buffer of the caller's, and its first use for messages. */
struct external_buffer {
    anymul_buffer buffer;
    char name[48];
};

struct anymul_graph {
    anymul_device *device;
    struct command_list list;
    anymul_buffer *allocations;
    void **pipelines; /* one for each dispatch */
    anymul_dispatch_info *dispatch_infos;
    anymul_graph_info info;

    struct dispatch_batch *batches;
    uint32_t batch_count, batch_capacity;

    struct external_buffer *external_buffers; /* only if the back end validates buffers */
    uint32_t external_count, external_capacity;

    struct mutex *pool_lock;
    void *pool;
};

/* Checks `desc`, and compiles its nodes for the device. Free the list even after a failure. */
anymul_status anymul_plan_graph(const anymul_device *device, const anymul_graph_desc *desc,
                                struct command_list *list, anymul_error *error);

#endif
