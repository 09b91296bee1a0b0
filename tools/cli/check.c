/* `anymul check`: runs the conformance suite, or a model's matrices, and reports on each group. */
#include "conformance/case_builder.h"
#include "conformance/nodes/suite.h"
#include "conformance/runner.h"
#include "core/timer.h"
#include "runtime/device.h"
#include "tools/cli/cli.h"
#include "tools/cli/inputs.h"
#include "tools/common/matrices.h"

#include <anymul/gguf.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ONLY, SHARD, RANDOM, SEED, LARGE, VERBOSE };
enum { MAX_RANDOM_CASES = 1000000, MAX_SHARDS = 1024, GROUP_WIDTH = 36 };

struct statistics {
    uint32_t case_count, failure_count;
    bool has_run[ANYMUL_TIER_DIRECT + 1];
    struct score scores[ANYMUL_TIER_DIRECT + 1];
};

struct checker {
    const char *only;
    uint32_t shard, shard_count, random_count, seed;
    bool large, verbose;

    struct runner runner;
    struct case_list list;
    uint32_t next_case_index; /* the index of the first that has not run */
    struct statistics total;
};

/* ---- Options -------------------------------------------------------------------------------- */

static anymul_status parse_shard(const char *text, struct checker *checker, anymul_error *error) {
    char index[16];
    const char *slash = strchr(text, '/');
    REQUIRE(error, slash, "--shard ('%s') must have the form I/N, such as 1/4", text);
    snprintf(index, sizeof index, "%.*s", (int)(slash - text), text);
    TRY(parse_number("N of --shard", slash + 1, 1, MAX_SHARDS, &checker->shard_count, error));
    return parse_number("I of --shard", index, 1, checker->shard_count, &checker->shard, error);
}

static anymul_status parse_options(const struct arguments *arguments, struct checker *checker,
                                   anymul_error *error) {
    const char *const *values = arguments->values;
    *checker = (struct checker){.only = values[ONLY] ? values[ONLY] : "",
                                .seed = 1,
                                .large = values[LARGE],
                                .verbose = values[VERBOSE]};
    REQUIRE(error, !!arguments->operands[0] + !!values[RANDOM] + !!values[LARGE] <= 1,
            "a model, --random and --large are mutually exclusive");
    REQUIRE(error, values[RANDOM] || !values[SEED], "--seed (%s) requires --random", values[SEED]);
    TRY(parse_shard(values[SHARD] ? values[SHARD] : "1/1", checker, error));
    TRY(parse_number("--seed", values[SEED], 0, UINT32_MAX, &checker->seed, error));
    return parse_number("--random", values[RANDOM], 1, MAX_RANDOM_CASES, &checker->random_count,
                        error);
}

static bool contains_substring(const char *text, const char *filter, size_t length) {
    while (*text && strncmp(text, filter, length) != 0) {
        text++;
    }
    return *text;
}

static bool is_selected(const struct checker *checker, const struct check_case *test) {
    if (test->family % checker->shard_count != checker->shard - 1) {
        return false;
    }
    const struct description description = anymul_describe_case(test);
    for (const char *filter = checker->only; *filter; filter += *filter == ',') {
        const size_t length = strcspn(filter, ",");
        if (!contains_substring(description.text, filter, length)) {
            return false;
        }
        filter += length;
    }
    return true;
}

/* ---- The report ----------------------------------------------------------------------------- */

static void print_tiers(const struct capabilities *capabilities) {
    printf("tiers:");
    for (anymul_tier tier = ANYMUL_TIER_VECTOR; tier <= capabilities->best_tier; tier++) {
        const struct matrix_unit *unit =
            tier == ANYMUL_TIER_DIRECT ? &capabilities->direct : &capabilities->staged;
        printf(" %s", anymul_tier_name(tier));
        if (tier >= ANYMUL_TIER_STAGED) {
            printf(" (%ux%ux%u)", unit->rows, unit->tokens, unit->k);
        }
    }
    printf("\n");
}

static void print_heading(const anymul_device *device) {
    const anymul_device_info *info = anymul_device_describe(device);
    printf("anymul %s on %s: ", anymul_version(), anymul_backend_name(info->backend));
    print_text(stdout, info->name);
    printf("\ndriver: ");
    print_text(stdout, info->driver);
    printf("\nsubgroup size: %u\n", info->subgroup_size);
    print_tiers(&device->planner.capabilities);
    printf("\n%*s%s\n%-*s%6s", GROUP_WIDTH + 8, "", "worst relative error of a row", GROUP_WIDTH,
           "group", "cases");
    for (anymul_tier tier = ANYMUL_TIER_ANY; tier <= ANYMUL_TIER_DIRECT; tier++) {
        printf("%10s", tier == ANYMUL_TIER_ANY ? "unforced" : anymul_tier_name(tier));
    }
    printf("%12s\n", "of a bound");
    fflush(stdout);
}

