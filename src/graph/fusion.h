/* Fusion. A rule's pattern finds a group of nodes, the *members*, by following the uses of their
 * outputs. The shared legality check then accepts the group or not, and the rule's planner writes
 * its dispatches. If any of the three fails, the next rule of rules/table.c is tried.
 *
 * A member's output is *elided*, so never written, if another member consumes it and the pattern
 * does not keep it. A group is legal if:
 *
 * - nothing but the uses that the pattern added needs an elided output;
 * - no written output overlaps another, or an input that the pattern has not allowed it to;
 * - all members can move to the index of one of them without crossing a dependency. */
#ifndef ANYMUL_GRAPH_FUSION_H
#define ANYMUL_GRAPH_FUSION_H

#include "ops/operation.h"

enum {
    MAX_MEMBERS = 32,
    MAX_USES = 16,
    MAX_GROUP_SPAN = 64, /* from the index of a group's first member to that of its last */
};

/* A validated node: the default sizes and strides of its views are filled in. */
struct graph_node {
    anymul_node desc;
    anymul_tensor_view output;   /* also of a multiplication; no buffer if it has no elements */
    struct access_list accesses; /* once it is fused, without those that fusion removed */
    uint32_t position;           /* the index at which it takes effect */
    uint32_t uses_end;           /* no node from this index on accesses the output's buffer */
    bool is_fused;
};

struct node_list {
    struct graph_node *nodes;
    uint32_t count;
};

/* ---- Uses ----------------------------------------------------------------------------------- */

/* An input of a node, by its name in the operation's list: "a", "x", or "X" in a multiplication. */
struct use {
    uint32_t node;
    const char *operand;
};

struct use_list {
    struct use entries[MAX_USES];
    uint32_t count;
};

/* Lists, in order, the later inputs that lie wholly in a node's output while they hold its result.
 * They may be parts or other shapes of it, so a pattern compares the views. Returns whether
 * nothing else needs that result, neither a node nor the caller. */
bool anymul_find_uses(const struct node_list *graph, uint32_t node, struct use_list *uses);

/* The node of the only use that needs a node's output, or NULL. */
const anymul_node *anymul_find_sole_use(const struct node_list *graph, uint32_t node,
                                        struct use *use);

bool anymul_use_is_operand(struct use use, const char *operand);

/* If the only use of a node's output reads that very view in a binary node of this kind, whose
 * output has the same sizes, returns that node's other input. Otherwise NULL. */
const anymul_tensor_view *anymul_find_binary_use(const struct node_list *graph, uint32_t node,
                                                 anymul_binary_kind kind, struct use *use);

/* ---- Groups --------------------------------------------------------------------------------- */

struct member {
    uint32_t node;
    uint32_t fused_inputs;       /* a bit for each access that reads a member's output */
    uint32_t overlapping_inputs; /* and for each that anymul_allow_overlap() names */
    bool keeps_output;
};

struct group {
    const struct node_list *graph;
    struct member members[MAX_MEMBERS]; /* by ascending index */
    uint32_t count;
    bool has_overflowed;
};

bool anymul_is_member(const struct group *group, uint32_t node);

/* Adding a member twice has no effect. */
void anymul_add_member(struct group *group, uint32_t node);

/* Adds a use of a member's output, and its node as a member. */
void anymul_add_use(struct group *group, struct use use);

/* The dispatches write this member's output although other members consume it. */
void anymul_keep_output(struct group *group, uint32_t node);

/* The planner handles, or rejects, written outputs that overlap this input of a member. A NULL
 * operand stands for all its inputs. */
void anymul_allow_overlap(struct group *group, struct use input);

/* Whether the group is legal, and if so the index at which it takes effect. */
bool anymul_check_group(const struct group *group, uint32_t *position);

/* Marks the members of a legal group as fused. */
void anymul_commit_group(const struct group *group, uint32_t position, struct node_list *graph);

/* ---- Rules ---------------------------------------------------------------------------------- */

struct fusion_rule {
    size_t capture_bytes; /* of what `match` passes to `plan`; starts as zeros */

    /* The group starts with the member `first`, and this adds later ones. */
    bool (*match)(struct group *group, uint32_t first, void *captures);

    /* Writes into a plan that was reset. ANYMUL_ERROR_UNSUPPORTED rejects the group. */
    anymul_status (*plan)(const struct planner *planner, const void *captures, struct plan *plan,
                          anymul_error *error);

    /* Optional: whether a dispatch of that plan computes a member. By default all do. */
    bool (*computes_node)(const void *captures, const struct plan *plan, uint32_t dispatch,
                          uint32_t node);
};

/* In the order in which they are tried, and then NULL. */
extern const struct fusion_rule *const anymul_fusion_rules[];

#endif
