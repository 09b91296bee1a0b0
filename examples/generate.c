/* Generates text with a Llama model. One graph holds the whole transformer step, so a token takes
 * one submission. Sampling is greedy, and the tokenizer is a longest match over the vocabulary:
 * a real engine brings its own of both. */
#include <anymul/gguf.h>
#include <anymul/graph.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef anymul_tensor_view tensor;

static anymul_error error;
static anymul_gguf *model;
static anymul_device *device;

/* Escapes control characters, since a model's strings are untrusted. The UTF-8 lead byte 0xC2 is
 * deferred until the next byte shows whether it starts one. */
static void print_text(FILE *stream, const char *text, size_t length) {
    static unsigned char previous_byte;
    for (size_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)text[i];
        const bool is_control = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F ||
                                (previous_byte == 0xC2 && byte < 0xA0);
        const char *format = is_control ? "\\x%02x" : "%c";
        if (previous_byte == 0xC2) {
            fprintf(stream, format, previous_byte);
        }
        if (byte != 0xC2) {
            fprintf(stream, format, byte);
        }
        previous_byte = byte;
    }
    fflush(stream);
}

static void require(bool condition, const char *format, ...) {
    if (!condition) {
        char message[sizeof error.message];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        print_text(stderr, message, strlen(message));
        fputc('\n', stderr);
        exit(EXIT_FAILURE);
    }
}

#define CHECK(call) require((call) == ANYMUL_OK, "%s", error.message)

static void *allocate(size_t count, size_t element_bytes) {
    void *memory = calloc(count, element_bytes);
    require(memory, "out of host memory");
    return memory;
}

/* ---- Hyperparameters ------------------------------------------------------------------------ */

static struct {
    uint32_t layer_count, hidden_size, feed_forward_size, head_count, kv_head_count, head_size;
    uint32_t rotated_count, max_context, end_token;
    float rope_base, norm_epsilon;
    anymul_gguf_value vocabulary;
    bool is_sentencepiece, adds_start_token;
} config;

/* A key whose default is 0 is required. */
static uint32_t get_size(const char *key, uint32_t value) {
    if (value == 0 || anymul_gguf_has_key(model, key)) {
        CHECK(anymul_gguf_find_uint32(model, key, &value, &error));
    }
    require(value >= 1 && value <= 1 << 24, "%s (%u) must be from 1 to 2^24", key, value);
    return value;
}

static float get_float(const char *key, double value) {
    if (value == 0 || anymul_gguf_has_key(model, key)) {
        CHECK(anymul_gguf_find_double(model, key, &value, &error));
    }
    return (float)value;
}

static void read_config(void) {
    const char *name = NULL;
    CHECK(anymul_gguf_find_string(model, "general.architecture", &name, &error));
    require(strcmp(name, "llama") == 0, "general.architecture (%s) must be llama", name);
    const float rope_scale =
        get_float("llama.rope.scaling.factor", get_float("llama.rope.scale_linear", 1));
    require(rope_scale == 1, "llama.rope.scaling.factor (%g) must be 1", rope_scale);
    config.layer_count = get_size("llama.block_count", 0);
    config.max_context = get_size("llama.context_length", 0);
    config.hidden_size = get_size("llama.embedding_length", 0);
    config.feed_forward_size = get_size("llama.feed_forward_length", 0);
    config.head_count = get_size("llama.attention.head_count", 0);
    config.kv_head_count = get_size("llama.attention.head_count_kv", config.head_count);
    config.head_size =
        get_size("llama.attention.key_length", config.hidden_size / config.head_count);
    config.rotated_count = get_size("llama.rope.dimension_count", config.head_size);
    config.rope_base = get_float("llama.rope.freq_base", 10000);
    config.norm_epsilon = get_float("llama.attention.layer_norm_rms_epsilon", 0);

    CHECK(anymul_gguf_find_value(model, "tokenizer.ggml.tokens", &config.vocabulary, &error));
    require(config.vocabulary.element_type == ANYMUL_GGUF_STRING,
            "tokenizer.ggml.tokens must be an array of strings");
    CHECK(anymul_gguf_find_uint32(model, "tokenizer.ggml.eos_token_id", &config.end_token, &error));
    CHECK(anymul_gguf_find_string(model, "tokenizer.ggml.model", &name, &error));
    config.adds_start_token = config.is_sentencepiece = strcmp(name, "llama") == 0;
    require(config.is_sentencepiece || strcmp(name, "gpt2") == 0,
            "tokenizer.ggml.model (%s) must be llama or gpt2", name);
    (void)anymul_gguf_find_bool(model, "tokenizer.ggml.add_bos_token", &config.adds_start_token,
                                NULL);
}

