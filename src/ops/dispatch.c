#include "ops/dispatch.h"

#include "core/arithmetic.h"
#include "core/array.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_DISPATCHES (UINT32_C(1) << 20)

anymul_status anymul_reserve_dispatches(struct plan *plan, uint64_t count, anymul_error *error) {
    const uint64_t required = add_sizes(plan->count, count);
    if (required > MAX_DISPATCHES) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "the dispatch count on this device (%" PRIu64 ") exceeds the limit of %" PRIu32,
                    required, MAX_DISPATCHES);
    }
    return RESERVE(plan->dispatches, plan->capacity, required, error);
}

void anymul_plan_free(struct plan *plan) {
    free(plan->dispatches);
    free(plan->selection_cache);
    *plan = (struct plan){0};
}

void anymul_bind_scratch(struct plan *plan, anymul_memory scratch) {
    for (uint32_t i = 0; i < plan->count; i++) {
        for (int slot = 0; slot < MAX_BINDINGS; slot++) {
            struct binding *binding = &plan->dispatches[i].bindings[slot];
            if (binding->size_bytes && !binding->handle) {
                binding->handle = scratch.buffer.handle;
                binding->offset_bytes += scratch.offset_bytes;
            }
        }
    }
}
