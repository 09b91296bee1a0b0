/* The parameters and bind groups of a pool, for the native and the JavaScript back end.
 *
 * Engines record the same dispatches in every frame. A dispatch that equals the one at its index in
 * the previous frame therefore reuses that bind group, and costs no WebGPU object or write.
 *
 * WebGPU does not report whether a pass has been submitted, so parameters are never overwritten.
 * They are appended to a uniform buffer, which WebGPU frees with the last bind group that uses it.
 */
#ifndef ANYMUL_BACKENDS_WGSL_BIND_GROUP_CACHE_H
#define ANYMUL_BACKENDS_WGSL_BIND_GROUP_CACHE_H

#include "ops/dispatch.h"

struct bind_group_entry {
    uint32_t number;
    struct binding range;
};

struct cached_dispatch {
    void *group; /* NULL in an empty entry, whose other fields are undefined */
    void *pipeline;
    uint32_t parameters[MAX_PARAMETER_BYTES / sizeof(uint32_t)];
    struct binding bindings[MAX_BINDINGS];
};

/* The WebGPU calls that a back end supplies. Buffers are named by their handles. */
struct bind_group_primitives {
    anymul_status (*create_uniform_buffer)(void *context, uint32_t size_bytes, uint64_t *handle,
                                           anymul_error *error);
    void (*release_uniform_buffer)(uint64_t handle);

    /* A storage buffer of WGSL_DUMMY_BUFFER_BYTES, different for each slot. */
    uint64_t (*get_dummy_buffer)(void *context, uint32_t slot);

    /* Writes cached->parameters to the range of entries[0], and sets cached->group. No other buffer
     * may take one of the handles in cached->bindings until the group is released. */
    anymul_status (*create_group)(void *context, struct cached_dispatch *cached,
                                  const struct bind_group_entry *entries, uint32_t entry_count,
                                  anymul_error *error);
    void (*release_group)(const struct cached_dispatch *cached);

    anymul_status (*encode)(void *context, void *pass, const struct cached_dispatch *cached,
                            const struct dispatch *dispatches, uint32_t count, anymul_error *error);
};

/* Starts as zeros but for the first two fields. */
struct bind_group_cache {
    const struct bind_group_primitives *primitives;
    void *context;

    struct cached_dispatch *entries;
    uint32_t capacity;
    uint32_t used_count;   /* by the current frame */
    uint32_t filled_count; /* all entries from here on are empty */

    uint64_t uniform_handle;
    uint32_t uniform_free_bytes;
};

/* These have the signatures of struct backend, for a pool that starts with its cache. A reset also
 * releases the entries that the last frame did not use, and a rewind releases none. */
anymul_status anymul_wgsl_record(void *pool, void *pass, const struct dispatch *dispatches,
                                 void *const *pipelines, uint32_t count, anymul_error *error);
void anymul_wgsl_reset_cache(void *pool);
void anymul_wgsl_rewind_cache(void *pool);

/* Releases everything, and frees the pool. */
void anymul_wgsl_destroy_cache(void *pool);

#endif
