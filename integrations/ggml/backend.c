/* The plug-in that llama.cpp loads: one device, selected by the environment. It is an accelerator
 * in ggml's terms, so it gets the weights that it can multiply by, and the CPU keeps all else. */
#include "buffer.h"
#include "environment.h"
#include "graph.h"

#include <ggml-impl.h>
#include <stdlib.h>
#include <string.h>

/* ggml never closes a device, so these last as long as the process. */
static anymul_device *gpu;
static struct ggml_backend_buffer_type buffer_type;

/* ---- Streams -------------------------------------------------------------------------------- */

static const char *get_stream_name(ggml_backend_t stream) {
    (void)stream;
    return GGML_ANYMUL_NAME;
}

static void free_stream(ggml_backend_t stream) {
    free(stream);
}

static enum ggml_status compute_graph(ggml_backend_t stream, struct ggml_cgraph *graph) {
    (void)stream;
    return run_graph(gpu, graph);
}

static ggml_backend_t create_stream(ggml_backend_dev_t device, const char *parameters) {
    (void)parameters;
    static ggml_guid guid = {0x6B, 0x1F, 0xC4, 0x52, 0x9D, 0x07, 0x4E, 0xA8,
                             0xB3, 0x75, 0x2C, 0xE9, 0x40, 0xD6, 0x8A, 0x13};
    ggml_backend_t stream = malloc(sizeof *stream);
    if (stream) {
        *stream = (struct ggml_backend){.guid = &guid,
                                        .iface = {.get_name = get_stream_name,
                                                  .free = free_stream,
                                                  .graph_compute = compute_graph},
                                        .device = device};
    }
    return stream;
}

/* ---- The device ----------------------------------------------------------------------------- */

static const char *get_name(ggml_backend_dev_t device) {
    (void)device;
    return GGML_ANYMUL_NAME;
}

static const char *get_description(ggml_backend_dev_t device) {
    (void)device;
    return anymul_device_describe(gpu)->name;
}

/* Zeros tell ggml that it is not known. */
static void get_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total_bytes) {
    (void)device;
    *free_bytes = *total_bytes = 0;
}

static enum ggml_backend_dev_type get_type(ggml_backend_dev_t device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

/* Without buffer_from_host_ptr, each tensor of weights arrives in one call, to be packed. */
static void get_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){.name = get_name(device),
                                                  .description = get_description(device),
                                                  .type = get_type(device),
                                                  .caps = {.mmap_support = true}};
}

static ggml_backend_buffer_type_t get_buffer_type(ggml_backend_dev_t device) {
    (void)device;
    return &buffer_type;
}

static bool supports_operation(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    (void)device;
    return supports_node(gpu, node);
}

/* X is read from the CPU back end's buffer, which saves a copy. */
static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    (void)device;
    return type == &buffer_type || ggml_backend_buft_is_host(type);
}

static struct ggml_backend_device ggml_device = {.iface = {.get_name = get_name,
                                                           .get_description = get_description,
                                                           .get_memory = get_memory,
                                                           .get_type = get_type,
                                                           .get_props = get_properties,
                                                           .init_backend = create_stream,
                                                           .get_buffer_type = get_buffer_type,
                                                           .supports_op = supports_operation,
                                                           .supports_buft = supports_buffer_type}};

static void open_gpu(void) {
    anymul_error error;
    if (open_selected_device(&gpu, &error) != ANYMUL_OK) {
        GGML_LOG_ERROR("anymul: %s\n", error.message);
    } else if (anymul_device_describe(gpu)->kind == ANYMUL_DEVICE_SOFTWARE) {
        GGML_LOG_WARN("anymul: %s is a software device, far slower than ggml's own CPU code\n",
                      anymul_device_describe(gpu)->name);
    }
}

/* ---- The registry entry --------------------------------------------------------------------- */

static const char *get_registry_name(ggml_backend_reg_t registry) {
    (void)registry;
    return GGML_ANYMUL_NAME;
}

static size_t count_devices(ggml_backend_reg_t registry) {
    (void)registry;
    return gpu ? 1 : 0;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index) {
    return index < count_devices(registry) ? &ggml_device : NULL;
}

static void *find_function(ggml_backend_reg_t registry, const char *name) {
    (void)registry;
    const union {
        ggml_anymul_get_totals *function;
        void *address;
    } totals = {get_totals};
    return strcmp(name, GGML_ANYMUL_GET_TOTALS) == 0 ? totals.address : NULL;
}

static ggml_backend_reg_t register_anymul(void) {
    static struct ggml_backend_reg registry = {.api_version = GGML_BACKEND_API_VERSION,
                                               .iface = {.get_name = get_registry_name,
                                                         .get_device_count = count_devices,
                                                         .get_device = get_device,
                                                         .get_proc_address = find_function}};
    if (!gpu) {
        open_gpu();
        ggml_device.reg = &registry;
        buffer_type = (struct ggml_backend_buffer_type){buffer_type_interface, &ggml_device, gpu};
    }
    return &registry;
}

GGML_BACKEND_DL_IMPL(register_anymul)
