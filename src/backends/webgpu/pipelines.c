/* Compiles a variant, with a layout of just the bindings that it uses. */
#include "backends/webgpu/context.h"

#include <stdlib.h>

static WGPUBindGroupLayout create_layout(WGPUDevice device, const struct variant *variant) {
    struct wgsl_binding bindings[MAX_BINDINGS];
    const uint32_t binding_count = variant->shader->list_wgsl_bindings(variant, bindings);
    WGPUBindGroupLayoutEntry entries[1 + MAX_BINDINGS] = {
        {.binding = PARAMETERS_BINDING,
         .visibility = WGPUShaderStage_Compute,
         .buffer.type = WGPUBufferBindingType_Uniform}};
    for (uint32_t i = 0; i < binding_count; i++) {
        const struct wgsl_binding binding = bindings[i];
        entries[1 + i] = (WGPUBindGroupLayoutEntry){
            .binding = binding.number,
            .visibility = WGPUShaderStage_Compute,
            .buffer.type = binding.is_writable ? WGPUBufferBindingType_Storage
                                               : WGPUBufferBindingType_ReadOnlyStorage};
    }
    const WGPUBindGroupLayoutDescriptor desc = {.entryCount = 1 + binding_count,
                                                .entries = entries};
    return wgpuDeviceCreateBindGroupLayout(device, &desc);
}

static WGPUComputePipeline create_pipeline(WGPUDevice device, const char *source,
                                           WGPUBindGroupLayout group_layout) {
    const WGPUShaderSourceWGSL wgsl = {.chain.sType = WGPUSType_ShaderSourceWGSL,
                                       .code = {source, WGPU_STRLEN}};
    const WGPUShaderModuleDescriptor module = {.nextInChain = &wgsl.chain};
    const WGPUPipelineLayoutDescriptor layout = {.bindGroupLayoutCount = 1,
                                                 .bindGroupLayouts = &group_layout};
    const WGPUComputePipelineDescriptor desc = {
        .layout = wgpuDeviceCreatePipelineLayout(device, &layout),
        .compute = {.module = wgpuDeviceCreateShaderModule(device, &module),
                    .entryPoint = {"main", WGPU_STRLEN}}};
    WGPUComputePipeline pipeline = wgpuDeviceCreateComputePipeline(device, &desc);
    wgpuShaderModuleRelease(desc.compute.module);
    wgpuPipelineLayoutRelease(desc.layout);
    return pipeline;
}

anymul_status anymul_webgpu_compile(void *opaque, const struct variant *variant, void **pipeline,
                                    anymul_error *error) {
    struct context *context = opaque;
    char *source = NULL;
    TRY(anymul_wgsl_generate_source(variant, &source, error));
    struct pipeline *compiled = malloc(sizeof *compiled);
    if (!compiled) {
        free(source);
        return OUT_OF_MEMORY(error);
    }

    anymul_webgpu_begin_scope(context);
    compiled->layout = create_layout(context->device, variant);
    compiled->handle = create_pipeline(context->device, source, compiled->layout);
    const anymul_status status =
        anymul_webgpu_end_scope(context, ANYMUL_ERROR_DEVICE, "compile a shader", error);
    free(source);
    if (status != ANYMUL_OK) {
        anymul_webgpu_destroy_pipeline(context, compiled);
        return status;
    }
    *pipeline = compiled;
    return ANYMUL_OK;
}

void anymul_webgpu_destroy_pipeline(void *context, void *pipeline) {
    (void)context;
    struct pipeline *compiled = pipeline;
    wgpuComputePipelineRelease(compiled->handle);
    wgpuBindGroupLayoutRelease(compiled->layout);
    free(compiled);
}
