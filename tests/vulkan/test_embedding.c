/* What vulkan.h promises an engine that keeps its device, memory and submissions to itself. */
#include "core/arithmetic.h"
#include "engine.h"
#include "interposer.h"

#include <stdlib.h>
#include <string.h>

/* An engine that has adopted anymul, with a frame to record into. */
struct fixture {
    struct engine engine;
    struct frame frame;
    anymul_device *device;
    anymul_recorder *recorder;
    anymul_weights *weights;
};

static void adopt_device(struct fixture *fixture, const anymul_vulkan_desc *desc) {
    fixture->frame = create_frame(&fixture->engine);
    assert_ok(anymul_vulkan_adopt(desc, &fixture->device, &error));
    assert_ok(anymul_recorder_create(fixture->device, &fixture->recorder, &error));
    if (desc->queue) {
        assert_ok(anymul_weights_create(fixture->device, &sample.w, &fixture->weights, &error));
    }
}

static void open_fixture(struct fixture *fixture, uint32_t api_version, enum features features) {
    open_engine(&fixture->engine, api_version, features);
    adopt_device(fixture, &fixture->engine.desc);
}

static void close_fixture(struct fixture *fixture) {
    anymul_recorder_destroy(fixture->recorder);
    anymul_weights_destroy(fixture->weights);
    anymul_device_destroy(fixture->device);
    destroy_frame(fixture->frame);
    close_engine(&fixture->engine);
    assert_that(interposer.object_count == 0, "%ld objects leaked", (long)interposer.object_count);
}

static void assert_correct_result(struct fixture *fixture, const anymul_problem *problem) {
    assert_ok(anymul_vulkan_record(fixture->recorder, fixture->frame.commands, problem, &error));
    assert_that(run_frame(&fixture->frame, problem->n), "n = %u", problem->n);
    anymul_recorder_reset(fixture->recorder);
}

static void assert_best_tier(uint32_t api_version, enum features features, anymul_tier tier) {
    struct fixture fixture = {0};
    open_fixture(&fixture, api_version, features);
    const anymul_tier best = anymul_device_describe(fixture.device)->best_tier;
    assert_that(best == tier, "the tier or kernel is %s", anymul_tier_name(best));
    for (uint32_t n = 1; n <= SAMPLE_N; n += SAMPLE_N - 1) {
        const anymul_problem problem = get_frame_problem(&fixture.frame, fixture.weights, n);
        anymul_plan_info plan;
        assert_ok(anymul_explain(fixture.device, &problem, &plan, &error));
        assert_that(plan.tier <= tier, "the tier or kernel is %s", plan.kernel);
        assert_correct_result(&fixture, &problem);
    }
    close_fixture(&fixture);
}

static void test_queried_features_enable_the_matrix_tiers(void **state) {
    (void)state;
    assert_best_tier(VK_API_VERSION_1_3, QUERIED_FEATURES, ANYMUL_TIER_DIRECT);
}

static void test_disabled_features_are_unused(void **state) {
    (void)state;
    assert_best_tier(VK_API_VERSION_1_3, NO_FEATURES, ANYMUL_TIER_TILED);
}

static void test_vulkan_1_1_has_the_vector_and_tiled_tiers(void **state) {
    (void)state;
    assert_best_tier(VK_API_VERSION_1_1, NO_FEATURES, ANYMUL_TIER_TILED);
    assert_best_tier(VK_API_VERSION_1_1, QUERIED_FEATURES, ANYMUL_TIER_TILED);
}

static void test_rejected_matrix_shaders_leave_the_other_tiers(void **state) {
    (void)state;
    interposer.rejects_matrix_shaders = true;
    assert_best_tier(VK_API_VERSION_1_3, QUERIED_FEATURES, ANYMUL_TIER_TILED);
    interposer.rejects_matrix_shaders = false;
}