static void print_statistics(const char *name, const struct statistics *statistics) {
    double bound_fraction = 0;
    printf("%-*s%6u", GROUP_WIDTH, name, statistics->case_count);
    for (anymul_tier tier = ANYMUL_TIER_ANY; tier <= ANYMUL_TIER_DIRECT; tier++) {
        if (statistics->has_run[tier]) {
            printf("%10.1e", statistics->scores[tier].row_error);
        } else {
            printf("%10s", "-");
        }
        bound_fraction = fmax(bound_fraction, statistics->scores[tier].bound_fraction);
    }
    printf("%11.3g%%", round(100 * bound_fraction));
    if (statistics->failure_count) {
        printf("  %u FAILED", statistics->failure_count);
    }
    printf("\n");
    fflush(stdout);
}

static void count_case(struct statistics *statistics, anymul_tier tier, struct score score,
                       bool failed) {
    struct score *worst = &statistics->scores[tier];
    statistics->case_count++;
    statistics->failure_count += failed;
    statistics->has_run[tier] = true;
    worst->row_error = fmax(worst->row_error, score.row_error);
    worst->bound_fraction = fmax(worst->bound_fraction, score.bound_fraction);
}

static void print_case(const char *prefix, const struct check_case *test) {
    fputs(prefix, stdout);
    print_text(stdout, anymul_describe_case(test).text);
    printf("\n");
    fflush(stdout);
}

/* ---- Running -------------------------------------------------------------------------------- */

static void run_case(struct checker *checker, const struct check_case *test,
                     struct statistics *group) {
    struct score score = {0};
    anymul_error error;
    if (checker->verbose) {
        print_case("", test);
    }
    const bool failed = anymul_run_case(&checker->runner, test, &score, &error) != ANYMUL_OK;
    if (failed) {
        print_case("FAILED ", test);
        printf("    ");
        print_text(stdout, error.message);
        printf("\n");
    }
    count_case(group, test->choice.kernel.tier, score, failed);
    count_case(&checker->total, test->choice.kernel.tier, score, failed);
}

static anymul_status run_new_cases(struct checker *checker, anymul_error *error) {
    const struct case_list *list = &checker->list;
    if (list->out_of_memory) {
        return OUT_OF_MEMORY(error);
    }
    struct statistics group = {0};
    while (checker->next_case_index < list->count) {
        const struct check_case *test = &list->cases[checker->next_case_index++];
        if (is_selected(checker, test)) {
            run_case(checker, test, &group);
        }
        const bool is_last =
            checker->next_case_index == list->count || strcmp(test[1].group, test->group) != 0;
        if (is_last && group.case_count) {
            print_statistics(test->group, &group);
            group = (struct statistics){0};
        }
    }
    return ANYMUL_OK;
}

static bool uses_shape(const struct matrix_unit *unit, const struct matrix_unit *shape) {
    return unit->rows == shape->rows && unit->tokens == shape->tokens && unit->k == shape->k;
}

static anymul_status check_other_shapes(struct checker *checker, anymul_error *error) {
    anymul_device *device = checker->runner.device;
    const struct capabilities best = device->planner.capabilities;
    for (uint32_t i = 0; i < device->device_properties.shape_count; i++) {
        const struct matrix_unit *shape = &device->device_properties.shapes[i];
        if (uses_shape(&best.staged, shape) &&
            (best.best_tier < ANYMUL_TIER_DIRECT || uses_shape(&best.direct, shape))) {
            continue;
        }
        TRY(anymul_use_matrix_shape(device, i, error));
        printf("with %ux%ux%u matrices, ", shape->rows, shape->tokens, shape->k);
        print_tiers(&device->planner.capabilities);
        anymul_list_matrix_shape(&device->planner, &checker->list);
        TRY(run_new_cases(checker, error));
    }
    return ANYMUL_OK;
}

static anymul_status check_device(struct checker *checker, anymul_error *error) {
    const struct planner *planner = &checker->runner.device->planner;
    if (checker->large) {
        anymul_list_large_hazards(planner, &checker->list);
        anymul_list_large_node_cases(&checker->list);
        return run_new_cases(checker, error);
    }
    if (checker->random_count) {
        anymul_list_random(planner, checker->random_count, checker->seed, &checker->list);
        anymul_list_random_nodes(planner, checker->random_count, checker->seed, &checker->list);
        return run_new_cases(checker, error);
    }
    anymul_list_suite(planner, &checker->list);
    anymul_list_hazards(planner, &checker->list);
    anymul_list_node_suite(planner, &checker->list);
    TRY(run_new_cases(checker, error));
    return check_other_shapes(checker, error);
}

