/* `anymul bench`: lists the cases, measures them, and prints a row for each as it goes. */
#include "core/timer.h"
#include "tools/bench/costs.h"
#include "tools/bench/node_fixture.h"
#include "tools/cli/cli.h"
#include "tools/cli/inputs.h"

#include <inttypes.h>
#include <stdlib.h>

enum { TYPE, M, K, N, GRID, SUITE, OPERATION, SEED, CSV, LIST };

#define PROGRESS_SECONDS 5

struct bench {
    struct bench_list list;
    bool csv;
    anymul_device *device;
    struct timer timer;
    double opening_seconds, last_progress_seconds;
};

/* ---- Rows ----------------------------------------------------------------------------------- */

static void print_list(const struct bench_list *list) {
    puts(CASE_COLUMNS);
    for (size_t i = 0; i < list->count; i++) {
        print_case_csv("none", &list->cases[i]);
        putchar('\n');
    }
}

static void print_heading(const struct bench *bench) {
    if (bench->csv) {
        puts(CASE_COLUMNS ",us,gb_per_s,tflop_per_s,kernel");
        return;
    }
    const anymul_device_info *info = anymul_device_describe(bench->device);
    print_text(stdout, info->name);
    printf(", through %s\n\n", anymul_backend_name(info->backend));
    puts("operation  type          m      k     n          µs    GB/s  TFLOP/s  kernel");
}

static void print_row(const struct bench *bench, const struct bench_case *test, double seconds,
                      const char *kernel) {
    const bool has_rates = test->operation < START;
    const double gb_per_second = count_transferred_bytes(test) / seconds / 1e9;
    const double tflop_per_second = count_flops(test) / seconds / 1e12;
    if (bench->csv) {
        print_case_csv(anymul_backend_name(anymul_device_describe(bench->device)->backend), test);
        printf(",%.2f", seconds * 1e6);
        has_rates ? printf(",%.5g,%.5g,", gb_per_second, tflop_per_second) : printf(",,,");
        print_csv_field(stdout, has_rates ? kernel : "");
        putchar('\n');
    } else {
        printf("%-10s %-8s %6" PRIu32 " %6" PRIu32 " %5" PRIu32 " %11.1f",
               operation_names[test->operation], anymul_type_describe(test->type).name, test->m,
               test->k, test->n, seconds * 1e6);
        has_rates ? printf(" %7.4g %8.3g  %s\n", gb_per_second, tflop_per_second, kernel)
                  : puts("");
    }
    (void)fflush(stdout);
}

/* CSV output is usually redirected, so progress goes to stderr. */
static void report_progress(struct bench *bench, const struct bench_case *test) {
    const double now = anymul_get_time_seconds();
    if (bench->csv && now - bench->last_progress_seconds > PROGRESS_SECONDS) {
        fprintf(stderr, "anymul: %td of %zu cases measured\n", test - bench->list.cases + 1,
                bench->list.count);
        bench->last_progress_seconds = now;
    }
}

/* ---- Measuring ------------------------------------------------------------------------------ */

static anymul_status measure_case(struct bench *bench, struct bench_fixture *fixture,
                                  const struct bench_case *test, anymul_error *error) {
    const anymul_problem problem = get_next_problem(fixture, test->n);
    anymul_plan_info plan;
    double seconds = 0;
    TRY(anymul_explain(bench->device, &problem, &plan, error));
    TRY(test->operation < START ? time_multiplication(fixture, test->n, &seconds, error)
                                : time_cost(bench->device, fixture, test, &seconds, error));
    print_row(bench, test, seconds + (test->operation == START ? bench->opening_seconds : 0),
              plan.kernel);
    report_progress(bench, test);
    return ANYMUL_OK;
}

/* On a GPU, all pipelines are compiled first, so that the group needs only one warm-up. */
static anymul_status measure_group(struct bench *bench, struct bench_fixture *fixture,
                                   struct bench_list group, uint32_t largest_n,
                                   anymul_error *error) {
    if (group.cases->operation < START && !bench->timer.is_software) {
        const anymul_problem problem = get_next_problem(fixture, largest_n);
        TRY(anymul_warm(bench->device, &problem, error));
    }
    for (size_t i = 0; i < group.count; i++) {
        TRY(measure_case(bench, fixture, &group.cases[i], error));
    }
    return ANYMUL_OK;
}

static anymul_status measure_multiplications(struct bench *bench, struct bench_list group,
                                             const struct bench_case *largest,
                                             anymul_error *error) {
    struct bench_fixture *fixture = NULL;
    TRY(create_bench_fixture(bench->device, &bench->timer, largest, &fixture, error));
    const anymul_status status = measure_group(bench, fixture, group, largest->n, error);
    destroy_bench_fixture(fixture);
    return status;
}

