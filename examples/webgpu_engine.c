/* An engine with a WebGPU device of its own records two dependent multiplications into its pass. */
#include <anymul/webgpu.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 3, K = 3, N = 2 };

static anymul_error error;

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check_status(anymul_status status) {
    require(status == ANYMUL_OK, error.message);
}

/* wgpu-native calls these two before the request returns. */
static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView message,
                       void *result, void *unused) {
    (void)message, (void)unused;
    require(status == WGPURequestAdapterStatus_Success, "no adapter");
    *(WGPUAdapter *)result = adapter;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                      void *result, void *unused) {
    (void)message, (void)unused;
    require(status == WGPURequestDeviceStatus_Success, "no device");
    *(WGPUDevice *)result = device;
}

static anymul_webgpu_desc create_device(WGPUInstance instance) {
    anymul_webgpu_desc gpu = {0};
    wgpuInstanceRequestAdapter(
        instance, NULL,
        (WGPURequestAdapterCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous,
                                         .callback = on_adapter,
                                         .userdata1 = &gpu.adapter});
    anymul_webgpu_features features;
    check_status(anymul_webgpu_features_query(gpu.adapter, &features, &error));
    const WGPUDeviceDescriptor desc = {.requiredLimits = &features.limits,
                                       .requiredFeatures = features.names,
                                       .requiredFeatureCount = features.count};
    wgpuAdapterRequestDevice(
        gpu.adapter, &desc,
        (WGPURequestDeviceCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous,
                                        .callback = on_device,
                                        .userdata1 = &gpu.device});
    return gpu;
}

static WGPUBuffer create_buffer(WGPUDevice device, uint64_t size) {
    const WGPUBufferUsage usage =
        WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    return wgpuDeviceCreateBuffer(device, &(WGPUBufferDescriptor){.usage = usage, .size = size});
}

static void run_frame(WGPUDevice device, WGPUQueue queue, anymul_recorder *recorder,
                      const anymul_problem *problems, size_t count) {
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    for (size_t i = 0; i < count; i++) {
        check_status(anymul_webgpu_record(recorder, pass, &problems[i], &error));
    }
    wgpuComputePassEncoderEnd(pass);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuComputePassEncoderRelease(pass);
    wgpuCommandEncoderRelease(encoder);
}

int main(void) {
    WGPUInstance instance = wgpuCreateInstance(NULL);
    const anymul_webgpu_desc gpu = create_device(instance);
    WGPUQueue queue = wgpuDeviceGetQueue(gpu.device);
    anymul_device *device = NULL;
    anymul_recorder *recorder = NULL;
    check_status(anymul_webgpu_adopt(&gpu, &device, &error));
    check_status(anymul_recorder_create(device, &recorder, &error));

    /* Multiplying by W turns (a, b, c) into 10 · (b, c, a). */
    static const float w[M][K] = {{0, 10, 0}, {0, 0, 10}, {10, 0, 0}};
    const anymul_weights_desc desc = {
        .tensor = {.type = ANYMUL_F32, .m = M, .k = K, .data = w, .size_bytes = sizeof w}};
    anymul_weights *weights = NULL;
    check_status(anymul_weights_create(device, &desc, &weights, &error));

    float values[N][K] = {{1, 2, 3}, {4, 5, 6}};
    WGPUBuffer first = create_buffer(gpu.device, sizeof values);
    WGPUBuffer second = create_buffer(gpu.device, sizeof values);
    wgpuQueueWriteBuffer(queue, first, 0, values, sizeof values);

    const anymul_view a = {.buffer = anymul_webgpu_buffer(first)};
    const anymul_view b = {.buffer = anymul_webgpu_buffer(second)};
    const anymul_problem layers[] = {{.weights = weights, .x = a, .y = b, .n = N},
                                     {.weights = weights, .x = b, .y = a, .n = N}};
    run_frame(gpu.device, queue, recorder, layers, 2);

    /* Reading waits for the frame, after which the recorder may serve the next. */
    check_status(anymul_buffer_read(device, a.buffer, 0, values, sizeof values, &error));
    anymul_recorder_reset(recorder);
    for (int token = 0; token < N; token++) {
        printf("%g %g %g\n", values[token][0], values[token][1], values[token][2]);
    }

    anymul_weights_destroy(weights);
    anymul_recorder_destroy(recorder);
    anymul_device_destroy(device);
    wgpuBufferRelease(first);
    wgpuBufferRelease(second);
    wgpuQueueRelease(queue);
    wgpuDeviceRelease(gpu.device);
    wgpuAdapterRelease(gpu.adapter);
    wgpuInstanceRelease(instance);
}
