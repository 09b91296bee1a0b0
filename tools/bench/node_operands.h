/* The operands of a graph node's benchmark case: shapes, contents and memory layout, which anymul
 * and ggml_peer share.
 *
 * A *copy* holds one of each operand. Copies alternate between two buffers. Iteration i of a chain
 * reads copy i and writes copy i + 1, whose output overlaps the last bytes of its first input. So
 * each iteration depends on the previous one, and nearly all input data stays random. */
#ifndef ANYMUL_TOOLS_BENCH_NODE_OPERANDS_H
#define ANYMUL_TOOLS_BENCH_NODE_OPERANDS_H

#include "tools/bench/cases.h"
#include "tools/bench/timer.h"

#include <anymul/ops.h>

enum { MAX_NODE_INPUTS = 4, NODE_BUFFER_COUNT = 2, PAD_COLUMN_COUNT = 64 };

#define NORM_EPSILON 1e-5F
#define ROPE_FREQUENCY_BASE 500000.0F

enum input_content { RANDOM_VALUES, CAUSAL_MASK, POSITIONS, ROW_INDICES };

/* Views have no buffer, explicit sizes and strides, and offsets relative to their copy. */
struct node_operands {
    struct node_input {
        anymul_tensor_view view;
        enum input_content content;
    } inputs[MAX_NODE_INPUTS];
    uint32_t input_count;
    anymul_tensor_view output;
    uint64_t copy_bytes;
    uint64_t transferred_bytes; /* that the node must read and write */
};

/* Checks the constraints on a node case's type and sizes. */
anymul_status validate_node_case(const struct bench_case *test, anymul_error *error);

struct node_operands describe_node_operands(const struct bench_case *test);

/* A multiple of NODE_BUFFER_COUNT. */
uint32_t count_node_copies(const struct timer *timer, const struct node_operands *operands);

/* The contents of one copy, which the caller frees; NULL if out of memory. */
void *generate_node_copy(const struct bench_case *test, const struct node_operands *operands);

/* The offset of a copy in buffer number `copy_index % NODE_BUFFER_COUNT`. */
static inline uint64_t get_copy_offset(const struct node_operands *operands, uint32_t copy_index) {
    return copy_index / NODE_BUFFER_COUNT * operands->copy_bytes;
}

#endif
