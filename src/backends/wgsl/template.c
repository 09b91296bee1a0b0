/* The directives of backends/wgsl/template.h. A block is the lines up to an #elif, #else or #end of
 * its own, or up to the end of the file. */
#include "backends/wgsl/template.h"

#include "backends/wgsl/namespace.h"
#include "core/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEFINITIONS = 512 };

struct expander {
    const struct template_file *files;
    anymul_error *error;

    struct definition definitions[MAX_DEFINITIONS];
    uint32_t definition_count;
    uint32_t repeat_index; /* of the innermost #repeat */

    char *output;
    size_t length, capacity;
};

static const char *get_next_line(const char *line) {
    return strchr(line, '\n') + 1;
}

static bool starts_with(const char *line, const char *prefix) {
    return strncmp(line, prefix, strlen(prefix)) == 0;
}

/* What follows a directive's own name. */
static const char *get_argument(const char *line) {
    return strchr(line, ' ') + 1;
}

static anymul_status report_malformed_line(const struct expander *expander, const char *line) {
    return FAIL(expander->error, ANYMUL_ERROR_ARGUMENT, "cannot expand \"%.*s\" in a shader",
                (int)strcspn(line, "\n"), line);
}

/* ---- Output and names ----------------------------------------------------------------------- */

static anymul_status emit_text(struct expander *expander, const char *text, size_t length) {
    if (!expander->output || expander->length + length > expander->capacity) {
        expander->capacity = 2 * (expander->length + length);
        char *grown = realloc(expander->output, expander->capacity);
        if (!grown) {
            return OUT_OF_MEMORY(expander->error);
        }
        expander->output = grown;
    }
    memcpy(expander->output + expander->length, text, length);
    expander->length += length;
    return ANYMUL_OK;
}

static anymul_status emit_string(struct expander *expander, const char *text) {
    return emit_text(expander, text, strlen(text));
}

static const struct definition *get_last_definition(const struct expander *expander) {
    return expander->definition_count ? &expander->definitions[expander->definition_count - 1]
                                      : NULL;
}

static anymul_status evaluate_expression(const struct expander *expander, const char *line,
                                         const char *expression, uint32_t *value) {
    return anymul_evaluate_expression(expression, get_last_definition(expander), value)
               ? ANYMUL_OK
               : report_malformed_line(expander, line);
}

/* Gives the name that a directive starts with a value. */
static anymul_status add_definition(struct expander *expander, const char *line, uint32_t value) {
    if (expander->definition_count == MAX_DEFINITIONS) {
        return report_malformed_line(expander, line);
    }
    const struct definition definition = {get_argument(line),
                                          anymul_get_word_length(get_argument(line)), value,
                                          get_last_definition(expander)};
    expander->definitions[expander->definition_count++] = definition;
    return ANYMUL_OK;
}

static anymul_status emit_number(struct expander *expander, uint32_t value) {
    char digits[sizeof "4294967295"];
    (void)snprintf(digits, sizeof digits, "%u", value);
    return emit_string(expander, digits);
}

/* Declares the name in WGSL too. */
static anymul_status define_constant(struct expander *expander, const char *line, uint32_t value) {
    TRY(add_definition(expander, line, value));
    TRY(emit_string(expander, "const "));
    TRY(emit_text(expander, get_last_definition(expander)->name,
                  get_last_definition(expander)->length));
    TRY(emit_string(expander, " = "));
    TRY(emit_number(expander, value));
    return emit_string(expander, "u;\n");
}

/* The value that follows that name, and the comma if there is one. */
static anymul_status evaluate_after_name(const struct expander *expander, const char *line,
                                         uint32_t *value) {
    const char *rest = get_argument(line) + anymul_get_word_length(get_argument(line));
    return evaluate_expression(expander, line, rest + (*rest == ','), value);
}

/* ---- Blocks --------------------------------------------------------------------------------- */

static bool opens_block(const char *line) {
    return starts_with(line, "#if ") || starts_with(line, "#unroll ") ||
           starts_with(line, "#repeat ") || starts_with(line, "#namespace\n");
}

static bool is_end(const char *line) {
    return starts_with(line, "#end\n");
}

static bool ends_block(const char *line) {
    return is_end(line) || starts_with(line, "#elif ") || starts_with(line, "#else\n");
}

/* The line that ends the block that starts at `line`, or the end of the file. */
static const char *find_block_end(const char *line) {
    uint32_t depth = 0;
    for (; *line && (depth || !ends_block(line)); line = get_next_line(line)) {
        depth += (uint32_t)(opens_block(line) - is_end(line));
    }
    return line;
}

static anymul_status expand_block(struct expander *expander, const char *line);

