#include "ops/matmul/producer.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/half.h"
#include "ops/matmul/operands.h"
#include "ops/tensor_view.h"

enum { VEC4_BYTES = 16 };

static uint32_t get_shader(const struct plan *plan, uint32_t dispatch) {
    return anymul_decode_matmul_dispatch(&plan->dispatches[dispatch]).variant.shader;
}

/* A conversion, a product of one matrix, and perhaps a reduction of its splits. */
static bool has_one_conversion(const struct plan *plan) {
    return (plan->count == 2 ||
            (plan->count == 3 && get_shader(plan, 2) == SHADER_SPLIT_K_REDUCE)) &&
           get_shader(plan, 0) == SHADER_CONVERT_ACTIVATIONS &&
           anymul_decode_matmul_dispatch(&plan->dispatches[1]).variant.routing == ROUTING_NONE;
}

/* Sets where the view starts and its row stride, in elements. False unless its rows are aligned
 * vec4s of F32. */
static bool bind_rows(const struct capabilities *capabilities, const anymul_tensor_view *view,
                      struct binding *binding, uint32_t *start, uint32_t *stride) {
    const uint64_t stride_bytes = view->sizes[1] > 1 ? view->stride_bytes[1] : 0;
    const uint64_t padding = view->offset_bytes % capabilities->binding_alignment;
    *binding = (struct binding){view->buffer.handle, view->offset_bytes - padding,
                                padding + anymul_get_view_range(view).size_bytes};
    *start = (uint32_t)(padding / sizeof(float));
    *stride = (uint32_t)(stride_bytes / sizeof(float));
    return view->type == ANYMUL_F32 && view->stride_bytes[0] == sizeof(float) &&
           (view->offset_bytes | stride_bytes | view->sizes[0] * sizeof(float)) % VEC4_BYTES == 0 &&
           binding->size_bytes <= capabilities->max_binding_bytes;
}

/* Turns a conversion into the producer's dispatch, which has the same grid and outputs. */
static bool bind_producer(const struct capabilities *capabilities, const struct producer *producer,
                          struct matmul_dispatch *dispatch) {
    struct matmul_parameters *p = &dispatch->parameters;
    const bool has_multiplier = buffer_is_given(producer->multiplier.buffer);
    dispatch->variant.shader = SHADER_PRODUCE_ACTIVATIONS;
    dispatch->variant.x_access = ACCESS_ALIGNED;
    p->scale_bits = float_to_bits(producer->epsilon);
    p->flags = producer->activation ? FLAG_GATED | get_activation_flag(producer->activation)
               : has_multiplier     ? FLAG_SCALES
                                    : 0;
    return bind_rows(capabilities, &producer->x, &dispatch->bindings[BINDING_X], &p->starts,
                     &p->x_stride) &&
           (!has_multiplier ||
            bind_rows(capabilities, &producer->multiplier, &dispatch->bindings[BINDING_W],
                      &p->w_offset, &p->w_stride));
}

anymul_status anymul_append_consumer(const struct capabilities *capabilities,
                                     const struct producer *producer, const struct plan *consumer,
                                     struct plan *plan, anymul_error *error) {
    if (!has_one_conversion(consumer)) {
        return ANYMUL_ERROR_UNSUPPORTED;
    }
    TRY(anymul_reserve_dispatches(plan, consumer->count, error));

    /* Every consumer's scratch starts with the same exponents and converted X. */
    struct matmul_dispatch conversion = anymul_decode_matmul_dispatch(consumer->dispatches);
    const struct binding *converted = &conversion.bindings[BINDING_WORKSPACE];
    const uint64_t shared_bytes =
        round_up(converted->offset_bytes + converted->size_bytes, ANYMUL_ALIGNMENT_BYTES);
    if (plan->count == 0) {
        if (!bind_producer(capabilities, producer, &conversion)) {
            return ANYMUL_ERROR_UNSUPPORTED;
        }
        anymul_encode_matmul_dispatch(&conversion, &plan->dispatches[plan->count++]);
        plan->scratch_bytes = shared_bytes;
    }
    const uint64_t shift_bytes = plan->scratch_bytes - shared_bytes;
    for (uint32_t i = 1; i < consumer->count; i++) {
        struct dispatch *dispatch = &plan->dispatches[plan->count++];
        *dispatch = consumer->dispatches[i];
        for (int slot = 0; slot < BINDING_COUNT; slot++) {
            struct binding *binding = &dispatch->bindings[slot];
            binding->offset_bytes +=
                !binding->handle && binding->offset_bytes >= shared_bytes ? shift_bytes : 0;
        }
    }
    plan->scratch_bytes = shift_bytes + consumer->scratch_bytes;
    return plan->scratch_bytes <= capabilities->max_binding_bytes ? ANYMUL_OK
                                                                  : ANYMUL_ERROR_UNSUPPORTED;
}

uint32_t anymul_find_consumer_index(const struct plan *plan, uint32_t dispatch) {
    uint32_t index = 0;
    for (uint32_t i = 2; i <= dispatch; i++) {
        index += get_shader(plan, i) != SHADER_SPLIT_K_REDUCE;
    }
    return index;
}
