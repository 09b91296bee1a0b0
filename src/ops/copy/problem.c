/* Turns a copy problem into dispatches of copy.comp. */
#include "ops/copy/problem.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/copy/layout.h"

#include <math.h>

struct copy_parameters {
    COPY_PARAMETERS(DECLARE_PARAMETER)
};

static const struct shader copy_shader = {PORTABLE_SHADER(copy, 1, struct copy_parameters),
                                          .written_slots = 1 << COPY_Y};

enum {
    MAX_DISPATCH_ELEMENTS = 1 << 30, /* so that no index overflows in the shader */
    TRANSPOSE_THREADS_PER_ROW = 8,
    BLOCK_THREADS = 64, /* an invocation takes a whole block, so workgroups are smaller */
};

static bool has_table(const struct copy_problem *problem) {
    return problem->mapping == MAPPING_GATHER || problem->mapping == MAPPING_SCATTER;
}

static int get_table_slot(const struct copy_problem *problem) {
    return problem->mapping == MAPPING_SCATTER ? COPY_Y : COPY_X;
}

/* The operand whose sizes are those of the iteration space. */
static const anymul_tensor_view *get_iterated_view(const struct copy_problem *problem) {
    return &problem->views[problem->mapping == MAPPING_SCATTER ? COPY_X : COPY_Y];
}

/* ---- One dispatch --------------------------------------------------------------------------- */

static bool reads_across_rows(const struct copy_problem *problem) {
    const anymul_tensor_view *x = &problem->views[COPY_X];
    return problem->mapping == MAPPING_IDENTITY && !is_contiguous_along(x, 0) &&
           is_contiguous_along(x, 1) && x->sizes[1] > 1;
}

static bool is_bound_aligned(const struct portable_dispatch *dispatch, int slot) {
    return dispatch->constants.binding_modes >> 4 * slot & MODE_ALIGNED;
}

static struct portable_dispatch bind_operands(const struct capabilities *capabilities,
                                              const struct copy_problem *problem) {
    const anymul_tensor_view *views[MAX_NODE_OPERANDS] = {0};
    for (int slot = 0; slot < COPY_OPERAND_COUNT; slot++) {
        views[slot] = problem->views[slot].sizes[0] ? &problem->views[slot] : NULL;
    }
    struct shader shader = copy_shader;
    shader.scalar_slots = problem->origins[COPY_X][0] % 4 ? 1 << COPY_X : 0;
    return anymul_bind_views(capabilities, &shader, views);
}

/* Switches to the transposing mapping if both operands then take whole vectors. */
static struct portable_dispatch bind_problem(const struct capabilities *capabilities,
                                             const struct copy_problem *problem,
                                             uint32_t *mapping) {
    *mapping = problem->mapping;
    if (reads_across_rows(problem) && get_block_values(&problem->views[COPY_X]) == 1) {
        struct copy_problem transposed = *problem;
        anymul_swap_dimensions(&transposed.views[COPY_X], 0, 1);
        const struct portable_dispatch dispatch = bind_operands(capabilities, &transposed);
        if (is_bound_aligned(&dispatch, COPY_X) && is_bound_aligned(&dispatch, COPY_Y)) {
            *mapping = MAPPING_TRANSPOSE;
            return dispatch;
        }
    }
    return bind_operands(capabilities, problem);
}

static struct copy_parameters get_operand_parameters(const struct copy_problem *problem,
                                                     const struct shader_view *views) {
    struct copy_parameters parameters = {
        .input_sizes = views[has_table(problem) ? COPY_EXTRA : COPY_X].sizes,
        .y_strides = views[COPY_Y].strides,
        .x_strides = views[COPY_X].strides,
        .extra_strides = views[COPY_EXTRA].strides,
        .y_offset = views[COPY_Y].offset,
        .x_offset = views[COPY_X].offset,
        .extra_offset = views[COPY_EXTRA].offset,
        .table_row_count = problem->views[get_table_slot(problem)].sizes[1],
    };
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        parameters.sizes.at[i] = get_iterated_view(problem)->sizes[i];
        parameters.origin.at[i] = problem->origins[get_table_slot(problem)][i];
        parameters.extra_offset -= problem->origins[COPY_EXTRA][i] * parameters.extra_strides.at[i];
    }
    return parameters;
}

