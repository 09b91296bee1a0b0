/* Stores the results of an operation's reference. */
#include "core/array.h"
#include "ops/host_floats.h"
#include "ops/operation.h"

struct pending_store {
    uint8_t *address;
    anymul_type type;
    double value;
};

/* Nothing is stored until all is computed, since an output may be an input too. */
struct store_queue {
    struct pending_store *stores;
    uint32_t count, capacity;
    anymul_status status;
    anymul_error *error;
};

static void queue_store(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                        anymul_type type, struct bounded_value value) {
    struct store_queue *queue = context;
    if (queue->status == ANYMUL_OK) {
        queue->status =
            RESERVE(queue->stores, queue->capacity, queue->count + UINT64_C(1), queue->error);
    }
    if (queue->status == ANYMUL_OK) {
        queue->stores[queue->count++] =
            (struct pending_store){(uint8_t *)buffer.host + offset_bytes, type, value.value};
    }
}

anymul_status anymul_reference_node(const anymul_node *node, anymul_error *error) {
    REQUIRE(error, node, "node must not be NULL");
    anymul_node validated = *node;
    struct access_list accesses;
    TRY(anymul_validate_node(&validated, &accesses, error));
    for (uint32_t i = 0; i < accesses.count; i++) {
        REQUIRE(error, accesses.entries[i].buffer.host,
                "%s.buffer (a GPU buffer) must be a host buffer for the reference",
                accesses.entries[i].name);
    }
    struct store_queue queue = {.error = error};
    const struct reference_sink sink = {queue_store, &queue};
    anymul_status status = anymul_get_operation(node->op)->reference(&validated, &sink, error);
    status = status == ANYMUL_OK ? queue.status : status;
    for (uint32_t i = 0; status == ANYMUL_OK && i < queue.count; i++) {
        anymul_store_float(queue.stores[i].type, queue.stores[i].value, queue.stores[i].address);
    }
    free(queue.stores);
    return status;
}
