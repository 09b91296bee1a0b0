/* A matrix tier is enabled only once it has computed a known answer. */
#include "engine.h"
#include "interposer.h"
#include "runtime/device.h"

#include <string.h>

enum { STEP_COUNT = 3 };

static struct engine engine;
static struct frame frame;

static anymul_device *adopt_device(bool has_queue, anymul_tier max_tier) {
    anymul_vulkan_desc desc = engine.desc;
    desc.queue = has_queue ? desc.queue : VK_NULL_HANDLE;
    desc.max_tier = max_tier;
    anymul_device *device = NULL;
    assert_ok(anymul_vulkan_adopt(&desc, &device, &error));
    return device;
}

static void assert_best_tier(const anymul_device *device, anymul_tier expected) {
    const anymul_tier actual = anymul_device_describe(device)->best_tier;
    assert_that(actual == expected, "%s, not %s", anymul_tier_name(actual),
                anymul_tier_name(expected));
    const struct kernel_list *list = &device->planner.kernels;
    uint64_t best_listed = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        best_listed = list->kernels[i].tier > best_listed ? list->kernels[i].tier : best_listed;
    }
    assert_that(best_listed == expected, "the planner lists tier %d", (int)best_listed);
}

/* Returns the count of recorded steps. The dispatches of step `faulty_step` do nothing. */
static int run_self_test(anymul_device *device, int faulty_step) {
    for (int step = 0;; step++) {
        bool is_recorded = false;
        interposer.skips_dispatches = step == faulty_step;
        assert_ok(anymul_vulkan_record_self_test(device, frame.commands, &is_recorded, &error));
        interposer.skips_dispatches = false;
        if (!is_recorded) {
            return step;
        }
        run_frame(&frame, 0);
    }
}

static void test_each_step_guards_its_tier(void **state) {
    (void)state;
    static const anymul_tier tiers[] = {ANYMUL_TIER_TILED, ANYMUL_TIER_STAGED, ANYMUL_TIER_STAGED,
                                        ANYMUL_TIER_DIRECT};
    interposer.submission_count = 0;
    for (int faulty_step = 0; faulty_step <= STEP_COUNT; faulty_step++) {
        anymul_device *device = adopt_device(false, ANYMUL_TIER_ANY);
        assert_best_tier(device, ANYMUL_TIER_TILED);
        const int step_count = run_self_test(device, faulty_step);
        assert_that(step_count == faulty_step + (faulty_step < STEP_COUNT), "%d steps", step_count);
        assert_best_tier(device, tiers[faulty_step]);
        assert_that(run_self_test(device, -1) == 0, "a finished self-test recorded again");
        anymul_device_destroy(device);
    }
    assert_that(interposer.submission_count == 0, "%ld submissions",
                (long)interposer.submission_count);
}

static void test_max_tier_caps_the_self_test(void **state) {
    (void)state;
    anymul_device *device = adopt_device(false, ANYMUL_TIER_STAGED);
    assert_that(run_self_test(device, -1) == 1, "only the staged tier is tested");
    assert_best_tier(device, ANYMUL_TIER_STAGED);
    anymul_device_destroy(device);
}

static void test_rejected_shaders_end_the_self_test(void **state) {
    (void)state;
    anymul_device *device = adopt_device(false, ANYMUL_TIER_ANY);
    interposer.rejects_matrix_shaders = true;
    assert_that(run_self_test(device, -1) == 0, "a step was recorded");
    interposer.rejects_matrix_shaders = false;
    assert_best_tier(device, ANYMUL_TIER_TILED);
    anymul_device_destroy(device);
}

static void test_unsubmitted_step_is_an_error(void **state) {
    (void)state;
    anymul_device *device = adopt_device(false, ANYMUL_TIER_ANY);
    bool is_recorded = false;
    assert_ok(anymul_vulkan_record_self_test(device, frame.commands, &is_recorded, &error));
    anymul_error failure = {0};
    anymul_vulkan_record_self_test(device, frame.commands, &is_recorded, &failure);
    assert_that(failure.status == ANYMUL_ERROR_ARGUMENT &&
                    strstr(failure.message, "has not executed"),
                "%s", failure.message);
    assert_best_tier(device, ANYMUL_TIER_TILED);

    run_frame(&frame, 0);
    assert_ok(anymul_vulkan_record_self_test(device, frame.commands, &is_recorded, &error));
    assert_best_tier(device, ANYMUL_TIER_STAGED);
    run_frame(&frame, 0);
    anymul_device_destroy(device); /* with a step still unverified */
}

static void test_device_with_a_queue_tests_itself(void **state) {
    (void)state;
    for (int is_faulty = 0; is_faulty < 2; is_faulty++) {
        interposer.skips_dispatches = is_faulty;
        anymul_device *device = adopt_device(true, ANYMUL_TIER_ANY);
        assert_that(run_self_test(device, -1) == 0, "a step was recorded");
        assert_best_tier(device, is_faulty ? ANYMUL_TIER_TILED : ANYMUL_TIER_DIRECT);
        anymul_device_destroy(device);
    }
}

static int open_fixture(void **state) {
    (void)state;
    open_engine(&engine, VK_API_VERSION_1_3, QUERIED_FEATURES);
    frame = create_frame(&engine);
    return 0;
}

static int close_fixture(void **state) {
    (void)state;
    destroy_frame(frame);
    close_engine(&engine);
    assert_int_equal(interposer.object_count, 0);
    assert_int_equal(interposer.heap_bytes, 0);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_each_step_guards_its_tier, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_max_tier_caps_the_self_test, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_rejected_shaders_end_the_self_test, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_unsubmitted_step_is_an_error, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_device_with_a_queue_tests_itself, open_fixture,
                                        close_fixture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
