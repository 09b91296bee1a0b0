/* An operation is one directory, which defines one struct operation, and one row of ops/table.c. */
#ifndef ANYMUL_OPS_OPERATION_H
#define ANYMUL_OPS_OPERATION_H

#include "ops/error_bound.h"
#include "ops/planner.h"
#include "ops/tensor_view.h"

enum { MAX_NODE_OPERANDS = MIN_DEVICE_BINDINGS };

enum operand_flag {
    OPERAND_OUTPUT = 1,
    OPERAND_OPTIONAL = 2,
    OPERAND_IN_PLACE = 4,   /* an input that may be the same view as an output */
    OPERAND_SAME_SHAPE = 8, /* it has the sizes of operand 0 */
    OPERAND_BROADCAST = 16, /* its sizes divide those of operand 0 */
    OPERAND_SAME_ROWS = 32, /* it has the sizes of operand 0 from dimension 1 on */
};

/* An anymul_tensor_view in a node. */
struct operand_info {
    const char *name;
    size_t offset;  /* in anymul_node */
    uint64_t types; /* of TYPE_BIT() */
    uint32_t flags;
};

/* Whether its size along `dimension` equals or divides that of operand 0. */
static inline bool follows_output(const struct operand_info *info, int dimension) {
    return info->flags &
           (OPERAND_SAME_SHAPE | OPERAND_BROADCAST | (dimension ? OPERAND_SAME_ROWS : 0));
}

/* Any other field of a node. */
struct attribute_info {
    const char *name;
    size_t offset;
    enum { ATTRIBUTE_FLOAT, ATTRIBUTE_UINT32, ATTRIBUTE_BOOL, ATTRIBUTE_ENUM } kind;
    const char *const *enumerators; /* their names in order, and then NULL */
};

/* Starts either kind of entry: NODE_FIELD(norm, epsilon). */
// NOLINTNEXTLINE(bugprone-macro-parentheses): offsetof takes no parentheses there
#define NODE_FIELD(member, field) .name = #field, .offset = offsetof(anymul_node, member.field)

/* A range that a node reads or writes. */
struct memory_access {
    const char *name;
    anymul_buffer buffer;
    struct byte_range range;
    bool is_read, is_written;
};

struct access_list {
    struct memory_access entries[MAX_NODE_OPERANDS];
    uint32_t count;
};

/* Receives each element of each output once, with its offset in that output's buffer. */
struct reference_sink {
    void (*visit)(void *context, anymul_buffer buffer, uint64_t offset_bytes, anymul_type type,
                  struct bounded_value value);
    void *context;
};

static inline void emit_element(const struct reference_sink *sink, const anymul_tensor_view *output,
                                const uint32_t index[MAX_DIMENSIONS], struct bounded_value value) {
    sink->visit(sink->context, output->buffer, anymul_get_element_offset(output, index),
                output->type, value);
}

struct operation {
    const char *name;

    /* Each list ends at its first entry without a name. Operand 0 is the main output. Validation,
     * slicing, binding and the conformance suite's edge cases all follow from these. */
    struct operand_info operands[MAX_NODE_OPERANDS + 1];
    const struct attribute_info *attributes; /* may be NULL */

    /* The elements of a row that a workgroup takes at a time, for the edge cases. */
    uint32_t tile_size;

    /* Optional: checks what the lists cannot state. Sizes and strides are filled in by now. An
     * operation whose operands are not tensor views appends its accesses here. */
    anymul_status (*validate)(const anymul_node *node, struct access_list *accesses,
                              anymul_error *error);

    /* Writes a validated node's dispatches into a plan that was reset. */
    anymul_status (*plan)(const struct planner *planner, const anymul_node *node, struct plan *plan,
                          anymul_error *error);

    /* Optional: yields smaller node number `index` of those that warming covers, or returns false
     * past the last. */
    bool (*get_warming_node)(const anymul_node *node, uint32_t index, anymul_node *smaller);

    /* Computes a validated node on host buffers in float64, with each element's error bound. */
    anymul_status (*reference)(const anymul_node *node, const struct reference_sink *sink,
                               anymul_error *error);
};

/* NULL if `op` is not an operation. */
const struct operation *anymul_get_operation(anymul_op op);

/* Fills in the node's default sizes and strides, checks it, and lists what it accesses. */
anymul_status anymul_validate_node(anymul_node *node, struct access_list *accesses,
                                   anymul_error *error);

static inline anymul_tensor_view *get_operand(anymul_node *node, const struct operand_info *info) {
    return (anymul_tensor_view *)((char *)node + info->offset);
}

static inline const anymul_tensor_view *get_const_operand(const anymul_node *node,
                                                          const struct operand_info *info) {
    return (const anymul_tensor_view *)((const char *)node + info->offset);
}

/* The value of an attribute of any kind. */
double anymul_get_attribute(const anymul_node *node, const struct attribute_info *info);

#endif
