/* What a physical device offers, what the caller has enabled of it, and what follows from both. */
#include "backends/vulkan/context.h"

#include "core/arithmetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORTABILITY_SUBSET "VK_KHR_portability_subset"

/* The properties and extensions of one physical device. */
struct physical_info {
    struct functions vk;
    VkPhysicalDeviceProperties properties;
    uint32_t version; /* the lesser of the device's and the instance's */
    bool has_matrices, is_subset, has_nvidia_core_count, has_amd_core_count, has_arm_core_count;
};

anymul_status anymul_vulkan_check_physical(const anymul_vulkan_physical_device *physical,
                                           anymul_error *error) {
    REQUIRE_NOT_NULL(error, physical);
    REQUIRE_NOT_NULL(error, physical->get_instance_proc_addr);
    REQUIRE_NOT_NULL(error, physical->instance);
    REQUIRE_NOT_NULL(error, physical->handle);
    REQUIRE(error, !physical->api_version || physical->api_version >= VK_API_VERSION_1_1,
            "physical->api_version (%u.%u) must be Vulkan 1.1 or later",
            VK_API_VERSION_MAJOR(physical->api_version),
            VK_API_VERSION_MINOR(physical->api_version));
    return ANYMUL_OK;
}

void anymul_vulkan_load_functions(const anymul_vulkan_physical_device *physical,
                                  struct functions *vk) {
#define LOAD(name)                                                                                 \
    vk->name = (PFN_vk##name)physical->get_instance_proc_addr(physical->instance, "vk" #name);
    INSTANCE_FUNCTIONS(LOAD)
#undef LOAD
}

anymul_device_kind anymul_vulkan_get_device_kind(VkPhysicalDeviceType type) {
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return ANYMUL_DEVICE_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return ANYMUL_DEVICE_INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return ANYMUL_DEVICE_SOFTWARE;
    default: return ANYMUL_DEVICE_OTHER;
    }
}

anymul_status anymul_vulkan_check_limits(const VkPhysicalDeviceProperties *properties,
                                         anymul_error *error) {
    if (properties->apiVersion < VK_API_VERSION_1_1 ||
        properties->limits.maxPerStageDescriptorStorageBuffers < MIN_DEVICE_BINDINGS) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "%s: apiVersion (%u.%u) must be at least 1.1, and "
                    "maxPerStageDescriptorStorageBuffers (%u) at least %d",
                    properties->deviceName, VK_API_VERSION_MAJOR(properties->apiVersion),
                    VK_API_VERSION_MINOR(properties->apiVersion),
                    properties->limits.maxPerStageDescriptorStorageBuffers, MIN_DEVICE_BINDINGS);
    }
    return ANYMUL_OK;
}

static anymul_status query_physical_info(const anymul_vulkan_physical_device *physical,
                                         struct physical_info *physical_info, anymul_error *error) {
    *physical_info = (struct physical_info){0};
    anymul_vulkan_load_functions(physical, &physical_info->vk);
    physical_info->vk.GetPhysicalDeviceProperties(physical->handle, &physical_info->properties);
    TRY(anymul_vulkan_check_limits(&physical_info->properties, error));
    physical_info->version = (uint32_t)min_u64(physical_info->properties.apiVersion,
                                               max_u64(physical->api_version, VK_API_VERSION_1_1));
    uint32_t count = 0;
    TRY(VK(physical_info->vk, error, EnumerateDeviceExtensionProperties, physical->handle, NULL,
           &count, NULL));
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    if (!extensions) {
        return OUT_OF_MEMORY(error);
    }
    const anymul_status status = VK(physical_info->vk, error, EnumerateDeviceExtensionProperties,
                                    physical->handle, NULL, &count, extensions);
    for (uint32_t i = 0; i < count; i++) {
        const char *name = extensions[i].extensionName;
        physical_info->has_matrices |=
            strcmp(name, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) == 0 &&
            physical_info->version >= VK_API_VERSION_1_3;
        physical_info->is_subset |= strcmp(name, PORTABILITY_SUBSET) == 0;
        physical_info->has_nvidia_core_count |=
            strcmp(name, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME) == 0;
        physical_info->has_amd_core_count |=
            strcmp(name, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME) == 0;
        physical_info->has_arm_core_count |=
            strcmp(name, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME) == 0;
    }
    free(extensions);
    return status;
}

