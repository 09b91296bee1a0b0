/* Buffers. A device may allow as few as 4096 allocations, and a model can have more tensors than
 * that, so buffers share blocks of memory, first fit. A block is freed with its last buffer. */
#include "backends/vulkan/context.h"

#include "core/arithmetic.h"
#include "core/mutex.h"

#include <stdlib.h>

/* Block sizes double, so that a small program uses little memory and a large one few blocks. */
#define FIRST_BLOCK_BYTES (UINT64_C(4) << 20)
#define MAX_SHARED_BLOCK_BYTES (UINT64_C(128) << 20)

struct allocation {
    struct allocation *next; /* by offset */
    struct memory_block *block;
    VkDeviceSize offset, size;
};

struct memory_block {
    struct memory_block *next;
    struct allocation *allocations;
    VkDeviceMemory memory;
    VkDeviceSize size;
};

/* Vulkan lists memory types so that the first match is the best. */
static uint32_t find_memory_type(const struct context *context, uint32_t allowed,
                                 VkMemoryPropertyFlags flags) {
    uint32_t type = 0;
    while (type < context->memory.memoryTypeCount &&
           !(allowed >> type & 1 &&
             (context->memory.memoryTypes[type].propertyFlags & flags) == flags)) {
        type++;
    }
    return type;
}

/* With all the `required` flags, and the `preferred` ones if it can. */
static anymul_status allocate_memory(const struct context *context,
                                     VkMemoryRequirements requirements,
                                     VkMemoryPropertyFlags required,
                                     VkMemoryPropertyFlags preferred, VkDeviceMemory *memory,
                                     anymul_error *error) {
    uint32_t type = find_memory_type(context, requirements.memoryTypeBits, required | preferred);
    if (type == context->memory.memoryTypeCount) {
        type = find_memory_type(context, requirements.memoryTypeBits, required);
    }
    const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .allocationSize = requirements.size,
                                       .memoryTypeIndex = type};
    if (requirements.size >
        context->memory.memoryHeaps[context->memory.memoryTypes[type].heapIndex].size) {
        return anymul_vulkan_check_result(VK_ERROR_OUT_OF_DEVICE_MEMORY, "vkAllocateMemory", error);
    }
    return CREATE(context, error, AllocateMemory, &info, memory);
}

static anymul_status create_unbound_buffer(const struct context *context, VkDeviceSize size_bytes,
                                           VkBuffer *buffer, VkMemoryRequirements *requirements,
                                           anymul_error *error) {
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = size_bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    TRY(CREATE(context, error, CreateBuffer, &info, buffer));
    context->vk.GetBufferMemoryRequirements(context->device, *buffer, requirements);
    return ANYMUL_OK;
}

/* ---- Mapped buffers ------------------------------------------------------------------------- */

/* Every device has coherent memory, which needs no flushing.  */
anymul_status anymul_vulkan_create_mapped_buffer(const struct context *context,
                                                 VkDeviceSize size_bytes,
                                                 VkMemoryPropertyFlags preferred,
                                                 struct mapped_buffer *buffer,
                                                 anymul_error *error) {
    VkMemoryRequirements requirements;
    TRY(create_unbound_buffer(context, size_bytes, &buffer->handle, &requirements, error));
    TRY(allocate_memory(context, requirements,
                        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                        preferred, &buffer->memory, error));
    TRY(VK(context->vk, error, BindBufferMemory, context->device, buffer->handle, buffer->memory,
           0));
    return VK(context->vk, error, MapMemory, context->device, buffer->memory, 0, VK_WHOLE_SIZE, 0,
              &buffer->data);
}

void anymul_vulkan_destroy_mapped_buffer(const struct context *context,
                                         struct mapped_buffer *buffer) {
    context->vk.DestroyBuffer(context->device, buffer->handle, NULL);
    context->vk.FreeMemory(context->device, buffer->memory, NULL);
    *buffer = (struct mapped_buffer){0};
}

/* ---- Blocks --------------------------------------------------------------------------------- */

