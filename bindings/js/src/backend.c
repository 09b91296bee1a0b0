/* The back end of the npm package. It forwards each call to backend.ts, which identifies buffers,
 * pipelines and bind groups by number. Failures arrive later there, through error scopes. */
#include "backend.h"

#include "backends/wgsl/wgsl.h"
#include "core/error.h"
#include "runtime/staging.h"

#include <stdlib.h>

IMPORT(createBuffer) uint32_t js_create_buffer(double size_bytes, bool is_uniform);
IMPORT(releaseBuffer) void js_release_buffer(uint32_t handle, bool should_destroy);
IMPORT(compile)
void *js_compile(const char *source, const struct wgsl_binding *storage, uint32_t storage_count,
                 uint32_t parameters_binding);
IMPORT(createGroup)
void *js_create_group(void *pipeline, const void *parameters,
                      const struct bind_group_entry *entries, uint32_t entry_count);
IMPORT(releaseGroup) void js_release_group(void *group);
IMPORT(dispatch) void js_dispatch(void *pipeline, void *group, uint32_t x, uint32_t y, uint32_t z);
IMPORT(write) void js_write(uint32_t handle, double offset, const void *data, size_t size);
IMPORT(beginPass) void js_begin_pass(void);
IMPORT(read) void js_read(uint32_t handle, double offset, void *data, size_t size);
IMPORT(copyExternal) void js_copy_external(const struct staged_copy *copy);
IMPORT(submit) void js_submit(void);

/* The callbacks need few of their parameters. */
#pragma clang diagnostic ignored "-Wunused-parameter"

/* backend.ts knows which pass is open, and the core only needs it not to be NULL. */
#define CURRENT_PASS ((void *)1)

/* ---- The bind-group cache's primitives ------------------------------------------------------ */

static anymul_status create_uniform_buffer(void *context, uint32_t size_bytes, uint64_t *handle,
                                           anymul_error *error) {
    *handle = js_create_buffer(size_bytes, true);
    return ANYMUL_OK;
}

static void release_uniform_buffer(uint64_t handle) {
    js_release_buffer((uint32_t)handle, false);
}

static uint64_t get_dummy_buffer(void *context, uint32_t slot) {
    static uint32_t handles[MAX_BINDINGS]; /* each device has its own instance of the module */
    if (!handles[slot]) {
        handles[slot] = js_create_buffer(WGSL_DUMMY_BUFFER_BYTES, false);
    }
    return handles[slot];
}

static anymul_status create_group(void *context, struct cached_dispatch *cached,
                                  const struct bind_group_entry *entries, uint32_t entry_count,
                                  anymul_error *error) {
    cached->group = js_create_group(cached->pipeline, cached->parameters, entries, entry_count);
    return ANYMUL_OK;
}

static void release_group(const struct cached_dispatch *cached) {
    js_release_group(cached->group);
}

static anymul_status encode_dispatches(void *context, void *pass,
                                       const struct cached_dispatch *cached,
                                       const struct dispatch *dispatches, uint32_t count,
                                       anymul_error *error) {
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t *grid = dispatches[i].grid;
        js_dispatch(cached[i].pipeline, cached[i].group, grid[0], grid[1], grid[2]);
    }
    return ANYMUL_OK;
}

static const struct bind_group_primitives primitives = {
    .create_uniform_buffer = create_uniform_buffer,
    .release_uniform_buffer = release_uniform_buffer,
    .get_dummy_buffer = get_dummy_buffer,
    .create_group = create_group,
    .release_group = release_group,
    .encode = encode_dispatches,
};

/* ---- The back end --------------------------------------------------------------------------- */

static void close_device(void *context) {
}

static anymul_status create_buffer(void *context, uint64_t size_bytes, anymul_buffer *buffer,
                                   anymul_error *error) {
    const uintptr_t handle = js_create_buffer((double)size_bytes, false);
    *buffer = (anymul_buffer){NULL, handle, size_bytes, .allocation = (void *)handle};
    return ANYMUL_OK;
}

static void destroy_buffer(void *context, anymul_buffer buffer) {
    js_release_buffer((uint32_t)buffer.handle, true);
}

