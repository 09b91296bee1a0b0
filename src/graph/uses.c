/* Dataflow over byte ranges. Engines reuse memory, so a node's result lives in the bytes of its
 * output that no later node has overwritten. */
#include "graph/fusion.h"

#include <string.h>

enum { MAX_LIVE_RANGES = 16 };

struct live_set {
    anymul_buffer buffer;
    struct byte_range ranges[MAX_LIVE_RANGES];
    uint32_t count;
};

static uint64_t get_end(struct byte_range range) {
    return range.offset_bytes + range.size_bytes;
}

/* The first live range that an access overlaps, or NULL. */
static struct byte_range *find_live_range(struct live_set *live,
                                          const struct memory_access *access) {
    for (uint32_t i = 0; i < live->count && access->buffer.handle == live->buffer.handle; i++) {
        if (anymul_ranges_overlap(live->buffer, live->ranges[i], access->buffer, access->range)) {
            return &live->ranges[i];
        }
    }
    return NULL;
}

static bool overwrites_whole_range(const struct graph_node *node, struct byte_range range) {
    const anymul_type_info type = anymul_type_describe(node->output.type);
    return node->desc.op != ANYMUL_OP_SET_ROWS &&
           anymul_count_elements(&node->output) / type.block_values * type.block_bytes ==
               range.size_bytes;
}

/* False if the bytes that remain live are unknown. */
static bool record_write(struct live_set *live, const struct graph_node *node,
                         const struct memory_access *access) {
    const struct byte_range written = access->range;
    for (struct byte_range *range; (range = find_live_range(live, access));) {
        if (!overwrites_whole_range(node, written) || live->count == MAX_LIVE_RANGES) {
            return false;
        }
        const struct byte_range old = *range;
        *range = live->ranges[--live->count];
        if (old.offset_bytes < written.offset_bytes) {
            live->ranges[live->count++] =
                (struct byte_range){old.offset_bytes, written.offset_bytes - old.offset_bytes};
        }
        if (get_end(written) < get_end(old)) {
            live->ranges[live->count++] =
                (struct byte_range){get_end(written), get_end(old) - get_end(written)};
        }
    }
    return true;
}

/* False if the access needs the result but cannot be listed. */
static bool record_read(struct live_set *live, uint32_t node, const struct memory_access *access,
                        struct use_list *uses) {
    const struct byte_range *range = find_live_range(live, access);
    if (!range) {
        return true;
    }
    if (access->range.offset_bytes < range->offset_bytes ||
        get_end(access->range) > get_end(*range) || uses->count == MAX_USES) {
        return false;
    }
    uses->entries[uses->count++] = (struct use){node, access->name};
    return true;
}

bool anymul_find_uses(const struct node_list *graph, uint32_t node, struct use_list *uses) {
    const struct graph_node *producer = &graph->nodes[node];
    uses->count = 0;
    if (!buffer_is_given(producer->output.buffer) || producer->desc.op == ANYMUL_OP_SET_ROWS) {
        return false;
    }
    struct live_set live = {producer->output.buffer, {anymul_get_view_range(&producer->output)}, 1};
    bool is_complete = true;
    for (uint32_t index = node + 1; index < producer->uses_end && live.count; index++) {
        const struct access_list *accesses = &graph->nodes[index].accesses;
        for (uint32_t i = 0; i < accesses->count; i++) {
            if (accesses->entries[i].is_read) {
                is_complete &= record_read(&live, index, &accesses->entries[i], uses);
            }
        }
        for (uint32_t i = 0; i < accesses->count; i++) {
            if (accesses->entries[i].is_written &&
                !record_write(&live, &graph->nodes[index], &accesses->entries[i])) {
                return false;
            }
        }
    }
    return is_complete && (live.count == 0 || producer->desc.is_intermediate ||
                           is_temporary_handle(live.buffer.handle));
}

const anymul_node *anymul_find_sole_use(const struct node_list *graph, uint32_t node,
                                        struct use *use) {
    struct use_list uses;
    if (!anymul_find_uses(graph, node, &uses) || uses.count != 1 ||
        graph->nodes[uses.entries[0].node].is_fused) {
        return NULL;
    }
    *use = uses.entries[0];
    return &graph->nodes[use->node].desc;
}

bool anymul_use_is_operand(struct use use, const char *operand) {
    return strcmp(use.operand, operand) == 0;
}

const anymul_tensor_view *anymul_find_binary_use(const struct node_list *graph, uint32_t node,
                                                 anymul_binary_kind kind, struct use *use) {
    const anymul_tensor_view *output = &graph->nodes[node].output;
    const anymul_node *consumer = anymul_find_sole_use(graph, node, use);
    if (!consumer || consumer->op != ANYMUL_OP_BINARY || consumer->binary.kind != kind) {
        return NULL;
    }
    const anymul_binary_desc *binary = &consumer->binary;
    const bool is_first = anymul_use_is_operand(*use, "a");
    if (!anymul_views_are_equal(output, is_first ? &binary->a : &binary->b) ||
        memcmp(output->sizes, binary->y.sizes, sizeof output->sizes) != 0) {
        return NULL;
    }
    return is_first ? &binary->b : &binary->a;
}
