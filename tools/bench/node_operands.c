/* Derives each node case's operands from its type and sizes, as docs/benchmark.md defines them. */
#include "tools/bench/node_operands.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MAX_COPY_BYTES (UINT64_C(1) << 36)

/* A prime above MAX_SIZE, so that its multiples are a permutation of any table's rows. */
enum { ROW_INDEX_STEP = 1048583 };

/* ---- Shapes --------------------------------------------------------------------------------- */

static anymul_tensor_view create_view(anymul_type type, uint32_t column_count, uint32_t row_count,
                                      uint32_t matrix_count) {
    const anymul_type_info info = anymul_type_describe(type);
    const uint64_t row_bytes = (uint64_t)(column_count / info.block_values) * info.block_bytes;
    return (anymul_tensor_view){.type = type,
                                .sizes = {column_count, row_count, matrix_count, 1},
                                .stride_bytes = {info.block_bytes, row_bytes, row_bytes * row_count,
                                                 row_bytes * row_count * matrix_count}};
}

/* llama.cpp's layout for attention: the heads of each token are contiguous. */
static anymul_tensor_view create_head_view(anymul_type type, uint32_t head_size,
                                           uint32_t token_count, uint32_t head_count) {
    anymul_tensor_view view = create_view(type, head_size, token_count, head_count);
    view.stride_bytes[2] = view.stride_bytes[1];
    view.stride_bytes[1] *= head_count;
    return view;
}

static uint64_t get_view_bytes(const anymul_tensor_view *view) {
    return view->stride_bytes[3];
}

static void add_input(struct node_operands *operands, anymul_tensor_view view,
                      enum input_content content) {
    operands->inputs[operands->input_count++] = (struct node_input){view, content};
}

static struct node_operands describe_shapes(const struct bench_case *test) {
    const uint32_t m = test->m;
    const uint32_t k = test->k;
    const uint32_t n = test->n;
    const anymul_type type = test->type;
    struct node_operands operands = {.output = create_view(type, k, m, n)};
    add_input(&operands, operands.output, RANDOM_VALUES);
    anymul_tensor_view *x = &operands.inputs[0].view;
    anymul_tensor_view *y = &operands.output;
    switch (test->operation) {
    case ATTENTION:
        *x = *y = create_head_view(ANYMUL_F32, k, n, test->products);
        add_input(&operands, create_head_view(type, k, m, test->matrices), RANDOM_VALUES);
        add_input(&operands, create_head_view(type, k, m, test->matrices), RANDOM_VALUES);
        add_input(&operands, create_view(ANYMUL_F16, m, n, 1), CAUSAL_MASK);
        break;
    case ADD:
    case SWIGLU: add_input(&operands, *x, RANDOM_VALUES); break;
    case MULTIPLY: add_input(&operands, create_view(type, k, 1, 1), RANDOM_VALUES); break;
    case ROPE:
    case ROPE_NEOX: add_input(&operands, create_view(ANYMUL_I32, n, 1, 1), POSITIONS); break;
    case GET_ROWS:
        *x = create_view(type, k, m, 1);
        *y = create_view(ANYMUL_F32, k, n, 1);
        add_input(&operands, create_view(ANYMUL_I32, n, 1, 1), ROW_INDICES);
        break;
    case SET_ROWS:
        *x = create_view(ANYMUL_F32, k, n, 1);
        *y = create_view(type, k, m, 1);
        add_input(&operands, create_view(ANYMUL_I64, n, 1, 1), ROW_INDICES);
        break;
    case COPY: *x = create_view(ANYMUL_F32, k, m, n); break;
    case CONCAT:
        *y = create_view(type, 2 * k, m, n);
        add_input(&operands, *x, RANDOM_VALUES);
        break;
    case REPEAT: *x = create_view(type, k, 1, n); break;
    case PAD: *y = create_view(type, k + PAD_COLUMN_COUNT, m, n); break;
    case SOFTMAX:
        *x = *y = create_view(type, k, n, m);
        add_input(&operands, create_view(ANYMUL_F32, k, n, 1), CAUSAL_MASK);
        break;
    case SUM_ROWS: *y = create_view(type, 1, m, n); break;
    case TOP_K:
        *x = create_view(type, k, n, 1);
        *y = create_view(ANYMUL_I32, m, n, 1);
        break;
    default: break;
    }
    return operands;
}

static uint64_t align_offset(uint64_t offset_bytes) {
    return round_up(min_u64(offset_bytes, MAX_COPY_BYTES), ANYMUL_ALIGNMENT_BYTES);
}

