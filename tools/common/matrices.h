/* Iteration over a model's weight matrices. */
#ifndef ANYMUL_TOOLS_COMMON_MATRICES_H
#define ANYMUL_TOOLS_COMMON_MATRICES_H

#include <anymul/gguf.h>

/* A vector or an unsupported tensor clears `is_matrix`, and
 * a corrupt one is an error. */
static inline anymul_status get_matrix(const anymul_gguf *model, uint32_t index,
                                       anymul_tensor *tensor, bool *is_matrix,
                                       anymul_error *error) {
    const anymul_status status = anymul_gguf_describe(model)->entries[index].dimension_count >= 2
                                     ? anymul_gguf_tensor(model, index, tensor, error)
                                     : ANYMUL_ERROR_UNSUPPORTED;
    *is_matrix = status == ANYMUL_OK;
    return status == ANYMUL_ERROR_UNSUPPORTED ? ANYMUL_OK : status;
}

#endif