static void record_upload(const struct fixture *fixture, struct engine_buffer staging,
                          struct engine_buffer target) {
    VkDeviceSize staged = 0;
    for (uint32_t i = 0; i < anymul_weights_piece_count(fixture->weights); i++) {
        const anymul_piece piece = anymul_weights_piece(fixture->weights, i);
        const char *source = (const char *)sample.w.tensor.data + piece.source_offset_bytes;
        assert_that(piece.buffer.handle == target.buffer.handle, "chunk %u is in another buffer",
                    i);
        assert_ok(anymul_weights_pack(fixture->weights, i, source, NULL,
                                      (char *)staging.data + staged, &error));
        vkCmdCopyBuffer(fixture->frame.commands, staging.handle, target.handle, 1,
                        &(VkBufferCopy){staged, piece.offset_bytes, piece.size_bytes});
        staged += piece.size_bytes;
    }
    const VkMemoryBarrier copied = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                    VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_SHADER_READ_BIT};
    vkCmdPipelineBarrier(fixture->frame.commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &copied, 0, NULL, 0, NULL);
}

static void test_engine_without_a_queue_supplies_memory_and_uploads(void **state) {
    (void)state;
    struct fixture fixture = {0};
    open_engine(&fixture.engine, VK_API_VERSION_1_3, QUERIED_FEATURES);
    anymul_vulkan_desc desc = fixture.engine.desc;
    desc.queue = VK_NULL_HANDLE;
    interposer.submission_count = 0;
    adopt_device(&fixture, &desc);
    assert_that(anymul_device_describe(fixture.device)->best_tier == ANYMUL_TIER_TILED,
                "matrix tiers are off");
    anymul_error failure = {0};
    anymul_weights_create(fixture.device, &sample.w, &fixture.weights, &failure);
    assert_that(strstr(failure.message, "without a queue"), "%s", failure.message);

    const long objects = interposer.object_count;
    anymul_weights_desc w = {.tensor = sample.w.tensor, .defer_upload = true};
    uint64_t size_bytes = 0;
    assert_ok(anymul_weights_size(fixture.device, &w, &size_bytes, &error));
    const struct engine_buffer staging = create_engine_buffer(&fixture.engine, size_bytes);
    const struct engine_buffer arena =
        create_engine_buffer(&fixture.engine, ANYMUL_ALIGNMENT_BYTES + size_bytes);
    w.memory = (anymul_memory){arena.buffer, ANYMUL_ALIGNMENT_BYTES};
    assert_ok(anymul_weights_create(fixture.device, &w, &fixture.weights, &error));
    assert_that(interposer.object_count == objects, "the library made a buffer of its own");

    record_upload(&fixture, staging, arena);
    const anymul_problem problem = get_frame_problem(&fixture.frame, fixture.weights, SAMPLE_N);
    assert_correct_result(&fixture, &problem);
    assert_that(interposer.submission_count == 0, "%ld", (long)interposer.submission_count);
    destroy_engine_buffer(&fixture.engine, staging);
    destroy_engine_buffer(&fixture.engine, arena);
    close_fixture(&fixture);
}

static void test_engine_scratch_is_used_within_bounds(void **state) {
    (void)state;
    enum { GUARD = 0xA5, GUARD_BYTES = ANYMUL_ALIGNMENT_BYTES };
    struct fixture fixture = {0};
    open_fixture(&fixture, VK_API_VERSION_1_3, NO_FEATURES);
    force_scratch(fixture.device);
    anymul_problem problem = get_frame_problem(&fixture.frame, fixture.weights, SAMPLE_N);
    anymul_plan_info plan;
    assert_ok(anymul_explain(fixture.device, &problem, &plan, &error));
    const size_t size_bytes = GUARD_BYTES + plan.scratch_bytes + GUARD_BYTES;
    const struct engine_buffer arena = create_engine_buffer(&fixture.engine, size_bytes);
    uint8_t *bytes = memset(arena.data, GUARD, size_bytes);

    problem.scratch = (anymul_memory){arena.buffer, (uint64_t)2 * GUARD_BYTES};
    problem.scratch.buffer.size_bytes--;
    const anymul_status status =
        anymul_vulkan_record(fixture.recorder, fixture.frame.commands, &problem, NULL);
    assert_that(status == ANYMUL_ERROR_ARGUMENT, "scratch that is a byte short gives %d", status);

    problem.scratch = (anymul_memory){arena.buffer, GUARD_BYTES};
    assert_correct_result(&fixture, &problem);
    size_t written[2] = {0}; /* outside and inside */
    for (size_t i = 0; i < size_bytes; i++) {
        written[i >= GUARD_BYTES && i < size_bytes - GUARD_BYTES] += bytes[i] != GUARD;
    }
    assert_that(written[0] == 0 && written[1] > 0, "%zu outside, %zu inside", written[0],
                written[1]);
    destroy_engine_buffer(&fixture.engine, arena);
    close_fixture(&fixture);
}

