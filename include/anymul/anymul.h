/* anymul: Y = X · Wᵀ on any GPU, where W is a weight matrix of any GGUF type.
 *
 * W has m rows of k values, X has n rows (tokens) of k values, and Y has n rows of m values.
 *
 *     anymul_device_open()       opens a GPU (vulkan.h and webgpu.h adopt yours)
 *     anymul_weights_create()    packs a tensor (gguf.h reads them from files) onto it, once
 *     anymul_multiply()          multiplies host arrays by it
 *     anymul_run()               does the same for any anymul_problem
 *
 * An engine records problems into its own commands instead: see vulkan.h and webgpu.h.
 * graph.h runs a whole transformer step, with the operations of ops.h between the multiplications.
 * anymul does not quantize, print, abort or keep global state.
 *
 * Descriptors  Zero in any field means the default. They are read during the call and not kept.
 * Errors       A call that can fail returns a status, and describes a failure in its last
 *              argument, which may be NULL. A failed call creates and records nothing.
 * Ownership    Destroy what you create, in any order, once the GPU has finished with it. Weights,
 *              recorders, buffers and graphs keep their device alive. Destroying NULL is a no-op.
 * Threads      Any call may run on any thread, several at once, except that a recorder serves one
 *              thread at a time. Calls marked [queue] submit to the device's queue and wait. They
 *              are serialized; on an adopted Vulkan device, synchronize your own submissions to
 *              that queue with them.
 * Accuracy     Sums are f32, and results repeat bit for bit. At any scale of the inputs, the
 * relative L2 error of a row of Y is typically within 1e-3, and the error of an element is at worst
 * 4e-3 · Σ|w·x|. docs/accuracy.md has the bounds and their conditions. */
#ifndef ANYMUL_ANYMUL_H
#define ANYMUL_ANYMUL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(ANYMUL_BUILDING_SHARED)
#define ANYMUL_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define ANYMUL_API __attribute__((visibility("default")))
#else
#define ANYMUL_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define ANYMUL_VERSION "0.1.5"

/* The version of the library that is running, which may be newer than ANYMUL_VERSION. */
ANYMUL_API const char *anymul_version(void);

/* ---- Errors --------------------------------------------------------------------------------- */

typedef enum anymul_status {
    ANYMUL_OK = 0,
    ANYMUL_ERROR_ARGUMENT,    /* an argument is invalid */
    ANYMUL_ERROR_UNSUPPORTED, /* valid, but past a limit of the library, this build or the device */
    ANYMUL_ERROR_FILE,        /* missing, unreadable or damaged */
    ANYMUL_ERROR_NO_DEVICE,   /* no driver, or no device that matches */
    ANYMUL_ERROR_MEMORY,      /* host or device memory ran out */
    ANYMUL_ERROR_DEVICE,      /* the driver failed, or the device was lost */
} anymul_status;

typedef struct anymul_error {
    anymul_status status;
    char message[508];
} anymul_error;

/* ---- Types ---------------------------------------------------------------------------------- */

/* The numbers are GGUF's, and so ggml's. */
typedef enum anymul_type {
    ANYMUL_F32 = 0,
    ANYMUL_F16 = 1,
    ANYMUL_Q4_0 = 2,
    ANYMUL_Q4_1 = 3,
    ANYMUL_Q5_0 = 6,
    ANYMUL_Q5_1 = 7,
    ANYMUL_Q8_0 = 8,
    ANYMUL_Q2_K = 10,
    ANYMUL_Q3_K = 11,
    ANYMUL_Q4_K = 12,
    ANYMUL_Q5_K = 13,
    ANYMUL_Q6_K = 14,
    ANYMUL_IQ2_XXS = 16,
    ANYMUL_IQ2_XS = 17,
    ANYMUL_IQ3_XXS = 18,
    ANYMUL_IQ1_S = 19,
    ANYMUL_IQ4_NL = 20,
    ANYMUL_IQ3_S = 21,
    ANYMUL_IQ2_S = 22,
    ANYMUL_IQ4_XS = 23,
    ANYMUL_I32 = 26, /* these two are for indices (ops.h), and do not multiply */
    ANYMUL_I64 = 27,
    ANYMUL_IQ1_M = 29,
    ANYMUL_BF16 = 30,
    ANYMUL_TQ1_0 = 34,
    ANYMUL_TQ2_0 = 35,
    ANYMUL_MXFP4 = 39,
    ANYMUL_NVFP4 = 40,
    ANYMUL_Q1_0 = 41,
    ANYMUL_Q2_0 = 42,
    ANYMUL_F8_E4M3 = 43,
    ANYMUL_TYPE_LIMIT,          /* above every type that this version knows */
    ANYMUL_TYPE_MAX = INT32_MAX /* a file may hold numbers that it does not */
} anymul_type;

