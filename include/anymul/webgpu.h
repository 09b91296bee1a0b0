/* anymul inside your WebGPU device: your buffers, your compute passes, your submissions.
 *
 *     anymul_webgpu_features_query()   before wgpuAdapterRequestDevice: what to ask for
 *     anymul_webgpu_adopt()            after it
 *     anymul_webgpu_record()           for each multiplication
 *
 * It needs core WebGPU, from the wgpu-native that the library is linked to. docs/webgpu.md has the
 * rules, and examples/webgpu_engine.c shows it all. */
#ifndef ANYMUL_WEBGPU_H
#define ANYMUL_WEBGPU_H

#include <anymul/graph.h>

#if __has_include(<webgpu/webgpu.h>)
#include <webgpu/webgpu.h>
#else
#include <webgpu.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* What anymul would use on an adapter, for WGPUDeviceDescriptor. None of it is required: higher
 * limits allow larger tiles and fewer dispatches, and timestamps serve anymul_time(). */
typedef struct anymul_webgpu_features {
    WGPULimits limits;
    WGPUFeatureName names[4];
    size_t count;
} anymul_webgpu_features;

ANYMUL_API anymul_status anymul_webgpu_features_query(WGPUAdapter adapter,
                                                      anymul_webgpu_features *features,
                                                      anymul_error *error);

typedef struct anymul_webgpu_desc {
    WGPUAdapter adapter; /* the device's, whose kind determines how work is partitioned */
    WGPUDevice device;
    anymul_tier max_tier;
} anymul_webgpu_desc;

/* The anymul_device holds a reference to the WGPUDevice, and uses only what that has enabled. */
ANYMUL_API anymul_status anymul_webgpu_adopt(const anymul_webgpu_desc *desc, anymul_device **device,
                                             anymul_error *error);

/* Names your buffer. It has Storage usage, and CopyDst or CopySrc if the library is to copy. */
ANYMUL_API anymul_buffer anymul_webgpu_buffer(WGPUBuffer buffer);

/* Records a problem. It never submits or waits for the GPU, and compiles only what anymul_warm()
 * has not. Its parameters go through wgpuQueueWriteBuffer, ahead of your next submission.
 *
 * WebGPU orders the dispatches. The call changes the pass's pipeline and its bind group 0. */
ANYMUL_API anymul_status anymul_webgpu_record(anymul_recorder *recorder,
                                              WGPUComputePassEncoder pass,
                                              const anymul_problem *problem, anymul_error *error);

/* Records a graph. It never submits, waits or compiles, and may be called again while earlier
 * recordings are in flight. The graph outlives their submission. The call changes the pass's
 * pipeline and its bind group 0. */
ANYMUL_API anymul_status anymul_webgpu_record_graph(anymul_graph *graph,
                                                    WGPUComputePassEncoder pass,
                                                    anymul_error *error);

#ifdef __cplusplus
}
#endif

#endif
