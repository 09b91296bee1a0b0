/* Plans the conformance suite, and larger problems than it can run, for mock devices. */
#include "assertions.h"
#include "audit.h"
#include "conformance/case_builder.h"
#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/matmul/kernel_table.h"
#include "ops/matmul/selection.h"

enum { MAX_SPLIT_COUNT = 64 };

static struct mock_device device;

static anymul_status plan_and_audit(const struct check_case *test, struct mock_plan *mock,
                                    anymul_error *error) {
    TRY(plan_on_mock_device(&device.planner, test, mock, error));
    REQUIRE(error, !test->must_split || mock->plan.count > 1, "the limits require a split");
    TRY(audit_limits(mock, error));
    return audit_coverage(mock, error);
}

static void expect_valid_plan(const struct check_case *test) {
    struct mock_plan mock;
    anymul_error error;

    assert_that(plan_and_audit(test, &mock, &error) == ANYMUL_OK, "%s: %s\n    %s", device.name,
                error.message, anymul_describe_case(test).text);
    free_mock_plan(&mock);
}

/* Each case with its kernel, and again with the planner's own choice. */
static void expect_valid_plans(struct case_list *list) {
    assert_that(list->count > 0 && !list->out_of_memory, "%s has cases", device.name);
    for (uint32_t i = 0; i < list->count; i++) {
        struct check_case test = list->cases[i];
        expect_valid_plan(&test);
        test.choice = (struct choice){0};
        test.limits.max_workgroups *=
            MAX_SPLIT_COUNT; /* so that the splits of one tile still fit */
        test.must_split = false;
        expect_valid_plan(&test);
    }
    anymul_free_cases(list);
}

static void test_every_tier_has_a_kernel(void) {
    for (anymul_tier tier = ANYMUL_TIER_VECTOR; tier <= device.planner.capabilities.best_tier;
         tier++) {
        assert_that(anymul_list_tier_kernels(&device.planner, tier).count > 0, "%s: none is %s",
                    device.name, anymul_tier_name(tier));
    }
}

static void test_suite_and_hazard_plans_are_valid(void) {
    struct case_list list = {0};
    anymul_list_suite(&device.planner, &list);
    anymul_list_hazards(&device.planner, &list);
    anymul_list_large_hazards(&device.planner, &list);
    expect_valid_plans(&list);
}

static void test_random_plans_are_valid(void) {
    struct case_list list = {0};
    anymul_list_random(&device.planner, 2000, 1, &list);
    expect_valid_plans(&list);
}

/* The random problems, grown until they meet the device's own limits. */
static void test_huge_plans_are_valid(void) {
    struct case_list list = {0};
    uint64_t random = 2;
    anymul_list_random(&device.planner, 300, 2, &list);
    for (uint32_t i = 0; i < list.count; i++) {
        struct check_case *test = &list.cases[i];
        uint32_t *const sizes[] = {&test->m, &test->n, &test->k};
        for (int doubling = 0; doubling < 19; doubling++) {
            uint32_t *size = sizes[draw_random_below(&random, COUNT_OF(sizes))];
            *size *= *size < 50000 ? 2 : 1;
        }
        test->limits = (struct limits){0};
        test->w.permuted = test->x.permuted = test->y.permuted = false;
    }
    expect_valid_plans(&list);
}

/* Tiles are computed whole, so this is what the device really multiplies. */
static uint64_t count_padded_products(const struct check_case *test) {
    struct mock_plan mock;
    uint64_t products = 0;
    assert_that(plan_on_mock_device(&device.planner, test, &mock, NULL) == ANYMUL_OK, "n=%u",
                test->n);
    for (uint32_t i = 0; i < mock.plan.count; i++) {
        const struct matmul_dispatch *dispatch = &mock.dispatches[i];
        const struct matmul_parameters *p = &dispatch->parameters;
        if (is_multiplication(dispatch)) {
            products += round_up(p->token_rows, count_tile_tokens(&dispatch->variant.tiling)) *
                        p->rows * p->k;
        }
    }
    free_mock_plan(&mock);
    return products;
}

