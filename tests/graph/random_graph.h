/* Seeded random graphs of the patterns in a transformer layer, with outputs at random locations. */
#ifndef ANYMUL_TESTS_GRAPH_RANDOM_GRAPH_H
#define ANYMUL_TESTS_GRAPH_RANDOM_GRAPH_H

#include "nodes.h"

enum { MAX_TOKEN_COUNT = 5, KEY_COUNT = 8, MAX_NODE_COUNT = 96, MATRIX_COUNT = 3 };

/* Each activation buffer holds two slots, and a slot holds one tensor of token rows. */
enum { ACTIVATION_BUFFER_COUNT = 4, SLOT_COUNT = 2 * ACTIVATION_BUFFER_COUNT };
enum { CONSTANT_BUFFER = ACTIVATION_BUFFER_COUNT, INDEX_BUFFER, CACHE_BUFFER, BUFFER_COUNT };

/* What a graph's nodes refer to, either on the host or on a device. */
struct graph_resources {
    anymul_buffer buffers[BUFFER_COUNT];
    anymul_buffer temporaries[MAX_NODE_COUNT];
    anymul_problem products[MATRIX_COUNT]; /* each with only a square W */
};

struct random_graph {
    anymul_node nodes[MAX_NODE_COUNT];
    uint32_t node_count;
    bool is_intermediate[SLOT_COUNT]; /* the slot's final contents are unspecified */
};

/* The constant buffer holds one row, the index buffer distinct cache rows as I32, and the cache
 * buffer KEY_COUNT F16 rows of keys and then of values. A seed gives the same graph on any
 * resources. */
void generate_graph(uint64_t seed, const struct graph_resources *resources,
                    struct random_graph *graph);

#endif
