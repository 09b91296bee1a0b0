/* What `anymul bench` measures. The peers in tools/bench/peers/ read these cases back from its CSV.
 */
#ifndef ANYMUL_TOOLS_BENCH_CASES_H
#define ANYMUL_TOOLS_BENCH_CASES_H

#include <anymul/gguf.h>

enum bench_operation {
    PLAIN,
    BIAS_GELU, /* Y = gelu(X · Wᵀ + bias) */
    RESIDUAL,  /* Y += X · Wᵀ */
    GATED,     /* Y = silu(X · Gᵀ) ⊙ (X · Uᵀ) */
    EXPERTS,
    KEYS,   /* attention's K·Q, on views in which the heads of each position are contiguous */
    VALUES, /* attention's V·scores, on a view of a transposed cache */

    /* Graph nodes: see node_operands.h. */
    ATTENTION,
    RMS_NORM,
    LAYER_NORM,
    L2_NORM,
    ADD,
    MULTIPLY,
    SILU,
    GELU,
    SWIGLU,
    ROPE,
    ROPE_NEOX,
    GET_ROWS,
    SET_ROWS,
    COPY,
    CONCAT,
    REPEAT,
    PAD,
    SOFTMAX,
    SUM_ROWS,
    TOP_K,

    /* Host-side costs of a plain multiplication. */
    START,
    WARM,
    RECORD,
    HOST,
    OPERATION_COUNT
};

extern const char *const operation_names[OPERATION_COUNT];

#define WEIGHT_MAGNITUDE 0.02 /* of the random weights; that of X is 1 */

struct bench_case {
    const char *suite;
    enum bench_operation operation;
    anymul_type type;
    uint32_t m, k, n;
    uint32_t matrices; /* in W: its experts, or the heads of its cache */
    uint32_t products; /* for each token: its slots, or its heads */
};

/* Cases that differ only in n are adjacent. The owner frees `cases`. */
struct bench_list {
    struct bench_case *cases;
    size_t count;
};

enum { MAX_CASES = 4096, MAX_SIZE = 1 << 20 };

/* Checks the case, and appends it unless the list has it. */
anymul_status add_case(struct bench_list *list, struct bench_case test, anymul_error *error);

/* Comma-separated lists. Each one that is not NULL overrides that of a suite or a model. */
struct bench_overrides {
    const char *types, *m, *k, *n;
};

/* `operations` is a comma-separated filter, or NULL for all. */
anymul_status list_suites(const char *names, const char *operations,
                          struct bench_overrides overrides, uint64_t seed, struct bench_list *list,
                          anymul_error *error);
anymul_status list_model(const anymul_gguf *model, struct bench_overrides overrides,
                         struct bench_list *list, anymul_error *error);

/* The cases from `first` on that can share operands, which are those of the `largest`; or that are
 * all warmed together. */
struct bench_list get_next_group(const struct bench_list *list, size_t first,
                                 struct bench_case *largest);

/* `value` receives an enum bench_operation. `option` is the name for messages. */
anymul_status parse_operation(const char *option, const char *text, uint32_t *value,
                              anymul_error *error);

/* The leading columns of the CSV. */
#define CASE_COLUMNS "backend,suite,operation,type,m,k,n,matrices,products"
void print_case_csv(const char *backend, const struct bench_case *test);

bool is_node(const struct bench_case *test);
bool is_cache_multiply(const struct bench_case *test);

/* Of one matrix of W, in GGUF's format. */
uint64_t get_matrix_bytes(const struct bench_case *test);

/* The GGUF bytes of W that a multiplication reads on average, or all that a node reads and writes.
 */
double count_transferred_bytes(const struct bench_case *test);

double count_flops(const struct bench_case *test);

/* Fills `ids` with ID_SET_COUNT sets of n rows of random experts. For any one token, the sets
 * together reach every expert, so that rotating through them exceeds the cache. */
enum { ID_SET_COUNT = 16 };
void sample_ids(const struct bench_case *test, int32_t *ids);

#endif
