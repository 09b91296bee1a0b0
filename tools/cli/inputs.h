/* The files that this process reads. They are recorded so that no output replaces one, and so that
 * a change to a mapped file ends in an error instead of SIGBUS or a wrong result. */
#ifndef ANYMUL_TOOLS_CLI_INPUTS_H
#define ANYMUL_TOOLS_CLI_INPUTS_H

#include "tools/cli/cli.h"

/* Call it before mapping the file. A NULL or unreachable `path` is ignored. */
anymul_status register_input(const char *path, anymul_error *error);

/* anymul_gguf_open(), which also registers every shard. */
anymul_status open_model(const char *path, anymul_gguf **model, anymul_error *error);

/* Compares file identities, so links and other spellings of a path are detected. */
anymul_status require_distinct_from_inputs(const char *output_path, anymul_error *error);

/* Fails if an input was truncated or rewritten in place since it was registered. */
anymul_status require_unmodified_inputs(anymul_error *error);

#endif