/* ---- Text ----------------------------------------------------------------------------------- */

enum { MAX_TOKEN_BYTES = 1024 };

/* Returns the length. SentencePiece writes a space as U+2581 and a raw byte as <0xNN>. GPT-2 writes
 * each byte as a code point, with the unprintable bytes moved to 256 and up. */
static size_t decode_token(uint32_t token, char text[MAX_TOKEN_BYTES]) {
    anymul_gguf_value stored;
    CHECK(anymul_gguf_get_element(model, &config.vocabulary, token, &stored, &error));
    require(stored.count <= MAX_TOKEN_BYTES, "token %u exceeds %d bytes", token, MAX_TOKEN_BYTES);
    size_t length = 0;
    for (const char *next = stored.string; next < stored.string + stored.count; next++) {
        unsigned code = (unsigned char)*next;
        if (config.is_sentencepiece && strncmp(next, "\xE2\x96\x81", 3) == 0) {
            code = ' ', next += 2;
        } else if (config.is_sentencepiece && stored.count == 6 &&
                   strncmp(stored.string, "<0x", 3) == 0) {
            code = (unsigned)strtoul(next + 3, NULL, 16), next += 5;
        } else if (!config.is_sentencepiece && code >= 0xC2 && code <= 0xC5) {
            code = (code & 0x1F) << 6 | (*++next & 0x3F);
            code = code < 256 ? code : code <= 288 ? code - 256 : code <= 322 ? code - 162 : 173;
        }
        text[length++] = (char)code;
    }
    return length;
}

/* Returns the token count, which is at most strlen(prompt) + 1. */
static uint32_t encode_prompt(const char *prompt, uint32_t *tokens) {
    uint32_t count = 0;
    if (config.adds_start_token) {
        CHECK(anymul_gguf_find_uint32(model, "tokenizer.ggml.bos_token_id", &tokens[count++],
                                      &error));
    }
    for (size_t remaining = strlen(prompt); remaining > 0; count++) {
        size_t best_length = 0;
        for (uint32_t token = 0; token < config.vocabulary.count; token++) {
            char text[MAX_TOKEN_BYTES];
            const size_t length = decode_token(token, text);
            if (length >= best_length && length <= remaining && memcmp(prompt, text, length) == 0) {
                best_length = length;
                tokens[count] = token;
            }
        }
        require(best_length > 0, "no token matches the prompt at '%s'", prompt);
        prompt += best_length;
        remaining -= best_length;
    }
    return count;
}

/* ---- Tensors and nodes ---------------------------------------------------------------------- */

static struct {
    anymul_node *nodes;
    anymul_buffer *buffers;
    anymul_weights **weights; /* by the tensor's index in the model */
    bool *is_used;            /* likewise */
    uint32_t node_count, buffer_count, temporary_count;
    char prefix[32]; /* of the current layer's tensor names */
    tensor token, position, mask, logits, rope_factors;
} engine;

static tensor create_tensor(anymul_type type, uint32_t column_count, uint32_t row_count) {
    anymul_buffer *buffer = &engine.buffers[engine.buffer_count++];
    const uint64_t size_bytes =
        (uint64_t)column_count * row_count * anymul_type_describe(type).block_bytes;
    CHECK(anymul_buffer_create(device, size_bytes, buffer, &error));
    return (tensor){*buffer, type, .sizes = {column_count, row_count}};
}

