/* Parses the command line and prints the help, from the tables of commands and options. */
#include "tools/cli/cli.h"

#include <string.h>

enum { DEVICE, BACKEND, MAX_TIER, TUNING, HELP, VERSION };

static const struct option common_options[MAX_OPTIONS] = {
    [DEVICE] = {"--device", "N", "the device that `anymul devices` numbers N; 0 is the best", NULL},
    [BACKEND] = {"--backend", "NAME", "vulkan, webgpu, or reference (float64 on the CPU)", NULL},
    [MAX_TIER] = {"--max-tier", "TIER", "use no tier above vector, tiled, staged or direct", NULL},
    [TUNING] = {"--tuning", "FILE", "use the kernels that `anymul tune` saved", NULL},
    [HELP] = {"--help", NULL, "show this text", "-h"},
    [VERSION] = {"--version", NULL, "show the version", NULL},
};

/* ---- Values --------------------------------------------------------------------------------- */

static anymul_status parse_backend(const char *text, struct arguments *arguments,
                                   anymul_error *error) {
    arguments->reference = text && strcmp(text, "reference") == 0;
    if (!text || arguments->reference) {
        return ANYMUL_OK;
    }
    for (anymul_backend backend = ANYMUL_BACKEND_VULKAN; backend <= ANYMUL_BACKEND_WEBGPU;
         backend++) {
        if (strcmp(text, anymul_backend_name(backend)) == 0) {
            arguments->device.backend = backend;
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_ARGUMENT,
                "--backend ('%s') must be vulkan, webgpu or reference", text);
}

static anymul_status parse_tier(const char *text, anymul_tier *tier, anymul_error *error) {
    if (!text) {
        return ANYMUL_OK;
    }
    for (anymul_tier candidate = ANYMUL_TIER_VECTOR; candidate <= ANYMUL_TIER_DIRECT; candidate++) {
        if (strcmp(text, anymul_tier_name(candidate)) == 0) {
            *tier = candidate;
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_ARGUMENT,
                "--max-tier ('%s') must be vector, tiled, staged or direct", text);
}

/* ---- Tokens --------------------------------------------------------------------------------- */

struct parser {
    const struct command *const *commands;
    char *const *argv; /* the remaining ones */
    const char *common_values[MAX_OPTIONS];
    unsigned operand_count;
    struct arguments *arguments;
};

/* Whether a token such as "--device" or "--device=1" starts with exactly this name. */
static bool has_name(const char *token, const char *name) {
    const size_t length = strcspn(token, "=");
    return name && strlen(name) == length && strncmp(token, name, length) == 0;
}

static const struct option *find_option(const struct option *options, const char *token) {
    for (size_t i = 0; i < MAX_OPTIONS; i++) {
        if (has_name(token, options[i].name) || has_name(token, options[i].alias)) {
            return &options[i];
        }
    }
    return NULL;
}

static anymul_status parse_option(struct parser *parser, const char *token, anymul_error *error) {
    const struct command *command = parser->arguments->command;
    const struct option *command_option = command ? find_option(command->options, token) : NULL;
    const struct option *option =
        command_option ? command_option : find_option(common_options, token);
    REQUIRE(error, option, "unknown option '%s'; see `anymul %s%s--help`", token,
            command ? command->name : "", command ? " " : "");
    const char **value = command_option
                             ? &parser->arguments->values[command_option - command->options]
                             : &parser->common_values[option - common_options];

    const char *equals = strchr(token, '=');
    if (!option->value) {
        REQUIRE(error, !equals, "%s ('%s') must be given without a value", option->name,
                equals + 1);
        *value = token;
    } else if (equals) {
        *value = equals + 1;
    } else {
        REQUIRE(error, *parser->argv, "%s requires a value: %s %s", token, token, option->value);
        *value = *parser->argv++;
    }
    return ANYMUL_OK;
}

static anymul_status parse_command(struct parser *parser, const char *token, anymul_error *error) {
    for (const struct command *const *command = parser->commands; *command; command++) {
        if (strcmp(token, (*command)->name) == 0) {
            parser->arguments->command = *command;
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_ARGUMENT, "unknown command '%s'; see `anymul --help`", token);
}

static anymul_status parse_operand(struct parser *parser, const char *token, anymul_error *error) {
    const struct command *command = parser->arguments->command;
    if (!command) {
        return parse_command(parser, token, error);
    }
    REQUIRE(error, parser->operand_count < command->max_operands,
            "unexpected argument '%s'; usage: anymul %s %s", token, command->name, command->usage);
    parser->arguments->operands[parser->operand_count++] = token;
    return ANYMUL_OK;
}

static anymul_status parse_tokens(struct parser *parser, anymul_error *error) {
    bool options_ended = false;
    while (*parser->argv) {
        const char *token = *parser->argv++;
        if (options_ended || token[0] != '-') {
            TRY(parse_operand(parser, token, error));
        } else if (strcmp(token, "--") == 0) {
            options_ended = true;
        } else {
            TRY(parse_option(parser, token, error));
        }
    }
    return ANYMUL_OK;
}

anymul_status parse_arguments(const struct command *const *commands, char *const *argv,
                              struct arguments *arguments, anymul_error *error) {
    *arguments = (struct arguments){0};
    struct parser parser = {.commands = commands, .argv = argv, .arguments = arguments};
    TRY(parse_tokens(&parser, error));

    const char *const *common = parser.common_values;
    arguments->help = common[HELP] != NULL;
    arguments->version = common[VERSION] != NULL;
    if (arguments->help || arguments->version) {
        return ANYMUL_OK;
    }
    const struct command *command = arguments->command;
    REQUIRE(error, command, "a command is required; see `anymul --help`");
    REQUIRE(error, parser.operand_count >= command->min_operands,
            "too few arguments (%u of %u); usage: anymul %s %s", parser.operand_count,
            command->min_operands, command->name, command->usage);

    arguments->tuning = common[TUNING];
    arguments->device_given = common[DEVICE] != NULL;
    TRY(parse_number("--device", common[DEVICE], 0, UINT32_MAX, &arguments->device.index, error));
    TRY(parse_backend(common[BACKEND], arguments, error));
    return parse_tier(common[MAX_TIER], &arguments->device.max_tier, error);
}

/* ---- Help ----------------------------------------------------------------------------------- */

static void print_options(const struct option *options) {
    for (const struct option *option = options; option < options + MAX_OPTIONS && option->name;
         option++) {
        struct label syntax;
        (void)snprintf(syntax.text, sizeof syntax.text, "%s%s%s %s",
                       option->alias ? option->alias : "", option->alias ? ", " : "", option->name,
                       option->value ? option->value : "");
        printf("  %-19s %s\n", syntax.text, option->help);
    }
}

void print_help(const struct command *const *commands, const struct command *command) {
    if (command) {
        printf("Usage: anymul %s %s\n\n%s\nOptions:\n", command->name, command->usage,
               command->details);
        print_options(command->options);
    } else {
        puts("Usage: anymul COMMAND [ARGUMENTS] [OPTIONS]\n\n"
             "Multiplies by GGUF-quantized weights on any GPU.\n\n"
             "Commands (each has its own --help):");
        for (; *commands; commands++) {
            printf("  %-19s %s\n", (*commands)->name, (*commands)->summary);
        }
        puts("\nOptions:");
    }
    print_options(common_options);
}