typedef struct anymul_type_info {
    const char *name;      /* "Q4_K"; NULL for an unknown type, whose other fields are zero */
    uint32_t block_values; /* k is a multiple of this */
    uint32_t block_bytes;
    bool multiplies; /* false for the GGUF types that hold no weights, such as I32 */
} anymul_type_info;

ANYMUL_API anymul_type_info anymul_type_describe(anymul_type type);

/* Finds a type that multiplies by its name, in either case. */
ANYMUL_API anymul_status anymul_type_parse(const char *name, anymul_type *type,
                                           anymul_error *error);

/* Decodes whole blocks to `value_count` floats on the CPU, exactly as ggml does. */
ANYMUL_API anymul_status anymul_decode(anymul_type type, const void *blocks, size_t value_count,
                                       float *values, anymul_error *error);

/* ---- Devices -------------------------------------------------------------------------------- */

typedef struct anymul_device anymul_device;

typedef enum anymul_backend {
    ANYMUL_BACKEND_DEFAULT = 0, /* Vulkan if the build has it, otherwise WebGPU */
    ANYMUL_BACKEND_VULKAN,
    ANYMUL_BACKEND_WEBGPU,
} anymul_backend;

/* A *tier* is a family of kernels. They are listed from the most portable to the fastest. */
typedef enum anymul_tier {
    ANYMUL_TIER_ANY = 0,
    ANYMUL_TIER_VECTOR, /* f32 arithmetic, for few tokens */
    ANYMUL_TIER_TILED,  /* f32 arithmetic, for many */
    ANYMUL_TIER_STAGED, /* matrix units, fed through workgroup memory */
    ANYMUL_TIER_DIRECT, /* matrix units, fed from registers */
} anymul_tier;

/* "vulkan" or "webgpu"; "vector", "tiled", "staged" or "direct". */
ANYMUL_API const char *anymul_backend_name(anymul_backend backend);
ANYMUL_API const char *anymul_tier_name(anymul_tier tier);

typedef enum anymul_device_kind {
    ANYMUL_DEVICE_DISCRETE,
    ANYMUL_DEVICE_INTEGRATED,
    ANYMUL_DEVICE_OTHER,
    ANYMUL_DEVICE_SOFTWARE, /* runs on the CPU: correct, and slow */
} anymul_device_kind;

typedef struct anymul_device_info {
    char name[256];
    char driver[256];
    anymul_backend backend;
    anymul_device_kind kind;
    uint32_t index;         /* among the back end's devices, best first; 0 if adopted */
    anymul_tier best_tier;  /* it uses this tier and those below */
    uint32_t subgroup_size; /* 0 where the back end does not say */
    uint64_t max_buffer_bytes;
} anymul_device_info;

typedef struct anymul_device_desc {
    anymul_backend backend;
    uint32_t index;       /* 0 is the best device */
    anymul_tier max_tier; /* a cap, for tests and diagnosis */
} anymul_device_desc;

/* Counts the usable devices. Having none is an error, whose message says what is missing. */
ANYMUL_API anymul_status anymul_device_count(anymul_backend backend, uint32_t *count,
                                             anymul_error *error);

/* Opens a device of the library's own. `desc` may be NULL. */
ANYMUL_API anymul_status anymul_device_open(const anymul_device_desc *desc, anymul_device **device,
                                            anymul_error *error);
ANYMUL_API void anymul_device_destroy(anymul_device *device);

/* Makes compiled pipelines persist between processes, in a file for each GPU model in an existing
 * `directory`. A damaged file, or another driver's, is ignored. Call it once, before you warm or
 * multiply, and while no other call uses the device. On WebGPU it does nothing. */
