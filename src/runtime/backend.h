/* What a back end does: allocate, copy, compile and record. It decides nothing. */
#ifndef ANYMUL_RUNTIME_BACKEND_H
#define ANYMUL_RUNTIME_BACKEND_H

#include "ops/capabilities.h"
#include "ops/dispatch.h"

#include <anymul/graph.h>

enum { MAX_MATRIX_SHAPES = 8 };

struct staged_copy;

/* What a back end queries from a device. */
struct device_properties {
    anymul_device_info info;
    struct capabilities capabilities; /* except the tier, the matrix units and max_products */
    struct matrix_unit shapes[MAX_MATRIX_SHAPES]; /* of f16 into f32, without element orders */
    uint32_t shape_count;
    bool has_matrix_elements; /* shaders can set them one by one, as the direct tier does */
    bool has_queue;
};

/* `context` is the back end's own device, and `pool` holds the descriptors and parameters of a
 * recorder or graph. `commands` is a VkCommandBuffer or a WGPUComputePassEncoder. */
struct backend {
    anymul_status (*count_devices)(uint32_t *count, anymul_error *error);
    anymul_status (*open)(uint32_t index, void **context,
                          struct device_properties *device_properties, anymul_error *error);
    void (*close)(void *context);

    /* Called from any thread, at any time. Sizes are whole words, and not zero. */
    anymul_status (*create_buffer)(void *context, uint64_t size_bytes, anymul_buffer *buffer,
                                   anymul_error *error);
    void (*destroy_buffer)(void *context, anymul_buffer buffer);
    anymul_status (*compile)(void *context, const struct variant *variant, void **pipeline,
                             anymul_error *error);
    void (*destroy_pipeline)(void *context, void *pipeline);

    anymul_status (*create_pool)(void *context, void **pool, anymul_error *error);
    void (*reset_pool)(void *pool);
    void (*destroy_pool)(void *pool);

    /* For a graph's pool, which is never reset: the calls of `record` that follow repeat the same
     * dispatches, so they reuse the pool's entries and leave them unchanged for the recordings in
     * flight. */
    void (*rewind_pool)(void *pool);

    /* Optional. Rejects a caller's buffer, called `name` in messages, that the pool cannot bind,
     * or that the library cannot submit now if `is_submitted`. */
    anymul_status (*validate_buffer)(void *pool, anymul_buffer buffer, const char *name,
                                     bool is_submitted, anymul_error *error);

    /* Records all of the dispatches, or on failure none. Their scratch bindings are resolved. */
    anymul_status (*record)(void *pool, void *commands, const struct dispatch *dispatches,
                            void *const *pipelines, uint32_t count, anymul_error *error);

    /* The library's own submissions, called by one thread at a time. Writes, recorded commands and
     * reads take effect in the order of the calls. Offsets and sizes are whole words, and
     * sizes may be zero. `commands`
     * stay open until the next of these calls. `read` and `finish` submit all that came before and
     * wait for it. If `seconds` is given, it receives the GPU's time for that submission. After any
     * failure nothing is pending. */
    anymul_status (*write)(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                           const void *data, size_t size_bytes, anymul_error *error);
    anymul_status (*commands)(void *context, void **commands, anymul_error *error);
    anymul_status (*read)(void *context, anymul_buffer buffer, uint64_t offset_bytes, void *data,
                          size_t size_bytes, anymul_error *error);
    anymul_status (*finish)(void *context, double *seconds, anymul_error *error);

    /* Optional. Replaces `write` and `read` for a host buffer that has a handle: memory outside the
     * address space, such as a JavaScript ArrayBuffer. */
    anymul_status (*copy_external)(void *context, const struct staged_copy *copy,
                                   anymul_error *error);

    /* Optional: like `read`, but without a submission of its own. `finish` delivers the data. */
    anymul_status (*enqueue_read)(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                  void *data, size_t size_bytes, anymul_error *error);

    /* Optional. A bundle holds dispatches that are recorded once, and then enqueued any number of
     * times in order with the calls above. */
    anymul_status (*create_bundle)(void *context, const struct dispatch *dispatches,
                                   void *const *pipelines, uint32_t count, void **bundle,
                                   anymul_error *error);
    void (*destroy_bundle)(void *context, void *bundle);
    anymul_status (*enqueue_bundle)(void *context, void *bundle, anymul_error *error);

    /* Optional. Saving does nothing without loading, and is called by one thread at a time. */
    anymul_status (*load_pipeline_cache)(void *context, const char *directory, anymul_error *error);
    anymul_status (*save_pipeline_cache)(void *context, anymul_error *error);
};

/* Creates a device from an opened or adopted context. On failure it closes the context. */
anymul_status anymul_device_create(const struct backend *backend, void *context,
                                   const struct device_properties *device_properties,
                                   anymul_tier max_tier, anymul_device **device,
                                   anymul_error *error);

/* Checks, plans and records a problem, if the recorder's device belongs to that back end. */
anymul_status anymul_record(const struct backend *backend, anymul_recorder *recorder,
                            void *commands, const anymul_problem *problem, anymul_error *error);

/* Records all dispatches of a graph, if its device belongs to that back end. */
anymul_status anymul_record_graph(const struct backend *backend, anymul_graph *graph,
                                  void *commands, anymul_error *error);

#endif