static anymul_status expand_if(struct expander *expander, const char *line) {
    for (; !is_end(line); line = find_block_end(get_next_line(line))) {
        uint32_t condition = 1;
        if (!starts_with(line, "#else")) {
            TRY(evaluate_expression(expander, line, get_argument(line), &condition));
        }
        if (condition) {
            return expand_block(expander, get_next_line(line));
        }
    }
    return ANYMUL_OK;
}

static anymul_status expand_unroll(struct expander *expander, const char *line) {
    const uint32_t outer_count = expander->definition_count;
    uint32_t count = 0;
    TRY(evaluate_after_name(expander, line, &count));
    for (uint32_t i = 0; i < count; i++) {
        TRY(emit_string(expander, "{ "));
        TRY(define_constant(expander, line, i));
        TRY(expand_block(expander, get_next_line(line)));
        TRY(emit_string(expander, "}\n"));
        expander->definition_count = outer_count;
    }
    return ANYMUL_OK;
}

static anymul_status expand_repeat(struct expander *expander, const char *line) {
    const uint32_t outer_count = expander->definition_count;
    uint32_t count = 0;
    TRY(evaluate_after_name(expander, line, &count));
    const uint32_t outer_index = expander->repeat_index;
    for (uint32_t i = 0; i < count; i++) {
        expander->repeat_index = i;
        TRY(add_definition(expander, line, i));
        TRY(expand_block(expander, get_next_line(line)));
        expander->definition_count = outer_count;
    }
    expander->repeat_index = outer_index;
    return ANYMUL_OK;
}

static anymul_status expand_namespace(struct expander *expander, const char *line) {
    const uint32_t outer_count = expander->definition_count;
    const uint32_t index = expander->repeat_index;
    const size_t start = expander->length;
    TRY(expand_block(expander, get_next_line(line)));
    TRY(emit_text(expander, "", 1));
    char *renamed = NULL;
    TRY(anymul_add_name_suffix(expander->output + start, index, &renamed, expander->error));
    expander->definition_count = outer_count;
    expander->length = start;
    const anymul_status status = emit_string(expander, renamed);
    free(renamed);
    return status;
}

static anymul_status copy_line(struct expander *expander, const char *line) {
    size_t length = strcspn(line, "$\n");
    for (; line[length] == '$'; length = strcspn(line, "$\n")) {
        TRY(emit_text(expander, line, length));
        TRY(emit_number(expander, expander->repeat_index));
        line += length + 1;
    }
    return emit_text(expander, line, length + 1);
}

static anymul_status expand_file(struct expander *expander, const char *text) {
    const char *end = find_block_end(text);
    return *end ? report_malformed_line(expander, end) : expand_block(expander, text);
}

static anymul_status expand_include(struct expander *expander, const char *line) {
    const char *name = get_argument(line);
    for (const struct template_file *file = expander->files; file->name; file++) {
        if (starts_with(name, file->name) && name[strlen(file->name)] == '\n') {
            return expand_file(expander, file->text);
        }
    }
    return report_malformed_line(expander, line);
}

static anymul_status expand_line(struct expander *expander, const char *line) {
    if (starts_with(line, "#include ")) {
        return expand_include(expander, line);
    }
    if (starts_with(line, "#define ")) {
        uint32_t value = 0;
        TRY(evaluate_after_name(expander, line, &value));
        return define_constant(expander, line, value);
    }
    return *line == '#' ? report_malformed_line(expander, line) : copy_line(expander, line);
}

static anymul_status expand_block(struct expander *expander, const char *line) {
    for (; *line && !ends_block(line); line = get_next_line(line)) {
        if (!opens_block(line)) {
            TRY(expand_line(expander, line));
            continue;
        }
        const char *opening = line;
        while (*line && !is_end(line)) {
            line = find_block_end(get_next_line(line));
        }
        if (!*line) {
            return report_malformed_line(expander, opening);
        }
        TRY(starts_with(opening, "#if")       ? expand_if(expander, opening)
            : starts_with(opening, "#unroll") ? expand_unroll(expander, opening)
            : starts_with(opening, "#repeat") ? expand_repeat(expander, opening)
                                              : expand_namespace(expander, opening));
    }
    return ANYMUL_OK;
}

anymul_status anymul_expand_template(const char *text, const struct template_file *files,
                                     char **expanded, anymul_error *error) {
    struct expander expander = {.files = files, .error = error};
    anymul_status status = expand_file(&expander, text);
    if (status == ANYMUL_OK) {
        status = emit_text(&expander, "", 1);
    }
    if (status != ANYMUL_OK) {
        free(expander.output);
        return status;
    }
    *expanded = expander.output;
    return ANYMUL_OK;
}
