/* ggml's counterpart of tools/bench/fixture.h: a case's operands on a back end, and chains of graph
 * nodes. */
#ifndef ANYMUL_TOOLS_BENCH_PEERS_GGML_FIXTURE_H
#define ANYMUL_TOOLS_BENCH_PEERS_GGML_FIXTURE_H

#include "tools/bench/cases.h"
#include "tools/bench/timer.h"

#include <ggml-backend.h>

struct peer_fixture;

/* For any n up to the case's. */
anymul_status create_peer_fixture(ggml_backend_t backend, struct timer *timer,
                                  const struct bench_case *test, struct peer_fixture **fixture,
                                  anymul_error *error);
void destroy_peer_fixture(struct peer_fixture *fixture);

/* Runs the case once. Both this and time_peer_multiplication() yield ANYMUL_ERROR_UNSUPPORTED if
 * ggml does not support it. */
anymul_status compile_peer_multiplication(struct peer_fixture *fixture, uint32_t n,
                                          anymul_error *error);
anymul_status time_peer_multiplication(struct peer_fixture *fixture, uint32_t n, double *seconds,
                                       anymul_error *error);

#endif
