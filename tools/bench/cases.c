/* The benchmark's suites, as a table of sweeps over types and sizes. */
#include "tools/bench/cases.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "tools/bench/node_operands.h"
#include "tools/common/matrices.h"
#include "tools/common/numbers.h"
#include "tools/common/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ITEMS = 64, RANDOM_SHAPE_COUNT = 24, MODEL_SLOT_COUNT = 8 };

const char *const operation_names[OPERATION_COUNT] = {
    [PLAIN] = "plain",       [BIAS_GELU] = "bias-gelu",
    [RESIDUAL] = "residual", [GATED] = "gated",
    [EXPERTS] = "experts",   [KEYS] = "keys",
    [VALUES] = "values",     [ATTENTION] = "attention",
    [RMS_NORM] = "rms-norm", [LAYER_NORM] = "layer-norm",
    [L2_NORM] = "l2-norm",   [ADD] = "add",
    [MULTIPLY] = "multiply", [SILU] = "silu",
    [GELU] = "gelu",         [SWIGLU] = "swiglu",
    [ROPE] = "rope",         [ROPE_NEOX] = "rope-neox",
    [GET_ROWS] = "get-rows", [SET_ROWS] = "set-rows",
    [COPY] = "copy",         [CONCAT] = "concat",
    [REPEAT] = "repeat",     [PAD] = "pad",
    [SOFTMAX] = "softmax",   [SUM_ROWS] = "sum-rows",
    [TOP_K] = "top-k",       [START] = "start",
    [WARM] = "warm",         [RECORD] = "record",
    [HOST] = "host",
};

/* The Cartesian product of its lists. Without a list of types, its cases are drawn from the seed.
 */
struct sweep {
    const char *suite;
    enum bench_operation operation;
    struct bench_overrides lists;
    uint32_t matrices, products;
};

#define GRID_TYPES "F16,Q4_0,Q8_0,Q4_K,Q5_K,Q6_K"
#define GRID_N "1,4,8,16,32,64,128,512"
#define BATCH_SIZES "1,16,512"
#define CLIFF_N                                                                                    \
    "1,2,3,4,5,6,7,8,9,12,13,16,17,24,25,32,33,40,41,48,49,64,65,72,73,80,81,96,97,128,129,144,"   \
    "145,160,161,192,193,240,241,256,257,288,289,320,321,384,385,512,513"

