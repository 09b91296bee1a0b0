/* anymul inside an engine: the device, the buffer, the command buffer and the submission are the
 * program's own. It multiplies two tokens by a small Q8_0 matrix, and prints Y. */
#include <anymul/vulkan.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 3, N = 2, K = 32 };

/* The contents of the engine's allocation buffer. */
struct activations {
    float x[N][K];
    float y[N][M];
};

struct engine {
    anymul_vulkan_physical_device physical;
    VkDevice device;
    uint32_t queue_family;
    VkQueue queue;
    VkCommandPool pool;
    VkBuffer buffer;
    VkDeviceMemory memory;
    struct activations *mapped;
    anymul_device *anymul;
};

static anymul_error error;

static void check(anymul_status status) {
    if (status != ANYMUL_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static void check_vulkan(VkResult result) {
    if (result < VK_SUCCESS) {
        fprintf(stderr, "Vulkan failed with %d\n", result);
        exit(EXIT_FAILURE);
    }
}

/* ---- What an engine already has ------------------------------------------------------------- */

static void select_device(struct engine *engine) {
    anymul_vulkan_physical_device *physical = &engine->physical;
    physical->get_instance_proc_addr = vkGetInstanceProcAddr;
    physical->api_version = VK_API_VERSION_1_3;
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = physical->api_version};
    const VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
    check_vulkan(vkCreateInstance(&instance, NULL, &physical->instance));
    check_vulkan(vkEnumeratePhysicalDevices(physical->instance, &(uint32_t){1}, &physical->handle));

    VkQueueFamilyProperties families[16];
    vkGetPhysicalDeviceQueueFamilyProperties(physical->handle, &(uint32_t){16}, families);
    while (!(families[engine->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT)) {
        engine->queue_family++;
    }
}

static void create_buffer(struct engine *engine) {
    const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = sizeof(struct activations),
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    check_vulkan(vkCreateBuffer(engine->device, &buffer, NULL, &engine->buffer));

    VkMemoryRequirements requirements;
    VkPhysicalDeviceMemoryProperties types;
    vkGetBufferMemoryRequirements(engine->device, engine->buffer, &requirements);
    vkGetPhysicalDeviceMemoryProperties(engine->physical.handle, &types);
    VkMemoryAllocateInfo memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                   .allocationSize = requirements.size};
    while (!(requirements.memoryTypeBits >> memory.memoryTypeIndex & 1 &&
             types.memoryTypes[memory.memoryTypeIndex].propertyFlags &
                 VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) {
        memory.memoryTypeIndex++;
    }
    check_vulkan(vkAllocateMemory(engine->device, &memory, NULL, &engine->memory));
    check_vulkan(vkBindBufferMemory(engine->device, engine->buffer, engine->memory, 0));
    check_vulkan(
        vkMapMemory(engine->device, engine->memory, 0, VK_WHOLE_SIZE, 0, (void **)&engine->mapped));
}

static VkCommandBuffer begin_frame(struct engine *engine) {
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = engine->queue_family};
    check_vulkan(vkCreateCommandPool(engine->device, &pool, NULL, &engine->pool));
    const VkCommandBufferAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = engine->pool,
        .commandBufferCount = 1};
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands;
    check_vulkan(vkAllocateCommandBuffers(engine->device, &allocation, &commands));
    check_vulkan(vkBeginCommandBuffer(commands, &begin));
    return commands;
}

static void submit_and_wait(const struct engine *engine, VkCommandBuffer commands) {
    const VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                     .commandBufferCount = 1,
                                     .pCommandBuffers = &commands};
    check_vulkan(vkEndCommandBuffer(commands));
    check_vulkan(vkQueueSubmit(engine->queue, 1, &submission, VK_NULL_HANDLE));
    check_vulkan(vkQueueWaitIdle(engine->queue));
    vkDestroyCommandPool(engine->device, engine->pool, NULL);
}

/* ---- What anymul adds ----------------------------------------------------------------------- */

static void create_device(struct engine *engine) {
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = engine->queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    anymul_vulkan_features features;
    check(anymul_vulkan_features_query(&engine->physical, &features, &error));
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = features.chain,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = features.extension_count,
                                     .ppEnabledExtensionNames = features.extensions};
    check_vulkan(vkCreateDevice(engine->physical.handle, &info, NULL, &engine->device));
    vkGetDeviceQueue(engine->device, engine->queue_family, 0, &engine->queue);

    const anymul_vulkan_desc desc = {.physical = engine->physical,
                                     .device = engine->device,
                                     .create_info = &info,
                                     .queue = engine->queue,
                                     .queue_family = engine->queue_family};
    check(anymul_vulkan_adopt(&desc, &engine->anymul, &error));
}

/* W is 1, 2 and 3 at the start of its three rows. anymul_gguf_find() gives a model's tensors. */
static anymul_weights *load_weights(anymul_device *device) {
    enum { HALF_ONE = 0x3C00 };
    static const struct {
        uint16_t scale;
        int8_t codes[K];
    } blocks[M] = {{HALF_ONE, {1}}, {HALF_ONE, {2}}, {HALF_ONE, {3}}};
    const anymul_weights_desc desc = {
        .tensor = {ANYMUL_Q8_0, M, K, .data = blocks, .size_bytes = sizeof blocks}};
    anymul_weights *weights;
    check(anymul_weights_create(device, &desc, &weights, &error));
    return weights;
}

static void run_frame(struct engine *engine, const anymul_weights *weights,
                      anymul_recorder *recorder) {
    const anymul_buffer buffer = anymul_vulkan_buffer(engine->buffer, sizeof(struct activations));
    const anymul_problem problem = {
        .weights = weights,
        .x = {.buffer = buffer, .offset_bytes = offsetof(struct activations, x)},
        .y = {.buffer = buffer, .offset_bytes = offsetof(struct activations, y)},
        .n = N,
    };
    VkCommandBuffer commands = begin_frame(engine);
    check(anymul_vulkan_record(recorder, commands, &problem, &error));

    /* The barrier between anymul and whatever reads Y is the engine's. Here the host reads it. */
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &barrier, 0, NULL, 0, NULL);
    submit_and_wait(engine, commands);
    anymul_recorder_reset(recorder);
}

int main(void) {
    struct engine engine = {0};
    select_device(&engine);
    create_device(&engine);
    create_buffer(&engine);
    anymul_weights *weights = load_weights(engine.anymul);
    anymul_recorder *recorder;
    check(anymul_recorder_create(engine.anymul, &recorder, &error));

    *engine.mapped = (struct activations){.x = {{10}, {100}}};
    run_frame(&engine, weights, recorder);
    for (int token = 0; token < N; token++) {
        const float *y = engine.mapped->y[token];
        printf("%g %g %g\n", y[0], y[1], y[2]);
    }

    anymul_recorder_destroy(recorder);
    anymul_weights_destroy(weights);
    anymul_device_destroy(engine.anymul);
    vkDestroyBuffer(engine.device, engine.buffer, NULL);
    vkFreeMemory(engine.device, engine.memory, NULL);
    vkDestroyDevice(engine.device, NULL);
    vkDestroyInstance(engine.physical.instance, NULL);
}
