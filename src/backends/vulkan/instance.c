/* A device of the library's own: opens the loader, ranks the physical devices, and creates one. */
#include "backends/vulkan/context.h"

#include "core/arithmetic.h"
#include "core/shared_library.h"

#include <inttypes.h>

#if defined(_WIN32)
#define LOADER_NAME "vulkan-1.dll"
#elif defined(__APPLE__)
#define LOADER_NAME "libvulkan.1.dylib"
#else
#define LOADER_NAME "libvulkan.so.1"
#endif

enum { MAX_DEVICES = 64, MAX_QUEUE_FAMILIES = 32 };

struct ranking {
    VkPhysicalDevice devices[MAX_DEVICES];
    uint32_t count;
};

void anymul_vulkan_close_instance(struct instance *instance) {
    if (instance->physical.instance) {
        instance->vk.DestroyInstance(instance->physical.instance, NULL);
    }
    if (instance->loader) {
        anymul_library_close(instance->loader);
    }
}

static anymul_status open_instance(struct instance *instance, anymul_error *error) {
    anymul_vulkan_physical_device *physical = &instance->physical;
    instance->loader = anymul_library_open(LOADER_NAME);
    if (instance->loader) {
        physical->get_instance_proc_addr = (PFN_vkGetInstanceProcAddr)anymul_library_find(
            instance->loader, "vkGetInstanceProcAddr");
    }
    if (!physical->get_instance_proc_addr) {
        return FAIL(error, ANYMUL_ERROR_NO_DEVICE,
                    "the Vulkan loader (" LOADER_NAME
                    ") is not installed; it comes with GPU drivers");
    }
    physical->api_version = VK_API_VERSION_1_3;
    const VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .pEngineName = "anymul",
                                                 .apiVersion = physical->api_version},
#ifdef __APPLE__ /* MoltenVK is listed only on request. */
        .flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR,
        .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = &(const char *){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME},
#endif
    };
    const PFN_vkCreateInstance create =
        (PFN_vkCreateInstance)physical->get_instance_proc_addr(NULL, "vkCreateInstance");
    VkInstance handle = VK_NULL_HANDLE;
    TRY(anymul_vulkan_check_result(create(&info, NULL, &handle), "vkCreateInstance", error));
    physical->instance = handle;
    anymul_vulkan_load_functions(physical, &instance->vk);
    return ANYMUL_OK;
}

/* By kind, and otherwise in the loader's order, which follows the user's settings. */
static anymul_status rank_devices(struct instance *instance, struct ranking *ranking,
                                  anymul_error *error) {
    TRY(open_instance(instance, error));
    VkPhysicalDevice listed[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    const VkResult result =
        instance->vk.EnumeratePhysicalDevices(instance->physical.instance, &count, listed);
    if (result == VK_ERROR_INITIALIZATION_FAILED) {
        count = 0; /* the loader's result when no driver finds a device */
    } else {
        TRY(anymul_vulkan_check_result(result, "vkEnumeratePhysicalDevices", error));
    }
    ranking->count = 0;
    for (int kind = ANYMUL_DEVICE_DISCRETE; kind <= ANYMUL_DEVICE_SOFTWARE; kind++) {
        for (uint32_t i = 0; i < count; i++) {
            VkPhysicalDeviceProperties properties;
            instance->vk.GetPhysicalDeviceProperties(listed[i], &properties);
            if ((int)anymul_vulkan_get_device_kind(properties.deviceType) == kind &&
                anymul_vulkan_check_limits(&properties, NULL) == ANYMUL_OK) {
                ranking->devices[ranking->count++] = listed[i];
            }
        }
    }
    if (ranking->count == 0) {
        return FAIL(error, ANYMUL_ERROR_NO_DEVICE,
                    "no Vulkan driver found a device with Vulkan 1.1 or later");
    }
    return ANYMUL_OK;
}

anymul_status anymul_vulkan_count_devices(uint32_t *count, anymul_error *error) {
    struct instance instance = {0};
    struct ranking ranking = {0};
    const anymul_status status = rank_devices(&instance, &ranking, error);
    anymul_vulkan_close_instance(&instance);
    *count = ranking.count;
    return status;
}

static anymul_status find_compute_family(const struct instance *instance, anymul_vulkan_desc *desc,
                                         anymul_error *error) {
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = COUNT_OF(families);
    instance->vk.GetPhysicalDeviceQueueFamilyProperties(desc->physical.handle, &count, families);
    for (desc->queue_family = 0; desc->queue_family < count; desc->queue_family++) {
        if (families[desc->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_NO_DEVICE, "the Vulkan device has no compute queue");
}

static anymul_status select_device(struct instance *instance, uint32_t index,
                                   anymul_vulkan_desc *desc, anymul_vulkan_features *features,
                                   anymul_error *error) {
    struct ranking ranking;
    TRY(rank_devices(instance, &ranking, error));
    if (index >= ranking.count) {
        return FAIL(error, ANYMUL_ERROR_NO_DEVICE,
                    "there is no Vulkan device %" PRIu32 ": index must be from 0 to %" PRIu32,
                    index, ranking.count - 1);
    }
    desc->physical = instance->physical;
    desc->physical.handle = ranking.devices[index];
    TRY(find_compute_family(instance, desc, error));
    return anymul_vulkan_features_query(&desc->physical, features, error);
}

anymul_status anymul_vulkan_open(uint32_t index, void **context,
                                 struct device_properties *device_properties, anymul_error *error) {
    struct instance instance = {0};
    anymul_vulkan_desc desc = {0};
    anymul_vulkan_features features = {0};
    anymul_status status = select_device(&instance, index, &desc, &features, error);
    const VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = features.chain,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos =
            &(VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = desc.queue_family,
                                       .queueCount = 1,
                                       .pQueuePriorities = &(float){1}},
        .enabledExtensionCount = features.extension_count,
        .ppEnabledExtensionNames = features.extensions,
    };
    if (status == ANYMUL_OK) {
        status =
            VK(instance.vk, error, CreateDevice, desc.physical.handle, &info, NULL, &desc.device);
    }
    if (status != ANYMUL_OK) {
        anymul_vulkan_close_instance(&instance);
        return status;
    }
    desc.create_info = &info;
    ((PFN_vkGetDeviceQueue)instance.vk.GetDeviceProcAddr(desc.device, "vkGetDeviceQueue"))(
        desc.device, desc.queue_family, 0, &desc.queue);
    return anymul_vulkan_create_context(&desc, &instance, context, device_properties, error);
}
