/* Halves a node until each slice fits the device's bindings, grids and watchdog. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/portable.h"

struct slicer {
    const struct capabilities *capabilities;
    int first_dimension;
    slice_planner *plan_slice;
    struct plan *plan;
    anymul_error *error;
};

static bool is_sliced(const anymul_node *node, const struct operand_info *info, int dimension) {
    return (info == anymul_get_operation(node->op)->operands || follows_output(info, dimension)) &&
           buffer_is_given(get_const_operand(node, info)->buffer);
}

static uint32_t get_output_size(const anymul_node *node, int dimension) {
    return get_const_operand(node, anymul_get_operation(node->op)->operands)->sizes[dimension];
}

/* Cuts fall on whole blocks, and on whole repetitions of each input that broadcasts. */
static uint64_t get_cut_granularity(const anymul_node *node, int dimension) {
    const uint32_t size = get_output_size(node, dimension);
    uint64_t granularity = 1;
    for (const struct operand_info *info = anymul_get_operation(node->op)->operands; info->name;
         info++) {
        const anymul_tensor_view *view = get_const_operand(node, info);
        if (is_sliced(node, info, dimension)) {
            const uint32_t block_values =
                dimension ? 1 : anymul_type_describe(view->type).block_values;
            const uint32_t period =
                view->sizes[dimension] < size ? view->sizes[dimension] : block_values;
            granularity = period > 1 ? least_common_multiple(granularity, period) : granularity;
        }
    }
    return granularity;
}

/* The size of the first half, or 0 if there is none. Halves of a row stay aligned for vec4 access
 * where they can. */
static uint32_t find_cut(const anymul_node *node, int dimension) {
    const uint32_t size = get_output_size(node, dimension);
    const uint64_t granularity = get_cut_granularity(node, dimension);
    const uint64_t aligned = least_common_multiple(granularity, 4);
    const uint64_t step = dimension == 0 && size >= 2 * aligned ? aligned : granularity;
    return (uint32_t)(size / step / 2 * step);
}

static anymul_node slice_node(anymul_node node, int dimension, uint32_t start, uint32_t count) {
    const uint32_t size = get_output_size(&node, dimension);
    uint32_t index[MAX_DIMENSIONS] = {0};
    index[dimension] = start;
    for (const struct operand_info *info = anymul_get_operation(node.op)->operands; info->name;
         info++) {
        anymul_tensor_view *view = get_operand(&node, info);
        if (is_sliced(&node, info, dimension) && view->sizes[dimension] == size) {
            view->offset_bytes = anymul_get_element_offset(view, index);
            view->sizes[dimension] = count;
        }
    }
    return node;
}

static anymul_status plan_halves(const struct slicer *slicer, const anymul_node *node,
                                 const uint32_t origin[MAX_DIMENSIONS]) {
    const uint32_t first_dispatch = slicer->plan->count;
    const anymul_status status =
        slicer->plan_slice(slicer->capabilities, node, origin, slicer->plan, slicer->error);
    for (int dimension = MAX_DIMENSIONS - 1;
         status == ANYMUL_ERROR_UNSUPPORTED && dimension >= slicer->first_dimension; dimension--) {
        const uint32_t size = get_output_size(node, dimension);
        const uint32_t cut = find_cut(node, dimension);
        if (cut > 0) {
            slicer->plan->count = first_dispatch;
            const anymul_node first = slice_node(*node, dimension, 0, cut);
            TRY(plan_halves(slicer, &first, origin));
            const anymul_node second = slice_node(*node, dimension, cut, size - cut);
            uint32_t second_origin[MAX_DIMENSIONS];
            memcpy(second_origin, origin, sizeof second_origin);
            second_origin[dimension] += cut;
            return plan_halves(slicer, &second, second_origin);
        }
    }
    return status;
}

anymul_status anymul_plan_in_slices(const struct capabilities *capabilities,
                                    const anymul_node *node, uint32_t first_dimension,
                                    slice_planner *plan_slice, struct plan *plan,
                                    anymul_error *error) {
    const struct slicer slicer = {capabilities, (int)first_dimension, plan_slice, plan, error};
    return plan_halves(&slicer, node, (const uint32_t[MAX_DIMENSIONS]){0});
}

/* A size affects a row shader's variant by being 1, short, medium or long, and by its alignment. */
bool anymul_get_warming_slice(const anymul_node *node, int first_dimension, int last_dimension,
                              uint32_t index, anymul_node *smaller) {
    *smaller = *node;
    for (int dimension = first_dimension; dimension <= last_dimension; dimension++) {
        const uint32_t size = get_output_size(node, dimension);
        const uint32_t candidates[] = {1, 4, 5, 2048, 2049, size / 4 * 4, size / 4 * 4 - 1};
        uint32_t counts[COUNT_OF(candidates) + 1] = {size};
        uint32_t option_count = 1;
        for (size_t i = 0; i < COUNT_OF(candidates); i++) {
            if (candidates[i] > 0 && candidates[i] < size &&
                candidates[i] % get_cut_granularity(node, dimension) == 0) {
                counts[option_count++] = candidates[i];
            }
        }
        *smaller = slice_node(*smaller, dimension, 0, counts[index % option_count]);
        index /= option_count;
    }
    return index == 0;
}

bool anymul_get_node_with_fewer_rows(const anymul_node *node, uint32_t index,
                                     anymul_node *smaller) {
    return anymul_get_warming_slice(node, 1, MAX_DIMENSIONS - 1, index, smaller);
}
