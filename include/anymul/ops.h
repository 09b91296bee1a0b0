/* The operations of a graph (graph.h), other than multiplication (anymul.h).
 *
 * Arithmetic is f32 whatever the operands' types, except that attention on matrix units rounds its
 * operands to f16. Results repeat bit for bit. Dimensions and conventions are ggml's.
 * docs/operations.md has each operation's error bound and limits. */
#ifndef ANYMUL_OPS_H
#define ANYMUL_OPS_H

#include <anymul/anymul.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Elements in a buffer, along four dimensions. A *row* runs along dimension 0. The offset and the
 * strides are multiples of the element size; a block type's strides count whole blocks, and its
 * offset is even. Operands are F32 or F16 unless stated otherwise. A *cache type* is F32, F16,
 * BF16, Q8_0 or Q4_0.
 *
 * An input that *broadcasts* has sizes that divide the output's, and repeats to fill them. An
 * output overlaps no input, except that an input marked *in place* may be the very same view. An
 * optional operand is absent if it has no buffer. */
typedef struct anymul_tensor_view {
    anymul_buffer buffer;
    anymul_type type;
    uint64_t offset_bytes;
    uint32_t sizes[4];        /* 0 means 1 */
    uint64_t stride_bytes[4]; /* 0 means the extent of the dimension before: densely stored */
} anymul_tensor_view;

/* ---- Elementwise ---------------------------------------------------------------------------- */

typedef enum anymul_unary_kind {
    ANYMUL_UNARY_SCALE = 0, /* alpha · x + beta */
    ANYMUL_UNARY_CLAMP,     /* to [alpha, beta], where alpha ≤ beta */
    ANYMUL_UNARY_ABS,
    ANYMUL_UNARY_NEGATE,
    ANYMUL_UNARY_SIGN,
    ANYMUL_UNARY_STEP, /* 1 where x > 0, else 0 */
    ANYMUL_UNARY_SQUARE,
    ANYMUL_UNARY_SQRT,
    ANYMUL_UNARY_EXP,
    ANYMUL_UNARY_LOG,
    ANYMUL_UNARY_SIN,
    ANYMUL_UNARY_COS,
    ANYMUL_UNARY_TANH,
    ANYMUL_UNARY_SIGMOID,
    ANYMUL_UNARY_HARD_SIGMOID,
    ANYMUL_UNARY_SOFTPLUS,
    ANYMUL_UNARY_RELU,
    ANYMUL_UNARY_LEAKY_RELU, /* alpha is the slope below zero */
    ANYMUL_UNARY_ELU,
    ANYMUL_UNARY_GELU, /* the tanh form */
    ANYMUL_UNARY_GELU_ERF,
    ANYMUL_UNARY_GELU_QUICK,
    ANYMUL_UNARY_SILU,
    ANYMUL_UNARY_HARD_SWISH,
} anymul_unary_kind;

/* y = f(x). */
typedef struct anymul_unary_desc {
    anymul_unary_kind kind;
    anymul_tensor_view x; /* in place */
    anymul_tensor_view y;
    float alpha, beta; /* zero means zero */
} anymul_unary_desc;

typedef enum anymul_binary_kind {
    ANYMUL_BINARY_ADD = 0,
    ANYMUL_BINARY_SUBTRACT,
    ANYMUL_BINARY_MULTIPLY,
    ANYMUL_BINARY_DIVIDE,
} anymul_binary_kind;

/* y = f(a, b). */
typedef struct anymul_binary_desc {
    anymul_binary_kind kind;
    anymul_tensor_view a, b; /* each broadcasts; in place */
    anymul_tensor_view y;
} anymul_binary_desc;