static anymul_status measure_warming(const struct bench *bench, struct bench_list model,
                                     anymul_error *error) {
    double seconds = 0;
    TRY(time_warming(bench->device, model, &seconds, error));
    for (size_t i = 0; i < model.count; i++) {
        print_row(bench, &model.cases[i], seconds, "");
    }
    return ANYMUL_OK;
}

static anymul_status measure_node(struct bench *bench, const struct bench_case *test,
                                  anymul_error *error) {
    struct node_timing timing;
    TRY(time_node(bench->device, &bench->timer, test, &timing, error));
    print_row(bench, test, timing.seconds, timing.kernel);
    report_progress(bench, test);
    return ANYMUL_OK;
}

static anymul_status measure_all(struct bench *bench, anymul_error *error) {
    print_heading(bench);
    for (size_t case_index = 0; case_index < bench->list.count;) {
        struct bench_case largest;
        const struct bench_list group = get_next_group(&bench->list, case_index, &largest);
        TRY(largest.operation == WARM ? measure_warming(bench, group, error)
            : is_node(&largest)       ? measure_node(bench, group.cases, error)
                                      : measure_multiplications(bench, group, &largest, error));
        case_index += group.count;
    }
    return ANYMUL_OK;
}

static anymul_status open_and_measure(const struct arguments *arguments, struct bench *bench,
                                      anymul_error *error) {
    bench->last_progress_seconds = anymul_get_time_seconds();
    TRY(open_device(arguments, &bench->device, error));
    bench->opening_seconds = anymul_get_time_seconds() - bench->last_progress_seconds;
    bench->timer = create_timer(bench->device);
    warn_if_software(bench->device);
    const anymul_status status = measure_all(bench, error);
    anymul_device_destroy(bench->device);
    return status;
}

/* ---- The command ---------------------------------------------------------------------------- */

static anymul_status list_cases(const struct arguments *arguments, struct bench_list *list,
                                anymul_error *error) {
    const char *const *values = arguments->values;
    const char *path = arguments->operands[0];
    const struct bench_overrides overrides = {values[TYPE], values[M], values[K], values[N]};
    REQUIRE(error, !!path + !!values[GRID] + !!values[SUITE] <= 1,
            "a model, --grid and --suite are mutually exclusive");
    REQUIRE(error, !path || !values[OPERATION], "--operation (%s) must not be given with a model",
            values[OPERATION]);
    uint32_t seed = 1;
    TRY(parse_number("--seed", values[SEED], 0, UINT32_MAX, &seed, error));
    if (!path) {
        const char *default_suite = values[GRID] ? "grid" : "quick";
        return list_suites(values[SUITE] ? values[SUITE] : default_suite, values[OPERATION],
                           overrides, seed, list, error);
    }
    anymul_gguf *model = NULL;
    TRY(open_model(path, &model, error));
    const anymul_status status = list_model(model, overrides, list, error);
    anymul_gguf_destroy(model);
    return status;
}

static anymul_status run_bench(const struct arguments *arguments, anymul_error *error) {
    struct bench bench = {.csv = arguments->values[CSV] != NULL};
    anymul_status status = list_cases(arguments, &bench.list, error);
    if (status == ANYMUL_OK && arguments->values[LIST]) {
        print_list(&bench.list);
    } else if (status == ANYMUL_OK) {
        status = open_and_measure(arguments, &bench, error);
    }
    free(bench.list.cases);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .usage = "[MODEL.gguf] [--csv] [OPTIONS]",
    .summary = "measure the speed of multiplications and other operations",
    .details = "Times each type and shape of matrix in a model, or the cases of some suites:\n"
               "quick (the default), grid, types, attention, experts, endings, wide, cliffs,\n"
               "costs, fused-attention and memory. A LIST is comma-separated, and overrides\n"
               "the model's or the suites' own.\n",
    .max_operands = 1,
    .options =
        {
            [TYPE] = {"--type", "LIST", "the types of W, such as Q4_K,F16; or all", NULL},
            [M] = {"--m", "LIST", "the rows of W", "-m"},
            [K] = {"--k", "LIST", "the values in a row of W and of X", "-k"},
            [N] = {"--n", "LIST", "the tokens: the rows of X", "-n"},
            [GRID] = {"--grid", NULL, "the same as --suite grid", NULL},
            [SUITE] = {"--suite", "LIST", "the suites to run", NULL},
            [OPERATION] = {"--operation", "LIST", "only these operations of the suites", NULL},
            [SEED] = {"--seed", "NUMBER", "draw other shapes for wide (default 1)", NULL},
            [CSV] = {"--csv", NULL, "print CSV", NULL},
            [LIST] = {"--list", NULL, "print the cases as CSV, and measure nothing", NULL},
        },
    .run = run_bench,
};
