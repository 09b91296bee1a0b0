/* Builds a group of nodes, and checks that fusing it preserves the graph's results. */
#include "core/arithmetic.h"
#include "graph/fusion.h"

#include <string.h>

/* The member's index in the group, or where it belongs. */
static uint32_t find_member_index(const struct group *group, uint32_t node) {
    uint32_t index = 0;
    while (index < group->count && group->members[index].node < node) {
        index++;
    }
    return index;
}

static const struct member *find_member(const struct group *group, uint32_t node) {
    const uint32_t index = find_member_index(group, node);
    return index < group->count && group->members[index].node == node ? &group->members[index]
                                                                      : NULL;
}

/* After an overflow, which makes the group illegal, the result is some other member. */
static struct member *insert_member(struct group *group, uint32_t node) {
    struct member *member = &group->members[find_member_index(group, node)];
    if (find_member(group, node)) {
        return member;
    }
    if (group->count == MAX_MEMBERS) {
        group->has_overflowed = true;
        return group->members;
    }
    memmove(member + 1, member,
            (size_t)(group->members + group->count++ - member) * sizeof *member);
    *member = (struct member){.node = node};
    return member;
}

static uint32_t get_access_mask(const struct node_list *graph, struct use use) {
    const struct access_list *accesses = &graph->nodes[use.node].accesses;
    uint32_t mask = 0;
    for (uint32_t i = 0; i < accesses->count; i++) {
        mask |= (uint32_t)(!use.operand || anymul_use_is_operand(use, accesses->entries[i].name))
                << i;
    }
    return mask;
}

bool anymul_is_member(const struct group *group, uint32_t node) {
    return find_member(group, node) != NULL;
}

void anymul_add_member(struct group *group, uint32_t node) {
    insert_member(group, node);
}

void anymul_add_use(struct group *group, struct use use) {
    insert_member(group, use.node)->fused_inputs |= get_access_mask(group->graph, use);
}

void anymul_keep_output(struct group *group, uint32_t node) {
    insert_member(group, node)->keeps_output = true;
}

void anymul_allow_overlap(struct group *group, struct use input) {
    insert_member(group, input.node)->overlapping_inputs |= get_access_mask(group->graph, input);
}

/* ---- Legality ------------------------------------------------------------------------------- */

/* Sets `remaining` to the accesses of a member that the fused dispatches perform. False if its
 * output would be elided although something else needs it. */
static bool find_remaining_accesses(const struct group *group, const struct member *member,
                                    uint32_t *remaining) {
    struct use_list uses;
    const bool is_complete = anymul_find_uses(group->graph, member->node, &uses);
    uint32_t fused_count = 0;
    for (uint32_t i = 0; i < uses.count; i++) {
        const struct member *consumer = find_member(group, uses.entries[i].node);
        fused_count +=
            consumer && consumer->fused_inputs & get_access_mask(group->graph, uses.entries[i]);
    }
    const bool is_elided = fused_count > 0 && !member->keeps_output;
    const struct access_list *accesses = &group->graph->nodes[member->node].accesses;
    *remaining = 0;
    for (uint32_t i = 0; i < accesses->count; i++) {
        const bool is_removed =
            accesses->entries[i].is_written ? is_elided : member->fused_inputs >> i & 1;
        *remaining |= (uint32_t)!is_removed << i;
    }
    return !is_elided || (is_complete && fused_count == uses.count);
}

/* Whether two nodes depend on each other through the accesses in their masks. */
static bool accesses_conflict(const struct access_list *a, uint32_t a_mask,
                              const struct access_list *b, uint32_t b_mask) {
    for (uint32_t i = 0; i < a->count; i++) {
        for (uint32_t j = 0; a_mask >> i & 1 && j < b->count; j++) {
            const struct memory_access *first = &a->entries[i];
            const struct memory_access *second = &b->entries[j];
            if (b_mask >> j & 1 && first != second && (first->is_written || second->is_written) &&
                anymul_ranges_overlap(first->buffer, first->range, second->buffer, second->range)) {
                return true;
            }
        }
    }
    return false;
}

