/* What the subcommands of `anymul` share. Each one defines a struct command in a file of its own,
 * and is named in the table in main.c. */
#ifndef ANYMUL_TOOLS_CLI_CLI_H
#define ANYMUL_TOOLS_CLI_CLI_H

#include "core/arithmetic.h"
#include "core/error.h"
#include "tools/cli/shape.h"
#include "tools/common/numbers.h"

/* ---- The command line (arguments.c) --------------------------------------------------------- */

enum { MAX_OPERANDS = 3, MAX_OPTIONS = 16 };

struct option {
    const char *name;  /* "--output" */
    const char *value; /* "Y.npy", as the help shows it; NULL if it takes none */
    const char *help;
    const char *alias; /* "-o"; optional */
};

struct arguments {
    const struct command *command;
    const char *operands[MAX_OPERANDS]; /* NULL where absent */
    const char *values[MAX_OPTIONS];    /* one for each of the command's options; NULL if absent */

    /* From the options that all commands take. */
    anymul_device_desc device;
    const char *tuning; /* --tuning */
    bool device_given;  /* --device */
    bool reference;     /* --backend reference */
    bool help, version;
};

struct command {
    const char *name;
    const char *usage;   /* what follows the name: "[MODEL.gguf] [--csv]" */
    const char *summary; /* one line, for `anymul --help` */
    const char *details; /* whole lines, for the command's own help */
    unsigned min_operands, max_operands;
    struct option options[MAX_OPTIONS];

    /* On failure main() prints the error's message, and exits with a status that is not zero. */
    anymul_status (*run)(const struct arguments *arguments, anymul_error *error);
};

/* `commands` and `argv` end with NULL. Succeeds without a command only for help or the version. */
anymul_status parse_arguments(const struct command *const *commands, char *const *argv,
                              struct arguments *arguments, anymul_error *error);

/* Of one command, or of them all if `command` is NULL. */
void print_help(const struct command *const *commands, const struct command *command);

/* ---- Devices (devices.c) -------------------------------------------------------------------- */

/* Opens the device that the arguments choose. `--backend reference` is an error. */
anymul_status open_device(const struct arguments *arguments, anymul_device **device,
                          anymul_error *error);

/* Warns on stderr if the device is a CPU implementation, whose timings are not a GPU's. */
void warn_if_software(const anymul_device *device);

#endif
