/* The conformance runner and the benchmark's timer, on the package's back end. Each instance of the
 * module has one device, so their state is static. */
#include "entry_points.h"

#include "../src/backend.h"
#include "conformance/nodes/suite.h"
#include "conformance/runner.h"
#include "conformance/samples.h"
#include "core/error.h"
#include "runtime/device.h"
#include "tools/bench/fixture.h"

#include <stdlib.h>

/* ---- Blocking calls ------------------------------------------------------------------------- */

/* Asyncify suspends the module during these. */
IMPORT(waitForRead) void js_wait_for_read(uint32_t handle, double offset, void *data, size_t size);
IMPORT(waitForTimestamps) void js_wait_for_timestamps(double *seconds);

#pragma clang diagnostic ignored "-Wunused-parameter"

static const struct backend *package_backend;
static struct backend blocking_backend;

static anymul_status read_buffer(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error) {
    js_wait_for_read((uint32_t)buffer.handle, (double)offset_bytes, data, size_bytes);
    return ANYMUL_OK;
}

static anymul_status submit_commands(void *context, double *seconds, anymul_error *error) {
    if (!seconds) {
        return package_backend->finish(context, NULL, error);
    }
    js_wait_for_timestamps(seconds);
    return ANYMUL_OK;
}

/* The package's own calls cannot be suspended, so module.ts sets this only during a tool's call. */
void anymul_tools_set_blocking(anymul_device *device, bool is_blocking) {
    if (is_blocking) {
        package_backend = device->backend;
        blocking_backend = *package_backend;
        blocking_backend.read = read_buffer;
        blocking_backend.finish = submit_commands;
    }
    device->backend = is_blocking ? &blocking_backend : package_backend;
}

/* ---- Conformance ---------------------------------------------------------------------------- */

static struct case_list list;
static struct runner runner;

anymul_status anymul_tools_list_cases(anymul_device *device, const struct case_selection *selection,
                                      uint32_t *count, anymul_error *error) {
    const struct planner *planner = &device->planner;
    anymul_free_cases(&list);
    list = (struct case_list){0};
    if (selection->random_count) {
        anymul_list_random(planner, selection->random_count, selection->seed, &list);
        anymul_list_random_nodes(planner, selection->random_count, selection->seed, &list);
    } else if (selection->is_shape_only) {
        anymul_list_matrix_shape(planner, &list);
    } else {
        anymul_list_suite(planner, &list);
        anymul_list_hazards(planner, &list);
        anymul_list_node_suite(planner, &list);
    }
    runner.device = device;
    *count = list.count;
    return list.out_of_memory ? OUT_OF_MEMORY(error) : ANYMUL_OK;
}

struct case_info anymul_tools_describe_case(uint32_t index) {
    const struct check_case *test = &list.cases[index];
    return (struct case_info){test->group, test->family, test->choice.kernel.tier,
                              test->node_case != NULL, anymul_describe_case(test)};
}

anymul_status anymul_tools_run_case(uint32_t index, double *row_error, anymul_error *error) {
    struct score score = {0};
    const anymul_status status = anymul_run_case(&runner, &list.cases[index], &score, error);
    *row_error = score.row_error;
    return status;
}

static anymul_status create_case_graph(struct node_fixture *fixture, anymul_buffer buffers[2],
                                       anymul_graph **graph, anymul_error *error) {
    TRY(anymul_buffer_create(runner.device, fixture->size_bytes, &buffers[0], error));
    TRY(anymul_buffer_create(runner.device, fixture->size_bytes, &buffers[1], error));
    anymul_node *node = &fixture->node;
    for (const struct operand_info *info = anymul_get_operation(node->op)->operands; info->name;
         info++) {
        anymul_buffer *buffer = &get_operand(node, info)->buffer;
        *buffer = buffer->host ? buffers[(info->flags & OPERAND_OUTPUT) != 0] : *buffer;
    }
    return anymul_graph_create(runner.device, &(anymul_graph_desc){.nodes = node, .node_count = 1},
                               graph, error);
}

