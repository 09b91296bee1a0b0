#include "ops/matmul/fused_bindings.h"

#include "core/arithmetic.h"
#include "ops/tensor_view.h"
#include "weights/shards.h"

enum { WORD_BYTES = 4, VEC4_BYTES = 16, ALIAS_BITS = 4, ALIASES_PER_WORD = 8 };

struct binder {
    const struct capabilities *capabilities;
    struct fused_dispatch *dispatch;
    uint64_t start_bytes[MAX_BINDINGS]; /* of each operand in its buffer */
    uint32_t aliases[MAX_BINDINGS];
    bool is_valid;
};

static bool is_weights_slot(uint32_t slot) {
    return slot >= SLOT_W && slot < SLOT_W + MAX_FUSED_PRODUCTS;
}

static void bind_range(struct binder *binder, uint32_t slot, anymul_buffer buffer,
                       struct byte_range range) {
    const uint64_t padding = range.offset_bytes % binder->capabilities->binding_alignment;
    binder->dispatch->bindings[slot] =
        (struct binding){buffer.handle, range.offset_bytes - padding, padding + range.size_bytes};
    binder->start_bytes[slot] = range.offset_bytes;
    binder->aliases[slot] = slot;
}

/* The shaders take contiguous rows that start and end at multiples of a word or of a vec4. */
static void bind_view(struct binder *binder, uint32_t slot, const anymul_tensor_view *view,
                      uint64_t types) {
    if (!buffer_is_given(view->buffer)) {
        return;
    }
    const uint64_t element_bytes = anymul_type_describe(view->type).block_bytes;
    const uint64_t address_bits = view->offset_bytes | view->sizes[0] * element_bytes |
                                  (view->sizes[1] > 1 ? view->stride_bytes[1] : 0);
    binder->is_valid &= (types & TYPE_BIT(view->type)) != 0 &&
                        (view->sizes[0] == 1 || view->stride_bytes[0] == element_bytes) &&
                        address_bits % (slot >= SLOT_X ? VEC4_BYTES : WORD_BYTES) == 0 &&
                        view->sizes[2] == 1 && view->sizes[3] == 1;
    bind_range(binder, slot, view->buffer, anymul_get_view_range(view));
}

static void bind_views(struct binder *binder, const struct fused_desc *fused) {
    const uint64_t f32 = TYPE_BIT(ANYMUL_F32);
    for (uint32_t i = 0; i < fused->product_count; i++) {
        const struct fused_product *product = &fused->products[i];
        const anymul_memory *memory = product->weights->shards;
        bind_range(binder, SLOT_W + i, memory->buffer,
                   (struct byte_range){memory->offset_bytes,
                                       anymul_get_shard(product->weights, 0).size_bytes});
        bind_view(binder, SLOT_Y + i, &product->y, product->weights->gated ? f32 : FLOAT_TYPES);
        bind_view(binder, SLOT_BIAS + i, &product->bias, f32);
        bind_view(binder, SLOT_ROW_INDEX + i, &product->row_index, INDEX_TYPES);
    }
    bind_view(binder, SLOT_RESIDUAL, &fused->residual, f32);
    bind_view(binder, SLOT_POSITIONS, &fused->rope.positions, TYPE_BIT(ANYMUL_I32));
    bind_view(binder, SLOT_FACTORS, &fused->rope.frequency_factors, f32);
    bind_view(binder, SLOT_IDS, &fused->ids, TYPE_BIT(ANYMUL_I32));
    bind_view(binder, SLOT_EXPERT_WEIGHTS, &fused->expert_weights, f32);
    bind_view(binder, SLOT_X, &fused->x, f32);
    bind_view(binder, SLOT_NORM_WEIGHT, &fused->norm_weight, f32);
}

/* ---- Shared bindings ------------------------------------------------------------------------ */

static uint32_t count_bindings(const struct binding *bindings) {
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < MAX_BINDINGS; slot++) {
        count += bindings[slot].size_bytes > 0;
    }
    return count;
}

/* WebGPU does not let a dispatch bind one buffer as both read-only and writable. */
static bool is_writable(const struct binding *bindings, uint32_t slot) {
    bool shares_buffer = false;
    for (uint32_t output = SLOT_Y; output < SLOT_Y + MAX_FUSED_PRODUCTS; output++) {
        shares_buffer |= bindings[output].handle == bindings[slot].handle;
    }
    return shares_buffer;
}

