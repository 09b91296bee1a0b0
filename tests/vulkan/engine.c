#include "engine.h"

#include "interposer.h"

#include <pthread.h>

#include <string.h>

/* The tests run on lavapipe, which has allocation queue family and allocation memory type. */
enum { QUEUE_FAMILY = 0, MEMORY_TYPE = 0 };

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;

static void assert_vulkan_ok(VkResult result) {
    assert_that(result >= VK_SUCCESS, "VkResult %d", result);
}

void open_engine(struct engine *engine, uint32_t api_version, enum features features) {
    *engine =
        (struct engine){.desc = {.physical = {get_interposed_proc_addr, .api_version = api_version},
                                 .create_info = &engine->create_info,
                                 .queue_family = QUEUE_FAMILY}};
    anymul_vulkan_physical_device *physical = &engine->desc.physical;
    const VkInstanceCreateInfo instance = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .apiVersion = api_version}};
    assert_vulkan_ok(vkCreateInstance(&instance, NULL, &physical->instance));
    assert_vulkan_ok(
        vkEnumeratePhysicalDevices(physical->instance, &(uint32_t){1}, &physical->handle));
    if (features == QUERIED_FEATURES) {
        assert_ok(anymul_vulkan_features_query(physical, &engine->features, &error));
    }
    static const float priority = 1;
    static const VkDeviceQueueCreateInfo queue = {
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, QUEUE_FAMILY, 1, &priority};
    engine->create_info =
        (VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = engine->features.chain,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = engine->features.extension_count,
                             .ppEnabledExtensionNames = engine->features.extensions};
    assert_vulkan_ok(
        vkCreateDevice(physical->handle, &engine->create_info, NULL, &engine->desc.device));
    vkGetDeviceQueue(engine->desc.device, QUEUE_FAMILY, 0, &engine->desc.queue);
}

void close_engine(struct engine *engine) {
    vkDestroyDevice(engine->desc.device, NULL);
    vkDestroyInstance(engine->desc.physical.instance, NULL);
}

struct engine_buffer create_engine_buffer(const struct engine *engine, uint64_t size_bytes) {
    VkDevice device = engine->desc.device;
    const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = size_bytes,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    struct engine_buffer mapped = {0};
    assert_vulkan_ok(vkCreateBuffer(device, &buffer, NULL, &mapped.handle));
    VkMemoryRequirements requirements;
    vkGetBufferMemoryRequirements(device, mapped.handle, &requirements);
    const VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL,
                                         requirements.size, MEMORY_TYPE};
    assert_vulkan_ok(vkAllocateMemory(device, &memory, NULL, &mapped.memory));
    assert_vulkan_ok(vkBindBufferMemory(device, mapped.handle, mapped.memory, 0));
    assert_vulkan_ok(vkMapMemory(device, mapped.memory, 0, VK_WHOLE_SIZE, 0, &mapped.data));
    mapped.buffer = anymul_vulkan_buffer(mapped.handle, size_bytes);
    return mapped;
}

void destroy_engine_buffer(const struct engine *engine, struct engine_buffer mapped) {
    vkDestroyBuffer(engine->desc.device, mapped.handle, NULL);
    vkFreeMemory(engine->desc.device, mapped.memory, NULL);
}

static void open_commands(const struct frame *frame) {
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    assert_vulkan_ok(vkResetCommandPool(frame->engine->desc.device, frame->pool, 0));
    assert_vulkan_ok(vkBeginCommandBuffer(frame->commands, &info));
}

struct frame create_frame(const struct engine *engine) {
    struct frame frame = {.engine = engine,
                          .x = create_engine_buffer(engine, sizeof sample.x),
                          .y = create_engine_buffer(engine, sizeof sample.y)};
    memcpy(frame.x.data, sample.x, sizeof sample.x);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, 0,
                                          QUEUE_FAMILY};
    assert_vulkan_ok(vkCreateCommandPool(engine->desc.device, &pool, NULL, &frame.pool));
    const VkCommandBufferAllocateInfo allocation = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                    NULL, frame.pool,
                                                    VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    assert_vulkan_ok(vkAllocateCommandBuffers(engine->desc.device, &allocation, &frame.commands));
    open_commands(&frame);
    return frame;
}

void destroy_frame(struct frame frame) {
    vkDestroyCommandPool(frame.engine->desc.device, frame.pool, NULL);
    destroy_engine_buffer(frame.engine, frame.x);
    destroy_engine_buffer(frame.engine, frame.y);
}

anymul_problem get_frame_problem(const struct frame *frame, const anymul_weights *weights,
                                 uint32_t n) {
    return (anymul_problem){
        .weights = weights, .x.buffer = frame->x.buffer, .y.buffer = frame->y.buffer, .n = n};
}

void submit_frame(const struct frame *frame) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(frame->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
    assert_vulkan_ok(vkEndCommandBuffer(frame->commands));
    const VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                     .commandBufferCount = 1,
                                     .pCommandBuffers = &frame->commands};
    pthread_mutex_lock(&queue_lock);
    assert_vulkan_ok(vkQueueSubmit(frame->engine->desc.queue, 1, &submission, VK_NULL_HANDLE));
    pthread_mutex_unlock(&queue_lock);
}

bool run_frame(const struct frame *frame, uint32_t n) {
    memset(frame->y.data, 0, sizeof sample.y);
    submit_frame(frame);
    pthread_mutex_lock(&queue_lock);
    assert_vulkan_ok(vkQueueWaitIdle(frame->engine->desc.queue));
    pthread_mutex_unlock(&queue_lock);
    open_commands(frame);
    return matches_sample_y(frame->y.data, n);
}