typedef enum anymul_glu_kind {
    ANYMUL_GLU_SWIGLU = 0,
    ANYMUL_GLU_REGLU,
    ANYMUL_GLU_GEGLU,
    ANYMUL_GLU_GEGLU_ERF,
    ANYMUL_GLU_GEGLU_QUICK,
    /* As in gpt-oss, with g = min(gate, limit): g · sigmoid(alpha · g) · (clamp(up, ±limit) + 1).
     */
    ANYMUL_GLU_SWIGLU_OAI,
} anymul_glu_kind;

/* y = activation(gate) ⊙ up. For the two halves of one tensor, give two views of it. */
typedef struct anymul_glu_desc {
    anymul_glu_kind kind;
    anymul_tensor_view gate, up; /* in place */
    anymul_tensor_view y;
    float alpha, limit;
} anymul_glu_desc;

/* ---- Row reductions ------------------------------------------------------------------------- */

typedef enum anymul_norm_kind {
    ANYMUL_NORM_RMS = 0, /* x / sqrt(mean(x²) + epsilon) */
    ANYMUL_NORM_LAYER,   /* (x - mean(x)) / sqrt(variance(x) + epsilon) */
    ANYMUL_NORM_L2,      /* x / max(sqrt(sum(x²)), epsilon) */
} anymul_norm_kind;

/* y = norm(x) ⊙ weight + bias for each row, at any scale of x. A divisor of 0 gives a norm of 0. */
typedef struct anymul_norm_desc {
    anymul_norm_kind kind;
    anymul_tensor_view x; /* in place */
    anymul_tensor_view y;
    anymul_tensor_view weight, bias; /* optional; each broadcasts */
    float epsilon;
} anymul_norm_desc;

/* y = softmax(scale · x + slope · mask) for each row. Dimension 2 counts heads. An element whose
 * mask or x is -infinity gives 0, so a fully masked row gives zeros. */
typedef struct anymul_softmax_desc {
    anymul_tensor_view x; /* in place */
    anymul_tensor_view y;
    anymul_tensor_view mask;  /* optional; broadcasts */
    anymul_tensor_view sinks; /* optional; F32, {heads}: one more logit in each row's denominator */
    float scale;              /* 0 means 1 */
    float max_bias;           /* not negative: ALiBi's slope for each head, which 0 makes 1 */
} anymul_softmax_desc;

/* The sum of each row. y has the sizes of x, except that sizes[0] is 1. */
typedef struct anymul_sum_rows_desc {
    anymul_tensor_view x, y;
} anymul_sum_rows_desc;

/* The columns of each row's y.sizes[0] largest elements, largest first: argmax for one, top-k for
 * several, and argsort for all. Ties go to the lower column, and NaN comes last. */
typedef struct anymul_top_k_desc {
    anymul_tensor_view x;
    anymul_tensor_view y; /* I32; its other sizes are those of x */
    bool ascending;       /* the smallest, smallest first */
} anymul_top_k_desc;

/* ---- Rotary position embedding -------------------------------------------------------------- */

/* With r for rotated_count, pair i of a head is: */
typedef enum anymul_rope_mode {
    ANYMUL_ROPE_NORMAL = 0,           /* elements 2i and 2i + 1 */
    ANYMUL_ROPE_NEOX,                 /* elements i and i + r / 2 */
    ANYMUL_ROPE_SECTIONS,             /* as NeoX, with a position for each section: M-RoPE */
    ANYMUL_ROPE_INTERLEAVED_SECTIONS, /* the same, with sections that alternate, as in Qwen3-VL */
    ANYMUL_ROPE_VISION, /* r is half the head: elements i and i + r; angles restart in each section
                         */
} anymul_rope_mode;

/* Rotates pair i by position · frequency_scale · frequency_base^(-2i / r) / frequency_factors[i].
 * Angles are accurate for positions up to ±2²⁰. */
