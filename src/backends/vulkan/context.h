/* The Vulkan back end's device, and the functions that its files share. */
#ifndef ANYMUL_BACKENDS_VULKAN_CONTEXT_H
#define ANYMUL_BACKENDS_VULKAN_CONTEXT_H

#define VK_NO_PROTOTYPES
#include "backends/table.h"
#include "core/error.h"

#include <anymul/vulkan.h>

#define INSTANCE_FUNCTIONS(FUNCTION)                                                               \
    FUNCTION(CreateDevice)                                                                         \
    FUNCTION(DestroyInstance)                                                                      \
    FUNCTION(EnumerateDeviceExtensionProperties)                                                   \
    FUNCTION(EnumeratePhysicalDevices)                                                             \
    FUNCTION(GetDeviceProcAddr)                                                                    \
    FUNCTION(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)                                      \
    FUNCTION(GetPhysicalDeviceFeatures2)                                                           \
    FUNCTION(GetPhysicalDeviceMemoryProperties)                                                    \
    FUNCTION(GetPhysicalDeviceProperties)                                                          \
    FUNCTION(GetPhysicalDeviceProperties2)                                                         \
    FUNCTION(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_FUNCTIONS(FUNCTION)                                                                 \
    FUNCTION(AllocateCommandBuffers)                                                               \
    FUNCTION(AllocateDescriptorSets)                                                               \
    FUNCTION(AllocateMemory)                                                                       \
    FUNCTION(BeginCommandBuffer)                                                                   \
    FUNCTION(BindBufferMemory)                                                                     \
    FUNCTION(CmdBindDescriptorSets)                                                                \
    FUNCTION(CmdBindPipeline)                                                                      \
    FUNCTION(CmdCopyBuffer)                                                                        \
    FUNCTION(CmdDispatch)                                                                          \
    FUNCTION(CmdFillBuffer)                                                                        \
    FUNCTION(CmdPipelineBarrier)                                                                   \
    FUNCTION(CmdPushConstants)                                                                     \
    FUNCTION(CreateBuffer)                                                                         \
    FUNCTION(CreateCommandPool)                                                                    \
    FUNCTION(CreateComputePipelines)                                                               \
    FUNCTION(CreateDescriptorPool)                                                                 \
    FUNCTION(CreateDescriptorSetLayout)                                                            \
    FUNCTION(CreateFence)                                                                          \
    FUNCTION(CreatePipelineCache)                                                                  \
    FUNCTION(CreatePipelineLayout)                                                                 \
    FUNCTION(CreateShaderModule)                                                                   \
    FUNCTION(DestroyBuffer)                                                                        \
    FUNCTION(DestroyCommandPool)                                                                   \
    FUNCTION(DestroyDescriptorPool)                                                                \
    FUNCTION(DestroyDescriptorSetLayout)                                                           \
    FUNCTION(DestroyDevice)                                                                        \
    FUNCTION(DestroyFence)                                                                         \
    FUNCTION(DestroyPipeline)                                                                      \
    FUNCTION(DestroyPipelineCache)                                                                 \
    FUNCTION(DestroyPipelineLayout)                                                                \
    FUNCTION(DestroyShaderModule)                                                                  \
    FUNCTION(EndCommandBuffer)                                                                     \
    FUNCTION(FreeMemory)                                                                           \
    FUNCTION(GetBufferMemoryRequirements)                                                          \
    FUNCTION(GetPipelineCacheData)                                                                 \
    FUNCTION(MapMemory)                                                                            \
    FUNCTION(QueueSubmit)                                                                          \
    FUNCTION(QueueWaitIdle)                                                                        \
    FUNCTION(ResetCommandPool)                                                                     \
    FUNCTION(ResetFences)                                                                          \
    FUNCTION(UpdateDescriptorSets)                                                                 \
    FUNCTION(WaitForFences)

#define DECLARE_FUNCTION(name) PFN_vk##name name;

/* Names follow Vulkan's, without the prefix. */
struct functions {
    INSTANCE_FUNCTIONS(DECLARE_FUNCTION)
    DEVICE_FUNCTIONS(DECLARE_FUNCTION)
};

/* An instance of the library's own. */
struct instance {
    void *loader;
    anymul_vulkan_physical_device physical; /* without a handle */
    struct functions vk;
};

/* A buffer in host-coherent memory of its own. */
struct mapped_buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    void *data;
};

