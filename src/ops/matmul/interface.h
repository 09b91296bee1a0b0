/* What the planner tells a shader: constants when it is compiled, parameters and bindings when it
 * is dispatched. C, GLSL and WGSL all declare these from the lists below. */
#ifndef ANYMUL_OPS_MATMUL_INTERFACE_H
#define ANYMUL_OPS_MATMUL_INTERFACE_H

#include "ops/matrix_unit.h"
#include "weights/formats/layout.h"

/* A workgroup is WARP_TILES_M × WARP_TILES_N × WARP_TILES_K warp tiles, each of which sums
 * WARP_TILE_ROWS × WARP_TILE_TOKENS results. A warp tile is one invocation in the tiled kernel, 32
 * in the vector kernel, and a subgroup in the matrix kernels. */
#define KERNEL_CONSTANTS(CONSTANT)                                                                 \
    CONSTANT(9, WARP_TILES_M, warp_tiles_m)                                                        \
    CONSTANT(10, WARP_TILES_N, warp_tiles_n)                                                       \
    CONSTANT(11, WARP_TILES_K, warp_tiles_k)                                                       \
    CONSTANT(12, WARP_TILE_ROWS, warp_tile_rows)                                                   \
    CONSTANT(13, WARP_TILE_TOKENS, warp_tile_tokens)                                               \
    CONSTANT(14, DEPTH, depth) /* steps of weights loaded at once; tiled: fragments in a stage */  \
    CONSTANT(15, X_SOURCE, x_source)

#define WORKGROUP_SIZE_ID 25 /* that of THREADS */
#define PROBLEM_CONSTANTS(CONSTANT)                                                                \
    CONSTANT(25, THREADS, threads)                                                                 \
    CONSTANT(26, SHARED_VEC4S, shared_vec4s) /* workgroup memory, in units of 16 bytes */          \
    CONSTANT(27, PASS_TOKENS, pass_tokens) /* a warp tile's tokens in each pass of the epilogue */ \
    CONSTANT(28, W_ACCESS, w_access)                                                               \
    CONSTANT(29, X_ACCESS, x_access)                                                               \
    CONSTANT(30, X_KIND, x_kind) /* CODE_F32, CODE_F16 or CODE_BF16 */                             \
    CONSTANT(31, Y_KIND, y_kind) /* CODE_F32 or CODE_F16 */                                        \
    CONSTANT(32, ROUTING, routing)                                                                 \
    CONSTANT(33, ROLLS_LOOPS, rolls_loops) /* for compilers that unrolled matrices overwhelm */    \
    CONSTANT(34, HAS_PLAIN_EPILOGUE,                                                               \
             has_plain_epilogue)               /* of EPILOGUE_FLAGS, just FLAG_Y_PAIRS is set */   \
    CONSTANT(35, SHARES_TABLE, shares_table)   /* GLSL: through workgroup memory */                \
    CONSTANT(36, MAY_FLUSH_F16, may_flush_f16) /* conversions may flush f16 subnormals */          \
    CONSTANT(37, HAS_RESIDUAL, has_residual)   /* FLAG_ADD reads BINDING_SCALES instead of Y */

#define X_SOURCES(NAME)                                                                            \
    NAME(X_RAW, 0)       /* the caller's X */                                                      \
    NAME(X_CONVERTED, 1) /* X scaled to f16 by an earlier dispatch */                              \
    NAME(X_SHARED, 2)    /* the same, passed through workgroup memory */

#define ACCESSES(NAME)                                                                             \
    NAME(ACCESS_PACKED, 0)                                                                         \
    NAME(ACCESS_WHOLE, 1)   /* 16-byte loads, and k is whole tiles */                              \
    NAME(ACCESS_ALIGNED, 2) /* 16-byte loads, each wholly inside or outside a row */               \
    NAME(ACCESS_SCALAR, 3)  /* any offset and strides */                                           \
    NAME(ACCESS_BLOCKS, 4)  /* blocks of an f16 scale and 32 codes of CODE_BITS, 4 or 8 */

#define ROUTINGS(NAME)                                                                             \
    NAME(ROUTING_NONE, 0)    /* one matrix */                                                      \
    NAME(ROUTING_BATCHES, 1) /* the grid's z picks the matrix */                                   \
    NAME(ROUTING_IDS, 2) /* each token row of X is a tile of its own, whose id picks the matrix */ \
    NAME(ROUTING_SORTED, 3) /* an earlier dispatch has sorted the token rows into tiles, by id */

#define BINDINGS(NAME)                                                                             \
    NAME(BINDING_W, 0)                                                                             \
    NAME(BINDING_X, 1)                                                                             \
    NAME(BINDING_Y, 2) /* or the partial sums that replace it */                                   \
    NAME(BINDING_IDS, 3)                                                                           \
    NAME(BINDING_BIAS, 4)                                                                          \
    NAME(BINDING_SCALES, 5)    /* or the residual */                                               \
    NAME(BINDING_WORKSPACE, 6) /* scratch: converted X, or the partial sums to be reduced */       \
    NAME(BINDING_METADATA, 7)  /* scratch: exponents and sorted token rows */

