/* A VkPipelineCache that persists in a file. Drivers do not reliably validate the data that they
 * are given, so the file has a header that identifies the driver and checksums the data. */
#include "backends/vulkan/context.h"

#include "core/arithmetic.h"
#include "core/atomic_write.h"
#include "core/file_mapping.h"
#include "core/file_status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The driver's data follows, padded with zeros to whole words. */
struct cache_header {
    char library[20]; /* with the version, since another has other shaders */
    uint32_t vendor_id, device_id, driver_version;
    uint8_t cache_uuid[VK_UUID_SIZE];
    uint64_t data_bytes, checksum;
};

struct cache_file {
    char path[MAX_PATH_LENGTH];
    struct cache_header header; /* of the data that was last loaded or saved */
};

static struct cache_header describe_data(const struct cache_file *file, const void *data,
                                         uint64_t data_bytes) {
    struct cache_header header = file->header;
    header.data_bytes = data_bytes;
    header.checksum = hash_words(data, (size_t)round_up(data_bytes, 4));
    return header;
}

/* Sets the initial data, unless the file is damaged or belongs to another driver. */
static void parse_file(struct cache_file *file, struct file_mapping mapping,
                       VkPipelineCacheCreateInfo *info) {
    struct cache_header stored;
    if (mapping.size <= sizeof stored) {
        return;
    }
    memcpy(&stored, mapping.data, sizeof stored);
    if (round_up(stored.data_bytes, 4) != mapping.size - sizeof stored) {
        return;
    }
    const uint8_t *data = mapping.data + sizeof stored;
    const struct cache_header expected = describe_data(file, data, stored.data_bytes);
    if (memcmp(&stored, &expected, sizeof stored) == 0) {
        file->header = stored;
        info->pInitialData = data;
        info->initialDataSize = (size_t)stored.data_bytes;
    }
}

static anymul_status set_path(struct cache_file *file, const char *directory, anymul_error *error) {
    (void)snprintf(file->path, sizeof file->path, "%s/.", directory);
    if (!directory[0] || !anymul_get_file_status(file->path, &(struct file_status){0})) {
        return FAIL(error, ANYMUL_ERROR_FILE, "directory (%.400s) must exist and be a directory",
                    directory);
    }
    const int length = snprintf(file->path, sizeof file->path, "%s/anymul-vulkan-%04x-%04x.cache",
                                directory, file->header.vendor_id, file->header.device_id);
    REQUIRE(error, length < MAX_PATH_LENGTH,
            "directory (%zu bytes) must leave the file's path below %d bytes", strlen(directory),
            MAX_PATH_LENGTH);
    return ANYMUL_OK;
}

static anymul_status load_file(struct context *context, const char *directory,
                               struct cache_file *file, anymul_error *error) {
    VkPhysicalDeviceProperties properties;
    context->vk.GetPhysicalDeviceProperties(context->physical_device, &properties);
    file->header = (struct cache_header){.library = "anymul " ANYMUL_VERSION,
                                         .vendor_id = properties.vendorID,
                                         .device_id = properties.deviceID,
                                         .driver_version = properties.driverVersion};
    memcpy(file->header.cache_uuid, properties.pipelineCacheUUID, VK_UUID_SIZE);
    TRY(set_path(file, directory, error));

    struct file_mapping mapping; /* empty if the file is missing or unreadable */
    (void)anymul_map_file(file->path, &mapping, NULL);
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    parse_file(file, mapping, &info);
    const anymul_status status =
        CREATE(context, error, CreatePipelineCache, &info, &context->pipeline_cache);
    anymul_unmap_file(mapping);
    return status;
}

anymul_status anymul_vulkan_load_pipeline_cache(void *opaque, const char *directory,
                                                anymul_error *error) {
    struct context *context = opaque;
    REQUIRE(error, !context->pipeline_cache, "device must have no pipeline cache yet, from %s",
            context->cache_file ? "an earlier call" : "anymul_vulkan_desc.pipeline_cache");
    struct cache_file *file = malloc(sizeof *file);
    const anymul_status status =
        file ? load_file(context, directory, file, error) : OUT_OF_MEMORY(error);
    if (status != ANYMUL_OK) {
        free(file);
        return status;
    }
    context->cache_file = file;
    return ANYMUL_OK;
}

/* `contents` is zeroed, and holds the header and data_bytes. If other threads have added
 * pipelines since that size was queried, the driver returns a valid subset. */
static anymul_status write_file(const struct context *context, uint8_t *contents, size_t data_bytes,
                                anymul_error *error) {
    struct cache_file *file = context->cache_file;
    uint8_t *data = contents + sizeof file->header;
    TRY(VK(context->vk, error, GetPipelineCacheData, context->device, context->pipeline_cache,
           &data_bytes, data));
    const struct cache_header header = describe_data(file, data, data_bytes);
    if (memcmp(&header, &file->header, sizeof header) != 0) {
        memcpy(contents, &header, sizeof header);
        TRY(anymul_replace_file(file->path, contents,
                                sizeof header + (size_t)round_up(data_bytes, 4), error));
        file->header = header;
    }
    return ANYMUL_OK;
}

anymul_status anymul_vulkan_save_pipeline_cache(void *opaque, anymul_error *error) {
    const struct context *context = opaque;
    if (!context->cache_file) {
        return ANYMUL_OK;
    }
    size_t data_bytes = 0;
    TRY(VK(context->vk, error, GetPipelineCacheData, context->device, context->pipeline_cache,
           &data_bytes, NULL));
    uint8_t *contents = calloc(sizeof(struct cache_header) + (size_t)round_up(data_bytes, 4), 1);
    const anymul_status status =
        contents ? write_file(context, contents, data_bytes, error) : OUT_OF_MEMORY(error);
    free(contents);
    return status;
}

void anymul_vulkan_destroy_pipeline_cache(struct context *context) {
    if (context->cache_file) {
        context->vk.DestroyPipelineCache(context->device, context->pipeline_cache, NULL);
        free(context->cache_file);
    }
}
