/* Limits typical of each vendor's drivers, and the minimum limits of Vulkan and WebGPU. */
#include "devices.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 1, OUTPUTS, FIRST_SHARD }; /* handles */

struct profile {
    const char *name;
    anymul_backend backend;
    anymul_device_kind kind;
    uint32_t binding_mebibytes, alignment, threads, shared_bytes, cores, subgroup_size;
    struct matrix_unit matrix; /* with an element order if the direct tier can use it */
};

#define VULKAN ANYMUL_BACKEND_VULKAN
#define WEBGPU ANYMUL_BACKEND_WEBGPU
#define DISCRETE ANYMUL_DEVICE_DISCRETE
#define INTEGRATED ANYMUL_DEVICE_INTEGRATED

/* clang-format off */
static const struct profile profiles[] = {
    {"NVIDIA Hopper",   VULKAN, DISCRETE,   4095,  16, 1024, 49152, 132,  32, {16, 8, 16, 8, 2, 4, 0, 2, 2}},
    {"NVIDIA Turing",   VULKAN, DISCRETE,   4095,  16, 1024, 49152,  40,  32, {16, 8, 8, 8, 2, 4, 0, 2, 2}},
    {"AMD RDNA 4",      VULKAN, DISCRETE,   2048,  16, 1024, 65536,  64,  32, {16, 16, 16, 16, 0, 2, 4, 4, 4}},
    {"AMD RDNA 3",      VULKAN, DISCRETE,   2048,  16, 1024, 32768,  96,  64, {.rows = 16, 16, 16}},
    {"AMD GCN",         VULKAN, DISCRETE,   2048,  16, 1024, 32768,  36,  64, {0}},
    {"Intel Arc",       VULKAN, DISCRETE,   4095,  64, 1024, 49152,  32,   8, {.rows = 8, 8, 16}},
    {"Intel Iris",      VULKAN, INTEGRATED, 1024,  64, 1024, 32768,   6,  16, {0}},
    {"Apple",           VULKAN, INTEGRATED, 4095,  16, 1024, 32768,  10,  32, {0}},
    {"Apple on WebGPU", WEBGPU, INTEGRATED, 2047, 256, 1024, 32768,  10,  32, {.rows = 8, 8, 8}},
    {"Adreno",          VULKAN, INTEGRATED,  128,  64, 1024, 32768,   6, 128, {0}},
    {"Mali",            VULKAN, INTEGRATED,  256,  64,  384, 32768,  10,  16, {0}},
    {"core WebGPU",     WEBGPU, INTEGRATED,  128, 256,  256, 16384,   8,   0, {0}},
    {"minimum Vulkan",    VULKAN, INTEGRATED,  128, 256,  128, 16384,   1,   4, {0}},
};
static const uint32_t shapes[][3] = {{16, 16, 16}, {16, 16, 32}, {16, 8, 16}, {16, 8, 8}, {8, 8, 16}, {8, 8, 8}};
static const uint32_t subgroup_sizes[] = {4, 8, 16, 32, 64, 128};
/* clang-format on */

static struct capabilities get_capabilities(const struct profile *profile) {
    const struct matrix_unit *matrix = &profile->matrix;
    return (struct capabilities){
        .backend = profile->backend,
        .kind = profile->kind,
        .best_tier = matrix->row_lanes ? ANYMUL_TIER_DIRECT
                     : matrix->rows    ? ANYMUL_TIER_STAGED
                                       : ANYMUL_TIER_TILED,
        .max_binding_bytes = (uint64_t)profile->binding_mebibytes << 20,
        .binding_alignment = profile->alignment,
        .max_workgroups = 65535,
        .max_threads = profile->threads,
        .max_shared_bytes = profile->shared_bytes,
        .max_products = UINT64_C(1) << (profile->kind == DISCRETE ? 38 : 33),
        .exclusive_buffers = profile->backend == WEBGPU,
        .cores = profile->cores,
        .subgroup_size = profile->subgroup_size,
        .staged = {.rows = matrix->rows, .tokens = matrix->tokens, .k = matrix->k},
        .direct = *matrix,
    };
}