/* ---- Features ------------------------------------------------------------------------------- */

/* All that the matrix tiers need. The other tiers need nothing. */
struct enabled_features {
    bool float16, memory_model, device_scope, size_control, full_subgroups, matrices;
};

static bool allows_matrices(struct enabled_features enabled) {
    return enabled.float16 && enabled.memory_model && enabled.device_scope &&
           enabled.size_control && enabled.full_subgroups && enabled.matrices;
}

/* Features come in the structures of a Vulkan version, or in those of their former extensions. */
static struct enabled_features find_enabled_features(const void *chain) {
    struct enabled_features enabled = {0};
    for (const VkBaseInStructure *structure = chain; structure; structure = structure->pNext) {
        const VkPhysicalDeviceVulkan12Features *vulkan12 = (const void *)structure;
        const VkPhysicalDeviceVulkan13Features *vulkan13 = (const void *)structure;
        const VkPhysicalDeviceShaderFloat16Int8Features *float16 = (const void *)structure;
        const VkPhysicalDeviceVulkanMemoryModelFeatures *model = (const void *)structure;
        const VkPhysicalDeviceSubgroupSizeControlFeatures *sizes = (const void *)structure;
        const VkPhysicalDeviceCooperativeMatrixFeaturesKHR *matrices = (const void *)structure;
        switch (structure->sType) {
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES:
            enabled.float16 = vulkan12->shaderFloat16;
            enabled.memory_model = vulkan12->vulkanMemoryModel;
            enabled.device_scope = vulkan12->vulkanMemoryModelDeviceScope;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES:
            enabled.size_control = vulkan13->subgroupSizeControl;
            enabled.full_subgroups = vulkan13->computeFullSubgroups;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES:
            enabled.float16 = float16->shaderFloat16;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES:
            enabled.memory_model = model->vulkanMemoryModel;
            enabled.device_scope = model->vulkanMemoryModelDeviceScope;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES:
            enabled.size_control = sizes->subgroupSizeControl;
            enabled.full_subgroups = sizes->computeFullSubgroups;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR:
            enabled.matrices = matrices->cooperativeMatrix;
            break;
        default: break;
        }
    }
    return enabled;
}

static void chain_matrix_features(anymul_vulkan_features *features) {
    features->chain = &features->vulkan12;
    features->vulkan12 = (VkPhysicalDeviceVulkan12Features){
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .pNext = &features->vulkan13,
        .shaderFloat16 = VK_TRUE,
        .vulkanMemoryModel = VK_TRUE,
        .vulkanMemoryModelDeviceScope = VK_TRUE};
    features->vulkan13 = (VkPhysicalDeviceVulkan13Features){
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
        .pNext = &features->matrices,
        .subgroupSizeControl = VK_TRUE,
        .computeFullSubgroups = VK_TRUE};
    features->matrices = (VkPhysicalDeviceCooperativeMatrixFeaturesKHR){
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
        .cooperativeMatrix = VK_TRUE};
}