ANYMUL_API anymul_status anymul_device_load_pipeline_cache(anymul_device *device,
                                                           const char *directory,
                                                           anymul_error *error);

/* Writes that file, if a directory was given and the pipelines have changed. Destroying the device
 * does so too, but cannot report a failure. */
ANYMUL_API anymul_status anymul_device_save_pipeline_cache(anymul_device *device,
                                                           anymul_error *error);

/* Lives as long as the device. */
ANYMUL_API const anymul_device_info *anymul_device_describe(const anymul_device *device);

/* Makes the device use the kernels in a file from `anymul tune` (docs/tuning.md), replacing any
 * earlier one. The text is not kept, and needs no null terminator. A damaged file, or another
 * device's, is rejected and changes nothing. Tuning changes the pipelines and the scratch that
 * problems need, so do it before you explain or warm them, and while no other call uses the device
 * or its weights. */
ANYMUL_API anymul_status anymul_device_tune(anymul_device *device, const void *text,
                                            size_t size_bytes, anymul_error *error);

/* ---- Buffers -------------------------------------------------------------------------------- */

/* Names some memory: on the host, from anymul_buffer_create(), or your own GPU buffer (see vulkan.h
 * and webgpu.h). Copy it freely. All zeros means none. Shaders address GPU buffers in 4-byte words,
 * so the word that holds an operand's last byte must lie inside the buffer. */
typedef struct anymul_buffer {
    void *host;
    uint64_t handle; /* the VkBuffer or WGPUBuffer */
    uint64_t size_bytes;
    void *allocation; /* private */
} anymul_buffer;

/* Host memory, for anymul_run() and anymul_reference(). Only Y is written to. */
ANYMUL_API anymul_buffer anymul_host_buffer(const void *data, size_t size_bytes);

/* A GPU buffer with undefined contents. Its size is rounded up to whole words. */
ANYMUL_API anymul_status anymul_buffer_create(anymul_device *device, uint64_t size_bytes,
                                              anymul_buffer *buffer, anymul_error *error);
ANYMUL_API void anymul_buffer_destroy(anymul_device *device, anymul_buffer buffer);

/* [queue] Copy to and from a GPU buffer. The offset and the size are multiples of 4. */
ANYMUL_API anymul_status anymul_buffer_write(anymul_device *device, anymul_buffer buffer,
                                             uint64_t offset_bytes, const void *data,
                                             size_t size_bytes, anymul_error *error);
ANYMUL_API anymul_status anymul_buffer_read(anymul_device *device, anymul_buffer buffer,
                                            uint64_t offset_bytes, void *data, size_t size_bytes,
                                            anymul_error *error);

/* An offset into a GPU buffer, at a multiple of ANYMUL_ALIGNMENT_BYTES. */
typedef struct anymul_memory {
    anymul_buffer buffer;
    uint64_t offset_bytes;
} anymul_memory;

#define ANYMUL_ALIGNMENT_BYTES 256

/* ---- Weights -------------------------------------------------------------------------------- */

#define ANYMUL_MAX_K (1 << 20)

/* Matrices as GGUF stores them: rows one after another, each of whole blocks. */
typedef struct anymul_tensor {
    anymul_type type;
    uint32_t m, k;
    uint32_t batches[2]; /* stacked matrices, such as experts; [0] varies faster; 0 means 1 */
    const void *data;
    uint64_t size_bytes;
} anymul_tensor;

/* A tensor on a device, rearranged without loss into the order in which kernels read it. */
typedef struct anymul_weights anymul_weights;

typedef struct anymul_weights_desc {
    anymul_tensor tensor;

    /* Gated weights hold a second tensor G of the same type and shape, at `gate_data`. With U for
     * `tensor`, one pass over both gives Y = activation(X · Gᵀ) ⊙ (X · Uᵀ). */
    bool gated;
    const void *gate_data;

    /* Where to keep them: anymul_weights_size() bytes. By default the library allocates. */
    anymul_memory memory;

    /* Leaves the upload to you (see anymul_piece). The data pointers are then unused. */
    bool defer_upload;
} anymul_weights_desc;

/* The bytes that the packed weights take on the device. */
ANYMUL_API anymul_status anymul_weights_size(const anymul_device *device,
                                             const anymul_weights_desc *desc, uint64_t *size_bytes,
                                             anymul_error *error);

