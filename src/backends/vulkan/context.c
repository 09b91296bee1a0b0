/* Wraps a VkDevice, the library's or the caller's, as a back end. */
#include "backends/vulkan/context.h"

#include "core/mutex.h"

#include <stdlib.h>
#include <string.h>

anymul_status anymul_vulkan_check_result(VkResult result, const char *call, anymul_error *error) {
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE: return ANYMUL_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return FAIL(error, ANYMUL_ERROR_MEMORY, "%s ran out of host memory", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return FAIL(error, ANYMUL_ERROR_MEMORY, "%s ran out of device memory", call);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return FAIL(error, ANYMUL_ERROR_NO_DEVICE,
                    "no Vulkan driver is installed; your GPU's vendor or Mesa has one");
    case VK_ERROR_DEVICE_LOST:
        return FAIL(error, ANYMUL_ERROR_DEVICE, "the device was lost (in %s)", call);
    default:
        return FAIL(error, ANYMUL_ERROR_DEVICE, "%s failed with VkResult %d", call, (int)result);
    }
}

anymul_status anymul_vulkan_check_created(VkResult result, const char *call, void *handle,
                                          anymul_error *error) {
    if (result != VK_SUCCESS) {
        memset(handle, 0, sizeof(union buffer_handle));
    }
    return anymul_vulkan_check_result(result, call, error);
}

static void destroy_objects(struct context *context) {
    anymul_vulkan_destroy_queue(context);
    anymul_vulkan_destroy_pipeline_cache(context);
    anymul_vulkan_destroy_mapped_buffer(context, &context->self_test);
    if (context->dummy_buffer.allocation) {
        anymul_vulkan_destroy_buffer(context, context->dummy_buffer);
    }
    context->vk.DestroyPipelineLayout(context->device, context->pipeline_layout, NULL);
    context->vk.DestroyDescriptorSetLayout(context->device, context->set_layout, NULL);
    anymul_mutex_destroy(context->memory_lock);
    if (context->owned.loader) {
        context->vk.DestroyDevice(context->device, NULL);
        anymul_vulkan_close_instance(&context->owned);
    }
}

static void close_context(void *context) {
    destroy_objects(context);
    free(context);
}

static anymul_status initialize_context(const anymul_vulkan_desc *desc, struct context *context,
                                        struct device_properties *device_properties,
                                        anymul_error *error) {
    TRY(anymul_vulkan_query_properties(desc, device_properties, error));
    context->binding_count = device_properties->capabilities.max_bindings;
    context->subgroup_size = device_properties->capabilities.subgroup_size;
    context->vk.GetPhysicalDeviceMemoryProperties(desc->physical.handle, &context->memory);
    context->memory_lock = anymul_mutex_create();
    if (!context->memory_lock) {
        return OUT_OF_MEMORY(error);
    }
    TRY(anymul_vulkan_create_layouts(context, error));
    TRY(anymul_vulkan_create_buffer(context, 2ULL * ANYMUL_ALIGNMENT_BYTES, &context->dummy_buffer,
                                    error));
    return desc->queue ? anymul_vulkan_create_queue(context, error) : ANYMUL_OK;
}

anymul_status anymul_vulkan_create_context(const anymul_vulkan_desc *desc, struct instance *owned,
                                           void **context,
                                           struct device_properties *device_properties,
                                           anymul_error *error) {
    struct context local = {.physical_device = desc->physical.handle,
                            .device = desc->device,
                            .owned = owned ? *owned : (struct instance){0},
                            .pipeline_cache = desc->pipeline_cache,
                            .queue = {.handle = desc->queue, .family = desc->queue_family}};
    anymul_vulkan_load_functions(&desc->physical, &local.vk);
#define LOAD(name)                                                                                 \
    local.vk.name = (PFN_vk##name)local.vk.GetDeviceProcAddr(desc->device, "vk" #name);
    DEVICE_FUNCTIONS(LOAD)
#undef LOAD
    anymul_status status = initialize_context(desc, &local, device_properties, error);
    struct context *created = status == ANYMUL_OK ? malloc(sizeof *created) : NULL;
    if (!created) {
        destroy_objects(&local);
        return status == ANYMUL_OK ? OUT_OF_MEMORY(error) : status;
    }
    *created = local;
    *context = created;
    return ANYMUL_OK;
}

const struct backend anymul_vulkan_backend = {
    .count_devices = anymul_vulkan_count_devices,
    .open = anymul_vulkan_open,
    .close = close_context,
    .create_buffer = anymul_vulkan_create_buffer,
    .destroy_buffer = anymul_vulkan_destroy_buffer,
    .compile = anymul_vulkan_compile,
    .destroy_pipeline = anymul_vulkan_destroy_pipeline,
    .create_pool = anymul_vulkan_create_pool,
    .reset_pool = anymul_vulkan_reset_pool,
    .destroy_pool = anymul_vulkan_destroy_pool,
    .rewind_pool = anymul_vulkan_rewind_pool,
    .record = anymul_vulkan_record_dispatches,
    .write = anymul_vulkan_write,
    .commands = anymul_vulkan_begin_commands,
    .read = anymul_vulkan_read,
    .finish = anymul_vulkan_finish,
    .enqueue_read = anymul_vulkan_enqueue_read,
    .create_bundle = anymul_vulkan_create_bundle,
    .destroy_bundle = anymul_vulkan_destroy_bundle,
    .enqueue_bundle = anymul_vulkan_enqueue_bundle,
    .load_pipeline_cache = anymul_vulkan_load_pipeline_cache,
    .save_pipeline_cache = anymul_vulkan_save_pipeline_cache,
};

anymul_status anymul_vulkan_adopt(const anymul_vulkan_desc *desc, anymul_device **device,
                                  anymul_error *error) {
    REQUIRE_NOT_NULL(error, desc);
    REQUIRE_NOT_NULL(error, device);
    *device = NULL;
    TRY(anymul_vulkan_check_physical(&desc->physical, error));
    REQUIRE_NOT_NULL(error, desc->device);
    void *context = NULL;
    struct device_properties device_properties = {0};
    TRY(anymul_vulkan_create_context(desc, NULL, &context, &device_properties, error));
    return anymul_device_create(&anymul_vulkan_backend, context, &device_properties, desc->max_tier,
                                device, error);
}

anymul_buffer anymul_vulkan_buffer(VkBuffer buffer, VkDeviceSize size_bytes) {
    return (anymul_buffer){.handle = (union buffer_handle){.buffer = buffer}.number,
                           .size_bytes = size_bytes};
}

anymul_status anymul_vulkan_record(anymul_recorder *recorder, VkCommandBuffer commands,
                                   const anymul_problem *problem, anymul_error *error) {
    return anymul_record(&anymul_vulkan_backend, recorder, commands, problem, error);
}

anymul_status anymul_vulkan_record_graph(anymul_graph *graph, VkCommandBuffer command_buffer,
                                         anymul_error *error) {
    return anymul_record_graph(&anymul_vulkan_backend, graph, command_buffer, error);
}
