/* WebGPU treats a destroyed device as lost. */
#include "assertions.h"
#include "backends/webgpu/context.h"
#include "engine.h"
#include "runtime/device.h"

enum { M = 64, K = 8 };

static void assert_device_error(const char *call, anymul_status status) {
    assert_that(status == ANYMUL_ERROR_DEVICE, "%s gives %d, \"%s\"", call, status,
                last_error.message);
}

static void assert_calls_fail_after_loss(WGPUDevice gpu, anymul_device *device) {
    static float zeros[M * K], y[M * K];
    const anymul_weights_desc desc = {
        .tensor = {.type = ANYMUL_F32, .m = M, .k = K, .data = zeros, .size_bytes = sizeof zeros}};
    anymul_weights *weights = NULL, *later_weights = NULL;
    anymul_buffer buffer, later_buffer;
    assert_ok(anymul_weights_create(device, &desc, &weights, &last_error));
    assert_ok(anymul_buffer_create(device, sizeof y, &buffer, &last_error));
    assert_ok(anymul_multiply(weights, zeros, 1, y, &last_error));

    wgpuDeviceDestroy(gpu);
    assert_device_error("a known kernel", anymul_multiply(weights, zeros, 1, y, &last_error));
    assert_device_error("a new kernel", anymul_multiply(weights, zeros, K, y, &last_error));
    assert_device_error("writing",
                        anymul_buffer_write(device, buffer, 0, y, sizeof y, &last_error));
    assert_device_error("reading", anymul_buffer_read(device, buffer, 0, y, sizeof y, &last_error));
    assert_device_error("allocating", anymul_buffer_create(device, 4, &later_buffer, &last_error));
    assert_device_error("packing",
                        anymul_weights_create(device, &desc, &later_weights, &last_error));
    anymul_buffer_destroy(device, buffer);
    anymul_weights_destroy(weights);
}

static void test_calls_fail_on_a_lost_opened_device(void **state) {
    (void)state;
    anymul_device *device = NULL;
    assert_ok(anymul_device_open(&(anymul_device_desc){.backend = ANYMUL_BACKEND_WEBGPU}, &device,
                                 &last_error));
    assert_calls_fail_after_loss(((struct context *)device->context)->device, device);
    anymul_device_destroy(device);
}

static void test_calls_fail_on_a_lost_adopted_device(void **state) {
    (void)state;
    const struct engine engine = create_engine();
    assert_calls_fail_after_loss(engine.gpu.device, engine.device);
    destroy_engine(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_fail_on_a_lost_opened_device),
        cmocka_unit_test(test_calls_fail_on_a_lost_adopted_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