/* Chooses the workgroups' tile, and returns their count. An invocation takes several vectors only
 * once there are enough invocations to fill the device. */
static uint64_t choose_tile(const struct copy_problem *problem, uint32_t mapping,
                            const struct portable_dispatch *dispatch,
                            struct copy_parameters *parameters) {
    const uint32_t threads = dispatch->constants.threads;
    const uint32_t block_values = get_block_values(&problem->views[COPY_Y]);
    const bool is_transposing = mapping == MAPPING_TRANSPOSE;
    const uint64_t row_count =
        anymul_count_rows(get_iterated_view(problem)) / (is_transposing ? 4 : 1);
    const uint32_t vectors_per_row =
        parameters->sizes.at[0] / (is_bound_aligned(dispatch, COPY_Y) ? 4 : block_values);

    const uint64_t resident_threads = UINT64_C(1024) * dispatch->capabilities->cores;
    const bool is_large = multiply_sizes(row_count, vectors_per_row) > resident_threads;
    const uint32_t vectors_per_thread =
        is_large && block_values == 1 && !is_transposing ? MAX_VECTORS_PER_THREAD : 1;
    parameters->log2_vectors_per_thread = (uint32_t)ilogb(vectors_per_thread);

    /* Narrower rows keep enough rows in a tile to read whole cache lines of X. */
    const uint64_t row_threads = divide_up(vectors_per_row, vectors_per_thread);
    const uint64_t max_row_threads = reads_across_rows(problem)
                                         ? max_u64(TRANSPOSE_THREADS_PER_ROW, threads / row_count)
                                         : threads;
    uint32_t shift = 0;
    while (1U << shift < min_u64(row_threads, max_row_threads)) {
        shift++;
    }
    parameters->log2_threads_per_row = shift;
    return multiply_sizes(divide_up(row_threads, 1U << shift),
                          divide_up(row_count, threads >> shift));
}

/* ---- Splitting ------------------------------------------------------------------------------ */

/* A dimension of the iteration space, or the rows of the table, and an index along it. */
struct cut {
    int dimension;
    bool is_in_table;
    uint32_t index, size;
};

static bool is_table_dimension(const struct copy_problem *problem, int slot, int dimension) {
    return has_table(problem) && slot == get_table_slot(problem) && dimension == 1;
}

static bool is_broadcast(const struct copy_problem *problem, int slot, int dimension) {
    return problem->mapping != MAPPING_WINDOW && !is_table_dimension(problem, slot, dimension) &&
           problem->views[slot].sizes[dimension] &&
           problem->views[slot].sizes[dimension] < get_iterated_view(problem)->sizes[dimension];
}

/* A power of two of whole blocks and repetitions, which keeps both halves aligned. Its index is 0
 * if the dimension is indivisible. */
static struct cut get_cut(const struct copy_problem *problem, int slot, int dimension) {
    const bool is_in_table = is_table_dimension(problem, slot, dimension);
    const uint32_t size =
        (is_in_table ? &problem->views[slot] : get_iterated_view(problem))->sizes[dimension];
    uint64_t index = 1;
    for (int i = 0; i < COPY_OPERAND_COUNT && !is_in_table; i++) {
        const anymul_tensor_view *view = &problem->views[i];
        index = max_u64(index, is_broadcast(problem, i, dimension) ? view->sizes[dimension]
                               : dimension == 0                    ? get_block_values(view)
                                                                   : 1);
    }
    while (2 * index < size) {
        index *= 2;
    }
    return (struct cut){dimension, is_in_table, index < size ? (uint32_t)index : 0, size};
}

/* Cuts the dimension that spans the most bytes in any operand. A cut in the table only makes its
 * binding smaller. */
