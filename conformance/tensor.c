/* The cases for one tensor of a model: a few token counts in each tier. */
#include "conformance/case_builder.h"

#include "core/arithmetic.h"

enum { SLOTS = 2 };

void anymul_list_tensor(const struct planner *planner, const char *name,
                        const anymul_tensor *tensor, struct case_list *list) {
    static const uint32_t token_counts[] = {1, 7, 70};
    const bool has_experts = tensor->batches[0] > 1 && tensor->batches[1] <= 1;
    struct check_case test = {
        .group = anymul_type_describe(tensor->type).name,
        .family = list->family_count++,
        .operation = has_experts ? ANYMUL_MULTIPLY_EXPERTS : ANYMUL_MULTIPLY,
        .m = tensor->m,
        .k = tensor->k,
        .matrices = {tensor->batches[0], tensor->batches[1]},
        .slots = has_experts ? SLOTS : 0,
        .w.type = tensor->type,
        .tensor_data = tensor->data,
        .tensor_name = name,
        .sampled = true,
    };
    for (anymul_tier tier = ANYMUL_TIER_VECTOR; tier <= ANYMUL_TIER_DIRECT; tier++) {
        const struct kernel_list kernels = anymul_list_tier_kernels(planner, tier);
        if (!kernels.count || (is_all_f32(&test) && tier >= ANYMUL_TIER_STAGED)) {
            continue;
        }
        for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
            test.n = token_counts[i];
            test.choice.kernel = anymul_select_kernel_for_tokens(&kernels, test.n);
            test.choice.sorted = has_experts && test.n > 1;
            anymul_append_case(list, test);
        }
    }
}
