/* The state of a device that is independent of the back end. */
#ifndef ANYMUL_RUNTIME_DEVICE_H
#define ANYMUL_RUNTIME_DEVICE_H

#include "ops/matmul/plan.h"
#include "runtime/backend.h"

/* A hash table from variants to the back end's pipelines. */
struct pipeline_cache {
    struct mutex *lock;
    struct pipeline_entry *entries;
    uint32_t count, capacity;
};

/* In order. A step that fails ends the self-test. */
enum self_test_step { SELF_TEST_STAGED, SELF_TEST_PROBE, SELF_TEST_DIRECT, SELF_TEST_DONE };

struct anymul_device {
    const struct backend *backend;
    void *context;
    struct device_properties device_properties;
    anymul_tier max_tier;
    struct planner planner; /* tests may lower its limits, and force its kernel */
    struct pipeline_cache pipelines;
    enum self_test_step self_test_step;

    /* Counts the caller's handle and the caller's weights, recorders, buffers and graphs. */
    struct mutex *reference_lock;
    size_t reference_count;

    /* For the library's own submissions. */
    struct mutex *queue_lock;
    anymul_recorder *recorder;
    anymul_buffer staging_buffers[OPERAND_COUNT]; /* staging buffers for host operands */
};

struct anymul_recorder {
    anymul_device *device;
    void *pool;
    struct plan plan;
    void **pipelines; /* of the plan's dispatches */
    uint32_t pipeline_capacity;

    /* The last is in use. The smaller ones before it are freed at the next reset. Each is at least
     * twice the size of its predecessor, so the array cannot overflow. */
    anymul_buffer scratch[48];
    uint32_t scratch_count;
};

/* Releasing the last reference frees the device. */
void anymul_retain_device(anymul_device *device);
void anymul_release_device(anymul_device *device);

/* Like the public functions, but without a reference to the device, which may own the result. */
anymul_status anymul_allocate_buffer(anymul_device *device, uint64_t size_bytes,
                                     anymul_buffer *buffer, anymul_error *error);
void anymul_free_buffer(anymul_device *device, anymul_buffer buffer);
anymul_status anymul_allocate_recorder(anymul_device *device, anymul_recorder **recorder,
                                       anymul_error *error);
void anymul_free_recorder(anymul_recorder *recorder);

/* Resets the recorder, and frees its scratch if that exceeds `retained_bytes`. */
void anymul_trim_recorder(anymul_recorder *recorder, uint64_t retained_bytes);

/* NULL if the variant is not compiled yet. */
void *anymul_look_up_pipeline(anymul_device *device, const struct variant *variant);

/* Compiles the variant if it is new. */
anymul_status anymul_find_pipeline(anymul_device *device, const struct variant *variant,
                                   void **pipeline, anymul_error *error);
void anymul_destroy_pipelines(anymul_device *device);

/* These two accept NULL weights. The buffer is the caller's that holds the weights, if any. */
anymul_status anymul_check_weights_device(const anymul_device *device,
                                          const anymul_weights *weights, anymul_error *error);
anymul_buffer anymul_get_external_weights_buffer(const anymul_weights *weights);

/* Checks that the object `name` on `device` can be recorded into `commands` of `backend`. */
anymul_status anymul_check_recording(const struct backend *backend, const anymul_device *device,
                                     const char *name, const void *commands, anymul_error *error);

/* Converts a problem to a matmul_desc, and adds the checks that depend on the device. */
anymul_status anymul_validate_problem(const anymul_device *device, const anymul_problem *problem,
                                      struct matmul_desc *matmul, anymul_error *error);

/* Validates each of the caller's GPU buffers in the problem, through the back end. */
anymul_status anymul_validate_buffers(anymul_recorder *recorder, const struct matmul_desc *matmul,
                                      const anymul_problem *problem, anymul_error *error);

/* Plans a problem on GPU buffers into the recorder, and resolves its scratch and pipelines. */
anymul_status anymul_prepare_plan(anymul_recorder *recorder, const struct matmul_desc *matmul,
                                  const anymul_problem *problem, anymul_error *error);

/* Records the plan that anymul_prepare_plan() left in the recorder. */
anymul_status anymul_record_plan(anymul_recorder *recorder, void *commands, anymul_error *error);

/* Checks that the caller's memory, called `name` in messages, is aligned and holds size_bytes. */
anymul_status anymul_check_memory(const char *name, anymul_memory memory, uint64_t size_bytes,
                                  anymul_error *error);

/* Checks a copy. Each message starts with the name of a field. */
anymul_status anymul_check_transfer(const anymul_transfer *transfer, anymul_error *error);

/* Locks device->queue_lock, which the caller unlocks. Fails if the device has no queue. */
anymul_status anymul_lock_queue(anymul_device *device, anymul_error *error);

/* Restarts the self-test with a matrix shape, and runs it if the device has a queue. `shape` is an
 * index into device_properties.shapes, or BEST_SHAPE. It rebuilds the planner's kernel list. */
enum { BEST_SHAPE = MAX_MATRIX_SHAPES };
anymul_status anymul_use_matrix_shape(anymul_device *device, uint32_t shape, anymul_error *error);

#endif