/* Type by type, since each type is a group. */
static anymul_status check_model(struct checker *checker, const anymul_gguf *model,
                                 anymul_error *error) {
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    uint32_t unchecked_count = info->entry_count;
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        for (uint32_t i = 0; i < info->entry_count; i++) {
            const anymul_gguf_entry *entry = &info->entries[i];
            anymul_tensor tensor;
            bool is_matrix = false;
            if (entry->type == type) {
                TRY(get_matrix(model, i, &tensor, &is_matrix, error));
            }
            if (is_matrix) {
                anymul_list_tensor(&checker->runner.device->planner, entry->name, &tensor,
                                   &checker->list);
                unchecked_count--;
            }
        }
    }
    TRY(run_new_cases(checker, error));
    if (unchecked_count) {
        printf("(%u of the %u tensors are not matrices that anymul multiplies by)\n",
               unchecked_count, info->entry_count);
    }
    return ANYMUL_OK;
}

/* Each entry at both ends of its range. */
static anymul_status check_tuning(struct checker *checker, anymul_error *error) {
    const struct planner *planner = &checker->runner.device->planner;
    for (uint32_t i = 0; i < planner->tuning.count; i++) {
        const struct tuning_entry *entry = &planner->tuning.entries[i];
        struct check_case test = {
            .group = "tuning",
            .family = checker->list.family_count++,
            .choice = {planner->kernels.kernels[entry->kernel], entry->splits, false},
            .m = entry->m,
            .k = entry->k,
            .n = entry->first_n,
            .w.type = entry->type,
            .sampled = true,
        };
        anymul_append_case(&checker->list, test);
        test.n = entry->last_n;
        anymul_append_case(&checker->list, test);
    }
    return run_new_cases(checker, error);
}

static anymul_status check_and_summarize(struct checker *checker, const anymul_gguf *model,
                                         anymul_error *error) {
    const struct statistics *total = &checker->total;
    const double start = anymul_get_time_seconds();
    print_heading(checker->runner.device);
    TRY(check_tuning(checker, error));
    TRY(model ? check_model(checker, model, error) : check_device(checker, error));
    TRY(require_unmodified_inputs(error));
    REQUIRE(error, total->case_count || checker->shard_count > 1,
            "there is no case to check (--only is '%s')", checker->only);
    print_statistics("all", total);
    printf("\n%u passed and %u failed, with %u pipelines, in %.1f s\n",
           total->case_count - total->failure_count, total->failure_count,
           checker->runner.device->pipelines.count, anymul_get_time_seconds() - start);
    if (total->failure_count) {
        return FAIL(error, ANYMUL_ERROR_DEVICE, "%u of %u cases failed", total->failure_count,
                    total->case_count);
    }
    return ANYMUL_OK;
}

static anymul_status run_check(const struct arguments *arguments, anymul_error *error) {
    struct checker checker;
    anymul_gguf *model = NULL;
    TRY(parse_options(arguments, &checker, error));
    if (arguments->operands[0]) {
        TRY(open_model(arguments->operands[0], &model, error));
    }
    anymul_status status = open_device(arguments, &checker.runner.device, error);
    if (status == ANYMUL_OK) {
        warn_if_software(checker.runner.device);
        status = check_and_summarize(&checker, model, error);
        anymul_free_runner(&checker.runner);
        anymul_device_destroy(checker.runner.device);
    }
    anymul_free_cases(&checker.list);
    anymul_gguf_destroy(model);
    return status;
}

const struct command check_command = {
    .name = "check",
    .usage = "[MODEL.gguf] [OPTIONS]",
    .summary = "check every operation, or a model's matrices, against the CPU",
    .details = "Checks every multiplication kernel and every graph operation against float64.\n"
               "Prints the worst error of each group of cases, and each failure in full.\n"
               "Attach the output to a bug report.\n",
    .max_operands = 1,
    .options =
        {
            [ONLY] = {"--only", "TEXT,...", "run the cases whose line contains each TEXT", NULL},
            [SHARD] = {"--shard", "I/N", "run the I-th of N shards, one for each process", NULL},
            [RANDOM] = {"--random", "COUNT", "run random cases instead", NULL},
            [SEED] = {"--seed", "NUMBER", "select other random cases (default 1)", NULL},
            [LARGE] = {"--large", NULL, "run large cases instead; needs 8 GB (host and device)",
                       NULL},
            [VERBOSE] = {"--verbose", NULL, "print each case's line before it runs", NULL},
        },
    .run = run_check,
};
