/* Decides which matrix tiers a device will use. The direct tier depends on an element order that no
 * specification defines, and drivers have listed shapes that they miscompute, so each tier must
 * first pass a known-answer test. */
#include "runtime/self_test.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/half.h"

#include <stddef.h>
#include <string.h>

/* ---- The known answer ----------------------------------------------------------------------- */

/* Small integers without a pattern, whose products and sums are exact. */
static int generate_value(uint32_t index) {
    return (int)(index * index * 2654435761U >> 27) - 16;
}

/* Subnormal: F16 weights reach the matrix unit unscaled, and one may flush those to zero. */
static float get_weight(uint32_t index) {
    return (float)generate_value(index) * 0x1p-18F;
}

static float get_activation(uint32_t index) {
    return (float)(generate_value(index + 1) * (index % SELF_TEST_K < SELF_TEST_K / 2 ? 1 : 128));
}

void anymul_initialize_self_test(struct self_test_data *data) {
    memset(data, 0, sizeof *data);
    for (uint32_t i = 0; i < COUNT_OF(data->w); i++) {
        data->w[i] = half_from_double(get_weight(i));
    }
    for (uint32_t i = 0; i < COUNT_OF(data->x); i++) {
        data->x[i] = get_activation(i);
    }
}

/* The inputs are not taken from `data`, or a readback of all zeros would pass. */
static bool is_exact_product(const struct self_test_data *data) {
    bool is_exact = true;
    for (uint32_t i = 0; i < COUNT_OF(data->y); i++) {
        float sum = 0;
        for (uint32_t column = 0; column < SELF_TEST_K; column++) {
            sum += get_weight(i % SELF_TEST_M * SELF_TEST_K + column) *
                   get_activation(i / SELF_TEST_M * SELF_TEST_K + column);
        }
        is_exact &= data->y[i] == sum;
    }
    return is_exact;
}

/* ---- Steps ---------------------------------------------------------------------------------- */

static anymul_tier get_tested_tier(const anymul_device *device) {
    return device->self_test_step == SELF_TEST_STAGED ? ANYMUL_TIER_STAGED : ANYMUL_TIER_DIRECT;
}

static void set_best_tier(anymul_device *device, anymul_tier tier) {
    device->device_properties.info.best_tier = device->planner.capabilities.best_tier = tier;
    anymul_list_kernels(&device->planner.capabilities, &device->planner.kernels);
}

static anymul_status record_probe(anymul_device *device, void *commands, anymul_buffer outputs,
                                  anymul_error *error) {
    const struct matrix_unit *unit = &device->planner.capabilities.direct;
    const struct matmul_dispatch probe = {
        .variant = {.shader = SHADER_PROBE,
                    .matrix = *unit,
                    .threads = device->planner.capabilities.subgroup_size,
                    .shared_vec4s = (uint32_t)(max_u64(unit->rows, unit->tokens) *
                                               max_u64(unit->k, unit->tokens) / 4)},
        .bindings = {[BINDING_Y] = {outputs.handle, 0, offsetof(struct self_test_data, y)}},
        .grid = {1, 1, 1},
    };
    struct dispatch dispatch;
    anymul_encode_matmul_dispatch(&probe, &dispatch);
    void *pipeline = NULL;
    TRY(anymul_find_pipeline(device, &dispatch.variant, &pipeline, error));
    return device->backend->record(device->recorder->pool, commands, &dispatch, &pipeline, 1,
                                   error);
}

/* Forces the tier's smallest kernel, with the tier enabled for this one problem. */
static anymul_status record_product(anymul_device *device, void *commands, anymul_buffer inputs,
                                    anymul_buffer outputs, anymul_error *error) {
    const anymul_problem problem = {
        .w = {inputs, ANYMUL_F16, .offset_bytes = offsetof(struct self_test_data, w)},
        .x = {inputs, ANYMUL_F32, .offset_bytes = offsetof(struct self_test_data, x)},
        .y = {outputs, ANYMUL_F32, .offset_bytes = offsetof(struct self_test_data, y)},
        .m = SELF_TEST_M,
        .n = SELF_TEST_N,
        .k = SELF_TEST_K,
    };
    struct planner *planner = &device->planner;
    const anymul_tier tier = get_tested_tier(device);
    const struct matrix_unit *unit =
        tier == ANYMUL_TIER_DIRECT ? &planner->capabilities.direct : &planner->capabilities.staged;
    const struct kernel kernel = {tier,
                                  {1, 1, 1, (uint32_t)max_u64(2ULL * unit->rows, 16), unit->tokens,
                                   1, tier == ANYMUL_TIER_DIRECT ? X_RAW : X_CONVERTED}};
    const struct choice forced = planner->forced;
    planner->forced = (struct choice){.kernel = kernel};
    planner->capabilities.best_tier = tier;
    const anymul_status status =
        anymul_kernel_fits(&planner->capabilities, &kernel)
            ? anymul_record(device->backend, device->recorder, commands, &problem, error)
            : FAIL(error, ANYMUL_ERROR_DEVICE, "the %s tier exceeds the device's limits",
                   anymul_tier_name(tier));
    planner->capabilities.best_tier = device->device_properties.info.best_tier;
    planner->forced = forced;
    return status;
}

