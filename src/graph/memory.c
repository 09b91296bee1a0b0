/* Assigns temporaries to allocations. Each allocation is a buffer of its own, since on WebGPU a
 * product cannot read one range of a buffer and write another. Two temporaries share one only if a
 * barrier lies between their lifetimes, so sharing adds no dependency. */
#include "core/arithmetic.h"
#include "core/array.h"
#include "graph/graph.h"

struct temporary {
    uint64_t size_bytes;
    uint32_t last_level;
    uint32_t allocation;
    bool is_assigned;
};

struct allocator {
    struct command_list *list;
    struct temporary *temporaries;
    uint32_t *busy_until; /* by allocation: the last level of its latest temporary */
    uint32_t busy_capacity;
};

static struct temporary *find_temporary(const struct allocator *allocator,
                                        const struct binding *binding) {
    return binding->size_bytes && is_temporary_handle(binding->handle)
               ? &allocator->temporaries[get_temporary_id(binding->handle)]
               : NULL;
}

static void measure_temporaries(const struct allocator *allocator) {
    const struct command_list *list = allocator->list;
    for (uint32_t i = 0; i < list->plan.count * MAX_BINDINGS; i++) {
        const struct binding *binding =
            &list->plan.dispatches[i / MAX_BINDINGS].bindings[i % MAX_BINDINGS];
        struct temporary *temporary = find_temporary(allocator, binding);
        if (temporary) {
            temporary->size_bytes =
                max_u64(temporary->size_bytes, binding->offset_bytes + binding->size_bytes);
            temporary->last_level = list->origins[i / MAX_BINDINGS].level;
        }
    }
}

/* The smallest that is large enough, or else the largest, which then grows. */
static bool is_better_fit(uint64_t size_bytes, uint64_t best_bytes, uint64_t required_bytes) {
    return best_bytes < required_bytes ? size_bytes > best_bytes
                                       : size_bytes >= required_bytes && size_bytes < best_bytes;
}

static anymul_status assign_allocation(struct allocator *allocator, struct temporary *temporary,
                                       uint32_t level, anymul_error *error) {
    struct command_list *list = allocator->list;
    const uint32_t count = list->allocation_count;
    TRY(RESERVE(list->allocation_bytes, list->allocation_capacity, count + 1, error));
    TRY(RESERVE(allocator->busy_until, allocator->busy_capacity, count + 1, error));
    uint64_t *sizes = list->allocation_bytes;
    uint32_t best = count; /* a new one, of size 0 */
    for (uint32_t i = 0; i < count; i++) {
        if (allocator->busy_until[i] < level &&
            is_better_fit(sizes[i], sizes[best], temporary->size_bytes)) {
            best = i;
        }
    }
    list->allocation_count += best == count;
    sizes[best] = max_u64(sizes[best], temporary->size_bytes);
    allocator->busy_until[best] = temporary->last_level;
    temporary->allocation = best;
    temporary->is_assigned = true;
    return ANYMUL_OK;
}

static anymul_status assign_in_order(struct allocator *allocator, anymul_error *error) {
    struct command_list *list = allocator->list;
    for (uint32_t i = 0; i < list->plan.count * MAX_BINDINGS; i++) {
        struct binding *binding =
            &list->plan.dispatches[i / MAX_BINDINGS].bindings[i % MAX_BINDINGS];
        struct temporary *temporary = find_temporary(allocator, binding);
        if (temporary && !temporary->is_assigned) {
            TRY(assign_allocation(allocator, temporary, list->origins[i / MAX_BINDINGS].level,
                                  error));
        }
        if (temporary) {
            binding->handle = FIRST_TEMPORARY_HANDLE + temporary->allocation;
        }
    }
    return ANYMUL_OK;
}

anymul_status anymul_assign_allocations(struct command_list *list, uint32_t temporary_count,
                                        anymul_error *error) {
    struct allocator allocator = {
        .list = list, .temporaries = calloc(temporary_count + 1, sizeof(struct temporary))};
    if (!allocator.temporaries) {
        return OUT_OF_MEMORY(error);
    }
    measure_temporaries(&allocator);
    const anymul_status status = assign_in_order(&allocator, error);
    free(allocator.temporaries);
    free(allocator.busy_until);
    return status;
}

void anymul_bind_allocations(struct command_list *list, const anymul_buffer *buffers) {
    for (uint32_t i = 0; i < list->plan.count * MAX_BINDINGS; i++) {
        struct binding *binding =
            &list->plan.dispatches[i / MAX_BINDINGS].bindings[i % MAX_BINDINGS];
        if (binding->size_bytes && is_temporary_handle(binding->handle)) {
            binding->handle = buffers[get_temporary_id(binding->handle)].handle;
        }
    }
}