typedef struct anymul_rope_desc {
    anymul_rope_mode mode;
    anymul_tensor_view x; /* {head size, heads, tokens, batches}; in place */
    anymul_tensor_view y;
    anymul_tensor_view positions;         /* I32, {tokens}; with sections, {tokens, 4} */
    anymul_tensor_view frequency_factors; /* optional; F32, one for each pair */
    uint32_t rotated_count; /* the rest of a head is copied; 0 means all that the mode can rotate */
    uint32_t sections[4];   /* the pairs in each */
    float frequency_base;   /* above 1; 0 means 10000 */
    float frequency_scale;  /* 0 means 1 */
    float attention_factor; /* scales the rotated elements; 0 means 1 */

    /* YaRN, unless extrapolation_factor, which is at most 1, is 0. */
    float extrapolation_factor;
    float beta_fast, beta_slow; /* 0 means 32 and 1 */
    uint32_t original_context;
} anymul_rope_desc;

/* ---- Data movement -------------------------------------------------------------------------- */

/* y[i, b, c] = x[indices[i, b, c], b, c], naming rows by dimensions 1 to 3. An index out of range
 * gives zeros. For packed weights, multiply with ANYMUL_GET_ROWS instead. */
typedef struct anymul_get_rows_desc {
    anymul_tensor_view x;       /* of a cache type */
    anymul_tensor_view indices; /* I32 or I64; its sizes are those of y from dimension 1 on */
    anymul_tensor_view y;
} anymul_get_rows_desc;

/* y[indices[i, b, c], b, c] = x[i, b, c], converted as ggml's CPU code does. Other rows of y stay
 * as they are, and an index out of range is skipped. No index occurs twice for one b and c. */
typedef struct anymul_set_rows_desc {
    anymul_tensor_view x;
    anymul_tensor_view indices; /* I32 or I64; {x.sizes[1]}, and broadcasts over b and c */
    anymul_tensor_view y;       /* of a cache type */
} anymul_set_rows_desc;

/* Copies and converts elements in order. The views have as many elements, in any shapes. */
typedef struct anymul_copy_desc {
    anymul_tensor_view x, y; /* each of a cache type, or both I32 */
} anymul_copy_desc;

/* Fills y with x. */
typedef struct anymul_repeat_desc {
    anymul_tensor_view x; /* broadcasts */
    anymul_tensor_view y;
} anymul_repeat_desc;

/* y is a and then b along `dimension`. */
typedef struct anymul_concat_desc {
    anymul_tensor_view a, b, y;
    uint32_t dimension;
} anymul_concat_desc;

/* y is x, with leading[i] zeros before it along dimension i, and zeros after it up to y's size. */
typedef struct anymul_pad_desc {
    anymul_tensor_view x, y;
    uint32_t leading[4];
} anymul_pad_desc;

/* ---- Attention ------------------------------------------------------------------------------ */

/* y = softmax(cap(scale · q · kᵀ) + slope · mask) · v, in memory that does not grow with queries ×
 * keys. Each KV head serves heads / KV heads consecutive query heads, and likewise for sequences.
 * A key whose mask is -infinity has no effect, whatever k and v hold, and a fully masked query
 * gives zeros. Head sizes are multiples of 8, up to 576. */
typedef struct anymul_attention_desc {
    anymul_tensor_view q; /* {key size, queries, heads, sequences} */
    anymul_tensor_view k; /* {key size, keys, KV heads, KV sequences}, of a cache type */
    anymul_tensor_view v; /* {value size, keys, KV heads, KV sequences}, of a cache type */
    anymul_tensor_view y; /* {value size, queries, heads, sequences} */
    anymul_tensor_view
        mask; /* optional; {keys, queries}, and broadcasts over heads and sequences */
    anymul_tensor_view sinks; /* optional; as for softmax */
    float scale;              /* 0 means 1 / sqrt(key size) */
    float max_bias;           /* as for softmax */
    float soft_cap;           /* cap(s) = soft_cap · tanh(s / soft_cap); with 0 it is s */
} anymul_attention_desc;

#ifdef __cplusplus
}
#endif

#endif