static struct binding unite_bindings(const struct binding *a, const struct binding *b) {
    const uint64_t start = min_u64(a->offset_bytes, b->offset_bytes);
    const uint64_t end = max_u64(a->offset_bytes + a->size_bytes, b->offset_bytes + b->size_bytes);
    return (struct binding){a->handle, start, end - start};
}

/* Merges one pair of bindings of a buffer: writable ones that overlap, which WebGPU forbids, or any
 * while there are too many. False if there is no such pair. */
static bool merge_bindings(struct binder *binder) {
    struct binding *bindings = binder->dispatch->bindings;
    const bool has_excess = count_bindings(bindings) > binder->capabilities->max_bindings;
    for (uint32_t pair = 0; pair < MAX_BINDINGS * MAX_BINDINGS; pair++) {
        const uint32_t low = pair / MAX_BINDINGS;
        const uint32_t high = pair % MAX_BINDINGS;
        if (low >= high || is_weights_slot(low) || is_weights_slot(high) ||
            !bindings[low].size_bytes || bindings[low].handle != bindings[high].handle) {
            continue;
        }
        const struct binding united = unite_bindings(&bindings[low], &bindings[high]);
        if ((has_excess && united.size_bytes <= binder->capabilities->max_binding_bytes) ||
            (is_writable(bindings, low) && bindings_overlap(&bindings[low], &bindings[high]))) {
            bindings[low] = united;
            bindings[high] = (struct binding){0};
            for (uint32_t slot = 0; slot < MAX_BINDINGS; slot++) {
                binder->aliases[slot] = binder->aliases[slot] == high ? low : binder->aliases[slot];
            }
            return true;
        }
    }
    return false;
}

static void share_bindings(struct binder *binder) {
    const struct binding *bindings = binder->dispatch->bindings;
    struct fused_constants *constants = &binder->dispatch->constants;
    while (merge_bindings(binder)) {
    }
    for (uint32_t slot = 0; slot < MAX_BINDINGS; slot++) {
        uint32_t *aliases =
            slot < ALIASES_PER_WORD ? &constants->low_aliases : &constants->high_aliases;
        *aliases |= binder->aliases[slot] << ALIAS_BITS * (slot % ALIASES_PER_WORD);
        if (bindings[slot].size_bytes) {
            const bool is_in_output_buffer = is_writable(bindings, slot);
            constants->binding_masks |= (1U | (uint32_t)is_in_output_buffer << MAX_BINDINGS)
                                        << slot;
            binder->is_valid &= !(is_in_output_buffer && is_weights_slot(slot));
        }
    }
    binder->is_valid &= count_bindings(bindings) <= binder->capabilities->max_bindings;
}

bool anymul_bind_fused_operands(const struct capabilities *capabilities,
                                const struct fused_desc *fused, struct fused_dispatch *dispatch) {
    const struct binding *bindings = dispatch->bindings;
    struct binder binder = {capabilities, dispatch, .is_valid = true};
    bind_views(&binder, fused);
    uint32_t bound_slots = 0;
    for (uint32_t slot = 0; slot < MAX_BINDINGS; slot++) {
        bound_slots |= (uint32_t)(bindings[slot].size_bytes > 0) << slot;
    }
    dispatch->constants.operand_slots = bound_slots;
    if (capabilities->exclusive_buffers) {
        share_bindings(&binder);
    } else {
        /* The SPIR-V declares every slot, whichever a variant uses. */
        binder.is_valid &= capabilities->max_bindings == MAX_BINDINGS;
    }
    for (uint32_t slot = 0; slot < MAX_BINDINGS; slot++) {
        const struct binding *binding = &bindings[binder.aliases[slot]];
        if (bound_slots >> slot & 1) {
            dispatch->parameters.offsets[slot] =
                (uint32_t)((binder.start_bytes[slot] - binding->offset_bytes) / WORD_BYTES);
            binder.is_valid &= binding->size_bytes <= capabilities->max_binding_bytes;
        }
    }
    return binder.is_valid;
}
