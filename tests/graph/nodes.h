/* Nodes over rows of small integers, whose results are exact. */
#ifndef ANYMUL_TESTS_GRAPH_NODES_H
#define ANYMUL_TESTS_GRAPH_NODES_H

#include "core/arithmetic.h"
#include "sample.h"

#include <anymul/graph.h>

/* A row is as long as the largest binding alignment, so bindings of different rows are disjoint. */
enum { ROW_BYTES = ANYMUL_ALIGNMENT_BYTES, ROW_SIZE = ROW_BYTES / sizeof(float) };

static inline anymul_tensor_view view_rows(anymul_buffer buffer, uint32_t first, uint32_t count) {
    return (anymul_tensor_view){
        buffer, ANYMUL_F32, (uint64_t)first * ROW_BYTES, {ROW_SIZE, count}, {0}};
}

static inline anymul_tensor_view view_row(anymul_buffer buffer, uint32_t index) {
    return view_rows(buffer, index, 1);
}

static inline anymul_tensor_view view_temporary(uint32_t id) {
    return view_row(anymul_temporary_buffer(id), 0);
}

/* y = factor · x + addend. */
static inline anymul_node make_affine_node(anymul_tensor_view y, float factor, anymul_tensor_view x,
                                           float addend) {
    return (anymul_node){ANYMUL_OP_UNARY, .unary = {ANYMUL_UNARY_SCALE, x, y, factor, addend}};
}

static inline anymul_graph *create_graph(anymul_device *device, const anymul_node *nodes,
                                         size_t count) {
    anymul_graph *graph = NULL;
    assert_ok(
        anymul_graph_create(device, &(anymul_graph_desc){nodes, count, false}, &graph, &error));
    return graph;
}

static inline void assert_argument_error(const anymul_error *error, const char *expected) {
    assert_that(error->status == ANYMUL_ERROR_ARGUMENT && strstr(error->message, expected),
                "\"%s\" lacks \"%s\"", error->message, expected);
}

/* Element i of a row is slope · i + intercept. */
static inline void fill_row(float *row, float slope, float intercept) {
    for (int i = 0; i < ROW_SIZE; i++) {
        row[i] = slope * (float)i + intercept;
    }
}

static inline void assert_row(const float *row, float slope, float intercept) {
    for (int i = 0; i < ROW_SIZE; i++) {
        assert_that(row[i] == slope * (float)i + intercept, "element %d is %g, not %g * %d + %g", i,
                    row[i], slope, i, intercept);
    }
}

#endif
