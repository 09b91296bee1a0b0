/* Compiles in naga what the planner chooses for a discrete GPU, whose tiles a software device never
 * runs. The suite's cases have every layout, access, routing and kernel. */
#include "../plan/devices.h"
#include "assertions.h"
#include "engine.h"
#include "runtime/device.h"

static void compile_case(anymul_device *device, const struct planner *planner,
                         const struct check_case *test, bool compiled[SHADER_COUNT]) {
    struct mock_plan mock;
    assert_ok(plan_on_mock_device(planner, test, &mock, &last_error));
    for (uint32_t i = 0; i < mock.plan.count; i++) {
        const struct variant *variant = &mock.plan.dispatches[i].variant;
        void *pipeline = NULL;
        assert_that(anymul_find_pipeline(device, variant, &pipeline, &last_error) == ANYMUL_OK,
                    "%s: %s", anymul_describe_case(test).text, last_error.message);
        compiled[mock.dispatches[i].variant.shader] = true;
    }
    free_mock_plan(&mock);
}

static void test_discrete_gpu_variants_compile(void **state) {
    (void)state;
    anymul_device *device = NULL;
    assert_ok(anymul_device_open(&(anymul_device_desc){.backend = ANYMUL_BACKEND_WEBGPU}, &device,
                                 &last_error));
    struct planner planner = device->planner;
    planner.capabilities.kind = ANYMUL_DEVICE_DISCRETE;
    anymul_list_kernels(&planner.capabilities, &planner.kernels);

    struct case_list list = {0};
    bool compiled[SHADER_COUNT] = {0};
    anymul_list_suite(&planner, &list);
    for (uint32_t i = 0; i < list.count; i++) {
        compile_case(device, &planner, &list.cases[i], compiled);
    }
    assert_that(compiled[SHADER_VECTOR] && compiled[SHADER_TILED] &&
                    compiled[SHADER_SORT_EXPERTS] && compiled[SHADER_SPLIT_K_REDUCE] &&
                    compiled[SHADER_GET_PACKED_ROWS],
                "the cases reach every shader of core WebGPU");
    print_message("%u variants\n", device->pipelines.count);
    anymul_free_cases(&list);
    anymul_device_destroy(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_discrete_gpu_variants_compile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
