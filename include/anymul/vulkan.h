/* anymul inside your Vulkan device: your buffers, your command buffers, your submissions.
 *
 *     anymul_vulkan_features_query()   before vkCreateDevice: what to enable
 *     anymul_vulkan_adopt()            after it
 *     anymul_vulkan_record()           for each multiplication
 *
 * It needs Vulkan 1.1. Matrix units need 1.3 and VK_KHR_cooperative_matrix. The library links to no
 * loader: it calls what your vkGetInstanceProcAddr returns. examples/vulkan_engine.c shows it all.
 */
#ifndef ANYMUL_VULKAN_H
#define ANYMUL_VULKAN_H

#include <anymul/graph.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct anymul_vulkan_physical_device {
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    VkInstance instance;
    uint32_t api_version; /* as in the instance's VkApplicationInfo; 0 means 1.1 */
    VkPhysicalDevice handle;
} anymul_vulkan_physical_device;

/* The optional features that anymul would use on a device. Give `chain` as VkDeviceCreateInfo's
 * pNext, or merge the fields into structures of your own. It points into this struct. */
typedef struct anymul_vulkan_features {
    void *chain; /* NULL if there is nothing to enable */
    const char *extensions[2];
    uint32_t extension_count;
    VkPhysicalDeviceVulkan12Features vulkan12;
    VkPhysicalDeviceVulkan13Features vulkan13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
} anymul_vulkan_features;

ANYMUL_API anymul_status anymul_vulkan_features_query(const anymul_vulkan_physical_device *physical,
                                                      anymul_vulkan_features *features,
                                                      anymul_error *error);

typedef struct anymul_vulkan_desc {
    anymul_vulkan_physical_device physical;
    VkDevice device;

    /* What the device was created with. Only features enabled here are used; NULL means none.
     * vulkanMemoryModel must come with vulkanMemoryModelDeviceScope. */
    const VkDeviceCreateInfo *create_info;

    /* A compute queue for the calls marked [queue]. Without one they fail, and the matrix tiers
     * stay off until anymul_vulkan_record_self_test() has tested them. */
    VkQueue queue;
    uint32_t queue_family;

    VkPipelineCache pipeline_cache; /* optional; outlives the device, and has no creation flags */
    anymul_tier max_tier;
} anymul_vulkan_desc;

/* [queue] The VkDevice stays yours, and outlives the anymul_device and all that is made on it. */
ANYMUL_API anymul_status anymul_vulkan_adopt(const anymul_vulkan_desc *desc, anymul_device **device,
                                             anymul_error *error);

/* Enables the matrix tiers of a device that was adopted without a queue, by testing them against a
 * known answer in up to three steps. Each call verifies the previous step and records the next.
 * While it sets `is_recorded`, submit `commands`, wait for them and call it again. It records
 * nothing if the self-test is over, as it is from the start on a device with a queue.
 *
 * Like tuning, which comes after it, it changes the pipelines and the scratch that problems need:
 * finish it before you explain or warm them, and call it while no other call uses the device. It
 * changes the same bound state as anymul_vulkan_record(). */
ANYMUL_API anymul_status anymul_vulkan_record_self_test(anymul_device *device,
                                                        VkCommandBuffer commands, bool *is_recorded,
                                                        anymul_error *error);

/* Names your buffer. It has STORAGE_BUFFER usage, and TRANSFER usage if the library is to copy. */
ANYMUL_API anymul_buffer anymul_vulkan_buffer(VkBuffer buffer, VkDeviceSize size_bytes);

/* Records a problem. It never submits or waits, and compiles only what anymul_warm() has not.
 *
 * It begins with a barrier from compute shaders to compute shaders, unless the problem is
 * `independent`. Barriers from other stages, and the one before you use Y, are yours. It changes
 * the bound compute pipeline, descriptor set 0 and the push constants. */
ANYMUL_API anymul_status anymul_vulkan_record(anymul_recorder *recorder, VkCommandBuffer commands,
                                              const anymul_problem *problem, anymul_error *error);

/* Records a graph. It never submits, waits or compiles, and may be called again while earlier
 * recordings are in flight on the same queue. The graph outlives their execution.
 *
 * It begins with a barrier from compute shaders to compute shaders. Other barriers and the bound
 * state are as for anymul_vulkan_record(). */
ANYMUL_API anymul_status anymul_vulkan_record_graph(anymul_graph *graph,
                                                    VkCommandBuffer command_buffer,
                                                    anymul_error *error);

#ifdef __cplusplus
}
#endif

#endif