/* [queue, unless the upload is deferred] The source data is not needed afterwards. */
ANYMUL_API anymul_status anymul_weights_create(anymul_device *device,
                                               const anymul_weights_desc *desc,
                                               anymul_weights **weights, anymul_error *error);
ANYMUL_API void anymul_weights_destroy(anymul_weights *weights);

/* An upload chunk. Chunks let you stream a tensor that is not in memory, pack on many threads, or
 * record the copies yourself. Pack each, in any order, and copy it to its destination before the
 * first use. */
typedef struct anymul_piece {
    uint64_t source_offset_bytes, source_size_bytes; /* the range of the tensor that it needs */
    anymul_buffer buffer;                            /* the destination of the packed bytes */
    uint64_t offset_bytes, size_bytes;
} anymul_piece;

ANYMUL_API uint32_t anymul_weights_piece_count(const anymul_weights *weights);

/* All zeros for an index past the count. */
ANYMUL_API anymul_piece anymul_weights_piece(const anymul_weights *weights, uint32_t index);

/* `source` and `gate_source` (NULL unless gated) point at the chunk's range, not at the start of
 * the tensor. `packed` receives the chunk's size_bytes, and is aligned to 4 bytes. */
ANYMUL_API anymul_status anymul_weights_pack(const anymul_weights *weights, uint32_t index,
                                             const void *source, const void *gate_source,
                                             void *packed, anymul_error *error);

/* ---- Problems ------------------------------------------------------------------------------- */

/* Matrices in a buffer. Offsets and strides are multiples of the size of an element (of a block,
 * for strides of block types, whose offset is even). Zero strides mean densely stored. */
typedef struct anymul_view {
    anymul_buffer buffer;
    anymul_type type;
    bool transposed; /* columns are contiguous, rather than rows; not for block types */
    uint64_t offset_bytes;
    uint64_t stride_bytes; /* from one row to the next; if transposed, from column to column */
    uint64_t batch_stride_bytes[2];
} anymul_view;

/* Rows of 4-byte values in a buffer. */
typedef struct anymul_array {
    anymul_buffer buffer;
    uint64_t offset_bytes;
    uint64_t stride_bytes; /* from one row to the next; zero means densely stored */
} anymul_array;

typedef enum anymul_activation {
    ANYMUL_ACTIVATION_NONE = 0,
    ANYMUL_ACTIVATION_RELU,
    ANYMUL_ACTIVATION_GELU, /* the tanh form, as in GPT-2 and ggml_gelu */
    ANYMUL_ACTIVATION_SILU,
} anymul_activation;

typedef enum anymul_combine {
    ANYMUL_COMBINE_STORE = 0, /* Y = result */
    ANYMUL_COMBINE_ADD,       /* Y += result */
    ANYMUL_COMBINE_MULTIPLY,  /* Y *= result: gates with weights that cannot be packed as a pair */
} anymul_combine;

/* The fused epilogue: result = activation(scale · scales[matrix] · X · Wᵀ + bias).
 * With gated weights, the scales apply to both products and the activation to the gate's alone. */
typedef struct anymul_ending {
    float scale;          /* zero means 1 */
    anymul_array scales;  /* one row, with an f32 for each weight matrix */
    anymul_array bias;    /* m f32 values; for gated weights the gate's m, then the other m */
    bool bias_per_matrix; /* the bias has a row for each weight matrix */
    anymul_activation activation;
    anymul_combine combine;
} anymul_ending;

typedef enum anymul_operation {
    /* Y = X · Wᵀ for each matrix of X. With r = batches[i] / W's batches[i], each weight matrix
     * serves r consecutive matrices of X along dimension i, as in grouped-query attention. */
    ANYMUL_MULTIPLY = 0,

    /* Mixture of experts. W stacks the experts along batches[0]. `ids` has a row of `slots` int32
     * values for each of n tokens; an id out of range gives a result of zeros. Y has a matrix of
     * `slots` rows for each token, so batch_stride_bytes[0] steps from token to token. X is laid
     * out likewise if x_per_slot, and is otherwise one matrix of n rows. */
    ANYMUL_MULTIPLY_EXPERTS,

    /* Row i of Y, of k values, is row ids[i] of packed weights, for i below n; zeros if there is no
     * such row. The weights are one matrix and not gated. X and `ending` are unused. */
    ANYMUL_GET_ROWS,
} anymul_operation;