/* A tile of at most 2n tokens pads n to at most 2n, and one more token then costs at most one more
 * tile, or a tile of twice the width. Both bounds are attained, at n = 16 and n = 33. Returns the
 * first n that exceeds either, or 0. From n = 9 on, plans use `injected_choice` if it is given. */
static uint32_t find_work_jump(struct choice injected_choice) {
    struct check_case test = {.w.type = ANYMUL_Q4_K, .m = 4096, .k = 4096, .n = 8};
    uint64_t previous_products = count_padded_products(&test);
    test.choice = injected_choice;
    for (test.n++; test.n <= 300; test.n++) {
        const uint64_t products = count_padded_products(&test);
        const uint64_t required_products = (uint64_t)test.m * test.k * test.n;
        if (products > 2 * min_u64(previous_products, required_products)) {
            return test.n;
        }
        previous_products = products;
    }
    return 0;
}

static void test_hazard_time_never_jumps_with_n(void) {
    const uint32_t n = find_work_jump((struct choice){0});
    assert_that(n == 0, "%s: the work more than doubles at n = %u", device.name, n);
}

static void test_an_injected_wide_tile_is_detected_as_a_jump(void) {
    const struct kernel_list *list = &device.planner.kernels;
    uint32_t injected_count = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        if (count_tile_tokens(&list->kernels[i].tiling) > 2 * 9) {
            assert_int_equal(find_work_jump((struct choice){.kernel = list->kernels[i]}), 9);
            injected_count++;
        }
    }
    assert_that(injected_count > 0, "%s has no tile wider than 18 tokens", device.name);
}

/* The audit checks the workgroup memory. */
static void test_each_kernel_fits_with_each_table(void) {
    uint32_t shared = 0;
    for (uint32_t i = 0; i < device.planner.kernels.count * ANYMUL_TYPE_LIMIT; i++) {
        const struct check_case test = {.choice.kernel =
                                            device.planner.kernels.kernels[i / ANYMUL_TYPE_LIMIT],
                                        .w.type = i % ANYMUL_TYPE_LIMIT,
                                        .m = 16,
                                        .k = 256,
                                        .n = 1};
        const struct format *format = anymul_get_format(test.w.type);
        if (format && format->layout.code_kind == CODE_TABLE) {
            struct mock_plan mock;
            anymul_error error;
            assert_that(plan_and_audit(&test, &mock, &error) == ANYMUL_OK, "%s: %s", device.name,
                        error.message);
            shared += mock.plan.count && mock.dispatches[0].variant.shares_table;
            free_mock_plan(&mock);
        }
    }
    assert_that((shared > 0) == (device.planner.capabilities.backend == ANYMUL_BACKEND_VULKAN),
                "%s: %u share their table", device.name, shared);
}

static struct workload get_workload(uint32_t index) {
    const struct format *format = anymul_get_format(index & 1 ? ANYMUL_Q6_K : ANYMUL_Q4_K);
    return (struct workload){
        format,        index & 2 ? 1024 : 14336,         index & 4 ? 4096 : 14336,
        .matrices = 1, .token_rows = 1 + index / 8 * 20, .x_bytes = sizeof(float)};
}

static void expect_choices(const struct planner *queried, const struct planner *expected,
                           uint32_t first, uint32_t end, struct selection_cache *cache) {
    for (uint32_t i = first; i < end; i++) {
        const struct workload workload = get_workload(i);
        const struct choice actual = anymul_select_kernel_cached(queried, &workload, cache);
        const struct choice uncached = anymul_select_kernel(expected, &workload);
        assert_that(memcmp(&actual.kernel, &uncached.kernel, sizeof actual.kernel) == 0 &&
                        actual.splits == uncached.splits,
                    "%s: workload %u", device.name, i);
    }
}

static void test_selections_are_cached_until_the_kernels_change(void) {
    enum { QUERY_COUNT = 100 };
    const struct planner *planner = &device.planner;
    struct selection_cache cache = {0};
    expect_choices(planner, planner, 0, QUERY_COUNT, &cache);

    struct planner changed = *planner;
    changed.kernels.count = 0; /* so that a search would find nothing */
    expect_choices(&changed, planner, QUERY_COUNT - SELECTION_CACHE_SIZE, QUERY_COUNT, &cache);

    changed.capabilities.best_tier = ANYMUL_TIER_VECTOR;
    anymul_list_kernels(&changed.capabilities, &changed.kernels);
    expect_choices(&changed, &changed, QUERY_COUNT - SELECTION_CACHE_SIZE, QUERY_COUNT, &cache);
}