static anymul_status compile_variant(void *context, const struct variant *variant, void **pipeline,
                                     anymul_error *error) {
    char *source = NULL;
    TRY(anymul_wgsl_generate_source(variant, &source, error));
    struct wgsl_binding bindings[MAX_BINDINGS];
    *pipeline = js_compile(source, bindings, variant->shader->list_wgsl_bindings(variant, bindings),
                           PARAMETERS_BINDING);
    free(source);
    return ANYMUL_OK;
}

static void destroy_pipeline(void *context, void *pipeline) {
}

static anymul_status create_pool(void *context, void **pool, anymul_error *error) {
    struct bind_group_cache *cache = malloc(sizeof *cache);
    if (!cache) {
        return OUT_OF_MEMORY(error);
    }
    *cache = (struct bind_group_cache){.primitives = &primitives};
    *pool = cache;
    return ANYMUL_OK;
}

static anymul_status copy_external(void *context, const struct staged_copy *copy,
                                   anymul_error *error) {
    js_copy_external(copy);
    return ANYMUL_OK;
}

static anymul_status write_buffer(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                  const void *data, size_t size_bytes, anymul_error *error) {
    js_write((uint32_t)buffer.handle, (double)offset_bytes, data, size_bytes);
    return ANYMUL_OK;
}

static anymul_status begin_pass(void *context, void **commands, anymul_error *error) {
    js_begin_pass();
    *commands = CURRENT_PASS;
    return ANYMUL_OK;
}

static anymul_status read_buffer(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error) {
    js_read((uint32_t)buffer.handle, (double)offset_bytes, data, size_bytes);
    return ANYMUL_OK;
}

/* JavaScript cannot wait here, and need not: the queue keeps its order, and WebGPU keeps alive what
 * submitted work uses. */
static anymul_status submit_commands(void *context, double *seconds, anymul_error *error) {
    js_submit();
    return ANYMUL_OK;
}

static const struct backend backend = {
    .close = close_device,
    .create_buffer = create_buffer,
    .destroy_buffer = destroy_buffer,
    .compile = compile_variant,
    .destroy_pipeline = destroy_pipeline,
    .create_pool = create_pool,
    .reset_pool = anymul_wgsl_reset_cache,
    .destroy_pool = anymul_wgsl_destroy_cache,
    .rewind_pool = anymul_wgsl_rewind_cache,
    .record = anymul_wgsl_record,
    .write = write_buffer,
    .commands = begin_pass,
    .read = read_buffer,
    .finish = submit_commands,
    .copy_external = copy_external,
};

/* ---- Exports -------------------------------------------------------------------------------- */

anymul_status anymul_js_adopt(struct device_properties *device_properties,
                              const struct wgsl_limits *limits, anymul_tier max_tier,
                              anymul_device **device, anymul_error *error) {
    anymul_wgsl_complete_properties(limits, device_properties);
    return anymul_device_create(&backend, NULL, device_properties, max_tier, device, error);
}

anymul_status anymul_js_run_self_test(anymul_device *device, anymul_error *error) {
    return anymul_use_matrix_shape(device, BEST_SHAPE, error);
}

anymul_status anymul_js_record(anymul_recorder *recorder, const anymul_problem *problem,
                               anymul_error *error) {
    return anymul_record(&backend, recorder, CURRENT_PASS, problem, error);
}

/* Unlike anymul_recorder_reset(), this keeps outgrown scratch buffers, which a pass that is not yet
 * submitted may use. Sizes double, so together they take no more than the current one. */
void anymul_js_reset_recorder(anymul_recorder *recorder) {
    if (recorder) {
        anymul_wgsl_reset_cache(recorder->pool);
    }
}

anymul_status anymul_js_record_graph(anymul_graph *graph, anymul_error *error) {
    return anymul_record_graph(&backend, graph, CURRENT_PASS, error);
}

/* After a failed run, any buffer that the device retains for the next may be invalid. */
void anymul_js_free_retained_buffers(anymul_device *device) {
    anymul_trim_recorder(device->recorder, 0);
    anymul_trim_staging(device, 0);
}
