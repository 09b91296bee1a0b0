/* ggml's counterpart of tools/bench/node_fixture.h. */
#ifndef ANYMUL_TOOLS_BENCH_PEERS_GGML_NODE_FIXTURE_H
#define ANYMUL_TOOLS_BENCH_PEERS_GGML_NODE_FIXTURE_H

#include "tools/bench/node_operands.h"

#include <ggml-backend.h>

/* Yields ANYMUL_ERROR_UNSUPPORTED if the back end does not support the case. */
anymul_status time_peer_node(ggml_backend_t backend, struct timer *timer,
                             const struct bench_case *test, double *seconds, anymul_error *error);

#endif
