/* ggml's buffers. Their callbacks have no way to fail, so they abort with the reason. */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, WORD_BYTES = 4 };

/* One tensor of weights, which points here with its `extra`. */
struct resident {
    struct resident *next;
    anymul_weights *packed;
    anymul_buffer plain;
};

struct storage {
    uint8_t *host; /* allocated at its first use, so never for weights */
    struct resident *residents;
};

/* ggml gives tensors addresses before the usage is known. In every buffer they are relative to
 * this. */
static _Alignas(ALIGNMENT) char base_address;

static void *allocate_or_abort(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) {
        GGML_ABORT("anymul: out of host memory (%zu bytes requested)", size);
    }
    return memory;
}

static void abort_on_error(anymul_status status, const struct ggml_tensor *tensor,
                           const anymul_error *error) {
    if (status != ANYMUL_OK) {
        GGML_ABORT("anymul: %s: %s", tensor->name, error->message);
    }
}

/* ---- Tensor location ------------------------------------------------------------------------ */

bool is_plain_float(const struct ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 || tensor->type == GGML_TYPE_F16 ||
           tensor->type == GGML_TYPE_BF16;
}

static const struct ggml_tensor *get_base_tensor(const struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

bool is_in_other_backend(const struct ggml_tensor *tensor) {
    ggml_backend_buffer_t buffer = get_base_tensor(tensor)->buffer;
    return buffer && buffer->buft->iface.alloc_buffer != buffer_type_interface.alloc_buffer;
}

bool is_resident(const struct ggml_tensor *tensor) {
    ggml_backend_buffer_t buffer = get_base_tensor(tensor)->buffer;
    return buffer && !is_in_other_backend(tensor) &&
           buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

static const struct resident *get_resident_tensor(const struct ggml_tensor *tensor) {
    if (!get_base_tensor(tensor)->extra) {
        GGML_ABORT("anymul: the weights %s are used before they are set", tensor->name);
    }
    return get_base_tensor(tensor)->extra;
}

anymul_weights *get_packed_weights(const struct ggml_tensor *tensor) {
    return is_resident(tensor) ? get_resident_tensor(tensor)->packed : NULL;
}

static uint8_t *get_host_memory(ggml_backend_buffer_t buffer) {
    struct storage *storage = buffer->context;
    if (!storage->host) {
        storage->host = allocate_or_abort(buffer->size);
    }
    return storage->host;
}

static uint8_t *get_host_address(const struct ggml_tensor *tensor) {
    const size_t offset = (uintptr_t)tensor->data - (uintptr_t)&base_address;
    return is_in_other_backend(tensor) ? tensor->data
                                       : get_host_memory(get_base_tensor(tensor)->buffer) + offset;
}

anymul_memory get_tensor_memory(const struct ggml_tensor *tensor) {
    if (is_resident(tensor)) {
        return (anymul_memory){get_resident_tensor(tensor)->plain, tensor->view_offs};
    }
    return (anymul_memory){anymul_host_buffer(get_host_address(tensor), ggml_nbytes(tensor)), 0};
}

/* ---- Weights -------------------------------------------------------------------------------- */

static uint8_t *gather_rows(const struct ggml_tensor *tensor, const uint8_t *data) {
    const size_t row_bytes = ggml_row_size(tensor->type, tensor->ne[0]);
    const size_t m = (size_t)tensor->ne[1];
    const size_t batch = (size_t)tensor->ne[2];
    uint8_t *dense = allocate_or_abort((size_t)ggml_nrows(tensor) * row_bytes);
    for (size_t row = 0; row < (size_t)ggml_nrows(tensor); row++) {
        const size_t offset = row % m * tensor->nb[1] + row / m % batch * tensor->nb[2] +
                              row / m / batch * tensor->nb[3];
        memcpy(dense + row * row_bytes, data + offset, row_bytes);
    }
    return dense;
}

anymul_status pack_tensor(anymul_device *device, const struct ggml_tensor *tensor, const void *data,
                          anymul_weights **weights, anymul_error *error) {
    uint8_t *gathered = ggml_is_contiguous(tensor) ? NULL : gather_rows(tensor, data);
    const int64_t *ne = tensor->ne;
    const anymul_weights_desc desc = {
        .tensor = {.type = (anymul_type)tensor->type,
                   .m = (uint32_t)ne[1],
                   .k = (uint32_t)ne[0],
                   .batches = {(uint32_t)ne[2], (uint32_t)ne[3]},
                   .data = gathered ? gathered : data,
                   .size_bytes = ggml_row_size(tensor->type, ggml_nelements(tensor))}};
    const anymul_status status = anymul_weights_create(device, &desc, weights, error);
    free(gathered);
    return status;
}

/* Copies are of whole words, and a F16 tensor may start or end in the middle of one. */
static void upload_plain(anymul_device *device, const struct ggml_tensor *tensor,
                         const uint8_t *data, anymul_buffer *plain) {
    const size_t size = ggml_nbytes(tensor);
    const size_t aligned_size = size - size % WORD_BYTES;
    uint8_t last[WORD_BYTES] = {0};
    memcpy(last, data + aligned_size, size - aligned_size);
    anymul_error error;
    abort_on_error(anymul_buffer_create(device, aligned_size + sizeof last, plain, &error), tensor,
                   &error);
    abort_on_error(anymul_buffer_write(device, *plain, 0, data, aligned_size, &error), tensor,
                   &error);
    abort_on_error(anymul_buffer_write(device, *plain, aligned_size, last, sizeof last, &error),
                   tensor, &error);
}

static void download_plain(anymul_device *device, const struct ggml_tensor *tensor, void *data,
                           size_t offset, size_t size) {
    const anymul_memory memory = get_tensor_memory(tensor);
    const uint64_t start = memory.offset_bytes + offset;
    const size_t leading_bytes = start % WORD_BYTES;
    const size_t padded = GGML_PAD(leading_bytes + size, (size_t)WORD_BYTES);
    uint8_t *words = allocate_or_abort(padded);
    anymul_error error;
    abort_on_error(
        anymul_buffer_read(device, memory.buffer, start - leading_bytes, words, padded, &error),
        tensor, &error);
    memcpy(data, words + leading_bytes, size);
    free(words);
}

static void release_device_memory(anymul_device *device, struct resident *resident) {
    anymul_weights_destroy(resident->packed);
    anymul_buffer_destroy(device, resident->plain);
    *resident = (struct resident){.next = resident->next};
}

static void set_weights(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor,
                        const void *data) {
    anymul_device *device = buffer->buft->context;
    struct storage *storage = buffer->context;
    struct resident *resident = tensor->extra;
    if (resident) {
        release_device_memory(device, resident);
    } else {
        resident = allocate_or_abort(sizeof *resident);
        resident->next = storage->residents;
        tensor->extra = storage->residents = resident;
    }
    if (is_plain_float(tensor) || !anymul_type_describe((anymul_type)tensor->type).multiplies) {
        upload_plain(device, tensor, data, &resident->plain);
    } else {
        anymul_error error;
        abort_on_error(pack_tensor(device, tensor, data, &resident->packed, &error), tensor,
                       &error);
    }
}

/* ---- ggml's interfaces ---------------------------------------------------------------------- */

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t size) {
    if (!is_resident(tensor)) {
        memcpy(get_host_address(tensor) + offset, data, size);
    } else if (size == ggml_nbytes(tensor) && !tensor->view_src) {
        set_weights(buffer, tensor, data);
    } else {
        GGML_ABORT("anymul: the weights %s must be set in one call and not through a view: size "
                   "(%zu) must be %zu",
                   tensor->name, size, ggml_nbytes(get_base_tensor(tensor)));
    }
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t size) {
    if (!is_resident(tensor)) {
        memcpy(data, get_host_address(tensor) + offset, size);
    } else if (!get_packed_weights(tensor)) {
        download_plain(buffer->buft->context, tensor, data, offset, size);
    } else {
        const char *name = get_base_tensor(tensor)->name;
        GGML_ABORT("anymul: the weights %s are packed, and cannot be read back; keep them on the "
                   "CPU with --override-tensor %s=CPU",
                   name, name);
    }
}

static void clear_buffer(ggml_backend_buffer_t buffer, uint8_t value) {
    if (buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS) {
        memset(get_host_memory(buffer), value, buffer->size);
    }
}

static void *get_base(ggml_backend_buffer_t buffer) {
    (void)buffer;
    return &base_address;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    struct storage *storage = buffer->context;
    while (storage->residents) {
        struct resident *resident = storage->residents;
        storage->residents = resident->next;
        release_device_memory(buffer->buft->context, resident);
        free(resident);
    }
    free(storage->host);
    free(storage);
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    const struct ggml_backend_buffer_i callbacks = {.free_buffer = free_buffer,
                                                    .get_base = get_base,
                                                    .set_tensor = set_tensor,
                                                    .get_tensor = get_tensor,
                                                    .clear = clear_buffer};
    return ggml_backend_buffer_init(type, callbacks, allocate_or_abort(sizeof(struct storage)),
                                    size);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    return ggml_backend_dev_name(type->device);
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

const struct ggml_backend_buffer_type_i buffer_type_interface = {
    .get_name = get_name, .alloc_buffer = alloc_buffer, .get_alignment = get_alignment};
