/* A parser by precedence climbing, which computes as it reads. */
#include "backends/wgsl/expression.h"

#include <string.h>

struct parser {
    const char *cursor;
    const struct definition *names;
    bool has_failed;
};

enum operation {
    OR,
    AND,
    EQUAL,
    NOT_EQUAL,
    SHIFT_RIGHT,
    LESS_EQUAL,
    GREATER_EQUAL,
    LESS,
    GREATER,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    REMAINDER,
    OPERATION_COUNT
};

static const struct {
    char symbol[3];
    uint8_t precedence;
} operators[OPERATION_COUNT] = {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {">>", 5},
                                {"<=", 4}, {">=", 4}, {"<", 4},  {">", 4},  {"+", 6},
                                {"-", 6},  {"*", 7},  {"/", 7},  {"%", 7}};

/* Dividing by zero gives zero, since both sides of a ?: are computed. */
static uint32_t apply_operator(enum operation operation, uint32_t a, uint32_t b) {
    switch (operation) {
    case OR: return a || b;
    case AND: return a && b;
    case EQUAL: return a == b;
    case NOT_EQUAL: return a != b;
    case SHIFT_RIGHT: return b < 32 ? a >> b : 0;
    case LESS_EQUAL: return a <= b;
    case GREATER_EQUAL: return a >= b;
    case LESS: return a < b;
    case GREATER: return a > b;
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return b ? a / b : 0;
    default: return b ? a % b : 0;
    }
}

size_t anymul_get_word_length(const char *text) {
    return strspn(text, "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
}

static bool accept_symbol(struct parser *parser, const char *symbol) {
    parser->cursor += strspn(parser->cursor, " ");
    const bool is_next = strncmp(parser->cursor, symbol, strlen(symbol)) == 0;
    parser->cursor += is_next ? strlen(symbol) : 0;
    return is_next;
}

static void expect_symbol(struct parser *parser, const char *symbol) {
    if (!accept_symbol(parser, symbol)) {
        parser->has_failed = true;
    }
}

static uint32_t parse_word(struct parser *parser) {
    const char *word = parser->cursor;
    const size_t length = anymul_get_word_length(word);
    parser->cursor += length;
    for (const struct definition *definition = parser->names; definition;
         definition = definition->outer) {
        if (definition->length == length && memcmp(definition->name, word, length) == 0) {
            return definition->value;
        }
    }
    parser->has_failed |= length == 0 || strspn(word, "0123456789") != length;
    uint32_t number = 0;
    for (size_t i = 0; i < length; i++) {
        number = 10 * number + (uint32_t)(word[i] - '0');
    }
    return number;
}

static uint32_t parse_conditional(struct parser *parser);

static uint32_t parse_operand(struct parser *parser) {
    if (accept_symbol(parser, "!")) {
        return !parse_operand(parser);
    }
    if (!accept_symbol(parser, "(")) {
        return parse_word(parser);
    }
    const uint32_t value = parse_conditional(parser);
    expect_symbol(parser, ")");
    return value;
}

/* The next operator if it binds tighter than `precedence`, or else OPERATION_COUNT. */
static enum operation accept_operator(struct parser *parser, uint32_t precedence) {
    enum operation operation = OR;
    while (operation < OPERATION_COUNT && !(operators[operation].precedence > precedence &&
                                            accept_symbol(parser, operators[operation].symbol))) {
        operation++;
    }
    return operation;
}

static uint32_t parse_operations(struct parser *parser, uint32_t precedence) {
    uint32_t value = parse_operand(parser);
    for (enum operation next; (next = accept_operator(parser, precedence)) != OPERATION_COUNT;) {
        value = apply_operator(next, value, parse_operations(parser, operators[next].precedence));
    }
    return value;
}

static uint32_t parse_conditional(struct parser *parser) {
    const uint32_t condition = parse_operations(parser, 0);
    if (!accept_symbol(parser, "?")) {
        return condition;
    }
    const uint32_t if_true = parse_conditional(parser);
    expect_symbol(parser, ":");
    const uint32_t if_false = parse_conditional(parser);
    return condition ? if_true : if_false;
}

bool anymul_evaluate_expression(const char *text, const struct definition *names, uint32_t *value) {
    struct parser parser = {text, names, false};
    *value = parse_conditional(&parser);
    expect_symbol(&parser, "\n");
    return !parser.has_failed;
}