anymul_status anymul_record_self_test(anymul_device *device, void *commands, anymul_buffer inputs,
                                      anymul_buffer outputs, anymul_error *error) {
    anymul_error cause;
    const anymul_status status = device->self_test_step == SELF_TEST_PROBE
                                     ? record_probe(device, commands, outputs, &cause)
                                     : record_product(device, commands, inputs, outputs, &cause);
    if (status == ANYMUL_ERROR_DEVICE) { /* a lost device also fails the next submission */
        device->self_test_step = SELF_TEST_DONE;
        return ANYMUL_OK;
    }
    return status == ANYMUL_OK ? ANYMUL_OK : FAIL(error, status, "%s", cause.message);
}

void anymul_verify_self_test(anymul_device *device, const struct self_test_data *data) {
    struct capabilities *capabilities = &device->planner.capabilities;
    const uint32_t lanes = capabilities->subgroup_size;
    bool has_next_step = false;
    if (device->self_test_step == SELF_TEST_PROBE) {
        has_next_step = anymul_find_element_order(data->report, lanes, &capabilities->direct);
        capabilities->accumulators_follow_w =
            has_next_step &&
            anymul_accumulators_follow_w(data->report, lanes, &capabilities->direct);
    } else if (is_exact_product(data)) {
        set_best_tier(device, get_tested_tier(device));
        has_next_step = capabilities->best_tier < device->max_tier &&
                        device->device_properties.has_matrix_elements && lanes <= MAX_LANES;
    }
    device->self_test_step = has_next_step ? device->self_test_step + 1 : SELF_TEST_DONE;
    anymul_recorder_reset(device->recorder);
}

/* ---- On the device's queue ------------------------------------------------------------------ */

/* Inputs and outputs are separate buffers, as a WebGPU dispatch cannot read and write one. */
static anymul_status run_steps(anymul_device *device, anymul_buffer *inputs, anymul_buffer *outputs,
                               anymul_error *error) {
    const struct backend *backend = device->backend;
    struct self_test_data data;
    TRY(anymul_allocate_buffer(device, sizeof data, inputs, error));
    TRY(anymul_allocate_buffer(device, sizeof data, outputs, error));
    while (device->self_test_step != SELF_TEST_DONE) {
        void *commands = NULL;
        anymul_initialize_self_test(&data);
        TRY(backend->write(device->context, *inputs, 0, &data, sizeof data, error));
        TRY(backend->write(device->context, *outputs, 0, &data, sizeof data, error));
        TRY(backend->commands(device->context, &commands, error));
        TRY(anymul_record_self_test(device, commands, *inputs, *outputs, error));
        if (device->self_test_step != SELF_TEST_DONE) {
            TRY(backend->read(device->context, *outputs, 0, &data, sizeof data, error));
            anymul_verify_self_test(device, &data);
        }
    }
    return backend->finish(device->context, NULL, error);
}

static anymul_status run_self_test(anymul_device *device, anymul_error *error) {
    anymul_buffer inputs = {0};
    anymul_buffer outputs = {0};
    const anymul_status status = run_steps(device, &inputs, &outputs, error);
    if (status != ANYMUL_OK) { /* leaves nothing pending that uses the buffers */
        (void)device->backend->finish(device->context, NULL, NULL);
    }
    anymul_free_buffer(device, inputs);
    anymul_free_buffer(device, outputs);
    return status;
}

/* ---- Shapes --------------------------------------------------------------------------------- */

static bool is_supported_shape(const struct matrix_unit *shape) {
    const uint32_t dimensions[] = {shape->rows, shape->tokens, shape->k};
    for (size_t i = 0; i < COUNT_OF(dimensions); i++) {
        if (dimensions[i] != 8 && dimensions[i] != 16 && dimensions[i] != 32) {
            return false;
        }
    }
    return true;
}

/* The longest k, and then the fewest tokens, to minimize padding at small n. */
static const struct matrix_unit *select_shape(const struct device_properties *device_properties,
                                              uint32_t requested_index) {
    const struct matrix_unit *best = NULL;
    for (uint32_t i = 0; i < device_properties->shape_count; i++) {
        const struct matrix_unit *shape = &device_properties->shapes[i];
        if ((requested_index == BEST_SHAPE || requested_index == i) && is_supported_shape(shape) &&
            (!best || shape->k > best->k ||
             (shape->k == best->k && shape->tokens < best->tokens))) {
            best = shape;
        }
    }
    return best;
}

anymul_status anymul_use_matrix_shape(anymul_device *device, uint32_t shape, anymul_error *error) {
    struct capabilities *capabilities = &device->planner.capabilities;
    const struct matrix_unit *unit = select_shape(&device->device_properties, shape);
    set_best_tier(device, (anymul_tier)min_u64(device->max_tier, ANYMUL_TIER_TILED));
    if (!unit || device->max_tier < ANYMUL_TIER_STAGED) {
        device->self_test_step = SELF_TEST_DONE;
        return ANYMUL_OK;
    }
    capabilities->staged = capabilities->direct = *unit;
    device->self_test_step = SELF_TEST_STAGED;
    return device->device_properties.has_queue ? run_self_test(device, error) : ANYMUL_OK;
}