struct node_operands describe_node_operands(const struct bench_case *test) {
    struct node_operands operands = describe_shapes(test);
    uint64_t end = 0;
    for (uint32_t i = operands.input_count; i-- > 0;) {
        anymul_tensor_view *view = &operands.inputs[i].view;
        view->offset_bytes = end;
        end = align_offset(end + get_view_bytes(view));
        operands.transferred_bytes += get_view_bytes(view);
    }
    operands.output.offset_bytes = end - ANYMUL_ALIGNMENT_BYTES;
    operands.copy_bytes =
        align_offset(operands.output.offset_bytes + get_view_bytes(&operands.output));
    operands.transferred_bytes += get_view_bytes(&operands.output);

    /* Only n of a table's m rows are accessed. */
    if (test->operation == GET_ROWS || test->operation == SET_ROWS) {
        const uint64_t row_bytes = create_view(test->type, test->k, 1, 1).stride_bytes[1];
        operands.transferred_bytes -= row_bytes * (test->m - test->n);
    }
    return operands;
}

anymul_status validate_node_case(const struct bench_case *test, anymul_error *error) {
    const enum bench_operation operation = test->operation;
    const char *name = operation_names[operation];
    const bool indexes_rows =
        operation == ATTENTION || operation == GET_ROWS || operation == SET_ROWS;
    const bool takes_cache_type = indexes_rows || operation == COPY;
    const anymul_type type = test->type;
    REQUIRE(error,
            type == ANYMUL_F32 || type == ANYMUL_F16 ||
                (takes_cache_type &&
                 (type == ANYMUL_BF16 || type == ANYMUL_Q8_0 || type == ANYMUL_Q4_0)),
            "type (%s) must be %s for %s", anymul_type_describe(type).name,
            takes_cache_type ? "F32, F16, BF16, Q8_0 or Q4_0" : "F32 or F16", name);
    REQUIRE(error, !indexes_rows || test->n <= test->m,
            "n (%" PRIu32 ") must be at most m (%" PRIu32 ") for %s", test->n, test->m, name);
    REQUIRE(error, operation != TOP_K || test->m <= test->k,
            "m (%" PRIu32 ") must be at most k (%" PRIu32 ") for %s", test->m, test->k, name);
    REQUIRE(error, (operation != ROPE && operation != ROPE_NEOX) || test->k % 2 == 0,
            "k (%" PRIu32 ") must be even for %s", test->k, name);
    REQUIRE(error, describe_node_operands(test).copy_bytes < MAX_COPY_BYTES,
            "m (%" PRIu32 "), k (%" PRIu32 ") and n (%" PRIu32
            ") must give %s operands of less than %" PRIu64 " bytes",
            test->m, test->k, test->n, name, MAX_COPY_BYTES);
    return ANYMUL_OK;
}

uint32_t count_node_copies(const struct timer *timer, const struct node_operands *operands) {
    const uint32_t count = count_rotation_copies(timer, operands->copy_bytes);
    return (uint32_t)round_up(min_u64(count, MAX_CHAIN_LENGTH), NODE_BUFFER_COUNT);
}

/* ---- Contents ------------------------------------------------------------------------------- */

/* The queries are the last tokens of the context. `data` is zero on entry. */
static void write_causal_mask(const anymul_tensor_view *view, uint8_t *data) {
    const uint32_t key_count = view->sizes[0];
    const uint32_t query_count = view->sizes[1];
    for (uint32_t query = 0; query < query_count; query++) {
        const uint32_t masked_count = (uint32_t)min_u64(query_count - 1 - query, key_count - 1);
        for (uint32_t key = key_count - masked_count; key < key_count; key++) {
            anymul_encode_float(view->type, -INFINITY,
                                data + query * view->stride_bytes[1] + key * view->stride_bytes[0]);
        }
    }
}

static void write_indices(const struct bench_case *test, const struct node_input *input,
                          uint8_t *data) {
    const uint64_t index_bytes = input->view.stride_bytes[0];
    for (uint64_t i = 0; i < test->n; i++) {
        const uint64_t index = input->content == POSITIONS ? i + 1 : i * ROW_INDEX_STEP % test->m;
        memcpy(data + i * index_bytes, &index, (size_t)index_bytes); /* little-endian */
    }
}

void *generate_node_copy(const struct bench_case *test, const struct node_operands *operands) {
    uint8_t *copy = calloc((size_t)operands->copy_bytes, 1);
    uint64_t random = 1;
    for (uint32_t i = 0; copy && i < operands->input_count; i++) {
        const struct node_input *input = &operands->inputs[i];
        const uint32_t *sizes = input->view.sizes;
        uint8_t *data = copy + input->view.offset_bytes;
        switch (input->content) {
        case RANDOM_VALUES:
            anymul_sample_blocks(input->view.type, 1, &random, data,
                                 (size_t)sizes[0] * sizes[1] * sizes[2]);
            break;
        case CAUSAL_MASK: write_causal_mask(&input->view, data); break;
        default: write_indices(test, input, data);
        }
    }
    return copy;
}
