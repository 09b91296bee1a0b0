/* Attention's validation, and its plans for mock devices at sizes that no test could run. */
#include "assertions.h"
#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "ops/attention/kernels.h"
#include "ops/attention/plan.h"
#include "plan/devices.h"

#include <math.h>

enum { PROFILE_COUNT = 13, MAX_VARIANTS = 64 };

struct shape {
    uint32_t key_size, value_size, query_count, key_count, head_count, kv_head_count;
};

static const struct shape llama_shape = {128, 128, 512, 8192, 32, 8};

/* Each operand has a buffer of its own, in which the heads of a token are contiguous. */
static anymul_tensor_view make_view(uint64_t handle, anymul_type type, uint32_t size,
                                    uint32_t token_count, uint32_t head_count) {
    const uint64_t row_bytes = (uint64_t)size * anymul_type_describe(type).block_bytes;
    return (anymul_tensor_view){.buffer = {.handle = handle, .size_bytes = UINT64_C(1) << 40},
                                .type = type,
                                .sizes = {size, token_count, head_count, 1},
                                .stride_bytes = {0, row_bytes * head_count, row_bytes}};
}

static anymul_node make_node(struct shape shape) {
    return (anymul_node){
        .op = ANYMUL_OP_ATTENTION,
        .attention = {
            .q = make_view(1, ANYMUL_F32, shape.key_size, shape.query_count, shape.head_count),
            .k = make_view(2, ANYMUL_F16, shape.key_size, shape.key_count, shape.kv_head_count),
            .v = make_view(3, ANYMUL_F16, shape.value_size, shape.key_count, shape.kv_head_count),
            .y = make_view(4, ANYMUL_F32, shape.value_size, shape.query_count, shape.head_count),
            .mask = make_view(5, ANYMUL_F16, shape.key_count, shape.query_count, 1)}};
}

static anymul_node validate_node(anymul_node node) {
    anymul_error error = {0};
    assert_that(anymul_validate_node(&node, &(struct access_list){0}, &error) == ANYMUL_OK, "%s",
                error.message);
    return node;
}

static void plan_node(const struct mock_device *device, anymul_node node, struct plan *plan) {
    anymul_error error = {0};
    reset_plan(plan);
    assert_that(anymul_plan_attention(&device->planner, &node, plan, &error) == ANYMUL_OK, "%s: %s",
                device->name, error.message);
}

static void load_device(uint32_t index, struct mock_device *device) {
    assert_true(get_mock_device(index, device));
    device->planner.capabilities.accumulators_follow_w = true;
}

static void expect_error(anymul_node node, const char *expected) {
    anymul_error error = {0};
    assert_int_equal(anymul_validate_node(&node, &(struct access_list){0}, &error),
                     ANYMUL_ERROR_ARGUMENT);
    assert_string_equal(error.message, expected);
}

#define EXPECT_ERROR(field, value, expected)                                                       \
    do {                                                                                           \
        anymul_node node = make_node(llama_shape);                                                 \
        node.attention.sinks = make_view(6, ANYMUL_F32, 32, 1, 1);                                 \
        node.attention.field = value;                                                              \
        expect_error(node, expected);                                                              \
    } while (0)

static void test_errors_name_the_field_and_its_value(void **state) {
    (void)state;
    EXPECT_ERROR(k.sizes[0], 100, "k.sizes[0] (100) must be a multiple of 8, and at most 576");
    EXPECT_ERROR(v.sizes[0], 584, "v.sizes[0] (584) must be a multiple of 8, and at most 576");
    EXPECT_ERROR(q.sizes[0], 64, "q.sizes[0] (64) must equal k.sizes[0] (128)");
    EXPECT_ERROR(y.sizes[0], 64, "y.sizes[0] (64) must equal v.sizes[0] (128)");
    EXPECT_ERROR(y.sizes[1], 511, "y.sizes[1] (511) must equal q.sizes[1] (512)");
    EXPECT_ERROR(v.sizes[2], 4, "v.sizes[2] (4) must equal k.sizes[2] (8)");
    EXPECT_ERROR(mask.sizes[0], 100, "mask.sizes[0] (100) must equal k.sizes[1] (8192)");
    EXPECT_ERROR(mask.sizes[1], 1, "mask.sizes[1] (1) must equal q.sizes[1] (512)");
    EXPECT_ERROR(mask.sizes[2], 3, "mask.sizes[2] (3) must divide q.sizes[2] (32)");
    EXPECT_ERROR(sinks.sizes[0], 8, "sinks.sizes[0] (8) must equal q.sizes[2] (32)");
    EXPECT_ERROR(sinks.sizes[1], 2, "sinks.sizes[1] (2) must be 1");
    EXPECT_ERROR(scale, INFINITY, "scale (inf) must be finite");
    EXPECT_ERROR(max_bias, INFINITY, "max_bias (inf) must be finite");
    EXPECT_ERROR(soft_cap, -1, "soft_cap (-1) must be finite and not negative");
    expect_error(make_node((struct shape){64, 64, 1, 1, 32, 5}),
                 "k.sizes[2] (5) must divide q.sizes[2] (32)");
}

