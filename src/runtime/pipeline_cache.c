/* The device's pipelines, by variant: open addressing, at most half full. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/mutex.h"
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

struct pipeline_entry {
    struct variant variant;
    void *pipeline; /* NULL in a free entry */
};

/* The variant's entry, or the free one where it belongs. */
static struct pipeline_entry *find_entry(const struct pipeline_cache *table,
                                         const struct variant *variant) {
    for (uint32_t index = (uint32_t)(hash_words(variant, sizeof *variant) >> 32);; index++) {
        struct pipeline_entry *entry = &table->entries[index & (table->capacity - 1)];
        if (!entry->pipeline || memcmp(&entry->variant, variant, sizeof *variant) == 0) {
            return entry;
        }
    }
}

static bool grow_table(struct pipeline_cache *table) {
    struct pipeline_cache grown = {.capacity = table->capacity ? 2 * table->capacity : 64};
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries) {
        return false;
    }
    for (uint32_t i = 0; i < table->capacity; i++) {
        if (table->entries[i].pipeline) {
            *find_entry(&grown, &table->entries[i].variant) = table->entries[i];
        }
    }
    free(table->entries);
    table->entries = grown.entries;
    table->capacity = grown.capacity;
    return true;
}

/* Returns the pipeline that the table holds afterwards, which is NULL if memory ran out. */
static void *insert_pipeline(struct pipeline_cache *table, const struct variant *variant,
                             void *pipeline) {
    if (2 * table->count >= table->capacity && !grow_table(table)) {
        return NULL;
    }
    struct pipeline_entry *entry = find_entry(table, variant);
    if (!entry->pipeline) {
        *entry = (struct pipeline_entry){*variant, pipeline};
        table->count++;
    }
    return entry->pipeline;
}

void *anymul_look_up_pipeline(anymul_device *device, const struct variant *variant) {
    const struct pipeline_cache *table = &device->pipelines;
    anymul_mutex_lock(table->lock);
    void *pipeline = table->capacity ? find_entry(table, variant)->pipeline : NULL;
    anymul_mutex_unlock(table->lock);
    return pipeline;
}

anymul_status anymul_find_pipeline(anymul_device *device, const struct variant *variant,
                                   void **pipeline, anymul_error *error) {
    struct pipeline_cache *table = &device->pipelines;
    *pipeline = anymul_look_up_pipeline(device, variant);
    if (*pipeline) {
        return ANYMUL_OK;
    }
    /* Unlocked, so that other threads record and compile meanwhile. One may finish this first. */
    void *compiled = NULL;
    TRY(device->backend->compile(device->context, variant, &compiled, error));
    anymul_mutex_lock(table->lock);
    *pipeline = insert_pipeline(table, variant, compiled);
    anymul_mutex_unlock(table->lock);
    if (*pipeline != compiled) {
        device->backend->destroy_pipeline(device->context, compiled);
    }
    return *pipeline ? ANYMUL_OK : OUT_OF_MEMORY(error);
}

void anymul_destroy_pipelines(anymul_device *device) {
    struct pipeline_cache *table = &device->pipelines;
    for (uint32_t i = 0; i < table->capacity; i++) {
        if (table->entries[i].pipeline) {
            device->backend->destroy_pipeline(device->context, table->entries[i].pipeline);
        }
    }
    free(table->entries);
}
