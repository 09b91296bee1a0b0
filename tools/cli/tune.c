/* `anymul tune`: runs the search of tools/tune/search.h on a device. */
#include "conformance/runner.h"
#include "conformance/samples.h"
#include "core/atomic_write.h"
#include "core/file_mapping.h"
#include "core/file_status.h"
#include "core/timer.h"
#include "ops/matmul/tuning_file.h"
#include "runtime/device.h"
#include "tools/bench/fixture.h"
#include "tools/cli/cli.h"
#include "tools/cli/inputs.h"
#include "tools/cli/output.h"
#include "tools/cli/signals.h"
#include "tools/tune/search.h"

#include <math.h>
#include <stdlib.h>

enum { OUTPUT, TYPE, M, K, N };

#define DEFAULT_N "1,2,4,8,16,32,64,128,256,512"
#define COARSE_CHAIN_SECONDS 0.0005

struct tuner {
    struct bench_list list;
    anymul_device *device;
    struct timer timer;
    struct tuning tuning;
    size_t finished_case_count;
    struct sweep_sample samples[MAX_TUNING_ENTRIES];
    char text[MAX_TUNING_BYTES];

    /* Of the matrix that is being tuned. */
    struct bench_case shape;
    struct bench_fixture *fixture;
    void *tensor_data;
    struct runner runner;
};

/* ---- Search callbacks------------------------------------------------------------------------ */

static anymul_status time_choice(void *context, const struct choice *choice, uint32_t n,
                                 enum timing timing, double *seconds, anymul_error *error) {
    struct tuner *tuner = context;
    REQUIRE(error, !is_termination_pending(), "tuning was interrupted by a signal");
    const anymul_problem problem = get_next_problem(tuner->fixture, n);
    tuner->timer.chain_seconds =
        timing == TIMING_PRECISE ? create_timer(tuner->device).chain_seconds : COARSE_CHAIN_SECONDS;
    tuner->device->planner.forced = *choice;
    const anymul_status status = timing == TIMING_NONE
                                     ? anymul_run(tuner->device, &problem, 1, error)
                                     : time_multiplication(tuner->fixture, n, seconds, error);
    tuner->device->planner.forced = (struct choice){0};
    return status;
}

static anymul_status check_choice(void *context, const struct choice *choice, uint32_t n,
                                  bool *is_correct, anymul_error *error) {
    struct tuner *tuner = context;
    const struct check_case test = {.group = "tune",
                                    .choice = *choice,
                                    .m = tuner->shape.m,
                                    .k = tuner->shape.k,
                                    .n = n,
                                    .w.type = tuner->shape.type,
                                    .tensor_data = tuner->tensor_data,
                                    .tensor_name = "tuned", /* so that it is packed only once */
                                    .sampled = true};
    const anymul_status status = anymul_run_case(&tuner->runner, &test, &(struct score){0}, error);
    *is_correct = status == ANYMUL_OK;
    if (status != ANYMUL_ERROR_ARGUMENT) { /* the status of an incorrect result */
        return status;
    }
    fprintf(stderr,
            "anymul: excluded for incorrect results, which `anymul check` may also report: %s: ",
            anymul_describe_case(&test).text);
    print_text(stderr, error->message);
    fputc('\n', stderr);
    return ANYMUL_OK;
}

/* ---- One matrix ----------------------------------------------------------------------------- */

static anymul_status create_operands(struct tuner *tuner, anymul_error *error) {
    const struct bench_case *shape = &tuner->shape;
    TRY(create_bench_fixture(tuner->device, &tuner->timer, shape, &tuner->fixture, error));
    tuner->tensor_data = malloc((size_t)get_matrix_bytes(shape));
    if (!tuner->tensor_data) {
        return OUT_OF_MEMORY(error);
    }
    anymul_sample_blocks(shape->type, WEIGHT_MAGNITUDE, &(uint64_t){0}, tuner->tensor_data,
                         (size_t)shape->m * shape->k);
    return ANYMUL_OK;
}

/* The planner looks up each partition of an oversized problem, so an entry for the whole would
 * never be used. Kernel 0 needs no auxiliary dispatch, so its dispatch count is the partition
 * count. */
static anymul_status query_partitioning(struct tuner *tuner, uint32_t n, bool *is_partitioned,
                                        anymul_error *error) {
    struct planner *planner = &tuner->device->planner;
    const anymul_problem problem = get_next_problem(tuner->fixture, n);
    anymul_plan_info plan = {0};
    planner->forced.kernel = planner->kernels.kernels[0];
    const anymul_status status = anymul_explain(tuner->device, &problem, &plan, error);
    planner->forced = (struct choice){0};
    *is_partitioned = plan.dispatch_count > 1;
    return status;
}

static int compare_samples(const void *a, const void *b) {
    return (int)((const struct sweep_sample *)a)->n - (int)((const struct sweep_sample *)b)->n;
}