/* After the vendors' devices come small ones with each matrix shape at each subgroup size. */
bool get_mock_device(uint32_t index, struct mock_device *device) {
    struct profile profile = {NULL, VULKAN, INTEGRATED, 128, 256, 256, 16384, 8, 0, {0}};
    const size_t combination = index - COUNT_OF(profiles);
    if (index < COUNT_OF(profiles)) {
        profile = profiles[index];
        snprintf(device->name, sizeof device->name, "%s", profile.name);
    } else if (combination < COUNT_OF(shapes) * COUNT_OF(subgroup_sizes)) {
        const uint32_t *shape = shapes[combination % COUNT_OF(shapes)];
        profile.matrix = (struct matrix_unit){.rows = shape[0], .tokens = shape[1], .k = shape[2]};
        profile.subgroup_size = subgroup_sizes[combination / COUNT_OF(shapes)];
        snprintf(device->name, sizeof device->name, "%ux%ux%u in subgroups of %u", shape[0],
                 shape[1], shape[2], profile.subgroup_size);
    } else {
        return false;
    }
    device->planner = (struct planner){.capabilities = get_capabilities(&profile)};
    anymul_list_kernels(&device->planner.capabilities, &device->planner.kernels);
    return true;
}

static anymul_status allocate_weights(const struct fixture *fixture, struct mock_plan *mock,
                                      anymul_error *error) {
    anymul_weights *weights = &mock->weights;
    TRY(anymul_lay_out_weights(mock->planner.capabilities.max_binding_bytes, &fixture->weights,
                               weights, error));
    weights->shards = calloc(weights->shard_count, sizeof *weights->shards);
    for (uint32_t i = 0; i < weights->shard_count; i++) {
        weights->shards[i].buffer.handle = FIRST_SHARD + i;
        weights->shards[i].buffer.size_bytes = anymul_get_shard(weights, i).size_bytes;
    }
    /* The caller may supply the rest of Y's buffer. The audit identifies shards by their handles.
     */
    if (fixture->test->own_memory && weights->shard_count == 1) {
        anymul_memory *shard = weights->shards;
        shard->offset_bytes = round_up(count_fixture_bytes(fixture), ANYMUL_ALIGNMENT_BYTES);
        shard->buffer.handle = OUTPUTS;
        shard->buffer.size_bytes += shard->offset_bytes;
    }
    return ANYMUL_OK;
}

anymul_status plan_on_mock_device(const struct planner *planner, const struct check_case *test,
                                  struct mock_plan *mock, anymul_error *error) {
    *mock = (struct mock_plan){.planner = *planner};
    mock->planner.capabilities = anymul_limit_capabilities(planner->capabilities, &test->limits);
    mock->planner.forced = test->choice;
    const struct fixture fixture = anymul_lay_out_fixture(test);
    if (!test->w_is_view) {
        TRY(allocate_weights(&fixture, mock, error));
    }
    const anymul_buffer inputs = {.handle = INPUTS, .size_bytes = count_fixture_bytes(&fixture)};
    anymul_buffer outputs = inputs;
    outputs.handle = test->operand_location == IN_ONE_BUFFER ? INPUTS : OUTPUTS;
    const anymul_problem problem = anymul_get_fixture_problem(
        &fixture, 0, test->w_is_view ? NULL : &mock->weights, inputs, outputs);
    TRY(anymul_validate_matmul(&problem, &mock->matmul, error));
    TRY(anymul_plan_matmul(&mock->planner, &mock->matmul, &mock->plan, error));
    mock->dispatches = calloc(mock->plan.count + 1, sizeof *mock->dispatches);
    for (uint32_t i = 0; i < mock->plan.count; i++) {
        mock->dispatches[i] = anymul_decode_matmul_dispatch(&mock->plan.dispatches[i]);
    }
    return ANYMUL_OK;
}

void free_mock_plan(struct mock_plan *mock) {
    free(mock->weights.shards);
    free(mock->dispatches);
    anymul_plan_free(&mock->plan);
}
