/* The command's signal handlers. The library installs none. */
#ifndef ANYMUL_TOOLS_CLI_SIGNALS_H
#define ANYMUL_TOOLS_CLI_SIGNALS_H

#include <stdbool.h>

/* Turns a failed read of a mapped file into an error message and exit status 1. */
void install_bus_error_handler(void);

/* Between these two calls, SIGINT, SIGTERM and the like are only recorded. The second then raises
 * the recorded signal, so that the parent process sees the usual exit status. They do not nest. */
void defer_termination(void);
void resume_termination(void);

bool is_termination_pending(void);

#endif
