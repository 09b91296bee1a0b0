#include "backends/wgsl/properties.h"

#include "core/arithmetic.h"

void anymul_wgsl_complete_properties(const struct wgsl_limits *limits,
                                     struct device_properties *device_properties) {
    const uint64_t binding_bytes =
        min_u64(limits->maxStorageBufferBindingSize, device_properties->info.max_buffer_bytes);
    device_properties->info.backend = ANYMUL_BACKEND_WEBGPU;
    device_properties->has_queue = true;
    device_properties->capabilities = (struct capabilities){
        .backend = ANYMUL_BACKEND_WEBGPU,
        .kind = device_properties->info.kind,
        .max_binding_bytes = binding_bytes - binding_bytes % ANYMUL_ALIGNMENT_BYTES,
        .binding_alignment = (uint32_t)max_u64(limits->minStorageBufferOffsetAlignment, 16),
        .max_bindings = (uint32_t)min_u64(limits->maxStorageBuffersPerShaderStage, MAX_BINDINGS),
        .max_workgroups = limits->maxComputeWorkgroupsPerDimension,
        .max_threads = (uint32_t)min_u64(limits->maxComputeInvocationsPerWorkgroup,
                                         limits->maxComputeWorkgroupSizeX),
        .max_shared_bytes = limits->maxComputeWorkgroupStorageSize,
        .exclusive_buffers = true,
        .subgroup_size = device_properties->info.subgroup_size,
    };
}
