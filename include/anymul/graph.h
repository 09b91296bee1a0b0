/* Graphs: a list of operations that is compiled once and then run many times.
 *
 *     anymul_graph_create()    validates the nodes, plans them, and allocates their temporaries
 *     anymul_graph_run()       submits them (vulkan.h and webgpu.h record them for you to submit)
 *
 * Nodes take effect in the order of the list. The library derives barriers from the byte ranges
 * that they read and write, so independent nodes overlap on the GPU. Shapes and buffers are fixed
 * when a graph is created; whatever changes between runs is data in its buffers.
 *
 * The conventions of anymul.h apply. */
#ifndef ANYMUL_GRAPH_H
#define ANYMUL_GRAPH_H

#include <anymul/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Nodes ---------------------------------------------------------------------------------- */

#define ANYMUL_MAX_TEMPORARIES (1 << 20)

/* Names memory that the graph allocates, as large as the views of it require. `id` is any number
 * below ANYMUL_MAX_TEMPORARIES. A node must write it before another reads it, in each run. */
ANYMUL_API anymul_buffer anymul_temporary_buffer(uint32_t id);

typedef enum anymul_op {
    ANYMUL_OP_MULTIPLY = 0, /* any anymul_problem; `scratch` and `independent` are unused */
    ANYMUL_OP_UNARY,
    ANYMUL_OP_BINARY,
    ANYMUL_OP_GLU,
    ANYMUL_OP_NORM,
    ANYMUL_OP_SOFTMAX,
    ANYMUL_OP_SUM_ROWS,
    ANYMUL_OP_TOP_K,
    ANYMUL_OP_ROPE,
    ANYMUL_OP_GET_ROWS,
    ANYMUL_OP_SET_ROWS,
    ANYMUL_OP_COPY,
    ANYMUL_OP_REPEAT,
    ANYMUL_OP_CONCAT,
    ANYMUL_OP_PAD,
    ANYMUL_OP_ATTENTION,
} anymul_op;

typedef struct anymul_node {
    anymul_op op;
    const char *name; /* for messages; may be NULL */

    /* Only later nodes of this graph need its output, so a fused dispatch may leave that unwritten.
     * An output in a temporary buffer is always intermediate. */
    bool is_intermediate;

    union { /* the member that `op` names */
        anymul_problem multiply;
        anymul_unary_desc unary;
        anymul_binary_desc binary;
        anymul_glu_desc glu;
        anymul_norm_desc norm;
        anymul_softmax_desc softmax;
        anymul_sum_rows_desc sum_rows;
        anymul_top_k_desc top_k;
        anymul_rope_desc rope;
        anymul_get_rows_desc get_rows;
        anymul_set_rows_desc set_rows;
        anymul_copy_desc copy;
        anymul_repeat_desc repeat;
        anymul_concat_desc concat;
        anymul_pad_desc pad;
        anymul_attention_desc attention;
    };
} anymul_node;

/* Computes a node on the CPU in float64, slowly, with no device. Its operands are host buffers. */
ANYMUL_API anymul_status anymul_reference_node(const anymul_node *node, anymul_error *error);

/* ---- Graphs --------------------------------------------------------------------------------- */

#define ANYMUL_MAX_NODES (1 << 18)

typedef struct anymul_graph anymul_graph;

typedef struct anymul_graph_desc {
    const anymul_node *nodes;
    size_t node_count;
    bool disable_fusion; /* for tests and diagnosis */
} anymul_graph_desc;

/* Operands are GPU buffers and temporaries. The buffers and weights outlive the graph's last run.
 * An invalid node is an error that gives its index and name, the field and its value. */
ANYMUL_API anymul_status anymul_graph_create(anymul_device *device, const anymul_graph_desc *desc,
                                             anymul_graph **graph, anymul_error *error);
ANYMUL_API void anymul_graph_destroy(anymul_graph *graph);

/* Compiles the pipelines of a graph, and those of its nodes with fewer tokens and a shorter
 * context, as anymul_warm() does. Describe the longest context. Fused dispatches are compiled for
 * the described token count only. It allocates no GPU memory. */
ANYMUL_API anymul_status anymul_graph_warm(anymul_device *device, const anymul_graph_desc *desc,
                                           anymul_error *error);

/* A copy between the host and a GPU buffer. The offset and the size are multiples of 4. */
typedef struct anymul_transfer {
    anymul_buffer buffer;
    uint64_t offset_bytes;
    void *data; /* an upload only reads it */
    size_t size_bytes;
} anymul_transfer;

typedef struct anymul_graph_run_desc {
    const anymul_transfer *uploads; /* before the first node */
    size_t upload_count;
    const anymul_transfer *downloads; /* after the last */
    size_t download_count;
    double *seconds; /* optional: receives the GPU's time */
} anymul_graph_run_desc;

/* [queue] Runs the graph with its transfers, and waits. That is one submission, unless it would
 * exceed the timeout of the driver's watchdog, or the transfers exceed 16 MiB. `desc` may be NULL.
 */
ANYMUL_API anymul_status anymul_graph_run(anymul_graph *graph, const anymul_graph_run_desc *desc,
                                          anymul_error *error);

typedef struct anymul_dispatch_info {
    char kernel[48];  /* human-readable; names may change between versions */
    bool has_barrier; /* it waits for all dispatches before it */
    uint32_t node_count;
    const uint32_t *nodes; /* the indices of the nodes that it computes, ascending */
} anymul_dispatch_info;

typedef struct anymul_graph_info {
    uint64_t memory_bytes; /* of its temporaries and scratch */
    uint32_t dispatch_count;
    const anymul_dispatch_info *dispatches; /* in the order of recording */
} anymul_graph_info;

/* Says how the graph runs. Lives as long as the graph. */
ANYMUL_API const anymul_graph_info *anymul_graph_explain(const anymul_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
