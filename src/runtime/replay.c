/* Replays a graph's command list, in the library's own submissions or in the caller's commands. */
#include "core/error.h"
#include "core/mutex.h"
#include "runtime/graph.h"
#include "runtime/submission.h"

/* Prepares the pool for one more recording. The caller holds graph->pool_lock. */
static anymul_status rewind_graph(const anymul_graph *graph, bool is_submitted,
                                  anymul_error *error) {
    const struct backend *backend = graph->device->backend;
    backend->rewind_pool(graph->pool);
    for (uint32_t i = 0; i < graph->external_count; i++) {
        const struct external_buffer *external = &graph->external_buffers[i];
        TRY(backend->validate_buffer(graph->pool, external->buffer, external->name, is_submitted,
                                     error));
    }
    return ANYMUL_OK;
}

anymul_status anymul_record_graph(const struct backend *backend, anymul_graph *graph,
                                  void *commands, anymul_error *error) {
    REQUIRE_NOT_NULL(error, graph);
    TRY(anymul_check_recording(backend, graph->device, "graph", commands, error));
    const struct plan *plan = &graph->list.plan;
    anymul_mutex_lock(graph->pool_lock);
    anymul_status status = rewind_graph(graph, false, error);
    if (status == ANYMUL_OK) {
        status = backend->record(graph->pool, commands, plan->dispatches, graph->pipelines,
                                 plan->count, error);
    }
    anymul_mutex_unlock(graph->pool_lock);
    return status;
}

/* ---- Running -------------------------------------------------------------------------------- */

/* `kind` is "upload" or "download". */
static anymul_status check_transfers(const char *kind, const anymul_transfer *transfers,
                                     size_t count, anymul_error *error) {
    REQUIRE(error, transfers || count == 0, "%ss must not be NULL when %s_count is %zu", kind, kind,
            count);
    for (size_t i = 0; i < count; i++) {
        anymul_error cause;
        REQUIRE(error, anymul_check_transfer(&transfers[i], &cause) == ANYMUL_OK, "%ss[%zu].%s",
                kind, i, cause.message);
    }
    return ANYMUL_OK;
}

static anymul_status create_bundles(anymul_graph *graph, anymul_error *error) {
    const anymul_device *device = graph->device;
    for (uint32_t i = 0; device->backend->create_bundle && i < graph->batch_count; i++) {
        struct dispatch_batch *batch = &graph->batches[i];
        if (!batch->bundle) {
            TRY(device->backend->create_bundle(
                device->context, &graph->list.plan.dispatches[batch->first],
                &graph->pipelines[batch->first], batch->count, &batch->bundle, error));
        }
    }
    return ANYMUL_OK;
}

static anymul_status enqueue_batch(const anymul_graph *graph, const struct dispatch_batch *batch,
                                   anymul_error *error) {
    const anymul_device *device = graph->device;
    if (batch->bundle) {
        return device->backend->enqueue_bundle(device->context, batch->bundle, error);
    }
    void *commands = NULL;
    TRY(device->backend->commands(device->context, &commands, error));
    return device->backend->record(graph->pool, commands,
                                   &graph->list.plan.dispatches[batch->first],
                                   &graph->pipelines[batch->first], batch->count, error);
}

static anymul_status submit_graph(anymul_graph *graph, const anymul_graph_run_desc *desc,
                                  anymul_error *error) {
    const struct backend *backend = graph->device->backend;
    void *context = graph->device->context;
    struct submission submission = {
        .device = graph->device, .seconds = desc->seconds, .error = error};
    TRY(rewind_graph(graph, true, error));
    TRY(create_bundles(graph, error));
    for (size_t i = 0; i < desc->upload_count; i++) {
        const anymul_transfer *upload = &desc->uploads[i];
        TRY(backend->write(context, upload->buffer, upload->offset_bytes, upload->data,
                           upload->size_bytes, error));
    }
    for (uint32_t i = 0; i < graph->batch_count; i++) {
        TRY(i > 0 ? anymul_submit(&submission) : ANYMUL_OK);
        TRY(enqueue_batch(graph, &graph->batches[i], error));
    }
    /* `read` would submit the last batch without timing it. */
    TRY(desc->seconds && !backend->enqueue_read ? anymul_submit(&submission) : ANYMUL_OK);
    for (size_t i = 0; i < desc->download_count; i++) {
        const anymul_transfer *download = &desc->downloads[i];
        TRY((backend->enqueue_read ? backend->enqueue_read : backend->read)(
            context, download->buffer, download->offset_bytes, download->data, download->size_bytes,
            error));
    }
    return anymul_submit(&submission);
}

anymul_status anymul_graph_run(anymul_graph *graph, const anymul_graph_run_desc *desc,
                               anymul_error *error) {
    REQUIRE_NOT_NULL(error, graph);
    const anymul_graph_run_desc run = desc ? *desc : (anymul_graph_run_desc){0};
    TRY(check_transfers("upload", run.uploads, run.upload_count, error));
    TRY(check_transfers("download", run.downloads, run.download_count, error));
    if (run.seconds) {
        *run.seconds = 0;
    }
    anymul_device *device = graph->device;
    TRY(anymul_lock_queue(device, error));
    anymul_mutex_lock(graph->pool_lock);
    const anymul_status status = submit_graph(graph, &run, error);
    if (status != ANYMUL_OK) { /* leaves nothing pending for the next call to submit */
        (void)device->backend->finish(device->context, NULL, NULL);
    }
    anymul_mutex_unlock(graph->pool_lock);
    anymul_mutex_unlock(device->queue_lock);
    return status;
}