/* A download that the next submission completes. */
struct pending_read {
    void *data;
    size_t staging_offset_bytes, size_bytes;
};

/* What is enqueued for the next submission: at most one bundle, between two transient buffers. */
struct pending_work {
    VkCommandBuffer command_buffers[3];
    uint32_t command_buffer_count, transient_count;
    bool is_recording; /* into the last command buffer */
    bool has_bundle;
    size_t staged_bytes;
    uint32_t read_count;
};

/* The library's own submissions: see queue.c. */
struct queue {
    VkQueue handle;
    uint32_t family;
    VkCommandPool pool;
    VkCommandBuffer transient_buffers[2];
    VkFence fence;
    struct mapped_buffer staging;

    struct pending_work pending;
    struct pending_read *reads;
    uint32_t read_capacity;
    double seconds; /* of the submissions since the last anymul_vulkan_finish() */
};

/* Dispatches in a command buffer of their own, which can be submitted repeatedly. */
struct bundle {
    VkCommandPool command_pool;
    VkCommandBuffer command_buffer;
    void *descriptor_pool;
};

struct context {
    struct functions vk;
    VkPhysicalDevice physical_device;
    VkDevice device;
    struct instance owned; /* all zeros if the device is the caller's */

    VkPhysicalDeviceMemoryProperties memory;
    struct mutex *memory_lock;
    struct memory_block *blocks;

    VkPipelineCache pipeline_cache;
    struct cache_file *cache_file; /* NULL unless the library owns pipeline_cache */
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;
    uint32_t subgroup_size, binding_count;
    anymul_buffer dummy_buffer; /* for the bindings that a dispatch does not use */

    struct queue queue;
    struct mapped_buffer self_test; /* of the step that is in the caller's commands, if any */
};

/* Handles are pointers on some platforms and integers on others, and 64 bits on all. */
union buffer_handle {
    VkBuffer buffer;
    uint64_t number;
};

static inline VkBuffer get_vulkan_buffer(uint64_t handle) {
    return (union buffer_handle){.number = handle}.buffer;
}

anymul_status anymul_vulkan_check_result(VkResult result, const char *call, anymul_error *error);

