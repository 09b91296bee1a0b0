/* Attention is one dispatch, or with splits of the keys, two. Where that exceeds a limit of the
 * device, chunks of the keys become dispatches of their own, and then slices of the rows do. */
#include "ops/attention/plan.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/alibi.h"
#include "ops/attention/kernels.h"
#include "ops/attention/reference.h"

#include <inttypes.h>

/* Beyond this, slicing the rows takes fewer dispatches than more chunks would. */
enum { MAX_PREFERRED_CHUNKS = 32 };

struct reduce_parameters {
    ATTENTION_REDUCE_PARAMETERS(DECLARE_PARAMETER)
};

static const struct shader reduce_shader = {
    PORTABLE_SHADER(attention_reduce, 0, struct reduce_parameters),
    .written_slots = 1 << ATTENTION_Y,
    .scalar_slots = 1 << ATTENTION_SINKS | 1 << ATTENTION_LOG_SUMS};

/* Some of a node's rows, with the views narrowed to them. */
struct slice {
    anymul_attention_desc desc;
    uint32_t first_head;
    struct alibi alibi; /* of the whole node */
};

/* How the keys of a slice divide. A chunk is the keys of one dispatch, in one split or more. */
struct schedule {
    struct attention_kernel kernel;
    uint64_t tile_count; /* of rows */
    uint32_t chunk_keys, split_keys;
    uint32_t split_count;                  /* of all chunks */
    anymul_tensor_view partials, log_sums; /* in scratch */
};

static uint32_t get_group_size(const anymul_attention_desc *desc) {
    return desc->q.sizes[2] / desc->k.sizes[2];
}

static const anymul_tensor_view *get_optional_view(const anymul_tensor_view *view) {
    return buffer_is_given(view->buffer) ? view : NULL;
}

/* An absent view stays absent. */
static void narrow_view(anymul_tensor_view *view, int dimension, uint32_t first, uint32_t count) {
    view->offset_bytes += first * view->stride_bytes[dimension];
    view->sizes[dimension] = count;
}

/* ---- Dispatches ----------------------------------------------------------------------------- */

static anymul_tensor_view make_scratch_view(const anymul_tensor_view *y, uint32_t row_size,
                                            uint64_t offset_bytes) {
    anymul_tensor_view view = {.type = ANYMUL_F32,
                               .offset_bytes = offset_bytes,
                               .sizes = {row_size, y->sizes[1], y->sizes[2], y->sizes[3]}};
    uint64_t extent_bytes = sizeof(float);
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        view.stride_bytes[i] = extent_bytes;
        extent_bytes *= view.sizes[i];
    }
    view.buffer.size_bytes = offset_bytes + extent_bytes;
    return view;
}

static struct attention_parameters get_parameters(const struct slice *slice,
                                                  const struct shader_view *views) {
    const anymul_attention_desc *desc = &slice->desc;
    return (struct attention_parameters){
        .y_strides = views[ATTENTION_Y].strides,
        .q_strides = views[ATTENTION_Q].strides,
        .k_strides = views[ATTENTION_K].strides,
        .v_strides = views[ATTENTION_V].strides,
        .mask_strides = views[ATTENTION_MASK].strides,
        .mask_sizes = views[ATTENTION_MASK].sizes,
        .y_offset = views[ATTENTION_Y].offset,
        .q_offset = views[ATTENTION_Q].offset,
        .k_offset = views[ATTENTION_K].offset,
        .v_offset = views[ATTENTION_V].offset,
        .mask_offset = views[ATTENTION_MASK].offset,
        .sinks_offset = views[ATTENTION_SINKS].offset,
        .sinks_stride = views[ATTENTION_SINKS].strides.at[0],
        .log_sums_offset = views[ATTENTION_LOG_SUMS].offset,
        .key_count = views[ATTENTION_K].sizes.at[1],
        .row_count = desc->q.sizes[1] * get_group_size(desc),
        .group_size = get_group_size(desc),
        .kv_head_count = desc->k.sizes[2],
        .kv_sequence_repeats = desc->q.sizes[3] / desc->k.sizes[3],
        .first_head = slice->first_head,
        .alibi_heads = slice->alibi.power_of_two_heads,
        .scale = get_attention_scale(desc),
        .alibi_exponent_step = slice->alibi.exponent_step,
        .soft_cap = desc->soft_cap,
    };
}

