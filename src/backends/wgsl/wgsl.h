/* The WGSL of a variant. Shared by the native and the JavaScript back end.
 *
 * A shader's entry point is `main`, and it has one bind group, number 0:
 *
 * - At PARAMETERS_BINDING, a uniform buffer holds the dispatch's parameters.
 * - Its storage buffers are those that its list_wgsl_bindings() lists. Each takes the range that
 * the dispatch has for its slot. A range of size 0 is not accessed, but WebGPU requires a buffer
 *   there: each slot has a dummy buffer of its own, so that none is bound twice or both ways. */
#ifndef ANYMUL_BACKENDS_WGSL_WGSL_H
#define ANYMUL_BACKENDS_WGSL_WGSL_H

#include "ops/dispatch.h"

enum { WGSL_DUMMY_BUFFER_BYTES = 16 };

/* Yields a variant's source, which ends in a zero byte and which the caller frees. */
anymul_status anymul_wgsl_generate_source(const struct variant *variant, char **source,
                                          anymul_error *error);

#endif