static anymul_status list_samples(struct tuner *tuner, struct bench_list group, size_t *count,
                                  anymul_error *error) {
    for (size_t i = 0; i < group.count; i++) {
        bool is_partitioned = false;
        TRY(query_partitioning(tuner, group.cases[i].n, &is_partitioned, error));
        if (is_partitioned) {
            printf("%7u  too large for one dispatch\n", group.cases[i].n);
        } else {
            tuner->samples[(*count)++].n = group.cases[i].n;
        }
    }
    qsort(tuner->samples, *count, sizeof *tuner->samples, compare_samples);
    return ANYMUL_OK;
}

/* Returns the sample's speedup. */
static double print_sample(const struct tuner *tuner, const struct sweep_sample *sample) {
    printf("%7u %11.1f", sample->n, sample->planned_seconds * 1e6);
    if (!sample->selected) {
        putchar('\n');
        return 1;
    }
    const double speedup = sample->planned_seconds / sample->selected->seconds;
    char name[KERNEL_NAME_BYTES];
    anymul_format_kernel_name(&tuner->device->planner.kernels.kernels[sample->selected->kernel],
                              name);
    printf(" %11.1f %5.2f×  %s, splits=%u\n", sample->selected->seconds * 1e6, speedup, name,
           sample->selected->splits);
    return speedup;
}

static anymul_status search_matrix(struct tuner *tuner, struct bench_list group,
                                   anymul_error *error) {
    const double start = anymul_get_time_seconds();
    const struct search_callbacks callbacks = {time_choice, check_choice, tuner};
    const struct workload workload = {.format = anymul_get_format(tuner->shape.type),
                                      .rows = tuner->shape.m,
                                      .k = tuner->shape.k,
                                      .matrices = 1,
                                      .x_bytes = sizeof(float)};
    size_t count = 0;
    TRY(create_operands(tuner, error));
    TRY(list_samples(tuner, group, &count, error));
    TRY(anymul_search(&tuner->device->planner, workload, &callbacks, tuner->samples, count,
                      &tuner->tuning, error));
    double mean_speedup = 1;
    for (size_t i = 0; i < count; i++) {
        mean_speedup *= pow(print_sample(tuner, &tuner->samples[i]), 1.0 / (double)count);
    }
    printf("   mean %29.2f×  after %.1f s\n", mean_speedup, anymul_get_time_seconds() - start);
    return ANYMUL_OK;
}

static anymul_status tune_matrix(struct tuner *tuner, struct bench_list group,
                                 anymul_error *error) {
    tuner->fixture = NULL;
    tuner->tensor_data = NULL;
    tuner->runner = (struct runner){.device = tuner->device};
    const anymul_status status = search_matrix(tuner, group, error);
    anymul_free_runner(&tuner->runner);
    free(tuner->tensor_data);
    destroy_bench_fixture(tuner->fixture);
    return status;
}

/* ---- The command ---------------------------------------------------------------------------- */

static anymul_status tune_matrices(struct tuner *tuner, anymul_error *error) {
    const anymul_device_info *info = anymul_device_describe(tuner->device);
    print_text(stdout, info->name);
    printf(", through %s\n\n", anymul_backend_name(info->backend));
    puts("      n  planned µs    tuned µs   gain  kernel");
    for (size_t case_index = 0; case_index < tuner->list.count;) {
        const struct bench_case *shape = &tuner->shape;
        const struct bench_list group = get_next_group(&tuner->list, case_index, &tuner->shape);
        printf("%s m=%u k=%u (%zu%% done)\n", anymul_type_describe(shape->type).name, shape->m,
               shape->k, 100 * case_index / tuner->list.count);
        (void)fflush(stdout);
        TRY(tune_matrix(tuner, group, error));
        case_index += group.count;
        tuner->finished_case_count = case_index;
    }
    return ANYMUL_OK;
}

/* Keeps the plain multiplications, and checks that a tuning file can hold them. */
static anymul_status filter_tunable_cases(struct bench_list *list, anymul_error *error) {
    size_t kept_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        REQUIRE(error, list->cases[i].n <= MAX_TUNED_N, "--n (%u) must be at most %d for tuning",
                list->cases[i].n, MAX_TUNED_N);
        if (list->cases[i].operation == PLAIN) {
            list->cases[kept_count++] = list->cases[i];
        }
    }
    list->count = kept_count;
    REQUIRE(error, kept_count > 0, "the model has only stacked matrices, which are not tuned");
    REQUIRE(error, kept_count <= MAX_TUNING_ENTRIES,
            "the number of combinations of type, m, k and n (%zu) must be at most %d", kept_count,
            MAX_TUNING_ENTRIES);
    return ANYMUL_OK;
}

static anymul_status list_cases(const struct arguments *arguments, struct bench_list *list,
                                anymul_error *error) {
    const char *const *values = arguments->values;
    const struct bench_overrides overrides = {values[TYPE], values[M], values[K],
                                              values[N] ? values[N] : DEFAULT_N};
    if (!arguments->operands[0]) {
        return list_suites("grid", NULL, overrides, 0, list, error);
    }
    anymul_gguf *model = NULL;
    TRY(open_model(arguments->operands[0], &model, error));
    const anymul_status status = list_model(model, overrides, list, error);
    anymul_gguf_destroy(model);
    return status;
}