static struct cut choose_cut(const struct copy_problem *problem, bool exceeds_binding_limit) {
    struct cut best = {0};
    uint64_t best_extent = 0;
    for (int slot = 0; slot < COPY_OPERAND_COUNT; slot++) {
        const anymul_tensor_view *view = &problem->views[slot];
        for (int i = 0; view->sizes[0] && i < MAX_DIMENSIONS; i++) {
            const uint32_t count = view->sizes[i] / (i ? 1 : get_block_values(view));
            const uint64_t extent = (count - 1) * view->stride_bytes[i];
            const struct cut cut = get_cut(problem, slot, i);
            if (cut.index && extent > best_extent && (exceeds_binding_limit || !cut.is_in_table)) {
                best = cut;
                best_extent = extent;
            }
        }
    }
    return best;
}

/* Keeps the indices from `start` to `end` along the cut's dimension. */
static struct copy_problem slice_problem(const struct copy_problem *problem, struct cut cut,
                                         uint32_t start, uint32_t end) {
    struct copy_problem slice = *problem;
    for (int slot = 0; slot < COPY_OPERAND_COUNT; slot++) {
        anymul_tensor_view *view = &slice.views[slot];
        if (!view->sizes[0] || is_broadcast(problem, slot, cut.dimension) ||
            is_table_dimension(problem, slot, cut.dimension) != cut.is_in_table) {
            continue;
        }
        uint32_t *origin = &slice.origins[slot][cut.dimension];
        const uint32_t view_start = cut.is_in_table ? 0 : *origin;
        const uint32_t first = (uint32_t)max_u64(view_start, start);
        const uint32_t limit = (uint32_t)min_u64(view_start + view->sizes[cut.dimension], end);
        if (first >= limit) {
            view->sizes[0] = 0;
            continue;
        }
        uint32_t index[MAX_DIMENSIONS] = {0};
        index[cut.dimension] = first - view_start;
        view->offset_bytes = anymul_get_element_offset(view, index);
        view->sizes[cut.dimension] = limit - first;
        *origin = cut.is_in_table ? *origin + start : first - start;
    }
    return slice;
}

static anymul_status plan_recursively(const struct capabilities *capabilities,
                                      const struct copy_problem *problem, struct plan *plan,
                                      anymul_error *error) {
    uint32_t mapping;
    struct portable_dispatch dispatch = bind_problem(capabilities, problem, &mapping);
    dispatch.constants.threads =
        get_block_values(&problem->views[COPY_Y]) > 1 ? BLOCK_THREADS : COPY_THREADS;
    struct copy_parameters parameters = get_operand_parameters(problem, dispatch.views);
    const struct portable_launch launch = {
        .shader = &copy_shader,
        .constants = &mapping,
        .parameters = &parameters,
        .workgroup_count = choose_tile(problem, mapping, &dispatch, &parameters),
        .products = anymul_count_elements(get_iterated_view(problem)),
    };
    const anymul_status status =
        launch.products > MAX_DISPATCH_ELEMENTS
            ? ANYMUL_ERROR_UNSUPPORTED
            : anymul_append_portable_dispatch(&dispatch, &launch, plan, error);
    if (status != ANYMUL_ERROR_UNSUPPORTED) {
        return status;
    }
    const struct cut cut =
        choose_cut(problem, dispatch.bindings[get_table_slot(problem)].size_bytes >
                                capabilities->max_binding_bytes);
    if (!cut.index) {
        return status;
    }
    const struct copy_problem first = slice_problem(problem, cut, 0, cut.index);
    const struct copy_problem second = slice_problem(problem, cut, cut.index, cut.size);
    TRY(plan_recursively(capabilities, &first, plan, error));
    return plan_recursively(capabilities, &second, plan, error);
}

anymul_status anymul_plan_copy_problem(const struct capabilities *capabilities,
                                       struct copy_problem problem, struct plan *plan,
                                       anymul_error *error) {
    if (problem.mapping == MAPPING_IDENTITY) {
        anymul_coalesce_dimensions(&problem.views[COPY_X], &problem.views[COPY_Y]);
    }
    if (problem.mapping == MAPPING_IDENTITY || has_table(&problem)) {
        anymul_retype_as_words(&problem.views[COPY_X], &problem.views[COPY_Y]);
    }
    return plan_recursively(capabilities, &problem, plan, error);
}
