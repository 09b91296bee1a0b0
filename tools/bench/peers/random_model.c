/* Writes a Llama model with random weights, for measuring and testing without a download. Its
 * types are Q4_K_M's, and a width of 4096 gives an 8B model's layers. The vocabulary is tiny, so
 * that a few layers are nearly all of the computation.
 *
 *     random_model MODEL.gguf LAYERS WIDTH */
#include "conformance/samples.h"
#include "core/error.h"
#include "tools/common/numbers.h"
#include "tools/common/text.h"

#include <gguf.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    VOCABULARY_SIZE = 256,
    HEAD_SIZE = 128,
    HEADS_PER_KV_HEAD = 4,
    MAX_LAYERS = 128,
    LAYER_TENSORS = 9
};

struct writer {
    struct gguf_context *file;
    struct ggml_context *tensors;
    uint64_t random;
    uint32_t layer;
};

static void add_tensor(struct writer *writer, const char *name, enum ggml_type type, uint32_t m,
                       uint32_t k) {
    struct ggml_tensor *tensor = ggml_new_tensor_2d(writer->tensors, type, k, m);
    gguf_add_tensor(writer->file, ggml_format_name(tensor, "%s.weight", name));
}

static void add_to_layer(struct writer *writer, const char *name, enum ggml_type type, uint32_t m,
                         uint32_t k) {
    struct label full_name;
    (void)snprintf(full_name.text, sizeof full_name.text, "blk.%" PRIu32 ".%s", writer->layer,
                   name);
    add_tensor(writer, full_name.text, type, m, k);
}

static void describe_model(struct writer *writer, uint32_t layers, uint32_t width) {
    const uint32_t feed_forward_width = width / 2 * 7;
    const uint32_t kv_width = width / HEADS_PER_KV_HEAD;
    struct gguf_context *file = writer->file;
    gguf_set_val_str(file, "general.architecture", "llama");
    gguf_set_val_str(file, "tokenizer.ggml.model", "none");
    gguf_set_val_u32(file, "llama.vocab_size", VOCABULARY_SIZE);
    gguf_set_val_u32(file, "llama.context_length", 1024);
    gguf_set_val_u32(file, "llama.block_count", layers);
    gguf_set_val_u32(file, "llama.embedding_length", width);
    gguf_set_val_u32(file, "llama.feed_forward_length", feed_forward_width);
    gguf_set_val_u32(file, "llama.attention.head_count", width / HEAD_SIZE);
    gguf_set_val_u32(file, "llama.attention.head_count_kv", kv_width / HEAD_SIZE);
    gguf_set_val_f32(file, "llama.attention.layer_norm_rms_epsilon", 1e-5F);

    add_tensor(writer, "token_embd", GGML_TYPE_Q4_K, VOCABULARY_SIZE, width);
    add_tensor(writer, "output_norm", GGML_TYPE_F32, 1, width);
    add_tensor(writer, "output", GGML_TYPE_Q6_K, VOCABULARY_SIZE, width);
    for (writer->layer = 0; writer->layer < layers; writer->layer++) {
        const enum ggml_type high_precision_type =
            writer->layer % 2 ? GGML_TYPE_Q4_K : GGML_TYPE_Q6_K;
        add_to_layer(writer, "attn_norm", GGML_TYPE_F32, 1, width);
        add_to_layer(writer, "attn_q", GGML_TYPE_Q4_K, width, width);
        add_to_layer(writer, "attn_k", GGML_TYPE_Q4_K, kv_width, width);
        add_to_layer(writer, "attn_v", high_precision_type, kv_width, width);
        add_to_layer(writer, "attn_output", GGML_TYPE_Q4_K, width, width);
        add_to_layer(writer, "ffn_norm", GGML_TYPE_F32, 1, width);
        add_to_layer(writer, "ffn_gate", GGML_TYPE_Q4_K, feed_forward_width, width);
        add_to_layer(writer, "ffn_up", GGML_TYPE_Q4_K, feed_forward_width, width);
        add_to_layer(writer, "ffn_down", high_precision_type, width, feed_forward_width);
    }
}

/* Magnitudes are those that keep activations near 1. Every size is a multiple of GGUF's alignment.
 */
static bool append_tensor(struct writer *writer, const struct ggml_tensor *tensor, FILE *stream) {
    void *data = malloc(ggml_nbytes(tensor));
    if (!data) {
        return false;
    }
    const double magnitude = ggml_is_vector(tensor) ? 1 : 1 / sqrt((double)tensor->ne[0]);
    anymul_sample_blocks((anymul_type)tensor->type, magnitude, &writer->random, data,
                         (size_t)ggml_nelements(tensor));
    const bool written = fwrite(data, ggml_nbytes(tensor), 1, stream) == 1;
    free(data);
    return written;
}

static bool write_model(struct writer *writer, const char *path) {
    FILE *stream = fopen(path, "wb");
    if (!stream) {
        return false;
    }
    bool written = gguf_write_to_file_ptr(writer->file, stream, true);
    for (struct ggml_tensor *tensor = ggml_get_first_tensor(writer->tensors); tensor && written;
         tensor = ggml_get_next_tensor(writer->tensors, tensor)) {
        written = append_tensor(writer, tensor, stream);
    }
    return fclose(stream) == 0 && written;
}

static anymul_status generate_model(int argc, char **argv, anymul_error *error) {
    uint32_t layers = 0;
    uint32_t width = 0;
    REQUIRE(error, argc == 4, "usage: random_model MODEL.gguf LAYERS WIDTH");
    TRY(parse_number("LAYERS", argv[2], 1, MAX_LAYERS, &layers, error));
    TRY(parse_number("WIDTH", argv[3], 1, 16384, &width, error));
    REQUIRE(error, width % (HEAD_SIZE * HEADS_PER_KV_HEAD) == 0,
            "WIDTH (%" PRIu32 ") must be a multiple of %d", width, HEAD_SIZE * HEADS_PER_KV_HEAD);

    const size_t context_bytes = ggml_tensor_overhead() * LAYER_TENSORS * (layers + 1);
    struct writer writer = {
        .file = gguf_init_empty(),
        .tensors = ggml_init((struct ggml_init_params){context_bytes, .no_alloc = true})};
    describe_model(&writer, layers, width);
    const bool written = write_model(&writer, argv[1]);
    gguf_free(writer.file);
    ggml_free(writer.tensors);
    return written ? ANYMUL_OK : FAIL(error, ANYMUL_ERROR_FILE, "cannot write %s", argv[1]);
}

int main(int argc, char **argv) {
    anymul_error error;
    if (generate_model(argc, argv, &error) != ANYMUL_OK) {
        fprintf(stderr, "random_model: %s\n", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
