/* Ranks the adapters, asks one for a device, and finds out what a device can do. */
#include "backends/webgpu/context.h"

#include "core/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>

/* ---- Properties ----------------------------------------------------------------------------- */

static anymul_device_kind get_device_kind(WGPUAdapterType type) {
    switch (type) {
    case WGPUAdapterType_DiscreteGPU: return ANYMUL_DEVICE_DISCRETE;
    case WGPUAdapterType_IntegratedGPU: return ANYMUL_DEVICE_INTEGRATED;
    case WGPUAdapterType_CPU: return ANYMUL_DEVICE_SOFTWARE;
    default: return ANYMUL_DEVICE_OTHER;
    }
}

/* The arguments of a "%.*s". */
#define FORMAT_ARGUMENTS(view) (int)(view).length, (view).data ? (view).data : ""

static anymul_device_info describe_adapter(WGPUAdapter adapter) {
    WGPUAdapterInfo adapter_info = {0};
    wgpuAdapterGetInfo(adapter, &adapter_info);
    anymul_device_info info = {.kind = get_device_kind(adapter_info.adapterType)};
    (void)snprintf(info.name, sizeof info.name, "%.*s", FORMAT_ARGUMENTS(adapter_info.device));
    (void)snprintf(info.driver, sizeof info.driver, "%.*s %.*s",
                   FORMAT_ARGUMENTS(adapter_info.vendor),
                   FORMAT_ARGUMENTS(adapter_info.description));
    wgpuAdapterInfoFreeMembers(adapter_info);
    return info;
}

anymul_status anymul_webgpu_query_properties(WGPUAdapter adapter, WGPUDevice device,
                                             struct device_properties *device_properties,
                                             anymul_error *error) {
    WGPULimits limits = {0};
    wgpuDeviceGetLimits(device, &limits);
    if (limits.maxStorageBuffersPerShaderStage < MIN_DEVICE_BINDINGS) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "maxStorageBuffersPerShaderStage (%" PRIu32 ") must be at least %d",
                    limits.maxStorageBuffersPerShaderStage, MIN_DEVICE_BINDINGS);
    }
    device_properties->info = describe_adapter(adapter);
    device_properties->info.max_buffer_bytes = limits.maxBufferSize;
#define CLAMP_LIMIT(name) .name = (uint32_t)min_u64(limits.name, UINT32_MAX),
    anymul_wgsl_complete_properties(&(struct wgsl_limits){WGSL_LIMITS(CLAMP_LIMIT)},
                                    device_properties);
    return ANYMUL_OK;
}

anymul_status anymul_webgpu_features_query(WGPUAdapter adapter, anymul_webgpu_features *features,
                                           anymul_error *error) {
    REQUIRE(error, adapter, "adapter must not be NULL");
    REQUIRE(error, features, "features must not be NULL");
    *features = (anymul_webgpu_features){0};
    wgpuAdapterGetLimits(adapter, &features->limits);
    if (wgpuAdapterHasFeature(adapter, WGPUFeatureName_TimestampQuery)) {
        features->names[features->count++] = WGPUFeatureName_TimestampQuery;
    }
    return ANYMUL_OK;
}

/* ---- The library's own device --------------------------------------------------------------- */

/* Counts the adapters, and yields the one that has that rank by kind, or NULL. */
static anymul_status find_adapter(uint32_t index, uint32_t *count, WGPUAdapter *found,
                                  anymul_error *error) {
    WGPUAdapter adapters[MAX_ADAPTERS];
    anymul_device_kind kinds[MAX_ADAPTERS];
    *count = anymul_webgpu_list_adapters(adapters);
    *found = NULL;
    for (uint32_t i = 0; i < *count; i++) {
        kinds[i] = describe_adapter(adapters[i]).kind;
    }
    for (uint32_t i = 0; i < *count; i++) {
        uint32_t rank = 0;
        for (uint32_t other = 0; other < *count; other++) {
            rank += kinds[other] < kinds[i] || (kinds[other] == kinds[i] && other < i);
        }
        if (rank == index) {
            *found = adapters[i];
        } else {
            wgpuAdapterRelease(adapters[i]);
        }
    }
    return *count ? ANYMUL_OK
                  : FAIL(error, ANYMUL_ERROR_NO_DEVICE,
                         "WebGPU finds no adapter; it needs a Vulkan, Metal or Direct3D 12 driver");
}

anymul_status anymul_webgpu_count_devices(uint32_t *count, anymul_error *error) {
    WGPUAdapter none = NULL;
    return find_adapter(MAX_ADAPTERS, count, &none, error);
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                      void *context, void *error) {
    if (status == WGPURequestDeviceStatus_Success) {
        ((struct context *)context)->device = device;
    } else {
        anymul_webgpu_report_error(ANYMUL_ERROR_DEVICE, "open the device", message, error);
    }
}

static void on_lost(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message,
                    void *context, void *unused) {
    (void)device;
    (void)reason;
    (void)message;
    (void)unused;
    ((struct context *)context)->is_lost = true;
}

anymul_status anymul_webgpu_request_device(uint32_t index, struct context *context,
                                           WGPUAdapter *adapter, anymul_error *error) {
    uint32_t count = 0;
    TRY(find_adapter(index, &count, adapter, error));
    if (!*adapter) {
        return FAIL(error, ANYMUL_ERROR_NO_DEVICE,
                    "there is no device %" PRIu32
                    ": index must be less than the number of WebGPU adapters (%" PRIu32 ")",
                    index, count);
    }
    anymul_webgpu_features features;
    TRY(anymul_webgpu_features_query(*adapter, &features, error));
    const WGPUCallbackMode mode = WGPUCallbackMode_AllowSpontaneous;
    const WGPUDeviceDescriptor desc = {
        .requiredFeatureCount = features.count,
        .requiredFeatures = features.names,
        .requiredLimits = &features.limits,
        .deviceLostCallbackInfo = {.mode = mode, .callback = on_lost, .userdata1 = context}};
    /* wgpu-native calls back before it returns. */
    wgpuAdapterRequestDevice(
        *adapter, &desc,
        (WGPURequestDeviceCallbackInfo){
            .mode = mode, .callback = on_device, .userdata1 = context, .userdata2 = error});
    return context->device ? ANYMUL_OK : ANYMUL_ERROR_DEVICE;
}
