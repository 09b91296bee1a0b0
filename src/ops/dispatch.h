/* What every operation's planner produces, and all that a back end knows of any operation. */
#ifndef ANYMUL_OPS_DISPATCH_H
#define ANYMUL_OPS_DISPATCH_H

#include <anymul/anymul.h>

enum {
    MIN_DEVICE_BINDINGS = 8, /* the storage buffers of a shader on core WebGPU */
    MAX_BINDINGS = 16,       /* where capabilities.max_bindings allows */
    MAX_CONSTANTS = 64,
    MAX_PARAMETER_BYTES = 256,
    MAX_PUSH_CONSTANT_BYTES = 128, /* on Vulkan, a larger parameter block is a uniform buffer */
    PARAMETERS_BINDING = 31,       /* of that uniform buffer, which WebGPU always uses */
    KERNEL_NAME_BYTES = 48,
};

/* One pipeline. Word i is specialization constant i; unused words are zero. */
struct variant {
    const struct shader *shader;
    uint32_t constants[MAX_CONSTANTS];
};

/* WGSL gives each binding one element type, so a shader may bind a slot under two numbers. */
struct wgsl_binding {
    uint32_t number;
    uint32_t slot;        /* in dispatch.bindings */
    uint32_t is_writable; /* "storage" if 1, "read-only-storage" if 0 */
};

struct shader {
    const char *name; /* of its source files, without the extension; unique in the library */
    uint32_t constant_count, parameter_bytes;
    uint32_t written_slots;    /* a bit for each binding that it may write */
    uint32_t scalar_slots;     /* portable shaders: those that it accesses one element at a time */
    bool needs_full_subgroups; /* of capabilities.subgroup_size */

    /* Lines that precede the WGSL template: `enable` directives, and then definitions, which may
     * use CONSTANT_0 and so on. Either may be NULL. */
    const char *wgsl_directives, *wgsl_definitions;

    /* Lists the storage buffers that a variant's WGSL uses, and returns their count. */
    uint32_t (*list_wgsl_bindings)(const struct variant *variant,
                                   struct wgsl_binding bindings[MAX_BINDINGS]);

    /* Optional: names a variant more exactly than `name` does. */
    void (*format_name)(const struct variant *variant, char name[KERNEL_NAME_BYTES]);
};

/* An unused binding has size 0. One in scratch has handle 0, and its offset counts from there. */
struct binding {
    uint64_t handle, offset_bytes, size_bytes;
};

static inline bool bindings_overlap(const struct binding *a, const struct binding *b) {
    return a->handle == b->handle && a->size_bytes && b->size_bytes &&
           a->offset_bytes < b->offset_bytes + b->size_bytes &&
           b->offset_bytes < a->offset_bytes + a->size_bytes;
}

struct dispatch {
    struct variant variant;
    uint32_t parameters[MAX_PARAMETER_BYTES / sizeof(uint32_t)];
    struct binding bindings[MAX_BINDINGS];
    uint32_t grid[3];

    /* A planner clears this where a dispatch is independent of those since its last barrier, even
     * though their bindings overlap. A graph derives the final value from the bindings. */
    bool needs_barrier;

    uint64_t products; /* multiply-adds, or their equivalent: a measure of its duration */
};

/* The dispatches of one node. Starts as zeros, and may be reset and reused. */
struct plan {
    struct dispatch *dispatches;
    uint32_t count, capacity;
    uint64_t scratch_bytes;
    struct selection_cache *selection_cache; /* allocated on first use; it survives a reset */
};

static inline void reset_plan(struct plan *plan) {
    plan->count = 0;
    plan->scratch_bytes = 0;
}

/* Reserves capacity for `count` more dispatches. */
anymul_status anymul_reserve_dispatches(struct plan *plan, uint64_t count, anymul_error *error);
void anymul_plan_free(struct plan *plan);

/* Resolves the bindings that lie in scratch. */
void anymul_bind_scratch(struct plan *plan, anymul_memory scratch);

#endif
