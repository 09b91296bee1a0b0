/* WebGPU reports a failed allocation only through an error scope, so faults are injected there. */
#include "interposer.h"

#include <anymul/webgpu.h>

WGPUFuture __real_wgpuDevicePopErrorScope(WGPUDevice device, WGPUPopErrorScopeCallbackInfo info);

WGPUFuture __wrap_wgpuDevicePopErrorScope(WGPUDevice device, WGPUPopErrorScopeCallbackInfo info) {
    if (should_inject_fault(DEVICE_FAULT)) {
        info.callback(WGPUPopErrorScopeStatus_Success, WGPUErrorType_OutOfMemory,
                      (WGPUStringView){"out of memory", WGPU_STRLEN}, info.userdata1,
                      info.userdata2);
    }
    return __real_wgpuDevicePopErrorScope(device, info);
}
