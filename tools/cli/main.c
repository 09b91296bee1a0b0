/* The `anymul` command: its table of subcommands, and its exit status. */
#include "core/utf8_arguments.h"
#include "tools/cli/cli.h"
#include "tools/cli/inputs.h"
#include "tools/cli/signals.h"

#include <stdlib.h>

/* In the order of the help. Each line names a `const struct command NAME_command`. */
#define COMMANDS(COMMAND)                                                                          \
    COMMAND(devices) COMMAND(inspect) COMMAND(mul) COMMAND(check) COMMAND(bench) COMMAND(tune)

#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,
COMMANDS(DECLARE)
static const struct command *const commands[] = {COMMANDS(ADDRESS) NULL};

static anymul_status run_command(int argc, char **native_argv, anymul_error *error) {
    char **argv = anymul_get_utf8_arguments(argc, native_argv);
    if (!argv) {
        return OUT_OF_MEMORY(error);
    }
    struct arguments arguments;
    TRY(parse_arguments(commands, argv + (argc > 0), &arguments, error));
    if (arguments.help) {
        print_help(commands, arguments.command);
    } else if (arguments.version) {
        printf("anymul %s\n", anymul_version());
    } else {
        install_bus_error_handler();
        TRY(register_input(arguments.tuning, error));
        TRY(arguments.command->run(&arguments, error));
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        return FAIL(error, ANYMUL_ERROR_FILE, "cannot write to standard output");
    }
    return ANYMUL_OK;
}

int main(int argc, char **argv) {
    anymul_error error = {0};
    if (run_command(argc, argv, &error) == ANYMUL_OK) {
        return EXIT_SUCCESS;
    }
    report_error(&error);
    return EXIT_FAILURE;
}
