/* Dependency analysis. Each dispatch gets the level after the highest one that it conflicts with.
 * Dispatches are then ordered by level, with one barrier between levels and none inside one. */
#include "core/arithmetic.h"
#include "core/array.h"
#include "graph/graph.h"

static bool is_written(const struct dispatch *dispatch, int slot) {
    return dispatch->variant.shader->written_slots >> slot & 1;
}

static bool dispatches_conflict(const struct dispatch *a, const struct dispatch *b) {
    for (int i = 0; i < MAX_BINDINGS; i++) {
        for (int j = 0; a->bindings[i].size_bytes && j < MAX_BINDINGS; j++) {
            if ((is_written(a, i) || is_written(b, j)) &&
                bindings_overlap(&a->bindings[i], &b->bindings[j])) {
                return true;
            }
        }
    }
    return false;
}

/* highest_levels[i] is the highest level up to dispatch i, which ends the search early. */
static void assign_levels(struct command_list *list, uint32_t *highest_levels) {
    const struct dispatch *dispatches = list->plan.dispatches;
    for (uint32_t i = 0; i < list->plan.count; i++) {
        struct dispatch_origin *origin = &list->origins[i];
        for (uint32_t end = i; end > 0 && highest_levels[end - 1] >= origin->level; end--) {
            const uint32_t j = end - 1;
            const struct dispatch_origin *earlier = &list->origins[j];
            if (earlier->level >= origin->level && earlier->stage != origin->stage &&
                dispatches_conflict(&dispatches[j], &dispatches[i])) {
                origin->level = earlier->level + 1;
            }
        }
        highest_levels[i] = (uint32_t)max_u64(origin->level, i ? highest_levels[i - 1] : 0);
    }
}

/* A counting sort, which keeps the order within a level. */
static void sort_by_level(const struct command_list *list, uint32_t *level_starts,
                          struct dispatch *dispatches, struct dispatch_origin *origins) {
    const uint32_t count = list->plan.count;
    memset(level_starts, 0, (count + 1) * sizeof *level_starts);
    for (uint32_t i = 0; i < count; i++) {
        level_starts[list->origins[i].level + 1]++;
    }
    for (uint32_t level = 1; level < count; level++) {
        level_starts[level] += level_starts[level - 1];
    }
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t index = level_starts[list->origins[i].level]++;
        dispatches[index] = list->plan.dispatches[i];
        origins[index] = list->origins[i];
    }
    for (uint32_t i = 0; i < count; i++) {
        dispatches[i].needs_barrier = i == 0 || origins[i].level != origins[i - 1].level;
    }
}

anymul_status anymul_schedule_dispatches(struct command_list *list, anymul_error *error) {
    const uint32_t count = list->plan.count;
    uint32_t *levels = calloc(count + 1, sizeof *levels);
    struct dispatch *dispatches = calloc(count + 1, sizeof *dispatches);
    struct dispatch_origin *origins = calloc(count + 1, sizeof *origins);
    if (!levels || !dispatches || !origins) {
        free(levels);
        free(dispatches);
        free(origins);
        return OUT_OF_MEMORY(error);
    }
    assign_levels(list, levels);
    sort_by_level(list, levels, dispatches, origins);
    free(levels);
    free(list->plan.dispatches);
    free(list->origins);
    list->plan.dispatches = dispatches;
    list->origins = origins;
    list->plan.capacity = list->origin_capacity = count;
    return ANYMUL_OK;
}
