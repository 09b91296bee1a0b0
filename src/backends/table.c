/* The back ends of this build, and opening a device through one of them. */
#include "backends/table.h"

#include "core/error.h"

static const struct backend *const backends[] = {
#ifdef ANYMUL_VULKAN
    [ANYMUL_BACKEND_VULKAN] = &anymul_vulkan_backend,
#endif
#ifdef ANYMUL_WEBGPU
    [ANYMUL_BACKEND_WEBGPU] = &anymul_webgpu_backend,
#endif
    [ANYMUL_BACKEND_WEBGPU + 1] = NULL,
};

static anymul_status find_backend(anymul_backend requested, const struct backend **backend,
                                  anymul_error *error) {
    REQUIRE(error, (unsigned)requested <= ANYMUL_BACKEND_WEBGPU,
            "backend (%d) must be an anymul_backend, from 0 to %d", (int)requested,
            ANYMUL_BACKEND_WEBGPU);
    if (requested == ANYMUL_BACKEND_DEFAULT) {
        requested = backends[ANYMUL_BACKEND_VULKAN] ? ANYMUL_BACKEND_VULKAN : ANYMUL_BACKEND_WEBGPU;
    }
    *backend = backends[requested];
    if (!*backend) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "backend (%s) is unavailable: this build of anymul has no such back end",
                    anymul_backend_name(requested));
    }
    return ANYMUL_OK;
}

anymul_status anymul_device_count(anymul_backend backend, uint32_t *count, anymul_error *error) {
    REQUIRE_NOT_NULL(error, count);
    *count = 0;
    const struct backend *found = NULL;
    TRY(find_backend(backend, &found, error));
    return found->count_devices(count, error);
}

anymul_status anymul_device_open(const anymul_device_desc *desc, anymul_device **device,
                                 anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    *device = NULL;
    const anymul_device_desc requested = desc ? *desc : (anymul_device_desc){0};
    const struct backend *backend = NULL;
    TRY(find_backend(requested.backend, &backend, error));
    void *context = NULL;
    struct device_properties device_properties = {0};
    TRY(backend->open(requested.index, &context, &device_properties, error));
    device_properties.info.index = requested.index;
    return anymul_device_create(backend, context, &device_properties, requested.max_tier, device,
                                error);
}
