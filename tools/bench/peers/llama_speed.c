/* Measures a model's speed in llama.cpp on the CPU, on ggml's Vulkan back end and on the plug-in,
 * and breaks down the plug-in's time.
 *
 *     llama_speed MODEL.gguf LIBRARIES PLUGIN THREADS [PROMPT_TOKENS] */
#include "core/error.h"
#include "core/timer.h"
#include "environment.h"
#include "llama_session.h"
#include "tools/bench/fixture.h"
#include "tools/common/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PROMPT_TOKENS = 512, GENERATED_TOKENS = 32, RUN_COUNT = 3 };

/* A prompt is one step of many tokens, and generating is many steps of one. */
enum { PROMPT, GENERATION, PHASE_COUNT };
struct phase {
    const char *name;
    uint32_t steps, tokens;
};

struct benchmark {
    const char *model;
    uint32_t threads;
    struct phase phases[PHASE_COUNT];
    ggml_anymul_get_totals *get_totals; /* NULL until the plug-in is loaded */
};

/* Means for one step. All but the first are the plug-in's. */
struct step {
    double seconds, plugin_seconds, kernel_seconds, multiplications, activation_bytes;
};

/* ---- Through llama.cpp ---------------------------------------------------------------------- */

static void run_phase(struct session session, const struct phase *phase) {
    llama_token tokens[MAX_PROMPT_TOKENS];
    for (int i = 0; i < MAX_PROMPT_TOKENS; i++) {
        tokens[i] = i % 256;
    }
    clear_context(session);
    for (uint32_t i = 0; i < phase->steps; i++) {
        decode_tokens(session, &tokens[i], (int32_t)phase->tokens);
    }
}

static struct ggml_anymul_totals read_totals(const struct benchmark *benchmark) {
    return benchmark->get_totals ? benchmark->get_totals() : (struct ggml_anymul_totals){0};
}

static struct step time_phase(const struct benchmark *benchmark, struct session session,
                              const struct phase *phase) {
    run_phase(session, phase); /* compiles, and warms the device */
    const struct ggml_anymul_totals before = read_totals(benchmark);
    const double start = anymul_get_time_seconds();
    for (int i = 0; i < RUN_COUNT; i++) {
        run_phase(session, phase);
    }
    const double steps = RUN_COUNT * phase->steps;
    const struct ggml_anymul_totals after = read_totals(benchmark);
    return (struct step){
        .seconds = (anymul_get_time_seconds() - start) / steps,
        .plugin_seconds = (double)(after.microseconds - before.microseconds) / 1e6 / steps,
        .multiplications = (double)(after.multiplications - before.multiplications) / steps,
        .activation_bytes = (double)(after.activation_bytes - before.activation_bytes) / steps};
}

static void measure_backend(const struct benchmark *benchmark, const char *name,
                            ggml_backend_dev_t gpu, struct step steps[PHASE_COUNT]) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = 2 * MAX_PROMPT_TOKENS;
    parameters.n_threads = parameters.n_threads_batch = (int32_t)benchmark->threads;
    const double start = anymul_get_time_seconds();
    const struct session session = open_session(benchmark->model, gpu, parameters);
    printf("| %s | %.2f |", name, anymul_get_time_seconds() - start);
    for (int i = 0; i < PHASE_COUNT; i++) {
        steps[i] = time_phase(benchmark, session, &benchmark->phases[i]);
        printf(" %.1f |", benchmark->phases[i].tokens / steps[i].seconds);
    }
    puts("");
    (void)fflush(stdout);
    close_session(session);
}

/* ---- The kernels alone, as `anymul bench` times them ---------------------------------------- */

/* How many of the layers' matrices have the case's type and shape. */
static uint32_t count_uses(const anymul_gguf_info *model, const struct bench_case *test) {
    uint32_t use_count = 0;
    for (const anymul_gguf_entry *entry = model->entries;
         entry < model->entries + model->entry_count; entry++) {
        use_count += strncmp(entry->name, "blk.", strlen("blk.")) == 0 &&
                     entry->type == test->type && entry->dimensions[0] == test->k &&
                     entry->dimensions[1] == test->m;
    }
    return use_count;
}

