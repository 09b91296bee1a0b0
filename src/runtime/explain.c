/* Planning without recording, to say how a problem would run. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "runtime/staging.h"

struct explanation {
    const anymul_device *device;
    struct plan plan;
    anymul_plan_info info;
    anymul_error *error;
};

/* The first tile names the kernel. Tiles run one after another, and so share their scratch. */
static anymul_status explain_tile(void *argument, struct staging_tile *tile) {
    struct explanation *explanation = argument;
    struct plan *plan = &explanation->plan;
    anymul_plan_info *info = &explanation->info;
    TRY(anymul_plan_matmul(&explanation->device->planner, &tile->matmul, plan, explanation->error));
    const struct kernel kernel = anymul_find_plan_kernel(plan);
    if (info->dispatch_count == 0 && kernel.tier != ANYMUL_TIER_ANY) {
        info->tier = kernel.tier;
        anymul_format_kernel_name(&kernel, info->kernel);
    }
    info->dispatch_count += plan->count;
    info->scratch_bytes = max_u64(info->scratch_bytes, plan->scratch_bytes);
    return ANYMUL_OK;
}

anymul_status anymul_explain(anymul_device *device, const anymul_problem *problem,
                             anymul_plan_info *info, anymul_error *error) {
    REQUIRE_NOT_NULL(error, info);
    struct explanation explanation = {.device = device, .error = error};
    const anymul_status status =
        anymul_visit_tiles(device, problem, explain_tile, &explanation, error);
    if (status == ANYMUL_OK) {
        *info = explanation.info;
    }
    anymul_plan_free(&explanation.plan);
    return status;
}