anymul_status anymul_vulkan_features_query(const anymul_vulkan_physical_device *physical,
                                           anymul_vulkan_features *features, anymul_error *error) {
    REQUIRE_NOT_NULL(error, features);
    TRY(anymul_vulkan_check_physical(physical, error));
    struct physical_info physical_info;
    TRY(query_physical_info(physical, &physical_info, error));
    *features = (anymul_vulkan_features){0};
    if (physical_info.is_subset) {
        features->extensions[features->extension_count++] = PORTABILITY_SUBSET;
    }
    if (physical_info.has_matrices) {
        anymul_vulkan_features supported;
        chain_matrix_features(&supported);
        physical_info.vk.GetPhysicalDeviceFeatures2(
            physical->handle,
            &(VkPhysicalDeviceFeatures2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                         .pNext = supported.chain});
        if (allows_matrices(find_enabled_features(supported.chain))) {
            chain_matrix_features(features);
            features->extensions[features->extension_count++] =
                VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        }
    }
    return ANYMUL_OK;
}

/* ---- Properties ----------------------------------------------------------------------------- */

/* Fills in one structure of properties, which the device must support. */
static void query_property_structure(const struct physical_info *physical_info,
                                     VkPhysicalDevice handle, void *properties) {
    physical_info->vk.GetPhysicalDeviceProperties2(
        handle, &(VkPhysicalDeviceProperties2){
                    .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = properties});
}

static uint32_t count_cores(const struct physical_info *physical_info, VkPhysicalDevice handle) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
    VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
    query_property_structure(physical_info, handle,
                             physical_info->has_nvidia_core_count ? (void *)&nvidia
                             : physical_info->has_amd_core_count  ? (void *)&amd
                             : physical_info->has_arm_core_count  ? (void *)&arm
                                                                  : NULL);
    return nvidia.shaderSMCount + amd.activeComputeUnitCount + arm.shaderCoreCount;
}

static anymul_status find_matrix_shapes(const struct physical_info *physical_info,
                                        VkPhysicalDevice handle,
                                        struct device_properties *device_properties,
                                        anymul_error *error) {
    VkCooperativeMatrixPropertiesKHR listed[128];
    uint32_t count = COUNT_OF(listed);
    for (uint32_t i = 0; i < count; i++) {
        listed[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    }
    TRY(VK(physical_info->vk, error, GetPhysicalDeviceCooperativeMatrixPropertiesKHR, handle,
           &count, listed));
    for (uint32_t i = 0; i < count && device_properties->shape_count < MAX_MATRIX_SHAPES; i++) {
        const VkCooperativeMatrixPropertiesKHR *shape = &listed[i];
        if (shape->scope == VK_SCOPE_SUBGROUP_KHR &&
            shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
            shape->BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
            shape->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
            shape->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR) {
            device_properties->shapes[device_properties->shape_count++] = (struct matrix_unit){
                .rows = shape->MSize, .tokens = shape->NSize, .k = shape->KSize};
        }
    }
    return ANYMUL_OK;
}

/* The matrix kernels need to know their subgroup size, and work best with 32. */
static anymul_status query_matrix_properties(const struct physical_info *physical_info,
                                             VkPhysicalDevice handle,
                                             struct device_properties *device_properties,
                                             anymul_error *error) {
    VkPhysicalDeviceVulkan13Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    VkPhysicalDeviceFloatControlsProperties floats = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
    query_property_structure(physical_info, handle, &sizes);
    query_property_structure(physical_info, handle, &floats);
    /* lavapipe lists its matrices at subgroup sizes above 8 too, and crashes on compiling them. */
    const bool would_crash =
        device_properties->info.kind == ANYMUL_DEVICE_SOFTWARE && sizes.minSubgroupSize > 8;
    if (would_crash || !floats.shaderRoundingModeRTEFloat16 ||
        !(sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT)) {
        return ANYMUL_OK;
    }
    struct capabilities *capabilities = &device_properties->capabilities;
    capabilities->subgroup_size =
        (uint32_t)max_u64(sizes.minSubgroupSize, min_u64(32, capabilities->subgroup_size));
    capabilities->max_threads =
        (uint32_t)min_u64(capabilities->max_threads, (uint64_t)sizes.maxComputeWorkgroupSubgroups *
                                                         capabilities->subgroup_size);
    return find_matrix_shapes(physical_info, handle, device_properties, error);
}

static void describe_device(const struct physical_info *physical_info, VkPhysicalDevice handle,
                            anymul_device_info *info) {
    VkPhysicalDeviceMaintenance3Properties memory = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceMaintenance4Properties buffers = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
        .maxBufferSize = UINT64_MAX};
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES, .driverName = "Vulkan 1.1"};
    query_property_structure(physical_info, handle, &memory);
    query_property_structure(physical_info, handle,
                             physical_info->version >= VK_API_VERSION_1_2 ? &driver : NULL);
    query_property_structure(physical_info, handle,
                             physical_info->version >= VK_API_VERSION_1_3 ? &buffers : NULL);

    info->backend = ANYMUL_BACKEND_VULKAN;
    info->kind = anymul_vulkan_get_device_kind(physical_info->properties.deviceType);
    info->max_buffer_bytes = min_u64(memory.maxMemoryAllocationSize, buffers.maxBufferSize);
    (void)snprintf(info->name, sizeof info->name, "%s", physical_info->properties.deviceName);
    (void)snprintf(info->driver, sizeof info->driver, "%.100s %.150s", driver.driverName,
                   driver.driverInfo);
}

