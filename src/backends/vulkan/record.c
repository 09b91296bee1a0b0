/* Records dispatches. A pool's descriptor sets are allocated once, and rewritten after each reset.
 */
#include "backends/vulkan/context.h"

#include "core/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK_SETS = 128 };

struct descriptor_block {
    VkDescriptorPool pool;
    VkDescriptorSet sets[BLOCK_SETS];
    struct mapped_buffer parameters; /* MAX_PARAMETER_BYTES for each set; made on first use */
};

struct pool {
    const struct context *context;
    struct descriptor_block *blocks;
    size_t block_count, used_sets;
    size_t written_sets; /* exceeds used_sets after a rewind; those sets may be in flight */
};

anymul_status anymul_vulkan_create_pool(void *context, void **pool, anymul_error *error) {
    struct pool *created = malloc(sizeof *created);
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    *created = (struct pool){.context = context};
    *pool = created;
    return ANYMUL_OK;
}

void anymul_vulkan_rewind_pool(void *pool) {
    ((struct pool *)pool)->used_sets = 0;
}

void anymul_vulkan_reset_pool(void *opaque) {
    struct pool *pool = opaque;
    pool->used_sets = pool->written_sets = 0;
}

void anymul_vulkan_destroy_pool(void *opaque) {
    struct pool *pool = opaque;
    for (size_t i = 0; i < pool->block_count; i++) {
        pool->context->vk.DestroyDescriptorPool(pool->context->device, pool->blocks[i].pool, NULL);
        anymul_vulkan_destroy_mapped_buffer(pool->context, &pool->blocks[i].parameters);
    }
    free(pool->blocks);
    free(pool);
}

static anymul_status create_block(const struct context *context, struct descriptor_block *block,
                                  anymul_error *error) {
    *block = (struct descriptor_block){0};
    const VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, BLOCK_SETS * MAX_BINDINGS},
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, BLOCK_SETS}};
    const VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = BLOCK_SETS,
                                             .poolSizeCount = COUNT_OF(sizes),
                                             .pPoolSizes = sizes};
    TRY(CREATE(context, error, CreateDescriptorPool, &pool, &block->pool));
    VkDescriptorSetLayout layouts[BLOCK_SETS];
    for (int i = 0; i < BLOCK_SETS; i++) {
        layouts[i] = context->set_layout;
    }
    const VkDescriptorSetAllocateInfo sets = {.sType =
                                                  VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorPool = block->pool,
                                              .descriptorSetCount = BLOCK_SETS,
                                              .pSetLayouts = layouts};
    const anymul_status status =
        VK(context->vk, error, AllocateDescriptorSets, context->device, &sets, block->sets);
    if (status != ANYMUL_OK) {
        context->vk.DestroyDescriptorPool(context->device, block->pool, NULL);
    }
    return status;
}

static anymul_status reserve_sets(struct pool *pool, uint32_t count, anymul_error *error) {
    while (pool->used_sets + count > pool->block_count * BLOCK_SETS) {
        struct descriptor_block *grown =
            realloc(pool->blocks, (pool->block_count + 1) * sizeof *grown);
        if (!grown) {
            return OUT_OF_MEMORY(error);
        }
        pool->blocks = grown;
        TRY(create_block(pool->context, &grown[pool->block_count], error));
        pool->block_count++;
    }
    return ANYMUL_OK;
}

static bool has_uniform_parameters(const struct dispatch *dispatch) {
    return dispatch->variant.shader->parameter_bytes > MAX_PUSH_CONSTANT_BYTES;
}

static anymul_status reserve_uniform_buffer(struct pool *pool, size_t set_index,
                                            anymul_error *error) {
    struct mapped_buffer *buffer = &pool->blocks[set_index / BLOCK_SETS].parameters;
    if (buffer->handle) {
        return ANYMUL_OK;
    }
    const anymul_status status = anymul_vulkan_create_mapped_buffer(
        pool->context, (VkDeviceSize)BLOCK_SETS * MAX_PARAMETER_BYTES,
        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, buffer, error);
    if (status != ANYMUL_OK) {
        anymul_vulkan_destroy_mapped_buffer(pool->context, buffer);
    }
    return status;
}

