/* `anymul mul`: NumPy's X @ W.T, where W is a tensor of a model. */
#include "tools/cli/cli.h"
#include "tools/cli/inputs.h"
#include "tools/cli/npy.h"
#include "tools/cli/output.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MODEL_PATH, TENSOR_NAME, X_PATH };
enum { OUTPUT, IDS };

/* The resources of one multiplication, which run_mul() releases. */
struct multiplication {
    anymul_gguf *model;
    anymul_tensor w;
    struct shape w_shape;
    struct array x, ids, y;
    anymul_problem problem;
    anymul_device *device;
    anymul_weights *weights;
};

static anymul_status load_operands(const struct arguments *arguments, struct multiplication *matmul,
                                   anymul_error *error) {
    uint32_t index = 0;
    TRY(open_model(arguments->operands[MODEL_PATH], &matmul->model, error));
    TRY(anymul_gguf_index(matmul->model, arguments->operands[TENSOR_NAME], &index, error));
    TRY(anymul_gguf_tensor(matmul->model, index, &matmul->w, error));
    matmul->w_shape = get_entry_shape(matmul->model, index);
    TRY(load_npy(arguments->operands[X_PATH], NPY_FLOATS, &matmul->x, error));
    const char *ids_path = arguments->values[IDS];
    return ids_path ? load_npy(ids_path, NPY_IDS, &matmul->ids, error) : ANYMUL_OK;
}

/* ---- From shapes to a problem --------------------------------------------------------------- */

/* Counts axes from the last, as broadcasting does. An axis that the shape lacks has size 1. */
static uint64_t get_size_from_end(struct shape shape, uint32_t axis) {
    return axis < shape.rank ? shape.sizes[shape.rank - 1 - axis] : 1;
}

static anymul_status validate_sizes(const char *name, struct shape shape, anymul_error *error) {
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        REQUIRE(error, shape.sizes[axis] <= UINT32_MAX,
                "the shape of %s, %s, must have sizes of at most %" PRIu32, name,
                format_shape(shape).text, UINT32_MAX);
    }
    return ANYMUL_OK;
}

static anymul_status describe_product(struct multiplication *matmul, anymul_error *error) {
    const struct shape x = matmul->x.shape;
    REQUIRE(error, x.rank >= matmul->w_shape.rank || matmul->w_shape.rank <= 2,
            "the shape of X, %s, must have at least the rank of W's, %s; for experts, give --ids",
            format_shape(x).text, format_shape(matmul->w_shape).text);
    matmul->problem.n = (uint32_t)get_size_from_end(x, 1);
    for (uint32_t i = 0; i < 2; i++) {
        matmul->problem.batches[i] = (uint32_t)get_size_from_end(x, 2 + i);
        REQUIRE(error, matmul->problem.batches[i] % matmul->w.batches[i] == 0,
                "the shape of X, %s, must have batch sizes that are multiples of W's, %s",
                format_shape(x).text, format_shape(matmul->w_shape).text);
    }
    matmul->y.shape = x;
    matmul->y.shape.sizes[x.rank - 1] = matmul->w.m;
    matmul->y.shape.rank -= matmul->w_shape.rank < 2; /* a vector W leaves no axis for m */
    return ANYMUL_OK;
}

/* The library writes zeros for such an id, since it cannot report one that is on a device. */
static anymul_status validate_ids(const struct array *ids, uint32_t expert_count,
                                  anymul_error *error) {
    const int32_t *values = ids->values;
    const uint64_t slot_count = ids->shape.sizes[1];
    for (uint64_t i = 0; i < ids->size_bytes / sizeof *values; i++) {
        REQUIRE(error, values[i] >= 0 && (uint32_t)values[i] < expert_count,
                "ids[%" PRIu64 ", %" PRIu64 "] (%" PRId32 ") must be from 0 to %" PRIu32
                ", the index of W's last expert",
                i / slot_count, i % slot_count, values[i], expert_count - 1);
    }
    return ANYMUL_OK;
}

static anymul_status describe_experts(struct multiplication *matmul, anymul_error *error) {
    const struct shape x = matmul->x.shape;
    const struct shape ids = matmul->ids.shape;
    REQUIRE(error, matmul->w_shape.rank == 3,
            "the shape of W, %s, must be (experts, m, k) with --ids",
            format_shape(matmul->w_shape).text);
    REQUIRE(error, ids.rank == 2, "the shape of --ids, %s, must be (n, slots)",
            format_shape(ids).text);
    TRY(validate_sizes("--ids", ids, error));
    const bool x_per_slot = x.rank == 3 && x.sizes[1] == ids.sizes[1];
    REQUIRE(error, (x.rank == 2 || x_per_slot) && x.sizes[0] == ids.sizes[0],
            "the shape of X, %s, must be (n, k) or (n, slots, k), where --ids has (n, slots) = %s",
            format_shape(x).text, format_shape(ids).text);
    TRY(validate_ids(&matmul->ids, matmul->w.batches[0], error));
    matmul->problem = (anymul_problem){
        .operation = ANYMUL_MULTIPLY_EXPERTS,
        .n = (uint32_t)ids.sizes[0],
        .ids.buffer = anymul_host_buffer(matmul->ids.values, matmul->ids.size_bytes),
        .slots = (uint32_t)ids.sizes[1],
        .x_per_slot = x_per_slot,
    };
    matmul->y.shape = (struct shape){3, {ids.sizes[0], ids.sizes[1], matmul->w.m}};
    return ANYMUL_OK;
}

