#include "comparison.h"

#include "conformance/samples.h"
#include "ops/host_floats.h"
#include "ops/operation.h"

#include <stdlib.h>

int set_up_comparison(void **state) {
    static struct comparison comparison;
    ggml_backend_reg_t registry = ggml_backend_load(CPU_BACKEND_PATH);
    assert_non_null(registry);
    comparison = (struct comparison){
        .backend = ggml_backend_dev_init(ggml_backend_reg_dev_get(registry, 0), NULL),
        .context = ggml_init((struct ggml_init_params){.mem_size = 256 << 20})};
    *state = &comparison;
    return 0;
}

int tear_down_comparison(void **state) {
    struct comparison *comparison = *state;
    ggml_free(comparison->context);
    ggml_backend_free(comparison->backend);
    return 0;
}

struct ggml_tensor *create_random_tensor(struct comparison *comparison, enum ggml_type type,
                                         int64_t size0, int64_t size1, int64_t size2,
                                         int64_t size3) {
    struct ggml_tensor *tensor =
        ggml_new_tensor_4d(comparison->context, type, size0, size1, size2, size3);
    float *values = ggml_new_buffer(comparison->context, ggml_nelements(tensor) * sizeof(float));
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        values[i] =
            half_to_float(half_from_double(8 * draw_random_fraction(&comparison->random) - 4));
    }
    ggml_quantize_chunk(type, values, tensor->data, 0, ggml_nrows(tensor), size0, NULL);
    return tensor;
}

anymul_tensor_view get_view(const struct ggml_tensor *tensor) {
    anymul_tensor_view view = {0};
    if (tensor) {
        view.buffer = anymul_host_buffer(tensor->data, ggml_nbytes(tensor));
        view.type = (anymul_type)tensor->type;
        for (int i = 0; i < GGML_MAX_DIMS; i++) {
            view.sizes[i] = (uint32_t)tensor->ne[i];
            view.stride_bytes[i] = tensor->nb[i];
        }
    }
    return view;
}

anymul_tensor_view create_output(struct comparison *comparison,
                                 const struct ggml_tensor *expected) {
    struct ggml_tensor *output = ggml_dup_tensor(comparison->context, expected);
    memset(output->data, 0, ggml_nbytes(output));
    return get_view(output);
}

void assert_same_result(struct comparison *comparison, const char *name,
                        struct ggml_tensor *expected, anymul_node node,
                        struct tolerance tolerance) {
    anymul_error error = {0};
    assert_that(anymul_reference_node(&node, &error) == ANYMUL_OK, "%s: %s", name, error.message);
    struct ggml_cgraph *graph = ggml_new_graph(comparison->context);
    ggml_build_forward_expand(graph, expected);
    assert_int_equal(ggml_backend_graph_compute(comparison->backend, graph), GGML_STATUS_SUCCESS);

    const anymul_tensor_view *output = get_operand(&node, anymul_get_operation(node.op)->operands);
    const uint8_t *actual_bytes = output->buffer.host;
    const uint8_t *expected_bytes = expected->data;
    const size_t element_bytes = ggml_element_size(expected);
    for (size_t i = 0; i * element_bytes < ggml_nbytes(expected); i++) {
        const size_t offset = i * element_bytes;
        if (ggml_is_quantized(expected->type)) {
            assert_that(memcmp(actual_bytes + offset, expected_bytes + offset, element_bytes) == 0,
                        "%s: the %s block %zu differs", name, ggml_type_name(expected->type), i);
            continue;
        }
        const double actual = anymul_load_float(output->type, actual_bytes + offset);
        const double value = anymul_load_float(output->type, expected_bytes + offset);
        const double bound = tolerance.absolute + tolerance.relative * fabs(actual);
        assert_that(actual == value || (isfinite(actual) && fabs(actual - value) <= bound),
                    "%s: element %zu is %.9g, and %.9g in ggml", name, i, actual, value);
    }
}
