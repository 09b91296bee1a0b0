/* The planner's capabilities of a WebGPU device. Shared by the native and the JavaScript back end.
 */
#ifndef ANYMUL_BACKENDS_WGSL_PROPERTIES_H
#define ANYMUL_BACKENDS_WGSL_PROPERTIES_H

#include "runtime/backend.h"

/* The limits of a device that matter, under WebGPU's names. Large ones are clamped to 32 bits. */
#define WGSL_LIMITS(LIMIT)                                                                         \
    LIMIT(maxStorageBufferBindingSize)                                                             \
    LIMIT(maxStorageBuffersPerShaderStage)                                                         \
    LIMIT(minStorageBufferOffsetAlignment)                                                         \
    LIMIT(maxComputeWorkgroupsPerDimension)                                                        \
    LIMIT(maxComputeInvocationsPerWorkgroup)                                                       \
    LIMIT(maxComputeWorkgroupSizeX)                                                                \
    LIMIT(maxComputeWorkgroupStorageSize)

struct wgsl_limits {
    WGSL_LIMITS(DECLARE_WORD)
};

/* Completes properties whose `info` is filled in. The back end then adds the shapes of f16 into
 * f32, if the device has what SHADER_STAGED needs. */
void anymul_wgsl_complete_properties(const struct wgsl_limits *limits,
                                     struct device_properties *device_properties);

#endif
