/* Builds and times ggml's graphs. A chain's iterations write to the same memory, so that each waits
 * for the previous one, and alternate two inputs, so that none reuses an X that another has
 * converted. */
#include "ggml_fixture.h"

#include "conformance/samples.h"
#include "core/error.h"
#include "ggml_graph.h"

#include <ggml-alloc.h>
#include <stdlib.h>

enum {
    INPUT_COUNT = 2,
    RESULTS_PER_ITERATION = 3,
    TENSORS_PER_ITERATION = 6,
    OTHER_OPERAND_COUNT = INPUT_COUNT + RESULTS_PER_ITERATION + 2
};

struct peer_fixture {
    ggml_backend_t backend;
    struct timer *timer;
    struct bench_case test;
    struct ggml_context *operands;
    ggml_backend_buffer_t memory;
    struct ggml_tensor *x[INPUT_COUNT], *results[RESULTS_PER_ITERATION], *addend, *ids;
    uint64_t random;
    uint32_t rotation_index;
    uint32_t timed_n; /* of the chains being run */
    uint32_t copy_count;
    struct ggml_tensor *copies[];
};

/* ---- Operands ------------------------------------------------------------------------------- */

static void declare_operands(struct peer_fixture *fixture) {
    const struct bench_case *test = &fixture->test;
    const int64_t rows = (int64_t)test->n * test->products;
    fixture->copies[0] = ggml_new_tensor_3d(fixture->operands, (enum ggml_type)test->type, test->k,
                                            test->m, test->matrices);
    for (uint32_t i = 1; i < fixture->copy_count; i++) {
        fixture->copies[i] = ggml_dup_tensor(fixture->operands, fixture->copies[0]);
    }
    for (int i = 0; i < INPUT_COUNT; i++) {
        fixture->x[i] = ggml_new_tensor_2d(fixture->operands, GGML_TYPE_F32, test->k,
                                           is_cache_multiply(test) ? rows : test->n);
    }
    for (int i = 0; i < RESULTS_PER_ITERATION; i++) {
        fixture->results[i] = ggml_new_tensor_2d(fixture->operands, GGML_TYPE_F32, test->m, rows);
    }
    fixture->addend = ggml_new_tensor_2d(fixture->operands, GGML_TYPE_F32, test->m,
                                         test->operation == RESIDUAL ? test->n : 1);
    fixture->ids =
        ggml_new_tensor_3d(fixture->operands, GGML_TYPE_I32, test->products, test->n, ID_SET_COUNT);
}

/* Uploads the same random data to `count` tensors of one shape. */
static anymul_status upload_random_data(struct peer_fixture *fixture,
                                        struct ggml_tensor *const *tensors, uint32_t count,
                                        double magnitude, anymul_error *error) {
    const size_t size = ggml_nbytes(tensors[0]);
    void *data = malloc(size);
    if (!data) {
        return OUT_OF_MEMORY(error);
    }
    if (tensors[0]->type == GGML_TYPE_I32) {
        sample_ids(&fixture->test, data);
    } else {
        anymul_sample_blocks((anymul_type)tensors[0]->type, magnitude, &fixture->random, data,
                             (size_t)ggml_nelements(tensors[0]));
    }
    /* Copies on the device, since ggml may upload through slow mapped memory. */
    ggml_backend_tensor_set(tensors[0], data, 0, size);
    for (uint32_t i = 1; i < count; i++) {
        ggml_backend_tensor_copy(tensors[0], tensors[i]);
    }
    free(data);
    return ANYMUL_OK;
}

static anymul_status create_operands(struct peer_fixture *fixture, anymul_error *error) {
    fixture->operands = create_context(fixture->copy_count + OTHER_OPERAND_COUNT);
    declare_operands(fixture);
    fixture->memory = ggml_backend_alloc_ctx_tensors(fixture->operands, fixture->backend);
    if (!fixture->memory) {
        return FAIL(error, ANYMUL_ERROR_MEMORY, "ggml cannot allocate the operands");
    }
    TRY(upload_random_data(fixture, fixture->copies, fixture->copy_count, WEIGHT_MAGNITUDE, error));
    TRY(upload_random_data(fixture, fixture->x, INPUT_COUNT, 1, error));
    TRY(upload_random_data(fixture, &fixture->addend, 1, 1, error));
    return fixture->test.operation == EXPERTS
               ? upload_random_data(fixture, &fixture->ids, 1, 0, error)
               : ANYMUL_OK;
}

anymul_status create_peer_fixture(ggml_backend_t backend, struct timer *timer,
                                  const struct bench_case *test, struct peer_fixture **fixture,
                                  anymul_error *error) {
    const uint32_t copy_count =
        count_rotation_copies(timer, test->matrices * get_matrix_bytes(test));
    struct peer_fixture *created =
        calloc(1, sizeof *created + copy_count * sizeof(struct ggml_tensor *));
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    *created = (struct peer_fixture){backend, timer, *test, .copy_count = copy_count};
    const anymul_status status = create_operands(created, error);
    if (status != ANYMUL_OK) {
        destroy_peer_fixture(created);
        return status;
    }
    *fixture = created;
    return ANYMUL_OK;
}

