#include "backends/wgsl/bind_group_cache.h"

#include "backends/wgsl/wgsl.h"
#include "core/array.h"

#include <string.h>

enum { UNIFORM_BUFFER_BYTES = 256 * MAX_PARAMETER_BYTES };
_Static_assert(MAX_PARAMETER_BYTES % 256 == 0, "minUniformBufferOffsetAlignment may be 256");

static void release_entry(const struct bind_group_cache *cache, struct cached_dispatch *cached) {
    if (cached->group) {
        cache->primitives->release_group(cached);
        cached->group = NULL;
    }
}

static void release_uniform_buffer(struct bind_group_cache *cache) {
    if (cache->uniform_handle) {
        cache->primitives->release_uniform_buffer(cache->uniform_handle);
        cache->uniform_handle = 0;
    }
}

static anymul_status allocate_parameters(struct bind_group_cache *cache, struct binding *range,
                                         anymul_error *error) {
    if (cache->uniform_free_bytes == 0) {
        release_uniform_buffer(cache);
        TRY(cache->primitives->create_uniform_buffer(cache->context, UNIFORM_BUFFER_BYTES,
                                                     &cache->uniform_handle, error));
        cache->uniform_free_bytes = UNIFORM_BUFFER_BYTES;
    }
    cache->uniform_free_bytes -= MAX_PARAMETER_BYTES;
    *range =
        (struct binding){cache->uniform_handle, cache->uniform_free_bytes, MAX_PARAMETER_BYTES};
    return ANYMUL_OK;
}

static anymul_status update_entry(struct bind_group_cache *cache, struct cached_dispatch *cached,
                                  const struct dispatch *dispatch, void *pipeline,
                                  anymul_error *error) {
    if (cached->group && cached->pipeline == pipeline &&
        memcmp(cached->parameters, dispatch->parameters, sizeof cached->parameters) == 0 &&
        memcmp(cached->bindings, dispatch->bindings, sizeof cached->bindings) == 0) {
        return ANYMUL_OK;
    }
    release_entry(cache, cached);
    cached->pipeline = pipeline;
    memcpy(cached->parameters, dispatch->parameters, sizeof cached->parameters);
    memcpy(cached->bindings, dispatch->bindings, sizeof cached->bindings);

    struct bind_group_entry entries[1 + MAX_BINDINGS] = {{.number = PARAMETERS_BINDING}};
    TRY(allocate_parameters(cache, &entries[0].range, error));
    struct wgsl_binding storage[MAX_BINDINGS];
    const uint32_t storage_count =
        dispatch->variant.shader->list_wgsl_bindings(&dispatch->variant, storage);
    for (uint32_t i = 0; i < storage_count; i++) {
        struct binding range = dispatch->bindings[storage[i].slot];
        if (range.size_bytes == 0) {
            range = (struct binding){
                .handle = cache->primitives->get_dummy_buffer(cache->context, storage[i].slot),
                .size_bytes = WGSL_DUMMY_BUFFER_BYTES};
        }
        entries[1 + i] = (struct bind_group_entry){storage[i].number, range};
    }
    return cache->primitives->create_group(cache->context, cached, entries, 1 + storage_count,
                                           error);
}

anymul_status anymul_wgsl_record(void *pool, void *pass, const struct dispatch *dispatches,
                                 void *const *pipelines, uint32_t count, anymul_error *error) {
    struct bind_group_cache *cache = pool;
    const uint32_t first = cache->used_count;
    TRY(RESERVE(cache->entries, cache->capacity, (uint64_t)first + count + 1, error));
    for (uint32_t i = 0; i < count; i++) {
        cache->filled_count += first + i == cache->filled_count;
        TRY(update_entry(cache, &cache->entries[first + i], &dispatches[i], pipelines[i], error));
    }
    cache->used_count += count;
    return cache->primitives->encode(cache->context, pass, &cache->entries[first], dispatches,
                                     count, error);
}

void anymul_wgsl_rewind_cache(void *pool) {
    ((struct bind_group_cache *)pool)->used_count = 0;
}

void anymul_wgsl_reset_cache(void *pool) {
    struct bind_group_cache *cache = pool;
    while (cache->filled_count > cache->used_count) {
        release_entry(cache, &cache->entries[--cache->filled_count]);
    }
    cache->used_count = 0;
}

void anymul_wgsl_destroy_cache(void *pool) {
    struct bind_group_cache *cache = pool;
    anymul_wgsl_rewind_cache(cache);
    anymul_wgsl_reset_cache(cache);
    release_uniform_buffer(cache);
    free(cache->entries);
    free(pool);
}
