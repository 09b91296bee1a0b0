/* Command buffers that are recorded once. Each has a command pool of its own, so that creating or
 * destroying one needs no lock. */
#include "backends/vulkan/context.h"

#include <stdlib.h>

/* With a full barrier at each end, a bundle is a complete submission by itself. */
static anymul_status record_bundle(struct context *context, const struct dispatch *dispatches,
                                   void *const *pipelines, uint32_t count, struct bundle *bundle,
                                   anymul_error *error) {
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    TRY(anymul_vulkan_create_pool(context, &bundle->descriptor_pool, error));
    TRY(anymul_vulkan_create_command_buffers(context, 1, &bundle->command_pool,
                                             &bundle->command_buffer, error));
    TRY(VK(context->vk, error, BeginCommandBuffer, bundle->command_buffer, &info));
    anymul_vulkan_record_full_barrier(context, bundle->command_buffer);
    TRY(anymul_vulkan_record_dispatches(bundle->descriptor_pool, bundle->command_buffer, dispatches,
                                        pipelines, count, error));
    anymul_vulkan_record_full_barrier(context, bundle->command_buffer);
    return VK(context->vk, error, EndCommandBuffer, bundle->command_buffer);
}

anymul_status anymul_vulkan_create_bundle(void *context, const struct dispatch *dispatches,
                                          void *const *pipelines, uint32_t count, void **bundle,
                                          anymul_error *error) {
    struct bundle *created = calloc(1, sizeof *created);
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    const anymul_status status =
        record_bundle(context, dispatches, pipelines, count, created, error);
    if (status != ANYMUL_OK) {
        anymul_vulkan_destroy_bundle(context, created);
        return status;
    }
    *bundle = created;
    return ANYMUL_OK;
}

void anymul_vulkan_destroy_bundle(void *opaque_context, void *opaque_bundle) {
    const struct context *context = opaque_context;
    struct bundle *bundle = opaque_bundle;
    context->vk.DestroyCommandPool(context->device, bundle->command_pool, NULL);
    if (bundle->descriptor_pool) {
        anymul_vulkan_destroy_pool(bundle->descriptor_pool);
    }
    free(bundle);
}
