/* test_lifetime BACKEND: a device and its objects may be destroyed in any order, without a leak. */
#include "backend.h"
#include "interposer.h"
#include "sample.h"

/* A recorder and a graph are never alive together, which keeps the permutations few. */
enum object { DEVICE, WEIGHTS, BUFFERS, RECORDER_OR_GRAPH, OBJECT_COUNT };

struct objects {
    anymul_device *device;
    anymul_weights *weights;
    anymul_buffer x, y;
    anymul_recorder *recorder;
    anymul_graph *graph;
    bool is_destroyed[OBJECT_COUNT];
};

static anymul_device_desc device_desc = {.max_tier = ANYMUL_TIER_VECTOR};

static struct objects create_objects(bool has_graph) {
    struct objects objects = {0};
    assert_ok(anymul_device_open(&device_desc, &objects.device, &error));
    force_scratch(objects.device);
    assert_ok(anymul_weights_create(objects.device, &sample.w, &objects.weights, &error));
    assert_ok(anymul_buffer_create(objects.device, sizeof *sample.x, &objects.x, &error));
    assert_ok(anymul_buffer_create(objects.device, sizeof *sample.y, &objects.y, &error));
    assert_ok(has_graph ? create_sample_graph(objects.device, objects.weights, objects.x, objects.y,
                                              &objects.graph, &error)
                        : anymul_recorder_create(objects.device, &objects.recorder, &error));
    return objects;
}

static void destroy_object(struct objects *objects, enum object object) {
    objects->is_destroyed[object] = true;
    switch (object) {
    case DEVICE: anymul_device_destroy(objects->device); break;
    case WEIGHTS: anymul_weights_destroy(objects->weights); break;
    case BUFFERS:
        anymul_buffer_destroy(objects->device, objects->x);
        anymul_buffer_destroy(objects->device, objects->y);
        break;
    default: anymul_recorder_destroy(objects->recorder); anymul_graph_destroy(objects->graph);
    }
}

static void use_remaining_objects(const struct objects *objects) {
    const bool *is_destroyed = objects->is_destroyed;
    if (is_destroyed[WEIGHTS]) {
        return;
    }
    if (objects->graph && !is_destroyed[RECORDER_OR_GRAPH] && !is_destroyed[BUFFERS]) {
        assert_ok(run_sample_graph(objects->graph, objects->x, objects->y, &error));
    } else {
        float y[SAMPLE_M] = {0};
        assert_ok(anymul_multiply(objects->weights, sample.x[0], 1, y, &error));
        assert_true(matches_sample_y(y, 1));
    }
}

static void destroy_in_every_order(bool has_graph) {
    for (int permutation = 0; permutation < 4 * 3 * 2; permutation++) {
        struct objects objects = create_objects(has_graph);
        enum object remaining[OBJECT_COUNT] = {DEVICE, WEIGHTS, BUFFERS, RECORDER_OR_GRAPH};
        for (int count = OBJECT_COUNT, digits = permutation; count > 0; digits /= count--) {
            use_remaining_objects(&objects);
            destroy_object(&objects, remaining[digits % count]);
            remaining[digits % count] = remaining[count - 1];
        }
        assert_that(interposer.heap_bytes == 0 && interposer.object_count == 0,
                    "permutation %d leaks %ld bytes, %ld objects", permutation,
                    (long)interposer.heap_bytes, (long)interposer.object_count);
    }
}

static void test_destruction_with_a_recorder(void **state) {
    (void)state;
    destroy_in_every_order(false);
}

static void test_destruction_with_a_graph(void **state) {
    (void)state;
    destroy_in_every_order(true);
}

int main(int argc, char **argv) {
    device_desc.backend = parse_backend(argv[argc - 1]);
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_destruction_with_a_recorder),
        cmocka_unit_test(test_destruction_with_a_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
