/* Gives a device the choices of a tuning file. */
#include "core/error.h"
#include "ops/matmul/tuning_file.h"
#include "runtime/device.h"

anymul_status anymul_device_tune(anymul_device *device, const void *text, size_t size_bytes,
                                 anymul_error *error) {
    REQUIRE(error, device && (text || size_bytes == 0),
            "device must not be NULL, nor text unless size_bytes (%zu) is 0", size_bytes);
    struct tuning tuning = {0};
    TRY(anymul_read_tuning(&device->device_properties.info, &device->planner.kernels, text,
                           size_bytes, &tuning, error));
    device->planner.tuning = tuning;
    return ANYMUL_OK;
}