static tensor create_temporary(uint32_t size) {
    return (tensor){anymul_temporary_buffer(engine.temporary_count++), .sizes = {size}};
}

static bool has_tensor(const char *name) {
    return anymul_gguf_index(model, name, &(uint32_t){0}, NULL) == ANYMUL_OK;
}

/* Returns the tensor's index. */
static uint32_t find_tensor(const char *name, uint32_t m, uint32_t k, anymul_tensor *found) {
    char full_name[64];
    uint32_t index = 0;
    snprintf(full_name, sizeof full_name, "%s%s.weight", engine.prefix, name);
    CHECK(anymul_gguf_index(model, full_name, &index, &error));
    CHECK(anymul_gguf_tensor(model, index, found, &error));
    require(found->m == m && found->k == k && found->batches[0] == 1 && found->batches[1] == 1,
            "%s must be one matrix of %u x %u, not %u x %u", full_name, m, k, found->m, found->k);
    engine.is_used[index] = true;
    return index;
}

static tensor load_vector(const char *name, uint32_t size) {
    anymul_tensor stored;
    find_tensor(name, 1, size, &stored);
    require(stored.type == ANYMUL_F32, "%s%s.weight must be F32", engine.prefix, name);
    const tensor vector = create_tensor(ANYMUL_F32, size, 1);
    CHECK(anymul_buffer_write(device, vector.buffer, 0, stored.data, stored.size_bytes, &error));
    return vector;
}

static const anymul_weights *load_weights(const char *name, uint32_t m, uint32_t k) {
    anymul_weights_desc desc = {0};
    anymul_weights **weights = &engine.weights[find_tensor(name, m, k, &desc.tensor)];
    if (!*weights) {
        CHECK(anymul_weights_create(device, &desc, weights, &error));
    }
    return *weights;
}

