#include "sample.h"

#include "conformance/samples.h"
#include "runtime/device.h"

struct sample sample;

void initialize_sample(void) {
    enum { Q4_0_VALUES = 32, Q4_0_BYTES = 18 };
    static uint8_t blocks[SAMPLE_M][SAMPLE_K / Q4_0_VALUES][Q4_0_BYTES];
    uint64_t random = 1;
    anymul_sample_blocks(ANYMUL_Q4_0, 1, &random, blocks, (size_t)SAMPLE_M * SAMPLE_K);
    anymul_sample_blocks(ANYMUL_F32, 1, &random, sample.x, (size_t)SAMPLE_N * SAMPLE_K);
    sample.w.tensor = (anymul_tensor){ANYMUL_Q4_0, SAMPLE_M, SAMPLE_K, {0}, blocks, sizeof blocks};
    const anymul_problem problem = {
        .w = {.buffer = anymul_host_buffer(blocks, sizeof blocks), .type = ANYMUL_Q4_0},
        .x = {.buffer = anymul_host_buffer(sample.x, sizeof sample.x)},
        .y = {.buffer = anymul_host_buffer(sample.y, sizeof sample.y)},
        .m = SAMPLE_M,
        .n = SAMPLE_N,
        .k = SAMPLE_K,
    };
    assert_ok(anymul_reference(&problem, &error));
}

bool matches_sample_y(const float *y, uint32_t n) {
    bool is_correct = true;
    for (uint32_t token = 0; token < n; token++) {
        double squared_error = 0;
        double squared_length = 0;
        for (int row = 0; row < SAMPLE_M; row++) {
            const double exact = sample.y[token][row];
            const double difference = *y++ - exact;
            squared_error += difference * difference;
            squared_length += exact * exact;
        }
        is_correct &= squared_error < 1e-3 * 1e-3 * squared_length;
    }
    return is_correct;
}

anymul_status create_sample_graph(anymul_device *device, const anymul_weights *weights,
                                  anymul_buffer x, anymul_buffer y, anymul_graph **graph,
                                  anymul_error *error) {
    const anymul_buffer product = anymul_temporary_buffer(0);
    const anymul_node nodes[] = {
        {.multiply = {.weights = weights, .x.buffer = x, .y.buffer = product, .n = 1}},
        {ANYMUL_OP_COPY, .copy = {{product, .sizes = {SAMPLE_M}}, {y, .sizes = {SAMPLE_M}}}}};
    return anymul_graph_create(device, &(anymul_graph_desc){nodes, 2, false}, graph, error);
}

anymul_status run_sample_graph(anymul_graph *graph, anymul_buffer x, anymul_buffer y,
                               anymul_error *error) {
    float results[SAMPLE_M] = {0};
    const anymul_transfer uploads[] = {{x, 0, sample.x, sizeof *sample.x},
                                       {y, 0, results, sizeof results}};
    const anymul_status status =
        anymul_graph_run(graph, &(anymul_graph_run_desc){uploads, 2, &uploads[1], 1, NULL}, error);
    assert_true(status != ANYMUL_OK || matches_sample_y(results, 1));
    return status;
}

void force_scratch(anymul_device *device) {
    device->planner.forced =
        (struct choice){.kernel = device->planner.kernels.kernels[0], .splits = 2};
}
