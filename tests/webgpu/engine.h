/* A caller's device with core WebGPU's default limits and no features, which anymul has adopted.
 * It has no handler for uncaptured errors, so one that the library lets through ends the test. */
#ifndef ANYMUL_TESTS_WEBGPU_ENGINE_H
#define ANYMUL_TESTS_WEBGPU_ENGINE_H

#include <anymul/webgpu.h>

struct engine {
    anymul_webgpu_desc gpu;
    WGPUQueue queue;
    anymul_device *device;
};

/* Fails the test with the message in `last_error` unless the status is OK. */
extern anymul_error last_error;
void assert_ok(anymul_status status);

struct engine create_engine(void);
void destroy_engine(struct engine engine);

#endif