static uint32_t get_written_mask(const struct access_list *accesses) {
    uint32_t mask = 0;
    for (uint32_t i = 0; i < accesses->count; i++) {
        mask |= (uint32_t)accesses->entries[i].is_written << i;
    }
    return mask;
}

/* An allowed overlap is only ever of an input with the output of the same or a later member. */
static bool has_hazard(const struct group *group, const uint32_t *remaining) {
    for (uint32_t i = 0; i < group->count; i++) {
        const struct member *earlier = &group->members[i];
        const struct access_list *accesses = &group->graph->nodes[earlier->node].accesses;
        const uint32_t mask =
            remaining[i] & (~earlier->overlapping_inputs | get_written_mask(accesses));
        for (uint32_t j = i; j < group->count; j++) {
            if (accesses_conflict(accesses, mask,
                                  &group->graph->nodes[group->members[j].node].accesses,
                                  i == j ? mask : remaining[j])) {
                return true;
            }
        }
    }
    return false;
}

/* Narrows [*earliest, *latest] to the positions that keep a member in order with the other nodes.
 * No node has moved by more than MAX_GROUP_SPAN, which bounds the search. */
static void constrain_position(const struct group *group, uint32_t node, uint32_t remaining,
                               uint32_t *earliest, uint32_t *latest) {
    const struct graph_node *nodes = group->graph->nodes;
    const uint32_t start = (uint32_t)max_u64(*earliest, MAX_GROUP_SPAN) - MAX_GROUP_SPAN;
    const uint32_t end = (uint32_t)min_u64(*latest + MAX_GROUP_SPAN + 1, group->graph->count);
    for (uint32_t other = start; other < end; other++) {
        if (find_member(group, other) || !accesses_conflict(&nodes[node].accesses, remaining,
                                                            &nodes[other].accesses, UINT32_MAX)) {
            continue;
        }
        if (other < node) {
            *earliest = (uint32_t)max_u64(*earliest, nodes[other].position + 1);
        } else {
            *latest = (uint32_t)min_u64(*latest, nodes[other].position);
        }
    }
}

bool anymul_check_group(const struct group *group, uint32_t *position) {
    uint32_t earliest = group->members[0].node;
    uint32_t latest = group->members[group->count - 1].node;
    uint32_t remaining[MAX_MEMBERS];
    if (group->has_overflowed || latest - earliest > MAX_GROUP_SPAN) {
        return false;
    }
    for (uint32_t i = 0; i < group->count; i++) {
        const struct member *member = &group->members[i];
        if (group->graph->nodes[member->node].is_fused ||
            !find_remaining_accesses(group, member, &remaining[i])) {
            return false;
        }
        constrain_position(group, member->node, remaining[i], &earliest, &latest);
    }
    /* The last feasible index of a member, which no other group can have as its position. */
    for (uint32_t i = group->count; i-- > 0;) {
        *position = group->members[i].node;
        if (earliest <= *position && *position <= latest) {
            return !has_hazard(group, remaining);
        }
    }
    return false;
}

void anymul_commit_group(const struct group *group, uint32_t position, struct node_list *graph) {
    /* In ascending order, since a member's uses depend on the accesses of the later ones. */
    for (uint32_t i = 0; i < group->count; i++) {
        struct graph_node *node = &graph->nodes[group->members[i].node];
        uint32_t remaining = 0;
        find_remaining_accesses(group, &group->members[i], &remaining);
        const uint32_t access_count = node->accesses.count;
        node->accesses.count = 0;
        for (uint32_t j = 0; j < access_count; j++) {
            if (remaining >> j & 1) {
                node->accesses.entries[node->accesses.count++] = node->accesses.entries[j];
            }
        }
        node->position = position;
        node->is_fused = true;
    }
}