static anymul_status time_kernels(const struct benchmark *benchmark, struct step steps[PHASE_COUNT],
                                  anymul_error *error) {
    anymul_gguf *model = NULL;
    anymul_device *device = NULL;
    struct bench_list shapes = {0};
    TRY(anymul_gguf_open(benchmark->model, &model, error));
    TRY(list_model(model, (struct bench_overrides){.n = "1"}, &shapes, error));
    TRY(open_selected_device(&device, error));
    struct timer timer = create_timer(device);
    for (struct bench_case *test = shapes.cases; test < shapes.cases + shapes.count; test++) {
        const uint32_t use_count = count_uses(anymul_gguf_describe(model), test);
        if (use_count == 0) {
            continue;
        }
        struct bench_fixture *fixture = NULL;
        test->n = benchmark->phases[PROMPT].tokens;
        TRY(create_bench_fixture(device, &timer, test, &fixture, error));
        for (int i = 0; i < PHASE_COUNT; i++) {
            double seconds = 0;
            TRY(time_multiplication(fixture, benchmark->phases[i].tokens, &seconds, error));
            steps[i].kernel_seconds += use_count * seconds;
        }
        destroy_bench_fixture(fixture);
    }
    anymul_device_destroy(device);
    free(shapes.cases);
    anymul_gguf_destroy(model);
    return ANYMUL_OK;
}

static void print_breakdown(const struct benchmark *benchmark,
                            const struct step steps[PHASE_COUNT]) {
    puts("\n| A step with anymul | All, ms | Kernels | Copying and waiting | The CPU's operations "
         "| Multiplications | MB copied |\n| --- | --- | --- | --- | --- | --- | --- |");
    for (int i = 0; i < PHASE_COUNT; i++) {
        const struct step *step = &steps[i];
        printf("| %s | %.2f | %.2f | %.2f | %.2f | %.0f | %.1f |\n", benchmark->phases[i].name,
               1e3 * step->seconds, 1e3 * step->kernel_seconds,
               1e3 * (step->plugin_seconds - step->kernel_seconds),
               1e3 * (step->seconds - step->plugin_seconds), step->multiplications,
               step->activation_bytes / 1e6);
    }
}

static anymul_status run_benchmark(int argc, char **argv, anymul_error *error) {
    REQUIRE(error, argc == 5 || argc == 6,
            "usage: llama_speed MODEL.gguf LIBRARIES PLUGIN THREADS [PROMPT_TOKENS]");
    struct benchmark benchmark = {
        .model = argv[1],
        .phases = {{"Prompt", 1, MAX_PROMPT_TOKENS}, {"Generation", GENERATED_TOKENS, 1}}};
    TRY(parse_number("THREADS", argv[4], 1, GGML_MAX_N_THREADS, &benchmark.threads, error));
    TRY(parse_number("PROMPT_TOKENS", argv[5], 1, MAX_PROMPT_TOKENS,
                     &benchmark.phases[PROMPT].tokens, error));
    initialize_llama(argv[2]);

    struct step steps[PHASE_COUNT];
    puts("| Back end | Loading, s | Prompt, tokens/s | Generation, tokens/s |\n"
         "| --- | --- | --- | --- |");
    measure_backend(&benchmark, "CPU", NULL, steps);
    ggml_backend_dev_t gpu = ggml_backend_dev_by_name("Vulkan0");
    if (gpu) {
        measure_backend(&benchmark, "ggml Vulkan", gpu, steps);
    }
    benchmark.get_totals = load_plugin(argv[3]);
    measure_backend(&benchmark, "anymul", NULL, steps);
    TRY(time_kernels(&benchmark, steps, error));
    print_breakdown(&benchmark, steps);
    return ANYMUL_OK;
}

int main(int argc, char **argv) {
    anymul_error error = {0};
    require(run_benchmark(argc, argv, &error) == ANYMUL_OK, error.message);
    return EXIT_SUCCESS;
}
