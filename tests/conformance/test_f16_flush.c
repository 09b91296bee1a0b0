/* Runs the f16-subnormals cases on shaders that are rewritten to flush f16 subnormals to zero on
 * conversion to f32, as Adreno's driver does. The argument is the name of the back end. */
#include "assertions.h"
#include "conformance/runner.h"
#include "runtime/device.h"

#include <string.h>

/* With the native conversion, each case must give wrong values: this shows that the rewrite takes
 * effect, and that the case depends on subnormals. */
static void run_cases(anymul_device *device, bool uses_native_conversion, anymul_tier max_tier) {
    device->planner.capabilities.preserves_f16_subnormals = uses_native_conversion;
    struct case_list list = {0};
    anymul_list_suite(&device->planner, &list);
    struct runner runner = {.device = device};
    uint32_t case_count = 0;
    for (uint32_t i = 0; i < list.count; i++) {
        const struct check_case *test = &list.cases[i];
        if (strcmp(test->group, "f16-subnormals") == 0 && test->choice.kernel.tier <= max_tier) {
            anymul_error error = {0};
            const anymul_status status = anymul_run_case(&runner, test, &(struct score){0}, &error);
            const bool has_wrong_values = strstr(error.message, "elements are wrong") != NULL;
            assert_that(uses_native_conversion ? has_wrong_values : status == ANYMUL_OK, "%s: %s",
                        anymul_describe_case(test).text, error.message);
            case_count++;
        }
    }
    assert_that(case_count > 0, "the suite has no f16-subnormals case");
    anymul_free_runner(&runner);
    anymul_free_cases(&list);
}

static anymul_device_desc device_desc;

static int open_device(void **state) {
    anymul_device *device = NULL;
    anymul_error error;
    assert_that(anymul_device_open(&device_desc, &device, &error) == ANYMUL_OK, "%s",
                error.message);
    *state = device;
    return 0;
}

static int destroy_device(void **state) {
    anymul_device_destroy(*state);
    return 0;
}

static void test_exact_conversion_preserves_subnormals(void **state) {
    run_cases(*state, false, ANYMUL_TIER_DIRECT);
}

static void test_native_conversion_gives_wrong_values(void **state) {
    run_cases(*state, true, ANYMUL_TIER_VECTOR);
}

int main(int argc, char **argv) {
    const bool is_webgpu = argc == 2 && strcmp(argv[1], "webgpu") == 0;
    device_desc.backend = is_webgpu ? ANYMUL_BACKEND_WEBGPU : ANYMUL_BACKEND_VULKAN;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_exact_conversion_preserves_subnormals),
        cmocka_unit_test(test_native_conversion_gives_wrong_values),
    };
    return cmocka_run_group_tests(tests, open_device, destroy_device);
}
