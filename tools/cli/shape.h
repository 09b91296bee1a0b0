/* Shapes in NumPy's order: the last axis varies fastest. */
#ifndef ANYMUL_TOOLS_CLI_SHAPE_H
#define ANYMUL_TOOLS_CLI_SHAPE_H

#include "tools/common/text.h"

#include <anymul/gguf.h>

enum { MAX_RANK = ANYMUL_GGUF_MAX_DIMENSIONS }; /* of an array */

struct shape {
    uint32_t rank;
    uint64_t sizes[ANYMUL_GGUF_MAX_RANK];
};

struct shape get_entry_shape(const anymul_gguf *model, uint32_t index);
struct label format_shape(struct shape shape); /* "(2, 3)", "(3,)" */

#endif
