#include "interposer.h"

#include "core/arithmetic.h"
#include "core/shared_library.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct interposer interposer;

/* Relaxed, or counting would order the threads and hide their races from ThreadSanitizer. */
static long add_to_counter(atomic_long *counter, long amount) {
    return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed) + amount;
}

bool should_inject_fault(enum fault fault) {
    if (interposer.fault != fault) {
        return false;
    }
    const long remaining_count = interposer.calls_before_fault--;
    const bool is_due = fault == DEVICE_LOSS ? remaining_count <= 0 : remaining_count == 0;
    add_to_counter(&interposer.fault_count, is_due);
    return is_due;
}

/* ---- The heap ------------------------------------------------------------------------------- */

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);

static void *count_heap_block(void *block) {
    const long bytes = add_to_counter(&interposer.heap_bytes, (long)malloc_usable_size(block));
    long peak = 0;
    while (peak < bytes &&
           !atomic_compare_exchange_weak_explicit(&interposer.peak_heap_bytes, &peak, bytes,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
    return block;
}

void *__wrap_malloc(size_t size) {
    return should_inject_fault(HEAP_FAULT) ? NULL : count_heap_block(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return should_inject_fault(HEAP_FAULT) ? NULL : count_heap_block(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size) {
    if (should_inject_fault(HEAP_FAULT)) {
        return NULL;
    }
    add_to_counter(&interposer.heap_bytes, -(long)malloc_usable_size(block));
    return count_heap_block(__real_realloc(block, size));
}

void __wrap_free(void *block) {
    add_to_counter(&interposer.heap_bytes, -(long)malloc_usable_size(block));
    __real_free(block);
}

/* ---- Objects -------------------------------------------------------------------------------- */

/* A call that fails leaves its outputs undefined. */
static VkResult poison_output(void *output, size_t size) {
    memset(output, 0xEE, size);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

static VkResult count_created(VkResult result) {
    add_to_counter(&interposer.object_count, result == VK_SUCCESS);
    return result;
}

#define CREATE(output, call)                                                                       \
    (should_inject_fault(DEVICE_FAULT) ? poison_output(output, sizeof(uint64_t))                   \
                                       : count_created(call))

typedef const VkAllocationCallbacks *callbacks;

#define CREATOR(Type)                                                                              \
    static VkResult Create##Type(VkDevice device, const Vk##Type##CreateInfo *info, callbacks c,   \
                                 Vk##Type *object) {                                               \
        return CREATE(object, vkCreate##Type(device, info, c, object));                            \
    }

#define DESTROYER(Type)                                                                            \
    static void Destroy##Type(VkDevice device, Vk##Type object, callbacks c) {                     \
        add_to_counter(&interposer.object_count, object ? -1 : 0);                                 \
        vkDestroy##Type(device, object, c);                                                        \
    }

#define PLAIN_OBJECTS(OBJECT)                                                                      \
    OBJECT(Buffer)                                                                                 \
    OBJECT(CommandPool)                                                                            \
    OBJECT(DescriptorPool)                                                                         \
    OBJECT(DescriptorSetLayout)                                                                    \
    OBJECT(Fence)                                                                                  \
    OBJECT(PipelineLayout)                                                                         \
    OBJECT(ShaderModule)

PLAIN_OBJECTS(CREATOR)
PLAIN_OBJECTS(DESTROYER)
DESTROYER(Pipeline)
DESTROYER(PipelineCache)

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    callbacks c, VkPipelineCache *cache) {
    interposer.initial_cache_bytes = (long)info->initialDataSize;
    return CREATE(cache, vkCreatePipelineCache(device, info, c, cache));
}

static VkResult GetPipelineCacheData(VkDevice device, VkPipelineCache cache, size_t *size,
                                     void *data) {
    const VkResult result = vkGetPipelineCacheData(device, cache, size, data);
    interposer.saved_cache_bytes = (long)*size;
    return result;
}

static void UpdateDescriptorSets(VkDevice device, uint32_t write_count,
                                 const VkWriteDescriptorSet *writes, uint32_t copy_count,
                                 const VkCopyDescriptorSet *copies) {
    add_to_counter(&interposer.descriptor_update_count, 1);
    vkUpdateDescriptorSets(device, write_count, writes, copy_count, copies);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkFlags source_stages,
                               VkFlags target_stages, VkFlags flags, uint32_t count,
                               const VkMemoryBarrier *barriers, uint32_t buffer_count,
                               const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
    add_to_counter(&interposer.barrier_count, 1);
    vkCmdPipelineBarrier(commands, source_stages, target_stages, flags, count, barriers,
                         buffer_count, buffers, image_count, images);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos, callbacks c,
                                       VkPipeline *pipelines) {
    add_to_counter(&interposer.compilation_count, 1);
    add_to_counter(&interposer.cached_compilation_count, cache != VK_NULL_HANDLE);
    if (interposer.rejects_matrix_shaders &&
        infos->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT) {
        return VK_ERROR_UNKNOWN;
    }
    return CREATE(pipelines, vkCreateComputePipelines(device, cache, count, infos, c, pipelines));
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    add_to_counter(&interposer.dispatch_count, 1);
    if (!interposer.skips_dispatches) {
        vkCmdDispatch(commands, x, y, z);
    }
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, callbacks c,
                               VkInstance *instance) {
    return CREATE(instance, vkCreateInstance(info, c, instance));
}

static void DestroyInstance(VkInstance instance, callbacks c) {
    add_to_counter(&interposer.object_count, -1);
    vkDestroyInstance(instance, c);
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, callbacks c,
                             VkDevice *device) {
    return CREATE(device, vkCreateDevice(physical, info, c, device));
}

static void DestroyDevice(VkDevice device, callbacks c) {
    add_to_counter(&interposer.object_count, -1);
    vkDestroyDevice(device, c);
}

/* ---- Device memory -------------------------------------------------------------------------- */

static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry {
    VkDeviceMemory memory;
    long bytes;
} allocations[256];

/* Overwrites the entry of `old`, where VK_NULL_HANDLE marks a free entry. */
static void replace_entry(VkDeviceMemory old, struct entry entry) {
    pthread_mutex_lock(&allocations_lock);
    size_t index = 0;
    while (allocations[index].memory != old) {
        index++;
    }
    add_to_counter(&interposer.device_bytes, entry.bytes - allocations[index].bytes);
    allocations[index] = entry;
    pthread_mutex_unlock(&allocations_lock);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, callbacks c,
                               VkDeviceMemory *memory) {
    if (interposer.max_device_bytes &&
        interposer.device_bytes + (long)info->allocationSize > interposer.max_device_bytes) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    const VkResult result = CREATE(memory, vkAllocateMemory(device, info, c, memory));
    if (result == VK_SUCCESS) {
        add_to_counter(&interposer.allocation_count, 1);
        replace_entry(VK_NULL_HANDLE, (struct entry){*memory, (long)info->allocationSize});
    }
    return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, callbacks c) {
    if (memory) {
        add_to_counter(&interposer.object_count, -1);
        add_to_counter(&interposer.allocation_count, -1);
        replace_entry(memory, (struct entry){0});
    }
    vkFreeMemory(device, memory, c);
}

/* ---- Other calls that can fail -------------------------------------------------------------- */

#define FALLIBLE_CALLS(CALL)                                                                       \
    CALL(AllocateCommandBuffers,                                                                   \
         (VkDevice a, const VkCommandBufferAllocateInfo *b, VkCommandBuffer *c), (a, b, c))        \
    CALL(AllocateDescriptorSets,                                                                   \
         (VkDevice a, const VkDescriptorSetAllocateInfo *b, VkDescriptorSet *c), (a, b, c))        \
    CALL(BindBufferMemory, (VkDevice a, VkBuffer b, VkDeviceMemory c, VkDeviceSize d),             \
         (a, b, c, d))                                                                             \
    CALL(EndCommandBuffer, (VkCommandBuffer a), (a))                                               \
    CALL(EnumerateDeviceExtensionProperties,                                                       \
         (VkPhysicalDevice a, const char *b, uint32_t *c, VkExtensionProperties *d), (a, b, c, d)) \
    CALL(EnumeratePhysicalDevices, (VkInstance a, uint32_t *b, VkPhysicalDevice *c), (a, b, c))    \
    CALL(MapMemory,                                                                                \
         (VkDevice a, VkDeviceMemory b, VkDeviceSize c, VkDeviceSize d, VkFlags e, void **f),      \
         (a, b, c, d, e, f))                                                                       \
    CALL(ResetCommandPool, (VkDevice a, VkCommandPool b, VkFlags c), (a, b, c))                    \
    CALL(ResetFences, (VkDevice a, uint32_t b, const VkFence *c), (a, b, c))

#define FALLIBLE(name, parameters, arguments)                                                      \
    static VkResult name parameters {                                                              \
        return should_inject_fault(DEVICE_FAULT) ? VK_ERROR_OUT_OF_DEVICE_MEMORY                   \
                                                 : vk##name arguments;                             \
    }

FALLIBLE_CALLS(FALLIBLE)

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    add_to_counter(&interposer.recording_count, 1);
    return should_inject_fault(DEVICE_FAULT) ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                             : vkBeginCommandBuffer(commands, info);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                            VkFence fence) {
    add_to_counter(&interposer.submission_count, 1);
    return should_inject_fault(DEVICE_FAULT)  ? VK_ERROR_OUT_OF_HOST_MEMORY
           : should_inject_fault(DEVICE_LOSS) ? VK_ERROR_DEVICE_LOST
                                              : vkQueueSubmit(queue, count, infos, fence);
}

/* A wait that runs out of memory leaves the work running. A lost device has stopped. */
static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
    add_to_counter(&interposer.wait_count, 1);
    if (should_inject_fault(DEVICE_FAULT)) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    const VkResult result = vkWaitForFences(device, count, fences, all, timeout);
    return should_inject_fault(DEVICE_LOSS) ? VK_ERROR_DEVICE_LOST : result;
}

/* ---- Function lookup ------------------------------------------------------------------------ */

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

static PFN_vkVoidFunction intercept_function(const char *name, PFN_vkVoidFunction real) {
#define ROW(function) {"vk" #function, (PFN_vkVoidFunction)(function)},
#define OBJECT_ROWS(Type) ROW(Create##Type) ROW(Destroy##Type)
#define CALL_ROW(function, parameters, arguments) ROW(function)
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } rows[] = {
        /* clang-format off */
        PLAIN_OBJECTS(OBJECT_ROWS) OBJECT_ROWS(Instance) OBJECT_ROWS(Device) ROW(CmdDispatch)
        ROW(CreateComputePipelines) ROW(DestroyPipeline) ROW(AllocateMemory) ROW(FreeMemory)
        FALLIBLE_CALLS(CALL_ROW) ROW(QueueSubmit) ROW(WaitForFences) ROW(GetDeviceProcAddr)
        OBJECT_ROWS(PipelineCache) ROW(GetPipelineCacheData) ROW(UpdateDescriptorSets)
        ROW(CmdPipelineBarrier) ROW(BeginCommandBuffer)
        /* clang-format on */
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (strcmp(name, rows[i].name) == 0) {
            return rows[i].function;
        }
    }
    return real;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    return intercept_function(name, vkGetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction get_interposed_proc_addr(VkInstance instance, const char *name) {
    return intercept_function(name, vkGetInstanceProcAddr(instance, name));
}

library_function __real_anymul_library_find(void *library, const char *name);

library_function __wrap_anymul_library_find(void *library, const char *name) {
    return strcmp(name, "vkGetInstanceProcAddr") == 0 ? (library_function)get_interposed_proc_addr
                                                      : __real_anymul_library_find(library, name);
}