static anymul_status append_chunk(const struct planner *planner, const struct slice *slice,
                                  const struct schedule *schedule, uint32_t chunk,
                                  struct plan *plan, anymul_error *error) {
    anymul_attention_desc desc = slice->desc;
    const uint32_t first_key = chunk * schedule->chunk_keys;
    const uint32_t key_count = (uint32_t)min_u64(schedule->chunk_keys, desc.k.sizes[1] - first_key);
    narrow_view(&desc.k, 1, first_key, key_count);
    narrow_view(&desc.v, 1, first_key, key_count);
    narrow_view(&desc.mask, 0, first_key, key_count);

    const bool has_splits = schedule->split_count > 1;
    const anymul_tensor_view *const views[MAX_NODE_OPERANDS] = {
        [ATTENTION_Y] = has_splits ? &schedule->partials : &desc.y,
        [ATTENTION_Q] = &desc.q,
        [ATTENTION_K] = &desc.k,
        [ATTENTION_V] = &desc.v,
        [ATTENTION_MASK] = get_optional_view(&desc.mask),
        [ATTENTION_SINKS] = has_splits ? NULL : get_optional_view(&desc.sinks),
        [ATTENTION_LOG_SUMS] = has_splits ? &schedule->log_sums : NULL};
    const struct attention_kernel *kernel = &schedule->kernel;
    struct portable_dispatch dispatch =
        anymul_bind_views(&planner->capabilities, kernel->shader, views);
    dispatch.constants.threads = kernel->threads;

    struct attention_parameters parameters = get_parameters(slice, dispatch.views);
    parameters.split_keys = schedule->split_keys;
    parameters.split_count = (uint32_t)divide_up(key_count, schedule->split_keys);
    parameters.first_split =
        chunk * (uint32_t)divide_up(schedule->chunk_keys, schedule->split_keys);
    const struct portable_launch launch = {
        .shader = kernel->shader,
        .constants = &kernel->constants,
        .parameters = &parameters,
        .workgroup_count = multiply_sizes(schedule->tile_count, parameters.split_count),
        .products = multiply_sizes(anymul_count_rows(&desc.y),
                                   (uint64_t)key_count * (desc.k.sizes[0] + desc.v.sizes[0])),
    };
    TRY(anymul_append_portable_dispatch(&dispatch, &launch, plan, error));
    plan->dispatches[plan->count - 1].needs_barrier &= chunk == 0;
    return ANYMUL_OK;
}

static anymul_status append_reduction(const struct planner *planner,
                                      const anymul_attention_desc *desc,
                                      const struct schedule *schedule, struct plan *plan,
                                      anymul_error *error) {
    const anymul_tensor_view *const views[MAX_NODE_OPERANDS] = {
        [ATTENTION_Y] = &desc->y,
        [ATTENTION_SINKS] = get_optional_view(&desc->sinks),
        [ATTENTION_LOG_SUMS] = &schedule->log_sums,
        [ATTENTION_PARTIALS] = &schedule->partials};
    const struct portable_dispatch dispatch =
        anymul_bind_views(&planner->capabilities, &reduce_shader, views);
    const uint32_t max_split_threads = dispatch.constants.threads / (REDUCE_COLUMNS / 4);
    uint32_t split_threads = 1;
    while (split_threads < max_split_threads &&
           split_threads * REDUCE_BATCH < schedule->split_count) {
        split_threads *= 2;
    }
    const struct reduce_parameters parameters = {
        .sizes = dispatch.views[ATTENTION_Y].sizes,
        .y_strides = dispatch.views[ATTENTION_Y].strides,
        .y_offset = dispatch.views[ATTENTION_Y].offset,
        .sinks_offset = dispatch.views[ATTENTION_SINKS].offset,
        .sinks_stride = dispatch.views[ATTENTION_SINKS].strides.at[0],
        .log_sums_offset = dispatch.views[ATTENTION_LOG_SUMS].offset,
        .row_count = (uint32_t)anymul_count_rows(&desc->y),
        .split_count = schedule->split_count,
        .split_threads = split_threads,
    };
    const struct portable_launch launch = {
        .shader = &reduce_shader,
        .parameters = &parameters,
        .workgroup_count =
            divide_up(parameters.row_count * divide_up(desc->y.sizes[0], REDUCE_COLUMNS),
                      max_split_threads / split_threads),
        .products = anymul_count_elements(&schedule->partials),
    };
    return anymul_append_portable_dispatch(&dispatch, &launch, plan, error);
}

/* ---- Chunks of keys ------------------------------------------------------------------------- */

static anymul_status plan_chunks(const struct planner *planner, const struct slice *slice,
                                 struct schedule schedule, struct plan *plan, anymul_error *error) {
    const anymul_tensor_view *y = &slice->desc.y;
    const uint32_t key_count = slice->desc.k.sizes[1];
    schedule.split_keys = anymul_select_split_keys(planner, &schedule.kernel, schedule.tile_count,
                                                   schedule.chunk_keys);
    schedule.split_count =
        (uint32_t)(key_count / schedule.chunk_keys *
                       divide_up(schedule.chunk_keys, schedule.split_keys) +
                   divide_up(key_count % schedule.chunk_keys, schedule.split_keys));
    uint64_t scratch_bytes = 0;
    if (schedule.split_count > 1) {
        const uint64_t partial_bytes = multiply_sizes(
            anymul_count_elements(y), (uint64_t)schedule.split_count * sizeof(float));
        scratch_bytes =
            add_sizes(partial_bytes, partial_bytes / y->sizes[0] + ANYMUL_ALIGNMENT_BYTES);
        const uint64_t limit =
            min_u64(MAX_ATTENTION_SCRATCH_BYTES, planner->capabilities.max_binding_bytes);
        if (scratch_bytes > limit) {
            return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                        "the scratch size in bytes for %u keys (%" PRIu64
                        ") exceeds the limit of %" PRIu64,
                        key_count, scratch_bytes, limit);
        }
        schedule.partials = make_scratch_view(y, schedule.split_count * y->sizes[0], 0);
        schedule.log_sums = make_scratch_view(y, schedule.split_count,
                                              round_up(partial_bytes, ANYMUL_ALIGNMENT_BYTES));
    }
    for (uint32_t chunk = 0; chunk < divide_up(key_count, schedule.chunk_keys); chunk++) {
        TRY(append_chunk(planner, slice, &schedule, chunk, plan, error));
    }
    if (schedule.split_count > 1) {
        TRY(append_reduction(planner, &slice->desc, &schedule, plan, error));
    }
    plan->scratch_bytes = max_u64(plan->scratch_bytes, scratch_bytes);
    return ANYMUL_OK;
}