#define ADD_NODE(OP, member, ...)                                                                  \
    (engine.nodes[engine.node_count++] = (anymul_node){ANYMUL_OP_##OP, .member = {__VA_ARGS__}})

static tensor multiply(const char *name, uint32_t m, tensor x) {
    const tensor y = create_temporary(m);
    ADD_NODE(MULTIPLY, multiply, .weights = load_weights(name, m, x.sizes[0]), .x.buffer = x.buffer,
             .y.buffer = y.buffer, .n = 1);
    return y;
}

static tensor normalize(const char *name, tensor x) {
    const tensor y = create_temporary(x.sizes[0]);
    ADD_NODE(NORM, norm, ANYMUL_NORM_RMS, x, y, .weight = load_vector(name, x.sizes[0]),
             .epsilon = config.norm_epsilon);
    return y;
}

static tensor add(tensor a, tensor b) {
    const tensor y = create_temporary(a.sizes[0]);
    ADD_NODE(BINARY, binary, ANYMUL_BINARY_ADD, a, b, y);
    return y;
}

static tensor apply_swiglu(tensor gate, tensor up) {
    const tensor y = create_temporary(up.sizes[0]);
    ADD_NODE(GLU, glu, ANYMUL_GLU_SWIGLU, .gate = gate, .up = up, .y = y);
    return y;
}

/* Views a vector as {head size, heads} or, for `dimension` 2, as {head size, 1, heads}. */
static tensor split_heads(tensor x, int dimension) {
    x.sizes[dimension] = x.sizes[0] / config.head_size;
    x.sizes[0] = config.head_size;
    return x;
}

static tensor apply_rope(tensor x) {
    const tensor y = create_temporary(x.sizes[0]);
    ADD_NODE(ROPE, rope, ANYMUL_ROPE_NORMAL, split_heads(x, 1), split_heads(y, 1), engine.position,
             engine.rope_factors, .rotated_count = config.rotated_count,
             .frequency_base = config.rope_base);
    return y;
}

/* Writes row `position` of a new cache. Returns the cache as {head size, keys, KV heads}. */
static tensor append_to_cache(tensor x) {
    const tensor cache = create_tensor(ANYMUL_F16, x.sizes[0], engine.mask.sizes[0]);
    ADD_NODE(SET_ROWS, set_rows, x, engine.position, cache);
    tensor view = split_heads(cache, 2);
    view.stride_bytes[1] = sizeof(uint16_t) * x.sizes[0];
    view.stride_bytes[2] = sizeof(uint16_t) * config.head_size;
    return view;
}

static tensor attend(tensor q, tensor k, tensor v) {
    const tensor k_cache = append_to_cache(k), v_cache = append_to_cache(v);
    const tensor y = create_temporary(q.sizes[0]);
    ADD_NODE(ATTENTION, attention, split_heads(q, 2), k_cache, v_cache, split_heads(y, 2),
             .mask = engine.mask);
    return y;
}

/* ---- The model ------------------------------------------------------------------------------ */

/* Each call adds nodes, whose outputs are temporaries. The library fuses them. */
static tensor add_layer(tensor x) {
    const uint32_t kv_size = config.kv_head_count * config.head_size;
    tensor h = normalize("attn_norm", x);
    const tensor q = apply_rope(multiply("attn_q", config.head_count * config.head_size, h));
    const tensor v = multiply("attn_v", kv_size, h);
    const tensor k = apply_rope(multiply("attn_k", kv_size, h));
    x = add(multiply("attn_output", config.hidden_size, attend(q, k, v)), x);

    h = normalize("ffn_norm", x);
    const tensor gate = multiply("ffn_gate", config.feed_forward_size, h);
    const tensor up = multiply("ffn_up", config.feed_forward_size, h);
    return add(multiply("ffn_down", config.hidden_size, apply_swiglu(gate, up)), x);
}

static anymul_graph *create_graph(uint32_t context_size) {
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    const size_t capacity = 2 * (size_t)info->entry_count + 16; /* a layer: 9 tensors, 17 nodes */
    engine.nodes = allocate(capacity, sizeof(anymul_node));
    engine.buffers = allocate(capacity, sizeof(anymul_buffer));
    engine.weights = allocate(capacity, sizeof(anymul_weights *));
    engine.is_used = allocate(capacity, sizeof(bool));
    engine.token = create_tensor(ANYMUL_I32, 1, 1);
    engine.position = create_tensor(ANYMUL_I32, 1, 1);
    engine.mask = create_tensor(ANYMUL_F32, context_size, 1);
    engine.logits = create_tensor(ANYMUL_F32, config.vocabulary.count, 1);
    if (has_tensor("rope_freqs.weight")) {
        engine.rope_factors = load_vector("rope_freqs", config.rotated_count / 2);
    }

    tensor x = create_temporary(config.hidden_size);
    ADD_NODE(MULTIPLY, multiply, ANYMUL_GET_ROWS,
             load_weights("token_embd", config.vocabulary.count, config.hidden_size),
             .ids.buffer = engine.token.buffer, .y.buffer = x.buffer, .n = 1);
    for (uint32_t layer = 0; layer < config.layer_count; layer++) {
        snprintf(engine.prefix, sizeof engine.prefix, "blk.%u.", layer);
        x = add_layer(x);
    }
    engine.prefix[0] = '\0';
    x = normalize("output_norm", x);
    multiply(has_tensor("output.weight") ? "output" : "token_embd", config.vocabulary.count, x);
    engine.nodes[engine.node_count - 1].multiply.y.buffer = engine.logits.buffer;

    for (uint32_t i = 0; i < info->entry_count; i++) { /* such as biases */
        require(engine.is_used[i], "tensor %s is not part of a plain Llama model",
                info->entries[i].name);
    }
    const anymul_graph_desc desc = {.nodes = engine.nodes, .node_count = engine.node_count};
    anymul_graph *graph = NULL;
    CHECK(anymul_graph_create(device, &desc, &graph, &error));
    return graph;
}

/* Runs one token, and returns the most likely next one. */
static uint32_t predict_token(anymul_graph *graph, uint32_t token, uint32_t position, float *mask,
                              float *logits) {
    for (uint32_t key = 0; key < engine.mask.sizes[0]; key++) {
        mask[key] = key <= position ? 0 : -INFINITY;
    }
    const anymul_transfer uploads[] = {
        {engine.token.buffer, 0, &token, sizeof token},
        {engine.position.buffer, 0, &position, sizeof position},
        {engine.mask.buffer, 0, mask, engine.mask.sizes[0] * sizeof *mask},
    };
    const anymul_transfer download = {engine.logits.buffer, 0, logits,
                                      config.vocabulary.count * sizeof *logits};
    CHECK(
        anymul_graph_run(graph, &(anymul_graph_run_desc){uploads, 3, &download, 1, NULL}, &error));
    uint32_t best = 0;
    for (uint32_t i = 1; i < config.vocabulary.count; i++) {
        best = logits[i] > logits[best] ? i : best;
    }
    return best;
}

static void generate_text(const char *prompt, long new_count) {
    uint32_t *tokens = allocate(strlen(prompt) + 1, sizeof *tokens);
    const uint32_t prompt_count = encode_prompt(prompt, tokens);
    require(prompt_count > 0, "PROMPT must not be empty");
    require(new_count >= 1 && new_count <= (long)config.max_context - (long)prompt_count,
            "TOKEN_COUNT (%ld) must be positive and, with the prompt's %u, fit a context of %u",
            new_count, prompt_count, config.max_context);
    const uint32_t context_size = prompt_count + (uint32_t)new_count - 1;
    anymul_graph *graph = create_graph(context_size);
    float *mask = allocate(context_size, sizeof *mask);
    float *logits = allocate(config.vocabulary.count, sizeof *logits);

    print_text(stdout, prompt, strlen(prompt));
    for (uint32_t position = 0, next = 0; position < context_size; position++) {
        next = predict_token(graph, position < prompt_count ? tokens[position] : next, position,
                             mask, logits);
        if (position + 1 >= prompt_count) {
            char text[MAX_TOKEN_BYTES];
            if (next == config.end_token) {
                break;
            }
            print_text(stdout, text, decode_token(next, text));
        }
    }
    putchar('\n');
    anymul_graph_destroy(graph);
    free(logits);
    free(mask);
    free(tokens);
}

int main(int argc, char **argv) {
    const bool uses_webgpu = argc == 5 && strcmp(argv[4], "--webgpu") == 0;
    require(argc == 4 + uses_webgpu, "usage: generate MODEL.gguf PROMPT TOKEN_COUNT [--webgpu]");
    char *end = NULL;
    const long new_count = strtol(argv[3], &end, 10);
    require(*end == '\0', "TOKEN_COUNT (%s) must be an integer", argv[3]);
    CHECK(anymul_gguf_open(argv[1], &model, &error));
    read_config();
    const anymul_device_desc desc = {.backend = uses_webgpu ? ANYMUL_BACKEND_WEBGPU
                                                            : ANYMUL_BACKEND_DEFAULT};
    CHECK(anymul_device_open(&desc, &device, &error));
    generate_text(argv[2], new_count);

    for (uint32_t i = 0; i < anymul_gguf_describe(model)->entry_count; i++) {
        anymul_weights_destroy(engine.weights[i]);
    }
    for (uint32_t i = 0; i < engine.buffer_count; i++) {
        anymul_buffer_destroy(device, engine.buffers[i]);
    }
    free(engine.nodes);
    free(engine.buffers);
    free(engine.weights);
    free(engine.is_used);
    anymul_device_destroy(device);
    anymul_gguf_destroy(model);
}
