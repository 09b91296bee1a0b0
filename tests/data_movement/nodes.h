/* Operands that are validated and planned, but never accessed. */
#ifndef ANYMUL_TESTS_DATA_MOVEMENT_NODES_H
#define ANYMUL_TESTS_DATA_MOVEMENT_NODES_H

#include "core/arithmetic.h"
#include "ops/operation.h"
#include "tests/assertions.h"

/* A dense view of the GPU buffer whose handle is `id`. */
#define VIEW(id, type_name, ...)                                                                   \
    {                                                                                              \
        .buffer = {.handle = (id), .size_bytes = UINT64_C(1) << 40}, .type = ANYMUL_##type_name,   \
        .sizes = {                                                                                 \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

#endif
