/* The calls to ggml that both of ggml_peer's fixtures make. */
#ifndef ANYMUL_TOOLS_BENCH_PEERS_GGML_GRAPH_H
#define ANYMUL_TOOLS_BENCH_PEERS_GGML_GRAPH_H

#include <anymul/anymul.h>
#include <ggml-backend.h>

/* A context for `tensor_count` tensors without data, and for a graph of them. */
struct ggml_context *create_context(size_t tensor_count);

/* Yields ANYMUL_ERROR_UNSUPPORTED if the back end does not support a node. */
anymul_status time_graph(ggml_backend_t backend, struct ggml_cgraph *graph, double *seconds,
                         anymul_error *error);

#endif
