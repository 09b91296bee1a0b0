/* A sample of the conformance suite, on an adopted device with WebGPU's default limits. */
#include "assertions.h"
#include "conformance/runner.h"
#include "engine.h"
#include "runtime/device.h"

/* Compiling takes nearly all of the time, and the cases of a family share their pipelines. */
enum { FAMILY_STRIDE = 5 };

static void test_suite_passes_with_default_limits(void **state) {
    (void)state;
    const struct engine engine = create_engine();
    const struct planner *planner = &engine.device->planner;
    const struct capabilities *limits = &planner->capabilities;
    assert_that(limits->max_threads == 256 && limits->max_shared_bytes == 16384 &&
                    limits->max_workgroups == 65535 && limits->max_binding_bytes == 128 << 20 &&
                    limits->binding_alignment == 256,
                "the device has WebGPU's default limits");

    struct case_list list = {0};
    anymul_list_suite(planner, &list);
    anymul_list_hazards(planner, &list);
    assert_that(list.count > 0 && !list.out_of_memory, "the cases are listed");
    struct runner runner = {.device = engine.device};
    for (uint32_t i = 0; i < list.count; i++) {
        if (list.cases[i].family % FAMILY_STRIDE != 0) {
            continue;
        }
        struct score score = {0};
        assert_that(anymul_run_case(&runner, &list.cases[i], &score, &last_error) == ANYMUL_OK,
                    "%s: %s", anymul_describe_case(&list.cases[i]).text, last_error.message);
    }

    anymul_free_runner(&runner);
    anymul_free_cases(&list);
    destroy_engine(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_suite_passes_with_default_limits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
