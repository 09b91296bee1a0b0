/* Linked into a copy of the plug-in, to run every multiplication on the tier that ANYMUL_MAX_TIER
 * names, or fail. The cap alone is not enough: on lavapipe the planner selects no matrix tier. */
#include "conformance/case_builder.h"
#include "core/error.h"
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

anymul_status __real_anymul_run(anymul_device *device, const anymul_problem *problems, size_t count,
                                anymul_error *error);

anymul_status __wrap_anymul_run(anymul_device *device, const anymul_problem *problems, size_t count,
                                anymul_error *error) {
    const char *expected_tier = getenv("ANYMUL_MAX_TIER");
    REQUIRE(error, expected_tier, "ANYMUL_MAX_TIER must be set");
    struct planner *planner = &device->planner;
    const struct kernel_list kernels =
        anymul_list_tier_kernels(planner, planner->capabilities.best_tier);
    for (size_t i = 0; i < count; i++) {
        const anymul_problem *problem = &problems[i];
        planner->forced = (struct choice){anymul_select_kernel_for_tokens(&kernels, problem->n),
                                          .sorted = problem->operation == ANYMUL_MULTIPLY_EXPERTS};
        anymul_plan_info plan;
        TRY(anymul_explain(device, problem, &plan, error));
        REQUIRE(error, strcmp(anymul_tier_name(plan.tier), expected_tier) == 0,
                "the kernel (%s) must be of the %s tier", plan.kernel, expected_tier);
        TRY(__real_anymul_run(device, problem, 1, error));
    }
    return ANYMUL_OK;
}
