/* Planning for portable shaders, whose binding slot i is operand i of their operation. */
#ifndef ANYMUL_OPS_PORTABLE_H
#define ANYMUL_OPS_PORTABLE_H

#include "core/name_lists.h"
#include "ops/operation.h"
#include "ops/portable_interface.h"

enum element_kind { ELEMENT_KIND_NAMES(DECLARE_NAME) };
enum { BINDING_MODE_FLAGS(DECLARE_NAME) PORTABLE_LIMITS(DECLARE_NAME) };

struct portable_constants {
    PORTABLE_CONSTANTS(DECLARE_CONSTANT)
};

/* A shader's parameter list in C: struct { LIST(DECLARE_PARAMETER) }. */
#define DECLARE_PARAMETER(type, name) parameter_##type name;
typedef uint32_t parameter_uint;
typedef float parameter_float;
typedef struct {
    uint32_t at[MAX_DIMENSIONS];
} parameter_uvec4;

struct portable_parameters {
    PORTABLE_PARAMETERS(DECLARE_PARAMETER)
};

extern const char anymul_portable_wgsl_definitions[];
uint32_t anymul_list_portable_bindings(const struct variant *variant,
                                       struct wgsl_binding bindings[MAX_BINDINGS]);

/* Starts the struct shader of `file`.comp, given the count and the struct that are its own. */
#define PORTABLE_SHADER(file, own_constant_count, parameters_type)                                 \
    .name = #file,                                                                                 \
    .constant_count = sizeof(struct portable_constants) / sizeof(uint32_t) + (own_constant_count), \
    .parameter_bytes = sizeof(parameters_type) + sizeof(struct portable_parameters),               \
    .wgsl_definitions = anymul_portable_wgsl_definitions,                                          \
    .list_wgsl_bindings = anymul_list_portable_bindings

/* A view as a shader addresses it: in elements, from the start of its binding. */
struct shader_view {
    parameter_uvec4 sizes, strides;
    uint32_t offset;
};

/* A dispatch while it is built. */
struct portable_dispatch {
    const struct capabilities *capabilities;
    struct portable_constants constants;
    struct shader_view views[MAX_NODE_OPERANDS];
    struct binding bindings[MAX_NODE_OPERANDS];
};

/* THREADS on this device. */
uint32_t anymul_get_portable_threads(const struct capabilities *capabilities);

/* Binds views[i], unless it is NULL, to slot i. A view whose buffer has only a size is scratch. */
struct portable_dispatch
anymul_bind_views(const struct capabilities *capabilities, const struct shader *shader,
                  const anymul_tensor_view *const views[MAX_NODE_OPERANDS]);

/* The same for all of a node's operands. */
struct portable_dispatch anymul_bind_node(const struct capabilities *capabilities,
                                          const struct shader *shader, const anymul_node *node);

struct portable_launch {
    const struct shader *shader;
    const void *constants, *parameters; /* the shader's own */
    uint64_t workgroup_count;
    uint64_t products;
};

/* Fails with ANYMUL_ERROR_UNSUPPORTED if a dispatch's quantity `name` exceeds `limit`. */
anymul_status anymul_check_limit(const char *name, uint64_t value, uint64_t limit,
                                 anymul_error *error);

/* Fails with ANYMUL_ERROR_UNSUPPORTED if the dispatch exceeds a limit of the device. */
anymul_status anymul_append_portable_dispatch(const struct portable_dispatch *dispatch,
                                              const struct portable_launch *launch,
                                              struct plan *plan, anymul_error *error);

/* Calls `plan_slice` on the node, or, where that fails with ANYMUL_ERROR_UNSUPPORTED, on halves of
 * it along the dimensions from `first_dimension` up. Operands that follows_output()
 * are sliced with operand 0, and the others are passed whole. `origin` is the
 * index of the slice's first element in the node's operand 0. */
typedef anymul_status slice_planner(const struct capabilities *capabilities,
                                    const anymul_node *slice, const uint32_t origin[MAX_DIMENSIONS],
                                    struct plan *plan, anymul_error *error);
anymul_status anymul_plan_in_slices(const struct capabilities *capabilities,
                                    const anymul_node *node, uint32_t first_dimension,
                                    slice_planner *plan_slice, struct plan *plan,
                                    anymul_error *error);

/* For operation.get_warming_node: each combination of a few sizes along a range of dimensions. */
bool anymul_get_warming_slice(const anymul_node *node, int first_dimension, int last_dimension,
                              uint32_t index, anymul_node *smaller);
bool anymul_get_node_with_fewer_rows(const anymul_node *node, uint32_t index, anymul_node *smaller);

#endif
