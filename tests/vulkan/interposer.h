/* Intercepts anymul's calls to Vulkan and to the C library's heap, to count them and to inject
 * faults. The linker's --wrap redirects the heap functions and the library's own Vulkan loader. */
#ifndef ANYMUL_TESTS_INTERPOSER_H
#define ANYMUL_TESTS_INTERPOSER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <vulkan/vulkan_core.h>

enum fault {
    NO_FAULT,
    HEAP_FAULT,   /* one host allocation fails */
    DEVICE_FAULT, /* one Vulkan call or WebGPU error scope runs out of memory */
    DEVICE_LOSS,  /* one submission or wait loses the device, and so do all after it */
};

extern struct interposer {
    /* Live resources. Objects are Vulkan's, and include allocations. */
    atomic_long heap_bytes, device_bytes, object_count, allocation_count;
    atomic_long peak_heap_bytes;

    /* Calls so far. */
    atomic_long compilation_count, cached_compilation_count, submission_count, wait_count;
    atomic_long recording_count, dispatch_count, barrier_count, descriptor_update_count,
        fault_count;

    /* The sizes of the data that last went into a VkPipelineCache, and that last came out of one.
     */
    long initial_cache_bytes, saved_cache_bytes;

    /* The fault is injected once this many eligible calls have succeeded. */
    enum fault fault;
    atomic_long calls_before_fault;

    long max_device_bytes; /* allocations beyond it fail; 0 means no limit */

    bool rejects_matrix_shaders; /* simulates a driver that cannot compile them */
    bool skips_dispatches;       /* simulates kernels that compile but compute nothing */
} interposer;

/* Counts a call that is eligible for `fault`, and returns whether it must fail. */
bool should_inject_fault(enum fault fault);

PFN_vkVoidFunction get_interposed_proc_addr(VkInstance instance, const char *name);

#endif
