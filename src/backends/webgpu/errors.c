/* Turns WebGPU's errors into statuses. One that no scope catches would end the process. */
#include "backends/webgpu/context.h"

#include "core/mutex.h"

#include <ctype.h>

struct scope {
    anymul_status status, invalid;
    const char *task;
    anymul_error *error;
};

anymul_status anymul_webgpu_report_error(anymul_status status, const char *task,
                                         WGPUStringView reason, anymul_error *error) {
    char line[sizeof error->message];
    size_t length = 0;
    for (size_t i = 0; reason.data && i < reason.length && reason.data[i]; i++) {
        const bool is_space = isspace((unsigned char)reason.data[i]);
        if (length < sizeof line && !(is_space && (length == 0 || line[length - 1] == ' '))) {
            line[length++] = (char)(is_space ? ' ' : reason.data[i]);
        }
    }
    length -= length && line[length - 1] == ' ';
    return FAIL(error, status, "WebGPU could not %s: %.*s", task, (int)length, line);
}

static void on_popped(WGPUPopErrorScopeStatus popped, WGPUErrorType type, WGPUStringView message,
                      void *opaque, void *unused) {
    (void)popped;
    (void)unused;
    struct scope *scope = opaque;
    if (type != WGPUErrorType_NoError && scope->status == ANYMUL_OK) {
        const anymul_status status =
            type == WGPUErrorType_OutOfMemory ? ANYMUL_ERROR_MEMORY : scope->invalid;
        scope->status = anymul_webgpu_report_error(status, scope->task, message, scope->error);
    }
}

/* A device has one stack of scopes for all threads. Memory comes off it first, since running out
 * leaves invalid objects, which then fail validation. */
void anymul_webgpu_begin_scope(struct context *context) {
    anymul_mutex_lock(context->scope_lock);
    wgpuDevicePushErrorScope(context->device, WGPUErrorFilter_Validation);
    wgpuDevicePushErrorScope(context->device, WGPUErrorFilter_OutOfMemory);
}

/* wgpu-native calls back before it returns. */
static void pop_scope(const struct context *context, struct scope *scope) {
    const WGPUPopErrorScopeCallbackInfo info = {
        .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_popped, .userdata1 = scope};
    wgpuDevicePopErrorScope(context->device, info);
}

/* wgpu-native reports a loss as a failed validation, and an adopted device's callback is not ours.
 * Only a lost device rejects an empty layout. */
static bool is_device_lost(const struct context *context) {
    struct scope scope = {ANYMUL_OK, ANYMUL_ERROR_DEVICE, "", NULL};
    wgpuDevicePushErrorScope(context->device, WGPUErrorFilter_Validation);
    wgpuBindGroupLayoutRelease(
        wgpuDeviceCreateBindGroupLayout(context->device, &(WGPUBindGroupLayoutDescriptor){0}));
    pop_scope(context, &scope);
    return scope.status != ANYMUL_OK;
}

anymul_status anymul_webgpu_end_scope(struct context *context, anymul_status invalid,
                                      const char *task, anymul_error *error) {
    struct scope scope = {ANYMUL_OK, invalid, task, error};
    pop_scope(context, &scope);
    pop_scope(context, &scope);
    if (scope.status == invalid && is_device_lost(context)) {
        context->is_lost = true;
    }
    anymul_mutex_unlock(context->scope_lock);
    if (context->is_lost) {
        return FAIL(error, ANYMUL_ERROR_DEVICE, "WebGPU could not %s: the device was lost", task);
    }
    return scope.status;
}
