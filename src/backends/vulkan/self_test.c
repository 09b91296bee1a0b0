/* The self-test in the caller's command buffer, on host-visible memory so that it needs no copy. */
#include "runtime/self_test.h"
#include "backends/vulkan/context.h"

#include <stddef.h>

struct self_test_memory {
    struct self_test_data data;
    uint32_t has_executed; /* distinguishes unsubmitted commands from a wrong result */
};

static anymul_status record_step(anymul_device *device, VkCommandBuffer commands,
                                 anymul_error *error) {
    static const VkMemoryBarrier barrier = {
        VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
        VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    struct context *context = device->context;
    struct mapped_buffer mapped = {0};
    const anymul_status status =
        anymul_vulkan_create_mapped_buffer(context, sizeof(struct self_test_memory),
                                           VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &mapped, error);
    context->self_test = mapped; /* the caller destroys it, also after a failure */
    TRY(status);
    struct self_test_memory *memory = context->self_test.data;
    anymul_initialize_self_test(&memory->data);
    memory->has_executed = false;

    const anymul_buffer buffer = anymul_vulkan_buffer(context->self_test.handle, sizeof *memory);
    TRY(anymul_record_self_test(device, commands, buffer, buffer, error));
    if (device->self_test_step != SELF_TEST_DONE) {
        context->vk.CmdFillBuffer(commands, context->self_test.handle,
                                  offsetof(struct self_test_memory, has_executed),
                                  sizeof memory->has_executed, true);
        context->vk.CmdPipelineBarrier(
            commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
    }
    return ANYMUL_OK;
}

anymul_status anymul_vulkan_record_self_test(anymul_device *device, VkCommandBuffer commands,
                                             bool *is_recorded, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE_NOT_NULL(error, commands);
    REQUIRE_NOT_NULL(error, is_recorded);
    *is_recorded = false;
    REQUIRE(error, device->backend == &anymul_vulkan_backend,
            "device (%s) must be of the vulkan back end",
            anymul_backend_name(device->device_properties.info.backend));
    if (device->self_test_step == SELF_TEST_DONE) {
        return ANYMUL_OK;
    }
    /* A tuning entry is an index into the list of kernels, which the self-test extends. */
    REQUIRE(error, device->planner.tuning.count == 0,
            "device is already tuned; the self-test must precede anymul_device_tune()");
    struct context *context = device->context;
    const struct self_test_memory *previous = context->self_test.data;
    if (previous) {
        REQUIRE(error, previous->has_executed,
                "the previous step of the self-test has not executed; its commands must be "
                "submitted and complete before the next call");
        anymul_verify_self_test(device, &previous->data);
        anymul_vulkan_destroy_mapped_buffer(context, &context->self_test);
    }
    const anymul_status status =
        device->self_test_step == SELF_TEST_DONE ? ANYMUL_OK : record_step(device, commands, error);
    *is_recorded = status == ANYMUL_OK && device->self_test_step != SELF_TEST_DONE;
    if (!*is_recorded) {
        anymul_vulkan_destroy_mapped_buffer(context, &context->self_test);
    }
    return status;
}
