/* Binds the operands of portable shaders, and completes their dispatches. */
#include "ops/portable.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <inttypes.h>

enum { SLOT_BITS = 4 };

const char anymul_portable_wgsl_definitions[] = PORTABLE_CONSTANTS(DEFINE_WGSL_CONSTANT)
    ELEMENT_KIND_NAMES(DEFINE_WGSL_NAME) BINDING_MODE_FLAGS(DEFINE_WGSL_NAME);

static uint32_t get_slot_field(uint32_t fields, uint32_t slot) {
    return fields >> SLOT_BITS * slot & ((1U << SLOT_BITS) - 1);
}

/* Every binding is writable: WebGPU forbids binding one buffer both ways in a dispatch, and an
 * engine keeps inputs and outputs in one buffer. */
uint32_t anymul_list_portable_bindings(const struct variant *variant,
                                       struct wgsl_binding bindings[MAX_BINDINGS]) {
    struct portable_constants constants;
    memcpy(&constants, variant->constants, sizeof constants);
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < MAX_NODE_OPERANDS; slot++) {
        if (get_slot_field(constants.element_kinds, slot) != ELEMENT_NONE &&
            get_slot_field(constants.binding_aliases, slot) == slot) {
            bindings[count++] = (struct wgsl_binding){slot, slot, true};
        }
    }
    return count;
}

/* ---- Bindings ------------------------------------------------------------------------------- */

static enum element_kind get_element_kind(anymul_type type) {
    switch (type) {
    case ANYMUL_F16: return ELEMENT_F16;
    case ANYMUL_BF16: return ELEMENT_BF16;
    case ANYMUL_I32: return ELEMENT_I32;
    case ANYMUL_I64: return ELEMENT_I64;
    case ANYMUL_Q4_0: return ELEMENT_BLOCK4;
    case ANYMUL_Q8_0: return ELEMENT_BLOCK8;
    default: return ELEMENT_F32;
    }
}

static uint32_t get_element_bytes(anymul_type type) {
    const anymul_type_info info = anymul_type_describe(type);
    return info.block_values > 1 ? sizeof(uint16_t) : info.block_bytes;
}

static bool is_aligned(const anymul_tensor_view *view) {
    const uint32_t element_bytes = get_element_bytes(view->type);
    uint64_t address_bits = view->offset_bytes | (uint64_t)view->sizes[0] * element_bytes;
    for (int i = 1; i < MAX_DIMENSIONS; i++) {
        address_bits |= view->sizes[i] > 1 ? view->stride_bytes[i] : 0;
    }
    return view->stride_bytes[0] == element_bytes &&
           address_bits % (UINT64_C(4) * element_bytes) == 0;
}

static uint32_t get_binding_mode(const anymul_tensor_view *view, bool is_written, bool is_scalar) {
    const bool has_whole_words = get_element_bytes(view->type) == sizeof(uint32_t);
    if (!is_scalar && get_element_kind(view->type) <= ELEMENT_BF16 && is_aligned(view)) {
        return MODE_ALIGNED | (has_whole_words ? MODE_VEC4 : 0);
    }
    return is_written && !has_whole_words ? MODE_ATOMIC : 0;
}

static struct binding get_binding(const struct capabilities *capabilities,
                                  const anymul_tensor_view *view) {
    const struct byte_range range = anymul_get_view_range(view);
    const uint64_t padding = range.offset_bytes % capabilities->binding_alignment;
    return (struct binding){view->buffer.handle, range.offset_bytes - padding,
                            round_up(padding + range.size_bytes, sizeof(uint32_t))};
}

/* WebGPU forbids writable bindings that overlap, so overlapping operands share the binding of the
 * lowest slot. Each of them takes the union of their ranges and an element type that suits all. */
static void merge_overlapping_bindings(struct binding *bindings, uint32_t *aliases,
                                       uint32_t *modes) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int pair = 0; pair < MAX_NODE_OPERANDS * MAX_NODE_OPERANDS; pair++) {
            const int i = pair / MAX_NODE_OPERANDS;
            const int j = pair % MAX_NODE_OPERANDS;
            if (!bindings_overlap(&bindings[i], &bindings[j])) {
                continue;
            }
            const uint64_t start = min_u64(bindings[i].offset_bytes, bindings[j].offset_bytes);
            const uint64_t end = max_u64(bindings[i].offset_bytes + bindings[i].size_bytes,
                                         bindings[j].offset_bytes + bindings[j].size_bytes);
            const uint32_t mode =
                (modes[i] & (modes[j] | ~(uint32_t)MODE_VEC4)) | (modes[j] & MODE_ATOMIC);
            has_changed |= end - start != bindings[i].size_bytes || aliases[j] < aliases[i] ||
                           mode != modes[i];
            bindings[i] = (struct binding){bindings[i].handle, start, end - start};
            aliases[i] = (uint32_t)min_u64(aliases[i], aliases[j]);
            modes[i] = mode;
        }
    }
}

static struct shader_view get_shader_view(const anymul_tensor_view *view,
                                          const struct binding *binding) {
    const uint32_t element_bytes = get_element_bytes(view->type);
    struct shader_view result = {
        .offset = (uint32_t)((view->offset_bytes - binding->offset_bytes) / element_bytes)};
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        result.sizes.at[i] = view->sizes[i];
        result.strides.at[i] =
            view->sizes[i] > 1 ? (uint32_t)(view->stride_bytes[i] / element_bytes) : 0;
    }
    return result;
}