static void verify_limits(const struct mock_device *device, struct shape shape,
                          const struct plan *plan) {
    const struct capabilities *limits = &device->planner.capabilities;
    uint64_t products = 0;
    for (const struct dispatch *dispatch = plan->dispatches;
         dispatch < plan->dispatches + plan->count; dispatch++) {
        assert_true(dispatch->products <= limits->max_products);
        assert_true(max_u64(dispatch->grid[0], dispatch->grid[1]) <= limits->max_workgroups);
        assert_true(dispatch->variant.constants[0] <= limits->max_threads);
        for (int slot = 0; slot < MAX_BINDINGS; slot++) {
            const struct binding *binding = &dispatch->bindings[slot];
            assert_true(binding->size_bytes <= limits->max_binding_bytes);
            assert_true(binding->handle ||
                        binding->offset_bytes + binding->size_bytes <= plan->scratch_bytes);
        }
        products += dispatch->bindings[ATTENTION_K].size_bytes ? dispatch->products : 0;
    }
    assert_int_equal(products, (uint64_t)shape.query_count * shape.head_count * shape.key_count *
                                   (shape.key_size + shape.value_size));
    assert_true(plan->scratch_bytes <= MAX_ATTENTION_SCRATCH_BYTES);
}

/* Among these are a mask and a cache past 2³¹ bytes, and over 65,535 rows. */
static void test_long_contexts_respect_every_limit(void **state) {
    (void)state;
    static const struct shape shapes[] = {{128, 128, 512, 65536, 32, 8},
                                          {128, 128, 1, 1 << 22, 32, 8},
                                          {64, 64, 4096, 1 << 19, 4, 1},
                                          {64, 64, 70000, 256, 16, 16},
                                          {576, 512, 64, 131072, 128, 1}};
    static struct mock_device device;
    struct plan plan = {0};
    for (uint32_t index = 0; index < PROFILE_COUNT; index++) {
        load_device(index, &device);
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            plan_node(&device, validate_node(make_node(shapes[i])), &plan);
            verify_limits(&device, shapes[i], &plan);
        }
    }
    anymul_plan_free(&plan);
}

static void test_few_queries_split_the_keys(void **state) {
    (void)state;
    static struct mock_device device;
    struct plan plan = {0};
    load_device(0, &device);
    struct shape shape = llama_shape;
    plan_node(&device, validate_node(make_node(shape)), &plan);
    assert_int_equal(plan.count, 1);
    assert_string_equal(plan.dispatches[0].variant.shader->name, "attention_matrix");

    shape.query_count = 1;
    plan_node(&device, validate_node(make_node(shape)), &plan);
    assert_int_equal(plan.count, 2);
    assert_true(plan.dispatches[0].grid[0] >= device.planner.capabilities.cores);
    anymul_plan_free(&plan);
}

struct variant_set {
    struct variant variants[MAX_VARIANTS];
    uint32_t count;
};

static void add_variants(struct variant_set *set, const struct plan *plan) {
    for (uint32_t i = 0; i < plan->count; i++) {
        const struct variant *variant = &plan->dispatches[i].variant;
        uint32_t index = 0;
        while (index < set->count && memcmp(&set->variants[index], variant, sizeof *variant) != 0) {
            index++;
        }
        assert_true(index < MAX_VARIANTS);
        set->variants[index] = *variant;
        set->count += index == set->count;
    }
}

static void test_warming_covers_fewer_queries_and_keys(void **state) {
    (void)state;
    static struct mock_device device;
    static struct variant_set set;
    struct plan plan = {0};
    uint64_t random = 1;
    for (uint32_t index = 0; index < PROFILE_COUNT; index++) {
        load_device(index, &device);
        struct shape shape = llama_shape;
        shape.key_count = 70000;
        shape.head_count = index % 2 ? 32 : 8;
        const anymul_node node = validate_node(make_node(shape));
        set.count = 0;
        anymul_node smaller = node;
        uint32_t number = 0;
        do {
            plan_node(&device, smaller, &plan);
            add_variants(&set, &plan);
        } while (anymul_get_operation(node.op)->get_warming_node(&node, number++, &smaller));
        const uint32_t warmed_count = set.count;
        assert_true(warmed_count <= 9);
        for (int i = 0; i < 300; i++) {
            shape.query_count =
                1 + draw_random_below(&random, 512 >> draw_random_below(&random, 9));
            shape.key_count =
                1 + draw_random_below(&random, 70000 >> draw_random_below(&random, 16));
            plan_node(&device, validate_node(make_node(shape)), &plan);
            add_variants(&set, &plan);
            assert_that(set.count == warmed_count, "%s, %u queries, %u keys", device.name,
                        shape.query_count, shape.key_count);
        }
    }
    anymul_plan_free(&plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_errors_name_the_field_and_its_value),
        cmocka_unit_test(test_long_contexts_respect_every_limit),
        cmocka_unit_test(test_few_queries_split_the_keys),
        cmocka_unit_test(test_warming_covers_fewer_queries_and_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