/* Prevents `anymul tune -o MODEL.gguf` from overwriting a model. */
static anymul_status require_replaceable(const char *path, anymul_error *error) {
    if (!anymul_get_file_status(path, &(struct file_status){0})) {
        return ANYMUL_OK;
    }
    struct file_mapping file;
    TRY(anymul_map_file(path, &file, error));
    const bool is_tuning_file = anymul_has_tuning_signature((const char *)file.data, file.size);
    anymul_unmap_file(file);
    REQUIRE(error, is_tuning_file,
            "--output (%s) must be a tuning file if it exists, so it will not be replaced", path);
    return ANYMUL_OK;
}

static anymul_status save_tuning(struct tuner *tuner, const char *path, anymul_error *error) {
    const size_t size =
        anymul_write_tuning(anymul_device_describe(tuner->device), &tuner->device->planner.kernels,
                            &tuner->tuning, tuner->text);
    const anymul_status status = anymul_replace_file(path, tuner->text, size, error);
    if (status != ANYMUL_OK) {
        printf("\nThe file could not be written. It would have held:\n\n%s", tuner->text);
        return status;
    }
    printf("\nWrote %u %s to ", tuner->tuning.count,
           tuner->tuning.count == 1 ? "entry" : "entries");
    print_text(stdout, path);
    putchar('\n');
    return ANYMUL_OK;
}

/* Adds the entries of the file at `path` that no new entry overlaps, if it is for this device. */
static void merge_existing_entries(struct tuner *tuner, const char *path) {
    struct file_mapping file;
    struct tuning existing;
    if (anymul_map_file(path, &file, NULL) == ANYMUL_OK &&
        anymul_read_tuning(anymul_device_describe(tuner->device), &tuner->device->planner.kernels,
                           (const char *)file.data, file.size, &existing, NULL) == ANYMUL_OK) {
        for (uint32_t i = 0; i < existing.count && tuner->tuning.count < MAX_TUNING_ENTRIES; i++) {
            anymul_add_tuning_entry(&tuner->tuning, &existing.entries[i]);
        }
    }
    anymul_unmap_file(file);
}

static void save_partial_results(struct tuner *tuner, const char *path) {
    printf("\nInterrupted after %zu of %zu cases\n", tuner->finished_case_count, tuner->list.count);
    if (tuner->finished_case_count > 0) {
        anymul_error error;
        merge_existing_entries(tuner, path);
        if (save_tuning(tuner, path, &error) != ANYMUL_OK) {
            report_error(&error);
        }
    }
}

static anymul_status tune_and_save(const struct arguments *arguments, struct tuner *tuner,
                                   anymul_error *error) {
    const char *path = arguments->values[OUTPUT];
    REQUIRE(error, path, "--output is required: add -o FILE");
    REQUIRE(error, !arguments->tuning, "--tuning (%s) must not be given to `anymul tune`",
            arguments->tuning);
    TRY(list_cases(arguments, &tuner->list, error));
    TRY(validate_output(path, error));
    TRY(require_replaceable(path, error));
    TRY(filter_tunable_cases(&tuner->list, error));
    TRY(open_device(arguments, &tuner->device, error));
    warn_if_software(tuner->device);
    tuner->timer = create_timer(tuner->device);

    defer_termination();
    anymul_status status = tune_matrices(tuner, error);
    if (status == ANYMUL_OK) {
        status = save_tuning(tuner, path, error);
    } else if (is_termination_pending()) {
        save_partial_results(tuner, path);
    }
    resume_termination();
    return status;
}

static anymul_status run_tune(const struct arguments *arguments, anymul_error *error) {
    struct tuner *tuner = calloc(1, sizeof *tuner);
    if (!tuner) {
        return OUT_OF_MEMORY(error);
    }
    const anymul_status status = tune_and_save(arguments, tuner, error);
    anymul_device_destroy(tuner->device);
    free(tuner->list.cases);
    free(tuner);
    return status;
}

const struct command tune_command = {
    .name = "tune",
    .usage = "[MODEL.gguf] -o FILE [OPTIONS]",
    .summary = "find the fastest kernels for this device, and save them",
    .details = "Times the kernels on each type and shape of matrix in a model, or on those of an\n"
               "8B model in six common types. It keeps those that are faster than the default and\n"
               "correct, for --tuning FILE or anymul_device_tune(). A LIST is comma-separated.\n",
    .max_operands = 1,
    .options =
        {
            [OUTPUT] = {"--output", "FILE", "the tuning file; unchanged after a failure", "-o"},
            [TYPE] = {"--type", "LIST", "the types of W, such as Q4_K,F16; or all", NULL},
            [M] = {"--m", "LIST", "the rows of W", "-m"},
            [K] = {"--k", "LIST", "the values in a row of W and of X", "-k"},
            [N] = {"--n", "LIST", "the tokens (default " DEFAULT_N ")", "-n"},
        },
    .run = run_tune,
};