/* Generates the shaders of a node case without running it. */
anymul_status anymul_tools_plan_node_case(uint32_t index, anymul_error *error) {
    struct node_fixture fixture = {0};
    anymul_buffer buffers[2] = {0};
    anymul_graph *graph = NULL;
    anymul_status status = anymul_build_node_fixture(&list.cases[index], &fixture, error);
    if (status == ANYMUL_OK) {
        status = create_case_graph(&fixture, buffers, &graph, error);
    }
    anymul_graph_destroy(graph);
    anymul_buffer_destroy(runner.device, buffers[0]);
    anymul_buffer_destroy(runner.device, buffers[1]);
    free(fixture.bytes);
    return status;
}

/* ---- The planner ---------------------------------------------------------------------------- */

void anymul_tools_emulate_device(anymul_device *device, const struct device_profile *profile) {
    struct capabilities *capabilities = &device->planner.capabilities;
    capabilities->kind = profile->kind;
    capabilities->subgroup_size = profile->subgroup_size;
    capabilities->max_shared_bytes = profile->max_shared_bytes;
    capabilities->staged = profile->staged;
    anymul_list_kernels(capabilities, &device->planner.kernels);
}

uint32_t anymul_tools_count_kernels(const anymul_device *device) {
    return device->planner.kernels.count;
}

void anymul_tools_get_kernel_name(anymul_device *device, uint32_t index,
                                  char name[KERNEL_NAME_BYTES]) {
    anymul_format_kernel_name(&device->planner.kernels.kernels[index], name);
}

/* A NULL name restores the planner's own selection. */
anymul_status anymul_tools_force_kernel(anymul_device *device, const char *name, uint32_t splits,
                                        bool is_sorted, anymul_error *error) {
    struct choice choice = {.splits = splits, .sorted = is_sorted};
    REQUIRE(error, !name || anymul_parse_kernel_name(name, &choice.kernel),
            "'%s' is not the name of a kernel", name);
    if (name && !anymul_kernel_fits(&device->planner.capabilities, &choice.kernel)) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED, "%s does not fit this device", name);
    }
    device->planner.forced = choice;
    return ANYMUL_OK;
}

/* ---- Benchmarks ----------------------------------------------------------------------------- */

static struct timer timer;
static struct bench_case bench_case;
static struct bench_fixture *fixture;

void anymul_tools_sample_blocks(anymul_type type, void *blocks, size_t value_count) {
    uint64_t random = type;
    anymul_sample_blocks(type, 1, &random, blocks, value_count);
}

/* Replaces the previous fixture. */
anymul_status anymul_tools_create_fixture(anymul_device *device, anymul_type type, uint32_t m,
                                          uint32_t k, uint32_t max_n, anymul_error *error) {
    if (!fixture) {
        timer = create_timer(device);
    }
    destroy_bench_fixture(fixture);
    fixture = NULL;
    bench_case = (struct bench_case){
        .suite = "", .type = type, .m = m, .k = k, .n = max_n, .matrices = 1, .products = 1};
    struct bench_list validated = {0};
    const anymul_status status = add_case(&validated, bench_case, error);
    free(validated.cases);
    return status == ANYMUL_OK ? create_bench_fixture(device, &timer, &bench_case, &fixture, error)
                               : status;
}

anymul_status anymul_tools_warm_fixture(anymul_device *device, anymul_error *error) {
    const anymul_problem problem = get_next_problem(fixture, bench_case.n);
    return anymul_warm(device, &problem, error);
}

anymul_status anymul_tools_time_fixture(anymul_device *device, uint32_t n,
                                        struct chain_result *result, anymul_error *error) {
    struct bench_case timed = bench_case;
    timed.n = n;
    result->transferred_bytes = count_transferred_bytes(&timed);
    result->flops = count_flops(&timed);
    const anymul_problem problem = get_next_problem(fixture, n);
    TRY(anymul_explain(device, &problem, &result->plan, error));
    return time_multiplication(fixture, n, &result->seconds, error);
}