static void test_pipelines_use_the_engine_cache(void **state) {
    (void)state;
    struct fixture fixture = {0};
    open_engine(&fixture.engine, VK_API_VERSION_1_3, NO_FEATURES);
    anymul_vulkan_desc desc = fixture.engine.desc;
    const VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    vkCreatePipelineCache(desc.device, &info, NULL, &desc.pipeline_cache);
    interposer.compilation_count = interposer.cached_compilation_count = 0;
    adopt_device(&fixture, &desc);
    const anymul_problem problem = get_frame_problem(&fixture.frame, fixture.weights, 1);
    assert_correct_result(&fixture, &problem);
    assert_that(interposer.compilation_count > 0 &&
                    interposer.cached_compilation_count == interposer.compilation_count,
                "%ld of %ld", (long)interposer.cached_compilation_count,
                (long)interposer.compilation_count);
    vkDestroyPipelineCache(desc.device, desc.pipeline_cache, NULL);
    close_fixture(&fixture);
}

static void test_warm_recording_never_compiles_submits_or_waits(void **state) {
    (void)state;
    struct fixture fixture = {0};
    open_fixture(&fixture, VK_API_VERSION_1_3, QUERIED_FEATURES);
    anymul_problem problem = get_frame_problem(&fixture.frame, fixture.weights, SAMPLE_N);
    interposer.compilation_count = interposer.submission_count = interposer.wait_count = 0;
    assert_ok(anymul_warm(fixture.device, &problem, &error));
    const long warmed = interposer.compilation_count;
    for (problem.n = 1; problem.n <= SAMPLE_N; problem.n++) {
        assert_correct_result(&fixture, &problem);
    }
    assert_that(warmed > 0 && interposer.compilation_count == warmed, "%ld, then %ld", warmed,
                (long)interposer.compilation_count);
    assert_that(interposer.submission_count == 0 && interposer.wait_count == 0, "%ld and %ld",
                (long)interposer.submission_count, (long)interposer.wait_count);
    close_fixture(&fixture);
}

/* Problems that need several pipelines each, and are never submitted. The second stops at a smaller
 * n, with pipelines of its own. */
enum { MODEL_PROBLEMS = 3, MODEL_M = 4096, MODEL_N = 100 };

static void open_model(struct fixture *fixture, anymul_problem problems[MODEL_PROBLEMS]) {
    open_fixture(fixture, VK_API_VERSION_1_3, NO_FEATURES);
    const anymul_weights_desc desc = {.tensor = {ANYMUL_Q8_0, .m = MODEL_M, .k = SAMPLE_K},
                                      .defer_upload = true};
    anymul_weights_destroy(fixture->weights);
    assert_ok(anymul_weights_create(fixture->device, &desc, &fixture->weights, &error));
    anymul_problem problem = {.weights = fixture->weights, .n = MODEL_N};
    anymul_buffer *const buffers[] = {&problem.x.buffer, &problem.y.buffer};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        assert_ok(anymul_buffer_create(fixture->device, 4 << 20, buffers[i], &error));
    }
    problems[0] = problems[1] = problems[2] = problem;
    problems[1].n = 4;
    problems[1].ending.activation = ANYMUL_ACTIVATION_RELU;
    interposer.compilation_count = 0;
}

static void close_model(struct fixture *fixture, const anymul_problem *problems) {
    anymul_buffer_destroy(fixture->device, problems->x.buffer);
    anymul_buffer_destroy(fixture->device, problems->y.buffer);
    close_fixture(fixture);
}

