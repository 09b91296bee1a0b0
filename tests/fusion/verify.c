#include "verify.h"

#include "assertions.h"
#include "core/arithmetic.h"
#include "ops/matmul/selection.h"
#include "runtime/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define F32_TOLERANCE 1e-5
#define F16_TOLERANCE 0x1p-11

static struct builder *build_graph(struct builder target, const struct graph_case *test) {
    struct builder *builder = malloc(sizeof *builder);
    *builder = target;
    builder->shares_buffer = test->shares_buffer;
    test->build(builder, test->arguments);
    return builder;
}

static void summarize_dispatch(anymul_dispatch_info info, struct summary *summary) {
    for (uint32_t i = 0; i < info.node_count; i++) {
        const size_t length = strlen(summary->text);
        snprintf(summary->text + length, sizeof summary->text - length, "%s%u",
                 i        ? "+"
                 : length ? " "
                          : "",
                 info.nodes[i]);
    }
    if (summary->dispatch_count++ == 0) {
        memcpy(summary->first_kernel, info.kernel, sizeof info.kernel);
    }
}

static struct summary run_graph(const struct builder *builder, bool disable_fusion) {
    const anymul_graph_desc desc = {builder->nodes, builder->node_count, disable_fusion};
    anymul_graph *graph = NULL;
    anymul_error error = {0};
    assert_that(anymul_graph_create(builder->device, &desc, &graph, &error) == ANYMUL_OK &&
                    anymul_graph_run(graph, NULL, &error) == ANYMUL_OK,
                "%s", error.message);
    const anymul_graph_info *info = anymul_graph_explain(graph);
    struct summary summary = {0};
    for (uint32_t i = 0; i < info->dispatch_count; i++) {
        assert_true(!disable_fusion || info->dispatches[i].node_count == 1);
        summarize_dispatch(info->dispatches[i], &summary);
    }
    anymul_graph_destroy(graph);
    return summary;
}

static tensor download_result(const struct builder *builder, uint32_t index) {
    tensor view = builder->results[index];
    view.buffer = anymul_host_buffer(read_tensor(builder, view), SIZE_MAX);
    view.offset_bytes = 0;
    assert_int_equal(anymul_normalize_view("result", CACHE_TYPES, &view, NULL), ANYMUL_OK);
    return view;
}

/* Row by row, so that a wrong row of a KV cache does not vanish among the right ones. */
static void compare_results(const struct builder *actual, const struct builder *expected,
                            double tolerance, const char *label) {
    for (uint32_t i = 0; i < expected->result_count; i++) {
        const tensor views[] = {download_result(actual, i), download_result(expected, i)};
        const double limit = tolerance + (views[0].type == ANYMUL_F32 ? 0 : F16_TOLERANCE);
        uint32_t index[MAX_DIMENSIONS] = {0};
        do {
            double error = 0;
            double norm = 0;
            for (index[0] = 0; index[0] < views[0].sizes[0]; index[0]++) {
                const double value = anymul_load_element(&views[1], index);
                error = hypot(error, anymul_load_element(&views[0], index) - value);
                norm = hypot(norm, value);
            }
            assert_that(error <= limit * norm, "%s: row %u of result %u has an error of %g in %g",
                        label, index[1], i, error, norm);
        } while (anymul_advance_index(&views[0], 1, index));
        free(views[0].buffer.host);
        free(views[1].buffer.host);
    }
}

struct summary verify_graph(anymul_device *device, struct graph_case test) {
    const bool may_use_matrix_units =
        anymul_get_fastest_tier(&device->planner.capabilities) >= ANYMUL_TIER_STAGED;
    const double tolerance =
        fmax(test.tolerance, may_use_matrix_units ? MATRIX_TOLERANCE : F32_TOLERANCE);
    struct builder *reference = build_graph((struct builder){0}, &test);
    struct builder *unfused = build_graph((struct builder){.device = device}, &test);
    struct builder *fused = build_graph((struct builder){.device = device}, &test);
    for (uint32_t i = 0; i < reference->node_count; i++) {
        anymul_error error = {0};
        assert_that(anymul_reference_node(&reference->nodes[i], &error) == ANYMUL_OK, "node %u: %s",
                    i, error.message);
    }
    /* A forced matrix kernel takes long to compile, and is not the subject of the unfused run. */
    const struct choice forced = device->planner.forced;
    device->planner.forced = (struct choice){0};
    run_graph(unfused, true);
    device->planner.forced = forced;
    const struct summary summary = run_graph(fused, false);
    compare_results(fused, reference, tolerance, "against the reference");
    compare_results(fused, unfused, 2 * tolerance, "against the unfused graph");
    destroy_builder(reference);
    destroy_builder(unfused);
    destroy_builder(fused);
    return summary;
}

struct summary plan_graph(const struct planner *planner, struct graph_case test) {
    struct builder *builder = build_graph((struct builder){.planner = planner}, &test);
    const anymul_graph_desc desc = {builder->nodes, builder->node_count, false};
    struct command_list list = {0};
    anymul_error error = {0};
    assert_that(anymul_compile_graph(planner, &desc, &list, &error) == ANYMUL_OK, "%s",
                error.message);
    struct summary summary = {0};
    for (uint32_t i = 0; i < list.plan.count; i++) {
        summarize_dispatch(anymul_explain_dispatch(&list, i), &summary);
    }
    anymul_free_command_list(&list);
    destroy_builder(builder);
    return summary;
}
