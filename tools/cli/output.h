/* Writes the file that --output names. A signal that ends the command leaves no temporary file. */
#ifndef ANYMUL_TOOLS_CLI_OUTPUT_H
#define ANYMUL_TOOLS_CLI_OUTPUT_H

#include "tools/cli/cli.h"

/* Fails unless `path` is writable and is no input. Call it after registering the inputs, and before
 * any long computation. */
anymul_status validate_output(const char *path, anymul_error *error);

/* After a failure or a signal, an existing file is unchanged. */
anymul_status write_output(const char *path, const void *data, size_t size, anymul_error *error);

#endif