typedef struct anymul_problem {
    anymul_operation operation;

    /* W is either packed, or the view `w` of F32, F16, BF16, Q4_0 or Q8_0 data. Packed weights know
     * their m, k and w_batches, which may then be left zero. */
    const anymul_weights *weights;
    anymul_view w;
    uint32_t m, k;
    uint32_t w_batches[2]; /* 0 means 1 */

    anymul_view x; /* F32, F16 or BF16 */
    anymul_view y; /* F32 or F16; may share a buffer, but no operand lies between its bytes */
    uint32_t n;
    uint32_t batches[2]; /* of X and Y; 0 means W's */

    anymul_array ids;
    uint32_t slots;
    bool x_per_slot;

    anymul_ending ending; /* the fused epilogue */

    /* anymul_plan_info.scratch_bytes of working memory; by default the recorder's own. On WebGPU it
     * lies in a buffer that holds no operand. */
    anymul_memory scratch;

    /* Each problem waits for the compute work recorded before it, unless this is set. One that
     * needs the recorder's own scratch always waits. */
    bool independent;
} anymul_problem;

/* [queue] y[n][m] = x[n][k] · Wᵀ on host arrays, with one such x and y for each matrix of W. */
ANYMUL_API anymul_status anymul_multiply(const anymul_weights *weights, const float *x, uint32_t n,
                                         float *y, anymul_error *error);

/* [queue] Runs problems in order, and waits for them. Operands may be on the host or on the GPU.
 * Host operands may exceed max_buffer_bytes. All are checked before the first one runs. */
ANYMUL_API anymul_status anymul_run(anymul_device *device, const anymul_problem *problems,
                                    size_t count, anymul_error *error);

/* [queue] Runs problems on GPU buffers as one submission, and gives the time that the GPU took. */
ANYMUL_API anymul_status anymul_time(anymul_device *device, const anymul_problem *problems,
                                     size_t count, double *seconds, anymul_error *error);

/* Computes a problem on the CPU in float64, slowly, with no device. Operands are host buffers, and
 * W is the view `w`, here of any type. */
ANYMUL_API anymul_status anymul_reference(const anymul_problem *problem, anymul_error *error);

typedef struct anymul_plan_info {
    anymul_tier tier;
    char kernel[48]; /* human-readable; names may change between versions */
    uint32_t dispatch_count;
    uint64_t scratch_bytes;
} anymul_plan_info;

/* Checks a problem and says how it would run. Scratch may grow or shrink as n grows. */
ANYMUL_API anymul_status anymul_explain(anymul_device *device, const anymul_problem *problem,
                                        anymul_plan_info *info, anymul_error *error);

/* Compiles every pipeline that the problem needs with any n from 1 to its own, so that recording it
 * later compiles nothing. If W is a view, such as a KV cache, it also covers a smaller m or a
 * smaller k, by sampling them. Its buffers are checked but not touched. It starts up to 16 threads,
 * which have ended when it returns. Only warming and graph creation start any. */
ANYMUL_API anymul_status anymul_warm(anymul_device *device, const anymul_problem *problem,
                                     anymul_error *error);

/* Warms many problems, such as all of a model's. That is faster than one by one, since it keeps
 * the threads busy. All are checked before anything is compiled. */
ANYMUL_API anymul_status anymul_warm_all(anymul_device *device, const anymul_problem *problems,
                                         size_t count, anymul_error *error);

/* ---- Recorders ------------------------------------------------------------------------------ */

/* Holds the parameters and scratch of the problems recorded through it (see vulkan.h and webgpu.h).
 * Keep one for each frame in flight, and reset it once the GPU has finished that frame. */
typedef struct anymul_recorder anymul_recorder;

ANYMUL_API anymul_status anymul_recorder_create(anymul_device *device, anymul_recorder **recorder,
                                                anymul_error *error);
ANYMUL_API void anymul_recorder_reset(anymul_recorder *recorder);
ANYMUL_API void anymul_recorder_destroy(anymul_recorder *recorder);

#ifdef __cplusplus
}
#endif

#endif