static bool has_extension(const VkDeviceCreateInfo *info, const char *name) {
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        if (strcmp(info->ppEnabledExtensionNames[i], name) == 0) {
            return true;
        }
    }
    return false;
}

anymul_status anymul_vulkan_query_properties(const anymul_vulkan_desc *desc,
                                             struct device_properties *device_properties,
                                             anymul_error *error) {
    VkPhysicalDevice handle = desc->physical.handle;
    struct physical_info physical_info;
    TRY(query_physical_info(&desc->physical, &physical_info, error));
    const struct enabled_features enabled =
        find_enabled_features(desc->create_info ? desc->create_info->pNext : NULL);
    REQUIRE(
        error, enabled.device_scope || !enabled.memory_model,
        "create_info: vulkanMemoryModelDeviceScope (false) must be enabled with vulkanMemoryModel");

    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    query_property_structure(&physical_info, handle, &subgroups);
    describe_device(&physical_info, handle, &device_properties->info);
    const VkSubgroupFeatureFlags operations =
        VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    const VkPhysicalDeviceLimits *limits = &physical_info.properties.limits;
    const uint32_t *workgroups = limits->maxComputeWorkGroupCount;
    device_properties->info.subgroup_size = subgroups.subgroupSize;
    device_properties->has_queue = desc->queue != VK_NULL_HANDLE;
    device_properties->has_matrix_elements =
        (subgroups.supportedOperations & operations) == operations;
    device_properties->capabilities = (struct capabilities){
        .backend = ANYMUL_BACKEND_VULKAN,
        .kind = device_properties->info.kind,
        .max_binding_bytes =
            min_u64(limits->maxStorageBufferRange, device_properties->info.max_buffer_bytes),
        .binding_alignment = (uint32_t)max_u64(limits->minStorageBufferOffsetAlignment, 16),
        .max_bindings =
            (uint32_t)min_u64(limits->maxPerStageDescriptorStorageBuffers, MAX_BINDINGS),
        .max_workgroups = (uint32_t)min_u64(workgroups[0], min_u64(workgroups[1], workgroups[2])),
        .max_threads = (uint32_t)min_u64(limits->maxComputeWorkGroupInvocations,
                                         limits->maxComputeWorkGroupSize[0]),
        .max_shared_bytes = limits->maxComputeSharedMemorySize,
        .cores = count_cores(&physical_info, handle),
        .subgroup_size = subgroups.subgroupSize,
    };
    if (physical_info.has_matrices && allows_matrices(enabled) &&
        has_extension(desc->create_info, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
        return query_matrix_properties(&physical_info, handle, device_properties, error);
    }
    return ANYMUL_OK;
}
