#include "backends/wgsl/namespace.h"

#include "backends/wgsl/expression.h"
#include "core/arithmetic.h"
#include "core/array.h"

#include <stdio.h>
#include <string.h>

struct name_list {
    const char **names; /* each points into the text, and ends where its word does */
    uint32_t count, capacity;
};

/* A token is a word or one other character. */
static size_t get_token_length(const char *text) {
    return (size_t)max_u64(anymul_get_word_length(text), 1);
}

static bool contains_word(const char *const *words, size_t count, const char *token) {
    const size_t length = get_token_length(token);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(words[i], token, length) == 0 && anymul_get_word_length(words[i]) == length) {
            return true;
        }
    }
    return false;
}

static anymul_status list_declared_names(const char *text, struct name_list *list,
                                         anymul_error *error) {
    static const char *const keywords[] = {"alias", "const", "fn", "struct", "var"};
    int depth = 0;
    for (; *text; text += get_token_length(text)) {
        depth += (*text == '{') - (*text == '}');
        if (depth == 0 && contains_word(keywords, COUNT_OF(keywords), text)) {
            const char *name = text + get_token_length(text);
            name += *name == '<' ? strcspn(name, ">") : 0; /* the address space of a variable */
            TRY(RESERVE(list->names, list->capacity, list->count + 1, error));
            list->names[list->count++] = name + strspn(name, "> \n");
        }
    }
    return ANYMUL_OK;
}

static anymul_status append_suffixes(const char *text, const struct name_list *list, uint32_t index,
                                     char **renamed, anymul_error *error) {
    enum { SUFFIX_BYTES = sizeof "_4294967295" };
    uint32_t capacity = 0;
    size_t length = 0;
    TRY(RESERVE(*renamed, capacity, 1, error));
    for (; *text; text += get_token_length(text)) {
        const size_t token_length = get_token_length(text);
        TRY(RESERVE(*renamed, capacity, length + token_length + SUFFIX_BYTES, error));
        memcpy(*renamed + length, text, token_length);
        length += token_length;
        if (contains_word(list->names, list->count, text)) {
            length += (size_t)snprintf(*renamed + length, SUFFIX_BYTES, "_%u", index);
        }
    }
    return ANYMUL_OK; /* RESERVE has zeroed the terminator */
}

anymul_status anymul_add_name_suffix(const char *text, uint32_t index, char **renamed,
                                     anymul_error *error) {
    struct name_list list = {0};
    *renamed = NULL;
    anymul_status status = list_declared_names(text, &list, error);
    if (status == ANYMUL_OK) {
        status = append_suffixes(text, &list, index, renamed, error);
    }
    free((void *)list.names);
    if (status != ANYMUL_OK) {
        free(*renamed);
    }
    return status;
}