static bool suballocate_in_block(struct memory_block *block, VkMemoryRequirements requirements,
                                 struct allocation *allocation) {
    const VkDeviceSize alignment = max_u64(requirements.alignment, ANYMUL_ALIGNMENT_BYTES);
    VkDeviceSize offset = 0;
    for (struct allocation **link = &block->allocations;; link = &(*link)->next) {
        if (offset + requirements.size <= (*link ? (*link)->offset : block->size)) {
            *allocation = (struct allocation){*link, block, offset, requirements.size};
            *link = allocation;
            return true;
        }
        if (!*link) {
            return false;
        }
        offset = round_up((*link)->offset + (*link)->size, alignment);
    }
}

/* Buffers of one usage all take the same memory types, so any block suits any buffer. */
static anymul_status suballocate(struct context *context, VkMemoryRequirements requirements,
                                 struct allocation *allocation, anymul_error *error) {
    VkMemoryRequirements block_requirements = requirements;
    block_requirements.size = FIRST_BLOCK_BYTES;
    for (struct memory_block *block = context->blocks; block; block = block->next) {
        if (suballocate_in_block(block, requirements, allocation)) {
            return ANYMUL_OK;
        }
        block_requirements.size = min_u64(2 * block_requirements.size, MAX_SHARED_BLOCK_BYTES);
    }
    /* Large buffers would leave large gaps, and are few. */
    if (requirements.size > block_requirements.size / 8) {
        block_requirements.size = requirements.size;
    }
    struct memory_block *block = malloc(sizeof *block);
    if (!block) {
        return OUT_OF_MEMORY(error);
    }
    *block = (struct memory_block){.next = context->blocks, .size = block_requirements.size};
    const anymul_status status = allocate_memory(
        context, block_requirements, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0, &block->memory, error);
    if (status != ANYMUL_OK) {
        free(block);
        return status;
    }
    *allocation = (struct allocation){NULL, block, 0, requirements.size};
    block->allocations = allocation;
    context->blocks = block;
    return ANYMUL_OK;
}

static void free_suballocation(struct context *context, const struct allocation *allocation) {
    struct memory_block *block = allocation->block;
    struct allocation **link = &block->allocations;
    while (*link != allocation) {
        link = &(*link)->next;
    }
    *link = allocation->next;
    if (block->allocations) {
        return;
    }
    struct memory_block **block_link = &context->blocks;
    while (*block_link != block) {
        block_link = &(*block_link)->next;
    }
    *block_link = block->next;
    context->vk.FreeMemory(context->device, block->memory, NULL);
    free(block);
}

/* ---- Buffers -------------------------------------------------------------------------------- */

static anymul_status create_bound_buffer(struct context *context, uint64_t size_bytes,
                                         VkBuffer *handle, struct allocation *allocation,
                                         anymul_error *error) {
    VkMemoryRequirements requirements;
    TRY(create_unbound_buffer(context, size_bytes, handle, &requirements, error));
    anymul_mutex_lock(context->memory_lock);
    const anymul_status status = suballocate(context, requirements, allocation, error);
    anymul_mutex_unlock(context->memory_lock);
    TRY(status);
    return VK(context->vk, error, BindBufferMemory, context->device, *handle,
              allocation->block->memory, allocation->offset);
}

anymul_status anymul_vulkan_create_buffer(void *context, uint64_t size_bytes, anymul_buffer *buffer,
                                          anymul_error *error) {
    struct allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation) {
        return OUT_OF_MEMORY(error);
    }
    VkBuffer handle = VK_NULL_HANDLE;
    const anymul_status status =
        create_bound_buffer(context, size_bytes, &handle, allocation, error);
    anymul_buffer created = anymul_vulkan_buffer(handle, size_bytes);
    created.allocation = allocation;
    if (status != ANYMUL_OK) {
        anymul_vulkan_destroy_buffer(context, created);
        return status;
    }
    *buffer = created;
    return ANYMUL_OK;
}

void anymul_vulkan_destroy_buffer(void *opaque, anymul_buffer buffer) {
    struct context *context = opaque;
    struct allocation *allocation = buffer.allocation;
    context->vk.DestroyBuffer(context->device, get_vulkan_buffer(buffer.handle), NULL);
    if (allocation->block) {
        anymul_mutex_lock(context->memory_lock);
        free_suballocation(context, allocation);
        anymul_mutex_unlock(context->memory_lock);
    }
    free(allocation);
}