static const struct sweep sweeps[] = {
    /* First, while nothing has been compiled. The shapes warmed are an 8B Q4_K_M model's. */
    {"costs", START, {"Q4_K", "4096", "4096", "1"}, 1, 1},
    {"costs", WARM, {"Q4_K", "1024,4096,14336", "4096", "512"}, 1, 1},
    {"costs", WARM, {"Q4_K,Q6_K", "4096", "14336", "512"}, 1, 1},
    {"costs", WARM, {"Q6_K", "1024,128256", "4096", "512"}, 1, 1},
    {"costs", RECORD, {"Q4_K", "4096", "4096", BATCH_SIZES}, 1, 1},
    {"costs", HOST, {"Q4_K", "4096", "4096", BATCH_SIZES}, 1, 1},

    {"quick", PLAIN, {"Q4_K", "4096", "4096", BATCH_SIZES}, 1, 1},

    {"grid", PLAIN, {GRID_TYPES, "4096,14336", "4096", GRID_N}, 1, 1},
    {"grid", PLAIN, {GRID_TYPES, "4096", "14336", GRID_N}, 1, 1},

    {"types", PLAIN, {"all", "14336", "4096", BATCH_SIZES}, 1, 1},

    {"attention", KEYS, {"F16", "4096", "128", "1,512"}, 8, 32},
    {"attention", VALUES, {"F16", "128", "4096", "1,512"}, 8, 32},

    {"experts", EXPERTS, {"Q4_0,Q8_0,Q4_K,MXFP4", "768", "2048", BATCH_SIZES}, 128, 8},

    {"endings", PLAIN, {"Q4_K", "14336", "4096", BATCH_SIZES}, 1, 1},
    {"endings", BIAS_GELU, {"Q4_K", "14336", "4096", BATCH_SIZES}, 1, 1},
    {"endings", RESIDUAL, {"Q4_K", "14336", "4096", BATCH_SIZES}, 1, 1},
    {"endings", GATED, {"Q4_K", "14336", "4096", BATCH_SIZES}, 1, 1},

    /* Whisper; a 135M model; a 70B model; an output layer; odd n; random shapes. */
    {"wide", PLAIN, {"F16,Q5_0", "1280,5120", "1280", "1,1500"}, 1, 1},
    {"wide", PLAIN, {"Q8_0,Q5_0", "576,1536", "576", BATCH_SIZES}, 1, 1},
    {"wide", PLAIN, {"Q4_K", "8192,28672", "8192", BATCH_SIZES}, 1, 1},
    {"wide", PLAIN, {"Q6_K", "8192", "28672", BATCH_SIZES}, 1, 1},
    {"wide", PLAIN, {"Q6_K", "151936", "2048", "1,16,128"}, 1, 1},
    {"wide", PLAIN, {"Q4_K,Q8_0", "4096", "4096", "3,9,17,33,100,2048"}, 1, 1},
    {"wide", PLAIN, {0}, 1, 1},

    {"cliffs", PLAIN, {"Q4_K,F16", "4096,14336", "4096", CLIFF_N}, 1, 1},
    {"cliffs", PLAIN, {"all", "14336", "4096", "4,5,8,9,16,17,32,33,64,65"}, 1, 1},
    {"cliffs", EXPERTS, {"Q4_K", "768", "2048", CLIFF_N}, 128, 8},

    {"fused-attention", ATTENTION, {"F16", "512,8192,65536", "128", BATCH_SIZES}, 8, 32},

    /* One token of an 8B model, and a batch whose operands exceed the cache. */
    {"memory", RMS_NORM, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", RMS_NORM, {"F32", "32", "128", "1,4096"}, 1, 1},
    {"memory", LAYER_NORM, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", L2_NORM, {"F32", "32", "128", "1,4096"}, 1, 1},
    {"memory", ADD, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", MULTIPLY, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", SILU, {"F32", "1", "14336", "1,1024"}, 1, 1},
    {"memory", GELU, {"F32", "1", "14336", "1,1024"}, 1, 1},
    {"memory", SWIGLU, {"F32", "1", "14336", "1,1024"}, 1, 1},
    {"memory", ROPE, {"F32", "32", "128", "1,4096"}, 1, 1},
    {"memory", ROPE_NEOX, {"F32", "32", "128", "1,4096"}, 1, 1},
    {"memory", GET_ROWS, {"F32,F16,Q8_0", "4096", "4096", "1,4096"}, 1, 1},
    {"memory", SET_ROWS, {"F16,Q8_0,Q4_0", "16384", "1024", "1,16384"}, 1, 1},
    {"memory", COPY, {"F32,F16,Q8_0", "1", "4096", "1,4096"}, 1, 1},
    {"memory", CONCAT, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", REPEAT, {"F32", "4", "1024", "1,4096"}, 1, 1},
    {"memory", PAD, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", SOFTMAX, {"F32", "32", "4096", "1,128"}, 1, 1},
    {"memory", SUM_ROWS, {"F32", "1", "4096", "1,4096"}, 1, 1},
    {"memory", TOP_K, {"F32", "1,40", "128256", "1,128"}, 1, 1},
    {"memory", TOP_K, {"F32", "8,128", "128", "1,4096"}, 1, 1},
};

/* ---- Lists ---------------------------------------------------------------------------------- */

struct items {
    uint32_t values[MAX_ITEMS];
    uint32_t count;
};

typedef anymul_status item_parser(const char *option, const char *text, uint32_t *value,
                                  anymul_error *error);

static anymul_status parse_size(const char *option, const char *text, uint32_t *value,
                                anymul_error *error) {
    return parse_number(option, text, 1, MAX_SIZE, value, error);
}

static anymul_status parse_type(const char *option, const char *text, uint32_t *value,
                                anymul_error *error) {
    (void)option;
    anymul_type type = ANYMUL_F32;
    TRY(anymul_type_parse(text, &type, error));
    *value = type;
    return ANYMUL_OK;
}

/* A suite is identified by the index of its first sweep. */
static anymul_status parse_suite(const char *option, const char *text, uint32_t *value,
                                 anymul_error *error) {
    for (*value = 0; *value < COUNT_OF(sweeps); ++*value) {
        if (strcmp(sweeps[*value].suite, text) == 0) {
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_ARGUMENT,
                "%s ('%s') must be a suite that `anymul bench --help` lists", option, text);
}

anymul_status parse_operation(const char *option, const char *text, uint32_t *value,
                              anymul_error *error) {
    for (*value = 0; *value < OPERATION_COUNT; ++*value) {
        if (strcmp(operation_names[*value], text) == 0) {
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_ARGUMENT,
                "%s ('%s') must be an operation that `anymul bench --list` prints", option, text);
}

static anymul_status parse_list(const char *option, const char *text, item_parser *parse,
                                struct items *items, anymul_error *error) {
    const char *const list = text;
    items->count = 0;
    do {
        REQUIRE(error, items->count < MAX_ITEMS, "%s ('%.32s...') must have at most %d items",
                option, list, MAX_ITEMS);
        const size_t length = strcspn(text, ",");
        struct label item;
        REQUIRE(error, length < sizeof item.text,
                "the length of an item of %s (%zu) must be less than %zu", option, length,
                sizeof item.text);
        (void)snprintf(item.text, sizeof item.text, "%.*s", (int)length, text);
        TRY(parse(option, item.text, &items->values[items->count++], error));
        text += length;
    } while (*text++);
    return ANYMUL_OK;
}

static struct items list_all_types(void) {
    struct items types = {0};
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        if (anymul_type_describe(type).multiplies) {
            types.values[types.count++] = type;
        }
    }
    return types;
}

/* ---- From sweeps to cases ------------------------------------------------------------------- */

struct case_generator {
    struct bench_overrides overrides;
    struct bench_list *list;
    anymul_error *error;
};

static bool share_operands(const struct bench_case *a, const struct bench_case *b) {
    return strcmp(a->suite, b->suite) == 0 && a->operation == b->operation && a->type == b->type &&
           a->m == b->m && a->k == b->k && a->matrices == b->matrices;
}

anymul_status add_case(struct bench_list *list, struct bench_case test, anymul_error *error) {
    const anymul_type_info type = anymul_type_describe(test.type);
    REQUIRE(error, test.k % type.block_values == 0,
            "k (%" PRIu32 ") must be a multiple of %" PRIu32 ", the block size of %s", test.k,
            type.block_values, type.name);
    if (is_node(&test)) {
        TRY(validate_node_case(&test, error));
    }
    for (size_t i = 0; i < list->count; i++) {
        if (share_operands(&list->cases[i], &test) && list->cases[i].n == test.n) {
            return ANYMUL_OK;
        }
    }
    REQUIRE(error, list->count < MAX_CASES, "--type, --m, --k and --n must give at most %d cases",
            MAX_CASES);
    list->cases = list->cases ? list->cases : malloc(MAX_CASES * sizeof *list->cases);
    if (!list->cases) {
        return OUT_OF_MEMORY(error);
    }
    list->cases[list->count++] = test;
    return ANYMUL_OK;
}

static const char *apply_override(const char *overrides, const char *default_list) {
    return overrides ? overrides : default_list;
}

/* Extracts the lowest digit of `combination`, a mixed-radix index into the lists. */
static uint32_t extract_item(const struct items *items, uint32_t *combination) {
    const uint32_t value = items->values[*combination % items->count];
    *combination /= items->count;
    return value;
}

static anymul_status add_sweep(const struct case_generator *generator, const struct sweep *sweep) {
    const struct bench_overrides *overrides = &generator->overrides;
    const char *type_names = apply_override(overrides->types, sweep->lists.types);
    struct items types = list_all_types();
    struct items m;
    struct items k;
    struct items n;
    if (strcmp(type_names, "all") != 0) {
        TRY(parse_list("--type", type_names, parse_type, &types, generator->error));
    }
    TRY(parse_list("--m", apply_override(overrides->m, sweep->lists.m), parse_size, &m,
                   generator->error));
    TRY(parse_list("--k", apply_override(overrides->k, sweep->lists.k), parse_size, &k,
                   generator->error));
    TRY(parse_list("--n", apply_override(overrides->n, sweep->lists.n), parse_size, &n,
                   generator->error));

    struct bench_case test = {sweep->suite, sweep->operation, .matrices = sweep->matrices,
                              .products = sweep->products};
    for (uint32_t i = 0; i < types.count * m.count * k.count * n.count; i++) {
        uint32_t combination = i;
        test.n = extract_item(&n, &combination);
        test.k = extract_item(&k, &combination);
        test.m = extract_item(&m, &combination);
        test.type = extract_item(&types, &combination);
        TRY(add_case(generator->list, test, generator->error));
    }
    return ANYMUL_OK;
}

static struct label format_number(uint32_t number) {
    struct label label;
    (void)snprintf(label.text, sizeof label.text, "%" PRIu32, number);
    return label;
}

/* Gives a sweep one type and one shape, which the overrides can still replace. */
static anymul_status add_shape(const struct case_generator *generator, struct sweep sweep,
                               const anymul_tensor *shape, const char *n) {
    const struct label m = format_number(shape->m);
    const struct label k = format_number(shape->k);
    sweep.lists =
        (struct bench_overrides){anymul_type_describe(shape->type).name, m.text, k.text, n};
    return add_sweep(generator, &sweep);
}

/* Approximately log-uniform. */
static uint32_t draw_random_size(uint64_t *random, uint32_t min_size, uint32_t octave_count) {
    const uint32_t octave = min_size << draw_random_below(random, octave_count);
    return octave + draw_random_below(random, octave);
}

static anymul_status add_random_shapes(const struct case_generator *generator,
                                       const struct sweep *sweep, uint64_t random) {
    const struct items types = list_all_types();
    for (int i = 0; i < RANDOM_SHAPE_COUNT; i++) {
        anymul_tensor shape = {.type = types.values[draw_random_below(&random, types.count)]};
        shape.m = 8 * draw_random_size(&random, 64, 5);
        shape.k = 256 * draw_random_size(&random, 2, 5);
        const struct label n = format_number(draw_random_size(&random, 1, 10));
        TRY(add_shape(generator, *sweep, &shape, n.text));
    }
    return ANYMUL_OK;
}

static bool contains_suite(const struct items *suites, const char *name) {
    for (uint32_t i = 0; i < suites->count; i++) {
        if (strcmp(sweeps[suites->values[i]].suite, name) == 0) {
            return true;
        }
    }
    return false;
}

static bool contains_item(const struct items *items, uint32_t value) {
    for (uint32_t i = 0; i < items->count; i++) {
        if (items->values[i] == value) {
            return true;
        }
    }
    return false;
}

anymul_status list_suites(const char *names, const char *operations,
                          struct bench_overrides overrides, uint64_t seed, struct bench_list *list,
                          anymul_error *error) {
    const struct case_generator generator = {overrides, list, error};
    struct items suites;
    TRY(parse_list("--suite", names, parse_suite, &suites, error));
    struct items filter = {0};
    if (operations) {
        TRY(parse_list("--operation", operations, parse_operation, &filter, error));
    }
    for (const struct sweep *sweep = sweeps; sweep < sweeps + COUNT_OF(sweeps); sweep++) {
        if (contains_suite(&suites, sweep->suite) &&
            (!operations || contains_item(&filter, sweep->operation))) {
            TRY(sweep->lists.types ? add_sweep(&generator, sweep)
                                   : add_random_shapes(&generator, sweep, seed));
        }
    }
    REQUIRE(error, list->count, "--operation (%s) must name an operation of the suites (%s)",
            operations, names);
    return ANYMUL_OK;
}

anymul_status list_model(const anymul_gguf *model, struct bench_overrides overrides,
                         struct bench_list *list, anymul_error *error) {
    const struct case_generator generator = {overrides, list, error};
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    for (uint32_t i = 0; i < info->entry_count; i++) {
        anymul_tensor tensor;
        bool is_matrix = false;
        TRY(get_matrix(model, i, &tensor, &is_matrix, error));
        if (is_matrix) {
            const uint32_t matrix_count = (uint32_t)max_u64(tensor.batches[0], 1);
            const struct sweep sweep = {
                "model", matrix_count > 1 ? EXPERTS : PLAIN, .matrices = matrix_count,
                .products = (uint32_t)min_u64(matrix_count, MODEL_SLOT_COUNT)};
            TRY(add_shape(&generator, sweep, &tensor, BATCH_SIZES));
        }
    }
    REQUIRE(error, list->count, "the model must contain a matrix of a type that anymul multiplies");
    return ANYMUL_OK;
}

static bool are_in_same_group(const struct bench_case *a, const struct bench_case *b) {
    return (share_operands(a, b) && !is_node(a)) || (a->operation == WARM && b->operation == WARM);
}

struct bench_list get_next_group(const struct bench_list *list, size_t first,
                                 struct bench_case *largest) {
    struct bench_list group = {&list->cases[first], 1};
    *largest = group.cases[0];
    while (first + group.count < list->count &&
           are_in_same_group(largest, &group.cases[group.count])) {
        largest->n = (uint32_t)max_u64(largest->n, group.cases[group.count++].n);
    }
    return group;
}

void print_case_csv(const char *backend, const struct bench_case *test) {
    printf("%s,%s,%s,%s,%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32, backend,
           test->suite, operation_names[test->operation], anymul_type_describe(test->type).name,
           test->m, test->k, test->n, test->matrices, test->products);
}

/* ---- Properties of a case ------------------------------------------------------------------- */

bool is_node(const struct bench_case *test) {
    return test->operation >= ATTENTION && test->operation < START;
}

bool is_cache_multiply(const struct bench_case *test) {
    return test->operation == KEYS || test->operation == VALUES;
}

uint64_t get_matrix_bytes(const struct bench_case *test) {
    const anymul_type_info type = anymul_type_describe(test->type);
    return (uint64_t)test->m * (test->k / type.block_values) * type.block_bytes;
}

double count_transferred_bytes(const struct bench_case *test) {
    if (is_node(test)) {
        return (double)describe_node_operands(test).transferred_bytes;
    }
    double matrices = test->operation == GATED ? 2 : test->matrices;
    if (test->operation == EXPERTS) {
        matrices *= 1 - pow(1 - test->products / matrices, test->n);
    }
    return matrices * (double)get_matrix_bytes(test);
}

double count_flops(const struct bench_case *test) {
    if (test->operation == ATTENTION) {
        const double unmasked_score_count = test->n * (test->m - (test->n - 1) / 2.0);
        return 4 * unmasked_score_count * test->k * test->products;
    }
    if (is_node(test)) {
        return 0;
    }
    return (test->operation == GATED ? 4.0 : 2.0) * test->m * test->k * test->n * test->products;
}

/* Each slot draws from a separate partition of the experts, so a token never has one twice. */
void sample_ids(const struct bench_case *test, int32_t *ids) {
    const uint32_t partition_size = test->matrices / test->products;
    for (uint32_t set = 0; set < ID_SET_COUNT; set++) {
        uint64_t random = 1;
        for (uint32_t i = 0; i < test->n * test->products; i++) {
            const uint32_t index =
                (draw_random_below(&random, partition_size) + set) % partition_size;
            *ids++ = (int32_t)(i % test->products * partition_size + index);
        }
    }
}
