/* The conformance suite, as plain data. Three steps follow each other, and only the last needs a
 * GPU: list the cases (here), build a case's fixture and verify its results (fixture.h), run it
 * (runner.h). Zero in any field of a case gives the default. */
#ifndef ANYMUL_CONFORMANCE_CASES_H
#define ANYMUL_CONFORMANCE_CASES_H

#include "ops/matmul/plan.h"

/* An operand's layout in its buffer. Offsets count elements, or blocks of a block type. */
struct operand_layout {
    anymul_type type;
    bool transposed;
    bool permuted;    /* the matrices of batch 0 are interleaved by row, as attention heads are */
    uint32_t offset;  /* from an aligned address */
    uint32_t padding; /* after each row and each matrix */
};

#define VALUE_PATTERNS(PATTERN)                                                                    \
    PATTERN(VALUES_RANDOM, "random")                                                               \
    PATTERN(VALUES_CONSTANT, "constant")           /* Q4_0: each w is 4, and each x is 6 */        \
    PATTERN(VALUES_EARLY_OUTLIER, "early-outlier") /* one channel of X is 1e5 times the others */  \
    PATTERN(VALUES_LATE_OUTLIER, "late-outlier")                                                   \
    PATTERN(VALUES_STEP_UP, "step-up")         /* ±1, and from half of k on ±2, ±4, ... by row */  \
    PATTERN(VALUES_UNEVEN_ROWS, "uneven-rows") /* rows of X lie between 1e-8 and 1e8 */            \
    PATTERN(VALUES_ONE_SIGNED, "one-signed")   /* Q4_K: each group of W is centred on zero */      \
    PATTERN(VALUES_NAN_CODES, "nan-codes")     /* Q4_0: each pair of code bytes is an f16 NaN */   \
    PATTERN(VALUES_NOT_FINITE, "not-finite")   /* some rows of X hold a NaN or an infinity */      \
    PATTERN(VALUES_ONE_EXPERT, "one-expert")   /* all ids are equal */                             \
    PATTERN(VALUES_REPEATED_X, "repeated-x")   /* Q4_0: w = 1; x is constant after one outlier */  \
    PATTERN(VALUES_REPEATED_W,                                                                     \
            "repeated-w") /* Q4_K: w and x are constants that round up in f16 */                   \
    PATTERN(VALUES_MASKED_OUTLIER, "masked-outlier") /* Q4_0: w = 0 in a huge channel of X */

#define DECLARE_PATTERN(name, text) name,
enum value_pattern { VALUE_PATTERNS(DECLARE_PATTERN) };

enum bias_kind { BIAS_NONE, BIAS_SHARED, BIAS_PER_MATRIX };

/* Where X, Y and the other operands are. */
enum operand_location { IN_TWO_BUFFERS, IN_ONE_BUFFER, IN_HOST_MEMORY };

/* Stricter than the device's own. Zero leaves a limit as it is. */
struct limits {
    uint64_t max_binding_bytes, max_products;
    uint32_t max_workgroups;
    bool exclusive_buffers;
};

struct check_case {
    const char *group;
    uint32_t number; /* in its list; it also seeds the data */
    uint32_t family; /* cases that mostly share pipelines, and so should share a process */

    struct choice choice; /* the planner's own if its tier is ANYMUL_TIER_ANY */
    struct limits limits;

    /* If given, the case runs that node instead of the problem below. The list owns it. */
    struct node_case *node_case;

    anymul_operation operation;
    uint32_t m, k, n;
    uint32_t matrices[2], repeats[2]; /* of W, and of X for each of those; 0 means 1 */
    uint32_t slots;
    bool x_per_slot;
    struct operand_layout w, x, y, arrays; /* arrays: the ids, scales and bias */
    bool w_is_view, gated;

    float scale;
    bool has_scales;
    enum bias_kind bias;
    anymul_activation activation;
    anymul_combine combine;

    uint64_t seed;
    enum value_pattern values;
    double w_magnitude, x_magnitude; /* 0 means 1 and 1/√k, which give results near 1 */
    double y_magnitude;              /* of the Y that is combined with; 0 means 1 */
    const void *tensor_data;         /* packed weights from a model, instead of random ones */
    const char *tensor_name;

    enum operand_location operand_location;
    bool own_scratch, own_memory, deferred_upload; /* `own_`: supplied by the caller */
    uint32_t other_weights;                        /* that are alive meanwhile */

    bool sampled;    /* too large to compute every row of W on the CPU */
    bool must_split; /* the limits require more than one dispatch */
    bool warmed;     /* after anymul_warm(), no n up to its own may compile anything */
};

/* Starts as zeros. The cases of a group follow each other. */
struct case_list {
    struct check_case *cases;
    uint32_t count, capacity, family_count;
    bool out_of_memory;
};

/* Each of these appends to the list. */
void anymul_list_suite(const struct planner *planner, struct case_list *list);
void anymul_list_hazards(const struct planner *planner, struct case_list *list);
void anymul_list_large_hazards(const struct planner *planner, struct case_list *list);
void anymul_list_matrix_shape(const struct planner *planner, struct case_list *list);

/* The cases for a smaller count are the first of those for a larger one. */
void anymul_list_random(const struct planner *planner, uint32_t count, uint32_t seed,
                        struct case_list *list);

/* The list keeps the name and the tensor's data. */
void anymul_list_tensor(const struct planner *planner, const char *name,
                        const anymul_tensor *tensor, struct case_list *list);

void anymul_free_cases(struct case_list *list);

/* Every field that is not zero, as words on one line. */
struct description {
    char text[1024];
};
struct description anymul_describe_case(const struct check_case *test);

/* The capabilities under which the case runs. */
struct capabilities anymul_limit_capabilities(struct capabilities capabilities,
                                              const struct limits *limits);

/* The accuracy guarantee excludes these from the matrix tiers. */
static inline bool is_all_f32(const struct check_case *test) {
    return test->w.type == ANYMUL_F32 && test->x.type == ANYMUL_F32;
}

#endif