static void write_uniform_parameters(const struct context *context,
                                     const struct descriptor_block *block, size_t index,
                                     const struct dispatch *dispatch) {
    const size_t offset = index * MAX_PARAMETER_BYTES;
    memcpy((uint8_t *)block->parameters.data + offset, dispatch->parameters, MAX_PARAMETER_BYTES);
    const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .dstSet = block->sets[index],
                                        .dstBinding = PARAMETERS_BINDING,
                                        .descriptorCount = 1,
                                        .descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                                        .pBufferInfo = &(VkDescriptorBufferInfo){
                                            block->parameters.handle, offset, MAX_PARAMETER_BYTES}};
    context->vk.UpdateDescriptorSets(context->device, 1, &write, 0, NULL);
}

/* Synchronization validation assumes that a shader accesses every binding that it declares. Unused
 * inputs and unused outputs therefore get separate halves of the dummy buffer. */
static struct binding resolve_binding(const struct context *context,
                                      const struct dispatch *dispatch, uint32_t slot) {
    const uint64_t half_bytes = context->dummy_buffer.size_bytes / 2;
    const uint32_t is_output = dispatch->variant.shader->written_slots >> slot & 1;
    return dispatch->bindings[slot].size_bytes
               ? dispatch->bindings[slot]
               : (struct binding){context->dummy_buffer.handle, is_output * half_bytes, half_bytes};
}

static void write_bindings(const struct context *context, VkDescriptorSet set,
                           const struct dispatch *dispatch) {
    uint32_t count = MIN_DEVICE_BINDINGS; /* only shaders that bind a higher slot declare those */
    for (uint32_t slot = MIN_DEVICE_BINDINGS; slot < context->binding_count; slot++) {
        count = dispatch->bindings[slot].size_bytes ? context->binding_count : count;
    }
    VkDescriptorBufferInfo buffers[MAX_BINDINGS];
    for (uint32_t slot = 0; slot < count; slot++) {
        const struct binding binding = resolve_binding(context, dispatch, slot);
        buffers[slot] = (VkDescriptorBufferInfo){get_vulkan_buffer(binding.handle),
                                                 binding.offset_bytes, binding.size_bytes};
    }
    /* One write spans consecutive bindings of the same type. */
    const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .dstSet = set,
                                        .descriptorCount = count,
                                        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                        .pBufferInfo = buffers};
    context->vk.UpdateDescriptorSets(context->device, 1, &write, 0, NULL);
}

static void bind_next_set(struct pool *pool, VkCommandBuffer commands,
                          const struct dispatch *dispatch) {
    const struct context *context = pool->context;
    const struct descriptor_block *block = &pool->blocks[pool->used_sets / BLOCK_SETS];
    const size_t index = pool->used_sets % BLOCK_SETS;
    if (pool->used_sets == pool->written_sets) {
        if (has_uniform_parameters(dispatch)) {
            write_uniform_parameters(context, block, index, dispatch);
        }
        write_bindings(context, block->sets[index], dispatch);
        pool->written_sets++;
    }
    pool->used_sets++;
    context->vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                      context->pipeline_layout, 0, 1, &block->sets[index], 0, NULL);
}

anymul_status anymul_vulkan_record_dispatches(void *opaque, void *commands,
                                              const struct dispatch *dispatches,
                                              void *const *pipelines, uint32_t count,
                                              anymul_error *error) {
    static const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                            VK_ACCESS_SHADER_WRITE_BIT,
                                            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    struct pool *pool = opaque;
    TRY(reserve_sets(pool, count, error));
    for (uint32_t i = 0; i < count; i++) {
        if (has_uniform_parameters(&dispatches[i])) {
            TRY(reserve_uniform_buffer(pool, pool->used_sets + i, error));
        }
    }
    const struct functions *vk = &pool->context->vk;
    VkPipelineLayout layout = pool->context->pipeline_layout;
    for (uint32_t i = 0; i < count; i++) {
        const struct dispatch *dispatch = &dispatches[i];
        bind_next_set(pool, commands, dispatch);
        vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, *(VkPipeline *)pipelines[i]);
        vk->CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             MAX_PUSH_CONSTANT_BYTES, dispatch->parameters);
        if (dispatch->needs_barrier) {
            vk->CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                   VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL, 0,
                                   NULL);
        }
        vk->CmdDispatch(commands, dispatch->grid[0], dispatch->grid[1], dispatch->grid[2]);
    }
    return ANYMUL_OK;
}
