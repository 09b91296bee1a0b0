#include "ggml_graph.h"

#include "core/error.h"
#include "core/timer.h"

struct ggml_context *create_context(size_t tensor_count) {
    const size_t size_bytes =
        tensor_count * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensor_count, false);
    return ggml_init((struct ggml_init_params){.mem_size = size_bytes, .no_alloc = true});
}

anymul_status time_graph(ggml_backend_t backend, struct ggml_cgraph *graph, double *seconds,
                         anymul_error *error) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const struct ggml_tensor *node = ggml_graph_node(graph, i);
        if (!ggml_backend_supports_op(backend, node)) {
            return FAIL(error, ANYMUL_ERROR_UNSUPPORTED, "ggml does not support %s",
                        ggml_op_desc(node));
        }
    }
    const double start = anymul_get_time_seconds();
    const enum ggml_status status = ggml_backend_graph_compute(backend, graph);
    *seconds = anymul_get_time_seconds() - start;
    return status == GGML_STATUS_SUCCESS
               ? ANYMUL_OK
               : FAIL(error, ANYMUL_ERROR_DEVICE, "%s", ggml_status_to_string(status));
}