/* Halves the chunks until they fit. A failure leaves the plan as it was. */
static anymul_status plan_keys(const struct planner *planner, const struct slice *slice,
                               struct plan *plan, anymul_error *error) {
    const anymul_attention_desc *desc = &slice->desc;
    const uint32_t key_count = desc->k.sizes[1];
    const uint64_t row_count = (uint64_t)desc->q.sizes[1] * get_group_size(desc);
    struct schedule schedule = {.kernel = anymul_select_attention_kernel(planner, desc, row_count),
                                .chunk_keys = key_count};
    const uint32_t tile_keys = schedule.kernel.constants.common.tile_keys;
    schedule.tile_count =
        multiply_sizes(divide_up(row_count, schedule.kernel.constants.common.tile_rows),
                       (uint64_t)desc->k.sizes[2] * desc->q.sizes[3]);
    const uint32_t first_dispatch = plan->count;
    for (;;) {
        const anymul_status status = plan_chunks(planner, slice, schedule, plan, error);
        if (status != ANYMUL_ERROR_UNSUPPORTED) {
            return status;
        }
        plan->count = first_dispatch;
        if (schedule.chunk_keys <= tile_keys ||
            (anymul_count_rows(&desc->y) > 1 &&
             key_count / schedule.chunk_keys >= MAX_PREFERRED_CHUNKS)) {
            return status;
        }
        schedule.chunk_keys = (uint32_t)round_up(divide_up(schedule.chunk_keys, 2), tile_keys);
    }
}

/* ---- Slices of rows ------------------------------------------------------------------------- */

/* Sequences go one at a time, and heads one at a time or as the whole group of a KV head. */
static struct slice narrow_slice(struct slice slice, int dimension, uint32_t first,
                                 uint32_t count) {
    anymul_attention_desc *desc = &slice.desc;
    if (dimension == 2) {
        slice.first_head += first;
        narrow_view(&desc->sinks, 0, first, count);
    }
    if (dimension == 1) {
        narrow_view(&desc->mask, 1, first, count);
    } else {
        const uint32_t kv_index = first / (desc->q.sizes[dimension] / desc->k.sizes[dimension]);
        narrow_view(&desc->k, dimension, kv_index, 1);
        narrow_view(&desc->v, dimension, kv_index, 1);
        if (count == 1 && buffer_is_given(desc->mask.buffer)) {
            const uint32_t index = dimension == 2 ? slice.first_head : first;
            narrow_view(&desc->mask, dimension, index % desc->mask.sizes[dimension], 1);
        }
    }
    narrow_view(&desc->q, dimension, first, count);
    narrow_view(&desc->y, dimension, first, count);
    return slice;
}

static anymul_status plan_slice(const struct planner *planner, const struct slice *slice,
                                struct plan *plan, anymul_error *error) {
    const anymul_attention_desc *desc = &slice->desc;
    const anymul_status status = plan_keys(planner, slice, plan, error);
    if (status != ANYMUL_ERROR_UNSUPPORTED || anymul_count_rows(&desc->y) == 1) {
        return status;
    }
    const uint32_t *sizes = desc->y.sizes;
    int dimension = 1;
    uint32_t step = (uint32_t)divide_up(sizes[1], 2);
    if (sizes[3] > 1) {
        dimension = 3;
        step = 1;
    } else if (sizes[2] > 1) {
        dimension = 2;
        step = desc->k.sizes[2] > 1 ? get_group_size(desc) : 1;
    }
    for (uint64_t first = 0; first < sizes[dimension]; first += step) {
        const struct slice narrowed = narrow_slice(
            *slice, dimension, (uint32_t)first, (uint32_t)min_u64(step, sizes[dimension] - first));
        TRY(plan_slice(planner, &narrowed, plan, error));
    }
    return ANYMUL_OK;
}

anymul_status anymul_plan_attention(const struct planner *planner, const anymul_node *node,
                                    struct plan *plan, anymul_error *error) {
    const anymul_attention_desc *desc = &node->attention;
    const struct slice slice = {*desc, 0, get_alibi_parameters(desc->max_bias, desc->q.sizes[2])};
    return plan_slice(planner, &slice, plan, error);
}
