/* Builds the same seeded graph on a device, on the host for the float64 reference, or on a mock
 * device, whose buffers have no storage. */
#ifndef ANYMUL_TESTS_FUSION_BUILDER_H
#define ANYMUL_TESTS_FUSION_BUILDER_H

#include "graph/graph.h"

enum { MAX_TEST_NODES = 96, MAX_TEST_TENSORS = 192, MAX_TEST_MATRICES = 32 };

typedef anymul_tensor_view tensor;

struct shape {
    uint32_t sizes[4];
};
#define SHAPE(...) ((struct shape){{__VA_ARGS__}})

struct matrix {
    anymul_tensor desc;
    void *data, *gate_data;
    anymul_weights *weights; /* NULL on the host */
};

struct builder {
    anymul_device *device;         /* or NULL */
    const struct planner *planner; /* of a mock device, or NULL */

    /* All tensors lie 32 bytes apart in one buffer, as in llama.cpp. Otherwise each has its own,
     * and the outputs of nodes are temporaries. */
    bool shares_buffer;

    uint64_t random;
    anymul_node nodes[MAX_TEST_NODES];
    uint32_t node_count;
    struct shape last_shape;          /* of the last node's output */
    tensor results[MAX_TEST_TENSORS]; /* what the caller reads after a run */
    uint32_t result_count;
    struct matrix matrices[MAX_TEST_MATRICES];
    uint32_t matrix_count;
    anymul_buffer buffers[MAX_TEST_TENSORS];
    uint32_t buffer_count, temporary_count;
    uint64_t used_bytes; /* of the shared buffer */
};

void destroy_builder(struct builder *builder);

/* A tensor of random values with this root mean square. It counts as a result. */
tensor create_tensor(struct builder *builder, anymul_type type, struct shape shape,
                     double magnitude);
tensor create_indices(struct builder *builder, anymul_type type, uint32_t count,
                      const int64_t *values);
tensor create_intermediate(struct builder *builder, struct shape shape);
tensor reshape(tensor view, struct shape shape);
struct shape get_shape(tensor view);

/* Allocates the bytes of a dense tensor, which the caller frees. */
void *read_tensor(const struct builder *builder, tensor view);

/* Its rows have a root mean square of 1 / sqrt(k). */
const struct matrix *create_matrix(struct builder *builder, anymul_tensor desc, bool is_gated);

/* Each appends nodes and returns the last output, which is a new intermediate. */
tensor add_node(struct builder *builder, anymul_node node, struct shape shape);
tensor add_product(struct builder *builder, const struct matrix *matrix, tensor x);
tensor add_expert_product(struct builder *builder, const struct matrix *matrix, tensor x,
                          tensor ids);
tensor add_binary(struct builder *builder, anymul_binary_kind kind, tensor a, tensor b);
tensor add_unary(struct builder *builder, anymul_unary_kind kind, tensor x);
tensor add_glu(struct builder *builder, anymul_glu_kind kind, tensor gate, tensor up);
tensor add_norm(struct builder *builder, tensor x, float epsilon);

/* Redirects the last node's output to `y`, and returns that. */
tensor write_to(struct builder *builder, tensor y, bool is_intermediate);

/* The same, to a new result. */
tensor write_result(struct builder *builder);

#endif