static anymul_status describe_problem(struct multiplication *matmul, anymul_error *error) {
    const struct shape x = matmul->x.shape;
    TRY(validate_sizes("X", x, error));
    REQUIRE(error, x.rank > 0 && get_size_from_end(x, 0) == matmul->w.k,
            "X has shape %s, but its last dimension must be k = %" PRIu32 ", as W has shape %s",
            format_shape(x).text, matmul->w.k, format_shape(matmul->w_shape).text);
    TRY(matmul->ids.values ? describe_experts(matmul, error) : describe_product(matmul, error));
    TRY(allocate_array(&matmul->y, error));
    matmul->problem.x.buffer = anymul_host_buffer(matmul->x.values, matmul->x.size_bytes);
    matmul->problem.y.buffer = anymul_host_buffer(matmul->y.values, matmul->y.size_bytes);
    return ANYMUL_OK;
}

/* ---- Computation ---------------------------------------------------------------------------- */

static anymul_status compute_on_cpu(const struct multiplication *matmul, anymul_error *error) {
    anymul_problem problem = matmul->problem;
    problem.w.buffer = anymul_host_buffer(matmul->w.data, (size_t)matmul->w.size_bytes);
    problem.w.type = matmul->w.type;
    problem.m = matmul->w.m;
    problem.k = matmul->w.k;
    problem.w_batches[0] = matmul->w.batches[0];
    problem.w_batches[1] = matmul->w.batches[1];
    return anymul_reference(&problem, error);
}

static anymul_status compute_on_device(const struct arguments *arguments,
                                       struct multiplication *matmul, anymul_error *error) {
    const anymul_weights_desc desc = {.tensor = matmul->w};
    TRY(open_device(arguments, &matmul->device, error));
    TRY(anymul_weights_create(matmul->device, &desc, &matmul->weights, error));
    matmul->problem.weights = matmul->weights;
    return anymul_run(matmul->device, &matmul->problem, 1, error);
}

static anymul_status multiply_files(const struct arguments *arguments,
                                    struct multiplication *matmul, anymul_error *error) {
    REQUIRE(error, arguments->values[OUTPUT], "--output is required: add -o Y.npy");
    TRY(load_operands(arguments, matmul, error));
    TRY(validate_output(arguments->values[OUTPUT], error));
    TRY(describe_problem(matmul, error));
    /* anymul_problem cannot express zero batches, since zero means the default. */
    if (matmul->y.size_bytes) {
        TRY(arguments->reference ? compute_on_cpu(matmul, error)
                                 : compute_on_device(arguments, matmul, error));
    }
    TRY(require_unmodified_inputs(error));
    return save_npy(arguments->values[OUTPUT], &matmul->y, error);
}

static anymul_status run_mul(const struct arguments *arguments, anymul_error *error) {
    struct multiplication matmul = {0};
    const anymul_status status = multiply_files(arguments, &matmul, error);
    anymul_weights_destroy(matmul.weights);
    anymul_device_destroy(matmul.device);
    free(matmul.x.values);
    free(matmul.ids.values);
    free(matmul.y.values);
    anymul_gguf_destroy(matmul.model);
    return status;
}

const struct command mul_command = {
    .name = "mul",
    .usage = "MODEL.gguf TENSOR X.npy -o Y.npy [--ids IDS.npy]",
    .summary = "multiply an array by a model's tensor, as NumPy's X @ W.T",
    .details = "Writes X @ W.T as float32, where W is the tensor and X holds floats of any width.\n"
               "\n"
               "  W                X                        IDS         Y\n"
               "  (m, k)           (..., k)                             (..., m)\n"
               "  (b, m, k)        (b*r, n, k)                          (b*r, n, m)\n"
               "  (c, b, m, k)     (c*s, b*r, n, k)                     (c*s, b*r, n, m)\n"
               "  (experts, m, k)  (n, k) or (n, slots, k)  (n, slots)  (n, slots, m)\n"
               "\n"
               "With --backend reference it needs no GPU.\n",
    .min_operands = 3,
    .max_operands = 3,
    .options =
        {
            [OUTPUT] = {"--output", "Y.npy", "the result; unchanged after a failure", "-o"},
            [IDS] = {"--ids", "IDS.npy", "the index of each slot's expert", NULL},
        },
    .run = run_mul,
};
