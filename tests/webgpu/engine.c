#include "engine.h"

#include "assertions.h"
#include "backends/webgpu/context.h"

anymul_error last_error;

void assert_ok(anymul_status status) {
    assert_that(status == ANYMUL_OK, "%s", last_error.message);
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                      void *result, void *unused) {
    (void)status, (void)message, (void)unused;
    *(WGPUDevice *)result = device;
}

struct engine create_engine(void) {
    WGPUAdapter adapters[MAX_ADAPTERS];
    uint32_t count = anymul_webgpu_list_adapters(adapters);
    assert_int_not_equal(count, 0);
    while (count > 1) {
        wgpuAdapterRelease(adapters[--count]);
    }
    struct engine engine = {.gpu.adapter = adapters[0]};
    wgpuAdapterRequestDevice(
        engine.gpu.adapter, &(WGPUDeviceDescriptor){0},
        (WGPURequestDeviceCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous,
                                        .callback = on_device,
                                        .userdata1 = &engine.gpu.device});
    assert_ok(anymul_webgpu_adopt(&engine.gpu, &engine.device, &last_error));
    engine.queue = wgpuDeviceGetQueue(engine.gpu.device);
    return engine;
}

void destroy_engine(struct engine engine) {
    anymul_device_destroy(engine.device);
    wgpuQueueRelease(engine.queue);
    wgpuDeviceRelease(engine.gpu.device);
    wgpuAdapterRelease(engine.gpu.adapter);
}