static void expect_audit_to_fail(struct mock_plan *mock, const char *fault) {
    assert_that(audit_limits(mock, NULL) != ANYMUL_OK || audit_coverage(mock, NULL) != ANYMUL_OK,
                "the audit finds %s", fault);
}

static void test_the_audit_detects_injected_faults(void) {
    const struct check_case test = {.choice = {device.planner.kernels.kernels[0], .splits = 2},
                                    .limits.max_products = 1 << 18,
                                    .w.type = ANYMUL_Q4_0,
                                    .m = 512,
                                    .k = 512,
                                    .n = 4};
    struct mock_plan mock;
    assert_that(plan_and_audit(&test, &mock, NULL) == ANYMUL_OK, "the unmodified plan");
    struct matmul_dispatch *first = mock.dispatches;
    const struct matmul_dispatch original = *first;

    first->parameters.rows -= 16;
    expect_audit_to_fail(&mock, "missing rows");
    *first = original;
    first->parameters.w_offset += first->parameters.w_stride;
    expect_audit_to_fail(&mock, "the wrong weights");
    *first = original;
    first->bindings[BINDING_X].size_bytes -= 4;
    expect_audit_to_fail(&mock, "a short binding");
    *first = original;
    first[1].needs_barrier = false;
    expect_audit_to_fail(&mock, "a missing barrier");
    first[1].needs_barrier = true;
    mock.plan.scratch_bytes /= 2;
    expect_audit_to_fail(&mock, "too little scratch");
    free_mock_plan(&mock);
}

static void test_a_correction_changes_the_selection(void) {
    const struct workload workload = get_workload(0);
    struct planner planner = device.planner;
    const struct kernel default_kernel = anymul_select_kernel(&planner, &workload).kernel;
    for (uint32_t i = 0; i < planner.kernels.count; i++) {
        if (memcmp(&planner.kernels.kernels[i], &default_kernel, sizeof default_kernel) == 0) {
            planner.kernels.corrections[i] = 1000;
        }
    }
    const struct kernel other = anymul_select_kernel(&planner, &workload).kernel;
    assert_that(memcmp(&other, &default_kernel, sizeof default_kernel) != 0, "%s", device.name);
}

static void test_only_kernels_of_the_table_are_corrected(void) {
    const struct kernel_list *list = &device.planner.kernels;
    for (uint32_t i = 0; i < list->count; i++) {
        float expected = 0;
        for (const struct kernel_row *row = anymul_kernel_table; row->kernel.tier; row++) {
            if (memcmp(&row->kernel, &list->kernels[i], sizeof row->kernel) == 0) {
                expected = row->correction;
            }
        }
        assert_that(list->corrections[i] == expected, "%s: kernel %u", device.name, i);
    }
}

typedef void device_test(void);

static void run_on_every_device(void **state) {
    device_test *const *test = (device_test *const *)*state;
    for (uint32_t index = 0; get_mock_device(index, &device); index++) {
        (*test)();
    }
}

#define DEVICE_TEST(test)                                                                          \
    {                                                                                              \
        .name = #test, .test_func = run_on_every_device,                                           \
        .initial_state = (void *)&(device_test *) {                                                \
            test                                                                                   \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(test_every_tier_has_a_kernel),
        DEVICE_TEST(test_suite_and_hazard_plans_are_valid),
        DEVICE_TEST(test_random_plans_are_valid),
        DEVICE_TEST(test_huge_plans_are_valid),
        DEVICE_TEST(test_hazard_time_never_jumps_with_n),
        DEVICE_TEST(test_an_injected_wide_tile_is_detected_as_a_jump),
        DEVICE_TEST(test_each_kernel_fits_with_each_table),
        DEVICE_TEST(test_selections_are_cached_until_the_kernels_change),
        DEVICE_TEST(test_a_correction_changes_the_selection),
        DEVICE_TEST(test_only_kernels_of_the_table_are_corrected),
        DEVICE_TEST(test_the_audit_detects_injected_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
