/* Shifts the positions in a quantized K cache with one graph: copy, RoPE in place, and copy. */
#include "conformance/samples.h"
#include "tests/assertions.h"

#include <anymul/graph.h>
#include <math.h>

enum { HEAD_SIZE = 64, HEAD_COUNT = 3, TOKEN_COUNT = 20, SHIFT = -70000 };
enum { VALUE_COUNT = HEAD_SIZE * HEAD_COUNT * TOKEN_COUNT };

#define assert_ok(call) assert_that((call) == ANYMUL_OK, "%s", error.message)

static anymul_tensor_view make_heads(anymul_buffer buffer, anymul_type type) {
    return (anymul_tensor_view){buffer, type, .sizes = {HEAD_SIZE, HEAD_COUNT, TOKEN_COUNT}};
}

static void shift_cache(anymul_type type, void *cache, size_t cache_bytes) {
    anymul_error error = {0};
    anymul_device *device;
    anymul_buffer cache_buffer, shift_buffer;
    int32_t shifts[TOKEN_COUNT];
    for (int i = 0; i < TOKEN_COUNT; i++) {
        shifts[i] = SHIFT;
    }
    assert_ok(anymul_device_open(NULL, &device, &error));
    assert_ok(anymul_buffer_create(device, cache_bytes, &cache_buffer, &error));
    assert_ok(anymul_buffer_create(device, sizeof shifts, &shift_buffer, &error));

    const anymul_tensor_view keys = make_heads(cache_buffer, type);
    const anymul_tensor_view floats = make_heads(anymul_temporary_buffer(0), ANYMUL_F32);
    const anymul_node nodes[] = {
        {.op = ANYMUL_OP_COPY, .copy = {keys, floats}},
        {.op = ANYMUL_OP_ROPE,
         .rope = {.x = floats,
                  .y = floats,
                  .positions = {shift_buffer, ANYMUL_I32, .sizes = {TOKEN_COUNT}}}},
        {.op = ANYMUL_OP_COPY, .copy = {floats, keys}},
    };
    const anymul_transfer transfers[] = {{cache_buffer, 0, cache, cache_bytes},
                                         {shift_buffer, 0, shifts, sizeof shifts}};
    anymul_graph *graph;
    assert_ok(anymul_graph_create(device, &(anymul_graph_desc){.nodes = nodes, .node_count = 3},
                                  &graph, &error));
    const anymul_graph_run_desc run = {
        .uploads = transfers, .upload_count = 2, .downloads = transfers, .download_count = 1};
    assert_ok(anymul_graph_run(graph, &run, &error));
    anymul_graph_destroy(graph);
    anymul_buffer_destroy(device, cache_buffer);
    anymul_buffer_destroy(device, shift_buffer);
    anymul_device_destroy(device);
}

static void decode_cache(anymul_type type, void *cache, size_t cache_bytes, float *values) {
    anymul_error error = {0};
    const anymul_node node = {
        .op = ANYMUL_OP_COPY,
        .copy = {make_heads(anymul_host_buffer(cache, cache_bytes), type),
                 make_heads(anymul_host_buffer(values, VALUE_COUNT * sizeof *values), ANYMUL_F32)}};
    assert_ok(anymul_reference_node(&node, &error));
}

/* `tolerance` is the type's largest quantization error, relative to a block's largest value. */
static void assert_cache_shifts(anymul_type type, double tolerance) {
    static uint8_t cache[2 * VALUE_COUNT];
    static float before[VALUE_COUNT], after[VALUE_COUNT];
    const anymul_type_info info = anymul_type_describe(type);
    const size_t cache_bytes = (size_t)VALUE_COUNT / info.block_values * info.block_bytes;
    anymul_sample_blocks(type, 1, &(uint64_t){1}, cache, VALUE_COUNT);
    decode_cache(type, cache, cache_bytes, before);
    shift_cache(type, cache, cache_bytes);
    decode_cache(type, cache, cache_bytes, after);

    for (uint32_t i = 0; i < VALUE_COUNT; i++) {
        double largest = 0;
        for (uint32_t j = 0; j < info.block_values; j++) {
            largest = fmax(largest, fabsf(after[i - i % info.block_values + j]));
        }
        const double angle = SHIFT * pow(10000, -(double)(i % HEAD_SIZE - i % 2) / HEAD_SIZE);
        const double expected =
            before[i] * cos(angle) + (i % 2 ? 1 : -1) * sin(angle) * before[i ^ 1];
        assert_that(fabs(after[i] - expected) <= tolerance * largest, "%s: value %u is %g, not %g",
                    info.name, i, after[i], expected);
    }
}

static void test_quantized_cache_shifts(void **state) {
    (void)state;
    assert_cache_shifts(ANYMUL_Q8_0, 1.0 / 254 + 0x1p-10);
    assert_cache_shifts(ANYMUL_Q4_0, 1.0 / 8 + 0x1p-10);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_quantized_cache_shifts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