uint32_t anymul_get_portable_threads(const struct capabilities *capabilities) {
    return MAX_PORTABLE_THREADS / (capabilities->max_threads < MAX_PORTABLE_THREADS ? 2 : 1);
}

struct portable_dispatch
anymul_bind_views(const struct capabilities *capabilities, const struct shader *shader,
                  const anymul_tensor_view *const views[MAX_NODE_OPERANDS]) {
    struct portable_dispatch dispatch = {
        .capabilities = capabilities,
        .constants.may_flush_f16 = !capabilities->preserves_f16_subnormals,
        .constants.threads = anymul_get_portable_threads(capabilities)};
    uint32_t aliases[MAX_NODE_OPERANDS];
    uint32_t modes[MAX_NODE_OPERANDS] = {0};
    for (uint32_t slot = 0; slot < MAX_NODE_OPERANDS; slot++) {
        aliases[slot] = slot;
        if (views[slot]) {
            dispatch.bindings[slot] = get_binding(capabilities, views[slot]);
            modes[slot] = get_binding_mode(views[slot], shader->written_slots >> slot & 1,
                                           shader->scalar_slots >> slot & 1);
        }
    }
    if (capabilities->exclusive_buffers) {
        merge_overlapping_bindings(dispatch.bindings, aliases, modes);
    }
    for (uint32_t slot = 0; slot < MAX_NODE_OPERANDS; slot++) {
        if (views[slot]) {
            dispatch.views[slot] = get_shader_view(views[slot], &dispatch.bindings[slot]);
            dispatch.constants.element_kinds |= (uint32_t)get_element_kind(views[slot]->type)
                                                << SLOT_BITS * slot;
            dispatch.constants.binding_aliases |= aliases[slot] << SLOT_BITS * slot;
            dispatch.constants.binding_modes |= modes[slot] << SLOT_BITS * slot;
        }
    }
    return dispatch;
}

struct portable_dispatch anymul_bind_node(const struct capabilities *capabilities,
                                          const struct shader *shader, const anymul_node *node) {
    const struct operand_info *operands = anymul_get_operation(node->op)->operands;
    const anymul_tensor_view *views[MAX_NODE_OPERANDS] = {0};
    for (int slot = 0; operands[slot].name; slot++) {
        const anymul_tensor_view *view = get_const_operand(node, &operands[slot]);
        views[slot] = buffer_is_given(view->buffer) ? view : NULL;
    }
    return anymul_bind_views(capabilities, shader, views);
}

/* ---- Dispatches ----------------------------------------------------------------------------- */

anymul_status anymul_check_limit(const char *name, uint64_t value, uint64_t limit,
                                 anymul_error *error) {
    if (value > limit) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "the %s of an indivisible dispatch (%" PRIu64
                    ") exceeds the device's limit of %" PRIu64,
                    name, value, limit);
    }
    return ANYMUL_OK;
}

static anymul_status check_limits(const struct portable_dispatch *dispatch,
                                  const struct portable_launch *launch, anymul_error *error) {
    const struct capabilities *capabilities = dispatch->capabilities;
    for (int slot = 0; slot < MAX_NODE_OPERANDS; slot++) {
        TRY(anymul_check_limit("binding size in bytes", dispatch->bindings[slot].size_bytes,
                               capabilities->max_binding_bytes, error));
    }
    /* Shaders number invocations in 31 bits. */
    const uint64_t max_workgroups =
        min_u64((uint64_t)capabilities->max_workgroups * capabilities->max_workgroups,
                INT32_MAX / MAX_PORTABLE_THREADS);
    TRY(anymul_check_limit("workgroup count", launch->workgroup_count, max_workgroups, error));
    return anymul_check_limit("operation count", launch->products, capabilities->max_products,
                              error);
}

anymul_status anymul_append_portable_dispatch(const struct portable_dispatch *dispatch,
                                              const struct portable_launch *launch,
                                              struct plan *plan, anymul_error *error) {
    TRY(check_limits(dispatch, launch, error));
    TRY(anymul_reserve_dispatches(plan, 1, error));
    const uint32_t grid_height =
        (uint32_t)divide_up(launch->workgroup_count, dispatch->capabilities->max_workgroups);
    const struct portable_parameters grid = {
        (uint32_t)divide_up(launch->workgroup_count, grid_height),
        (uint32_t)launch->workgroup_count};

    struct dispatch *appended = &plan->dispatches[plan->count++];
    *appended = (struct dispatch){.variant.shader = launch->shader,
                                  .grid = {grid.grid_width, grid_height, 1},
                                  .needs_barrier = plan->count > 1,
                                  .products = launch->products};
    memcpy(appended->bindings, dispatch->bindings, sizeof dispatch->bindings);

    char *constants =
        memcpy(appended->variant.constants, &dispatch->constants, sizeof dispatch->constants);
    if (launch->constants) {
        memcpy(constants + sizeof dispatch->constants, launch->constants,
               launch->shader->constant_count * sizeof(uint32_t) - sizeof dispatch->constants);
    }
    const size_t own_bytes = launch->shader->parameter_bytes - sizeof grid;
    char *parameters = memcpy(appended->parameters, launch->parameters, own_bytes);
    memcpy(parameters + own_bytes, &grid, sizeof grid);
    return ANYMUL_OK;
}