void destroy_peer_fixture(struct peer_fixture *fixture) {
    ggml_backend_buffer_free(fixture->memory);
    ggml_free(fixture->operands);
    free(fixture);
}

/* ---- Chains --------------------------------------------------------------------------------- */

/* A dense tensor over the start of an operand's memory. */
static struct ggml_tensor *create_dense_view(struct ggml_context *nodes,
                                             struct ggml_tensor *operand, int64_t columns,
                                             int64_t rows, int64_t matrices) {
    const size_t row_bytes = ggml_row_size(operand->type, columns);
    return ggml_view_3d(nodes, operand, columns, rows, matrices, row_bytes,
                        (size_t)rows * row_bytes, 0);
}

static struct ggml_tensor *interleave_heads(struct ggml_context *nodes, struct ggml_tensor *operand,
                                            int64_t positions, int64_t heads) {
    return ggml_permute(nodes, create_dense_view(nodes, operand, operand->ne[0], heads, positions),
                        0, 2, 1, 3);
}

static struct ggml_tensor *get_next_copy(struct peer_fixture *fixture) {
    return fixture->copies[fixture->rotation_index++ % fixture->copy_count];
}

/* The nodes that llama.cpp would build for the case. */
static struct ggml_tensor *build_iteration(struct peer_fixture *fixture, struct ggml_context *nodes,
                                           struct ggml_tensor *input) {
    const struct bench_case *test = &fixture->test;
    const int64_t n = fixture->timed_n;
    const size_t id_offset =
        fixture->rotation_index / fixture->copy_count % ID_SET_COUNT * fixture->ids->nb[2];
    struct ggml_tensor *w = get_next_copy(fixture);
    if (test->operation == KEYS) {
        return ggml_mul_mat(nodes, interleave_heads(nodes, w, test->m, test->matrices),
                            interleave_heads(nodes, input, n, test->products));
    }
    if (test->operation == EXPERTS) {
        return ggml_mul_mat_id(
            nodes, w, create_dense_view(nodes, input, test->k, 1, n),
            ggml_view_2d(nodes, fixture->ids, test->products, n, fixture->ids->nb[1], id_offset));
    }
    struct ggml_tensor *x = create_dense_view(nodes, input, test->k, n, test->products);
    struct ggml_tensor *y = ggml_mul_mat(nodes, w, x);
    switch (test->operation) {
    case BIAS_GELU: return ggml_gelu(nodes, ggml_add(nodes, y, fixture->addend));
    case RESIDUAL:
        return ggml_add(nodes, y, create_dense_view(nodes, fixture->addend, test->m, n, 1));
    case GATED: return ggml_swiglu_split(nodes, y, ggml_mul_mat(nodes, get_next_copy(fixture), x));
    default: return y;
    }
}

/* Binds memory to the graph's nodes from `first` on, which are one iteration's. */
static void bind_iteration(const struct peer_fixture *fixture, struct ggml_cgraph *graph,
                           int first) {
    struct ggml_tensor *const *result = fixture->results;
    for (int i = first; i < ggml_graph_n_nodes(graph); i++) {
        struct ggml_tensor *node = ggml_graph_node(graph, i);
        if (node->view_src) {
            ggml_backend_view_init(node);
            continue;
        }
        if (fixture->test.operation == KEYS) {
            ggml_prec_set_acc(node, GGML_PREC_F32); /* as llama.cpp does */
        }
        ggml_backend_tensor_alloc((*result)->buffer, node, (*result)->data);
        result++;
    }
}

static anymul_status build_and_run(struct peer_fixture *fixture, struct ggml_context *nodes,
                                   uint32_t length, double *seconds, anymul_error *error) {
    struct ggml_cgraph *graph =
        ggml_new_graph_custom(nodes, (size_t)length * TENSORS_PER_ITERATION, false);
    for (uint32_t i = 0; i < length; i++) {
        const int first = ggml_graph_n_nodes(graph);
        ggml_build_forward_expand(graph,
                                  build_iteration(fixture, nodes, fixture->x[i % INPUT_COUNT]));
        bind_iteration(fixture, graph, first);
    }
    return time_graph(fixture->backend, graph, seconds, error);
}

static anymul_status run_chain(void *fixture, uint32_t length, double *seconds,
                               anymul_error *error) {
    const size_t tensor_count = (size_t)length * TENSORS_PER_ITERATION;
    struct ggml_context *nodes = create_context(tensor_count);
    const anymul_status status = build_and_run(fixture, nodes, length, seconds, error);
    ggml_free(nodes);
    return status;
}

anymul_status compile_peer_multiplication(struct peer_fixture *fixture, uint32_t n,
                                          anymul_error *error) {
    double seconds = 0;
    fixture->timed_n = n;
    return run_chain(fixture, 1, &seconds, error);
}

anymul_status time_peer_multiplication(struct peer_fixture *fixture, uint32_t n, double *seconds,
                                       anymul_error *error) {
    fixture->timed_n = n;
    return time_chains(fixture->timer, run_chain, fixture, seconds, error);
}
