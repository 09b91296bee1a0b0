/* Cases for the operations on tensor views. Each runs one node as a graph, with NaN guards around
 * every operand, and compares it with the operation's reference. */
#ifndef ANYMUL_CONFORMANCE_NODES_NODE_CASE_H
#define ANYMUL_CONFORMANCE_NODES_NODE_CASE_H

#include "conformance/fixture.h"
#include "ops/operation.h"

struct node_case {
    /* Its operands have types and sizes only. An optional one is absent if sizes[0] is 0. */
    anymul_node node;

    /* By operand; their types are unused. `transposed` exchanges dimensions 0 and 1 in memory, and
     * `permuted` dimensions 1 and 2. */
    struct operand_layout layouts[MAX_NODE_OPERANDS];
    uint32_t in_place_operand; /* the same view as operand 0; 0 for none */

    double magnitude; /* of operand 1's random values; 0 means 1 */

    /* Optional: overwrites the random inputs, in the node's host buffers. */
    void (*fill)(const anymul_node *node, uint64_t *random);
};

/* Appends a case that has the group, limits and operand_location of `test`, and a copy of
 * `node_case`. */
void anymul_add_node_case(struct case_list *list, struct check_case test,
                          const struct node_case *node_case);

/* edges.c: for each operation whose operands all follow its output's shape, the cases that its
 * lists of operands and attributes imply. */
void anymul_list_node_edges(struct case_list *list);

/* runner.c */
anymul_status anymul_run_node_case(anymul_device *device, const struct check_case *test,
                                   struct score *score, anymul_error *error);

/* ---- fixture.c ------------------------------------------------------------------------------ */

/* All operands in one host array. Every byte that is no element of an input is a guard. */
struct node_fixture {
    anymul_node node; /* validated, on `bytes` */
    uint8_t *bytes;
    size_t size_bytes;
};

/* The caller frees `bytes`, even after a failure. */
anymul_status anymul_build_node_fixture(const struct check_case *test, struct node_fixture *fixture,
                                        anymul_error *error);

/* Fails unless `results` are the fixture's bytes with the right outputs. It overwrites them. */
anymul_status anymul_verify_node_outputs(const struct node_fixture *fixture,
                                         const struct capabilities *capabilities, uint8_t *results,
                                         struct score *score, anymul_error *error);

#endif