/* Calls a function of `vk`, and evaluates to its result as a status. */
#define VK(vk, error, function, ...)                                                               \
    anymul_vulkan_check_result((vk).function(__VA_ARGS__), "vk" #function, error)

anymul_status anymul_vulkan_check_created(VkResult result, const char *call, void *handle,
                                          anymul_error *error);

/* Creates one object of the device. On failure the handle is null; Vulkan leaves it undefined. */
#define CREATE(context, error, function, info, handle)                                             \
    anymul_vulkan_check_created((context)->vk.function((context)->device, info, NULL, handle),     \
                                "vk" #function, handle, error)

/* properties.c */
anymul_status anymul_vulkan_check_physical(const anymul_vulkan_physical_device *physical,
                                           anymul_error *error);
void anymul_vulkan_load_functions(const anymul_vulkan_physical_device *physical,
                                  struct functions *vk);
anymul_device_kind anymul_vulkan_get_device_kind(VkPhysicalDeviceType type);
anymul_status anymul_vulkan_check_limits(const VkPhysicalDeviceProperties *properties,
                                         anymul_error *error);
anymul_status anymul_vulkan_query_properties(const anymul_vulkan_desc *desc,
                                             struct device_properties *device_properties,
                                             anymul_error *error);

/* instance.c */
anymul_status anymul_vulkan_count_devices(uint32_t *count, anymul_error *error);
anymul_status anymul_vulkan_open(uint32_t index, void **context,
                                 struct device_properties *device_properties, anymul_error *error);
void anymul_vulkan_close_instance(struct instance *instance);

/* context.c. The context takes ownership of `owned` and the device, if given, also when this fails.
 */
anymul_status anymul_vulkan_create_context(const anymul_vulkan_desc *desc, struct instance *owned,
                                           void **context,
                                           struct device_properties *device_properties,
                                           anymul_error *error);

/* memory.c. A mapped buffer starts as zeros, and is destroyed even if its creation fails. */
anymul_status anymul_vulkan_create_mapped_buffer(const struct context *context,
                                                 VkDeviceSize size_bytes,
                                                 VkMemoryPropertyFlags preferred,
                                                 struct mapped_buffer *buffer, anymul_error *error);
void anymul_vulkan_destroy_mapped_buffer(const struct context *context,
                                         struct mapped_buffer *buffer);
anymul_status anymul_vulkan_create_buffer(void *context, uint64_t size_bytes, anymul_buffer *buffer,
                                          anymul_error *error);
void anymul_vulkan_destroy_buffer(void *context, anymul_buffer buffer);

/* pipelines.c */
anymul_status anymul_vulkan_create_layouts(struct context *context, anymul_error *error);
anymul_status anymul_vulkan_compile(void *context, const struct variant *variant, void **pipeline,
                                    anymul_error *error);
void anymul_vulkan_destroy_pipeline(void *context, void *pipeline);

/* cache_file.c */
anymul_status anymul_vulkan_load_pipeline_cache(void *context, const char *directory,
                                                anymul_error *error);
anymul_status anymul_vulkan_save_pipeline_cache(void *context, anymul_error *error);
void anymul_vulkan_destroy_pipeline_cache(struct context *context);

/* record.c */
anymul_status anymul_vulkan_create_pool(void *context, void **pool, anymul_error *error);
void anymul_vulkan_reset_pool(void *pool);
void anymul_vulkan_rewind_pool(void *pool);
void anymul_vulkan_destroy_pool(void *pool);
anymul_status anymul_vulkan_record_dispatches(void *pool, void *commands,
                                              const struct dispatch *dispatches,
                                              void *const *pipelines, uint32_t count,
                                              anymul_error *error);

/* bundle.c */
anymul_status anymul_vulkan_create_bundle(void *context, const struct dispatch *dispatches,
                                          void *const *pipelines, uint32_t count, void **bundle,
                                          anymul_error *error);
void anymul_vulkan_destroy_bundle(void *context, void *bundle);

/* queue.c. The command pool is for the queue's family; destroy it even after a failure. */
anymul_status anymul_vulkan_create_command_buffers(const struct context *context, uint32_t count,
                                                   VkCommandPool *pool, VkCommandBuffer *buffers,
                                                   anymul_error *error);

/* Orders all earlier commands, also the caller's, before all later ones and the host's reads. */
void anymul_vulkan_record_full_barrier(const struct context *context, VkCommandBuffer commands);

anymul_status anymul_vulkan_create_queue(struct context *context, anymul_error *error);
void anymul_vulkan_destroy_queue(struct context *context);
anymul_status anymul_vulkan_write(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                  const void *data, size_t size_bytes, anymul_error *error);
anymul_status anymul_vulkan_begin_commands(void *context, void **commands, anymul_error *error);
anymul_status anymul_vulkan_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error);
anymul_status anymul_vulkan_enqueue_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                         void *data, size_t size_bytes, anymul_error *error);
anymul_status anymul_vulkan_enqueue_bundle(void *context, void *bundle, anymul_error *error);
anymul_status anymul_vulkan_finish(void *context, double *seconds, anymul_error *error);

#endif
