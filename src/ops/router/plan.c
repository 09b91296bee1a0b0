#include "ops/router/router.h"

#include "core/error.h"
#include "ops/row_dispatch.h"

enum { ROUTER_OPERANDS(DECLARE_NAME) };

struct router_parameters {
    ROUTER_PARAMETERS(DECLARE_PARAMETER)
};

static const struct shader router_shader = {ROW_SHADER(router, sizeof(struct router_parameters)),
                                            .written_slots = 1 << ROUTER_IDS | 1 << ROUTER_WEIGHTS};

static bool views_overlap(const anymul_tensor_view *a, const anymul_tensor_view *b) {
    return anymul_ranges_overlap(a->buffer, anymul_get_view_range(a), b->buffer,
                                 anymul_get_view_range(b));
}

anymul_status anymul_plan_router(const struct capabilities *capabilities,
                                 const struct router *router, struct plan *plan,
                                 anymul_error *error) {
    TRY(anymul_check_limit("expert count", router->logits.sizes[0],
                           UINT64_C(4) * anymul_get_portable_threads(capabilities), error));
    const struct router_parameters parameters = {router->ids.sizes[0], router->weights.sizes[0],
                                                 router->min_sum, router->scale};
    const struct row_launch launch = {
        .shader = &router_shader,
        .kind = router->steps,
        .parameters = &parameters,
        .views = {&router->ids, &router->logits, &router->weights, &router->bias},
        .shape = &router->logits,
        .tile_vectors = 1,
    };
    TRY(anymul_append_row_dispatch(capabilities, &launch, plan, error));

    /* An engine may give an output the memory of the logits. Only within a workgroup do all loads
     * precede all stores. */
    if (views_overlap(&router->logits, &router->ids) ||
        views_overlap(&router->logits, &router->weights)) {
        const uint32_t *grid = plan->dispatches[plan->count - 1].grid;
        return anymul_check_limit("workgroup count in place", (uint64_t)grid[0] * grid[1], 1,
                                  error);
    }
    return ANYMUL_OK;
}