#define FLAGS(NAME)                                                                                \
    NAME(FLAG_RELU, 1)                                                                             \
    NAME(FLAG_GELU, 2)                                                                             \
    NAME(FLAG_SILU, 4)                                                                             \
    NAME(FLAG_ADD, 8)                                                                              \
    NAME(FLAG_MULTIPLY, 16)                                                                        \
    NAME(FLAG_BIAS, 32)                                                                            \
    NAME(FLAG_SCALES, 64)                                                                          \
    NAME(FLAG_GATED, 128)        /* even rows are the gate's, odd rows the other matrix's */       \
    NAME(FLAG_PARTIAL, 256)      /* store sums for a later dispatch to reduce */                   \
    NAME(FLAG_Y_PAIRS, 512)      /* each pair of rows is one aligned pair of elements in Y */      \
    NAME(FLAG_X_BROADCAST, 1024) /* the slots of a token share one token row of X */               \
    NAME(FLAG_W_TRANSPOSED, 2048)                                                                  \
    NAME(FLAG_X_TRANSPOSED, 4096)                                                                  \
    NAME(FLAG_Y_TRANSPOSED, 8192)                                                                  \
    /* Those that make a store much code. */                                                       \
    NAME(EPILOGUE_FLAGS, FLAG_RELU + FLAG_GELU + FLAG_SILU + FLAG_MULTIPLY + FLAG_GATED +          \
                             FLAG_Y_PAIRS + FLAG_Y_TRANSPOSED)

#define LIMITS(NAME)                                                                               \
    NAME(BINDING_W_VEC4S, 8)    /* WGSL: a second binding of W, with another element type */       \
    NAME(SORTED_MATRICES, 1023) /* the most that one dispatch sorts token rows among */            \
    NAME(PROBE_ELEMENTS, 31)    /* the most of a matrix that a lane reports */                     \
    NAME(SUMS_PADDING, 4)       /* words after each token's sums in workgroup memory */

/* A *token row* is one row of X and of Y, numbered through all batches: n token rows, then batch 0,
 * then batch 1. Offsets and strides count elements, but words for packed weights and halfwords for
 * blocks. These fill the 128 bytes of push constants that every Vulkan device has. */
#define PARAMETERS(PARAMETER)                                                                      \
    PARAMETER(rows) /* of W, counting both of a gated pair */                                      \
    PARAMETER(k)                                                                                   \
    PARAMETER(n) /* with experts: slots */                                                         \
    PARAMETER(token_rows)                                                                          \
    PARAMETER(matrices0) /* weight matrices along batch 0 */                                       \
    PARAMETER(repeat0)   /* matrices of X for each weight matrix */                                \
    PARAMETER(repeat1)                                                                             \
    PARAMETER(splits)          /* workgroups that share k */                                       \
    PARAMETER(split_tiles)     /* tiles of k for each of them */                                   \
    PARAMETER(first_tile)      /* where this k starts in a packed row panel */                     \
    PARAMETER(row_panel_tiles) /* and how long the row panel is */                                 \
    PARAMETER(threads_per_row) /* invocations that share a token row in its absmax reduction */    \
    PARAMETER(w_offset)                                                                            \
    PARAMETER(w_stride) /* packed: from row panel to row panel */                                  \
    PARAMETER(w_stride0)                                                                           \
    PARAMETER(w_stride1)                                                                           \
    PARAMETER(x_stride)                                                                            \
    PARAMETER(x_stride0)                                                                           \
    PARAMETER(x_stride1)                                                                           \
    PARAMETER(y_stride)                                                                            \
    PARAMETER(y_stride0)                                                                           \
    PARAMETER(y_stride1)                                                                           \
    PARAMETER(ids_stride)                                                                          \
    PARAMETER(first_id)     /* of the matrices or rows that this dispatch can reach */             \
    PARAMETER(id_count)     /* of all that exist */                                                \
    PARAMETER(sorted_tiles) /* the most that sorting can yield */                                  \
    PARAMETER(bias_stride)                                                                         \
    PARAMETER(bias_gap)      /* from the gate's bias to the other */                               \
    PARAMETER(scale_bits)    /* an f32 */                                                          \
    PARAMETER(flags)         /* with the start of BINDING_SCALES in the top byte */                \
    PARAMETER(first_partial) /* of the partial sums, that this dispatch writes */                  \
    PARAMETER(starts) /* a byte for each of BINDING_X to BINDING_BIAS: where its data starts */

#ifndef IN_SHADER

enum x_source { X_SOURCES(DECLARE_NAME) };
enum access { ACCESSES(DECLARE_NAME) };
enum routing { ROUTINGS(DECLARE_NAME) };
enum binding_slot { BINDINGS(DECLARE_NAME) BINDING_COUNT };
enum flag { FLAGS(DECLARE_NAME) };
enum { LIMITS(DECLARE_NAME) };

/* The first four are in the order of their tiers. */
enum matmul_shader {
    SHADER_VECTOR,
    SHADER_TILED,
    SHADER_STAGED,
    SHADER_DIRECT,
    SHADER_CONVERT_ACTIVATIONS,
    SHADER_PRODUCE_ACTIVATIONS,
    SHADER_ROW_EXPONENTS,
    SHADER_SORT_EXPERTS,
    SHADER_SPLIT_K_REDUCE,
    SHADER_GET_PACKED_ROWS,
    SHADER_PROBE,
    SHADER_COUNT
};

struct tiling {
    KERNEL_CONSTANTS(DECLARE_CONSTANT)
};

/* One pipeline. Word i is constant i. Constants that its shader ignores are zero. */
struct matmul_variant {
    struct layout layout;
    struct tiling tiling;
    struct matrix_unit matrix;
    PROBLEM_CONSTANTS(DECLARE_CONSTANT)
    uint32_t shader;
};

struct matmul_parameters {
    PARAMETERS(DECLARE_WORD)
};

#endif
#endif