static long count_compilations_for_each_n(const struct fixture *fixture,
                                          const anymul_problem *problems) {
    interposer.compilation_count = 0;
    for (int i = 0; i < MODEL_PROBLEMS; i++) {
        for (anymul_problem problem = problems[i]; problem.n > 0; problem.n--) {
            assert_ok(
                anymul_vulkan_record(fixture->recorder, fixture->frame.commands, &problem, &error));
        }
    }
    return interposer.compilation_count;
}

static void test_warm_all_compiles_exactly_what_recording_needs(void **state) {
    (void)state;
    struct fixture fixture = {0};
    anymul_problem problems[MODEL_PROBLEMS];
    open_model(&fixture, problems);
    const long needed = count_compilations_for_each_n(&fixture, problems);
    assert_that(needed > MODEL_PROBLEMS, "only %ld are needed", needed);
    close_model(&fixture, problems);

    open_model(&fixture, problems);
    assert_ok(anymul_warm_all(fixture.device, NULL, 0, &error));
    assert_ok(anymul_warm_all(fixture.device, problems, MODEL_PROBLEMS, &error));
    assert_that(interposer.compilation_count == needed, "%ld of %ld",
                (long)interposer.compilation_count, needed);
    assert_that(count_compilations_for_each_n(&fixture, problems) == 0, "recording compiled");
    close_model(&fixture, problems);
}

static void test_invalid_problem_stops_warming_before_compilation(void **state) {
    (void)state;
    struct fixture fixture = {0};
    anymul_problem problems[MODEL_PROBLEMS];
    open_model(&fixture, problems);
    problems[MODEL_PROBLEMS - 1].y.buffer.size_bytes = sizeof(float);
    assert_that(anymul_warm_all(fixture.device, problems, MODEL_PROBLEMS, NULL) ==
                    ANYMUL_ERROR_ARGUMENT,
                "Y is too short");
    assert_that(interposer.compilation_count == 0, "%ld were compiled",
                (long)interposer.compilation_count);
    close_model(&fixture, problems);
}

static void test_weight_count_may_exceed_the_allocation_limit(void **state) {
    (void)state;
    enum { MIN_ALLOCATION_LIMIT = 4096, COUNT = MIN_ALLOCATION_LIMIT + 100 };
    static anymul_weights *weights[COUNT];
    struct fixture fixture = {0};
    open_fixture(&fixture, VK_API_VERSION_1_3, NO_FEATURES);
    anymul_weights_desc desc = sample.w;
    for (int i = 0; i < COUNT; i++) {
        desc.defer_upload = i % 100 != 0; /* for speed */
        assert_ok(anymul_weights_create(fixture.device, &desc, &weights[i], &error));
    }
    assert_that(interposer.allocation_count < 32, "%ld allocations",
                (long)interposer.allocation_count);
    for (int i = 0; i < COUNT; i += 100) {
        const anymul_problem problem = get_frame_problem(&fixture.frame, weights[i], 1);
        assert_correct_result(&fixture, &problem);
    }
    for (int i = 0; i < COUNT; i++) {
        anymul_weights_destroy(weights[i]);
    }
    close_fixture(&fixture);
}

int main(void) {
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_queried_features_enable_the_matrix_tiers),
        cmocka_unit_test(test_disabled_features_are_unused),
        cmocka_unit_test(test_vulkan_1_1_has_the_vector_and_tiled_tiers),
        cmocka_unit_test(test_rejected_matrix_shaders_leave_the_other_tiers),
        cmocka_unit_test(test_engine_without_a_queue_supplies_memory_and_uploads),
        cmocka_unit_test(test_engine_scratch_is_used_within_bounds),
        cmocka_unit_test(test_pipelines_use_the_engine_cache),
        cmocka_unit_test(test_warm_recording_never_compiles_submits_or_waits),
        cmocka_unit_test(test_warm_all_compiles_exactly_what_recording_needs),
        cmocka_unit_test(test_invalid_problem_stops_warming_before_compilation),
        cmocka_unit_test(test_weight_count_may_exceed_the_allocation_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
