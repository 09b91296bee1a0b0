/* Runs a model in llama.cpp on the CPU and then through the plug-in. The perplexities of a text
 * must agree, and the plug-in must have done every multiplication by weights, in every layer.
 *
 *     test_model MODEL.gguf LIBRARIES PLUGIN TEXT_FILE CHUNKS */
#include "assertions.h"
#include "llama_session.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_TOKENS = 128, MAX_TEXT_BYTES = 1 << 14, PROMPT_TOKENS = 12, GENERATED_TOKENS = 16 };
enum { MAX_LAYERS = 128, MATRICES_PER_LAYER = 7 };

/* What llama.cpp's scheduler did with the multiplications by weights. */
struct node_counts {
    uint64_t in_other_backends, in_plugin;
    uint64_t by_layer[MAX_LAYERS]; /* of those in the plug-in */
};

/* Sees each node of each graph, once that has its memory. Returning false leaves the graph unsplit.
 */
static bool count_node(struct ggml_tensor *node, bool ask, void *context) {
    (void)ask;
    struct node_counts *counts = context;
    if (node->op != GGML_OP_MUL_MAT || !strstr(node->src[0]->name, ".weight") ||
        ggml_is_empty(node)) {
        return false;
    }
    const char *name = node->src[0]->name;
    if (strcmp(ggml_backend_buffer_name(node->buffer), GGML_ANYMUL_NAME) != 0) {
        counts->in_other_backends++;
        return false;
    }
    counts->in_plugin++;
    if (strncmp(name, "blk.", strlen("blk.")) == 0) {
        counts->by_layer[strtoul(name + strlen("blk."), NULL, 10) % MAX_LAYERS]++;
    }
    return false;
}

/* A model without a vocabulary takes the bytes. */
static int32_t read_tokens(const struct llama_vocab *vocabulary, const char *path,
                           llama_token tokens[MAX_TEXT_BYTES]) {
    static char text[MAX_TEXT_BYTES];
    FILE *file = fopen(path, "rb");
    require(file, "cannot open the text");
    const int32_t size = (int32_t)fread(text, 1, sizeof text, file);
    (void)fclose(file);
    if (llama_vocab_type(vocabulary) != LLAMA_VOCAB_TYPE_NONE) {
        return llama_tokenize(vocabulary, text, size, tokens, MAX_TEXT_BYTES, false, false);
    }
    for (int32_t i = 0; i < size; i++) {
        tokens[i] = (unsigned char)text[i];
    }
    return size;
}

static int32_t get_vocabulary_size(struct session session) {
    return llama_vocab_n_tokens(llama_model_get_vocab(session.model));
}

/* The sum of -log p over all of a chunk's tokens but the first. */
static double compute_negative_log_likelihood(struct session session, const llama_token *tokens) {
    struct llama_batch batch = llama_batch_init(CHUNK_TOKENS, 0, 1);
    for (batch.n_tokens = 0; batch.n_tokens < CHUNK_TOKENS; batch.n_tokens++) {
        const int32_t i = batch.n_tokens;
        batch.token[i] = tokens[i];
        batch.pos[i] = i;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = 0;
        batch.logits[i] = true;
    }
    clear_context(session);
    require(llama_decode(session.context, batch) == 0, "llama.cpp cannot decode");
    llama_batch_free(batch);

    const int32_t vocabulary_size = get_vocabulary_size(session);
    double sum = 0;
    for (int32_t i = 0; i + 1 < CHUNK_TOKENS; i++) {
        const float *logits = llama_get_logits_ith(session.context, i);
        double inverse_probability = 0;
        for (int32_t token = 0; token < vocabulary_size; token++) {
            inverse_probability += exp((double)logits[token] - logits[tokens[i + 1]]);
        }
        sum += log(inverse_probability);
    }
    return sum;
}

static void print_token(struct session session, llama_token token) {
    const struct llama_vocab *vocabulary = llama_model_get_vocab(session.model);
    if (llama_vocab_type(vocabulary) == LLAMA_VOCAB_TYPE_NONE) {
        printf(" %d", token);
        return;
    }
    char text[256];
    const int32_t size = llama_token_to_piece(vocabulary, token, text, sizeof text, 0, false);
    printf("%.*s", size > 0 ? size : 0, text);
}

/* Prints the greedy continuation of `prompt`. */
static void generate_tokens(struct session session, llama_token *prompt) {
    struct llama_sampler *sampler = llama_sampler_init_greedy();
    clear_context(session);
    decode_tokens(session, prompt, PROMPT_TOKENS);
    for (int i = 0; i < GENERATED_TOKENS; i++) {
        llama_token token = llama_sampler_sample(sampler, session.context, -1);
        print_token(session, token);
        decode_tokens(session, &token, 1);
    }
    puts("");
    llama_sampler_free(sampler);
}

struct model_result {
    double perplexity;
    int32_t layer_count;
    struct node_counts counts;
};

static void run_model(const char *name, const char *model, const char *text, int32_t chunk_count,
                      struct model_result *result) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = 2 * CHUNK_TOKENS;
    parameters.n_threads = parameters.n_threads_batch = 1; /* more would spin on a busy machine */
    parameters.cb_eval = count_node;
    parameters.cb_eval_user_data = &result->counts;
    const struct session session = open_session(model, NULL, parameters);
    result->layer_count = llama_model_n_layer(session.model);

    static llama_token tokens[MAX_TEXT_BYTES];
    require(read_tokens(llama_model_get_vocab(session.model), text, tokens) / CHUNK_TOKENS >=
                chunk_count,
            "the text is too short");
    double sum = 0;
    for (int32_t i = 0; i < chunk_count; i++) {
        sum += compute_negative_log_likelihood(session, &tokens[(size_t)i * CHUNK_TOKENS]);
    }
    result->perplexity = exp(sum / chunk_count / (CHUNK_TOKENS - 1));
    printf("%s: perplexity %.4f; generates:", name, result->perplexity);
    generate_tokens(session, tokens);
    close_session(session);
}

static void test_plugin_matches_the_cpu(void **state) {
    char **argv = (char **)*state;
    const int32_t chunk_count = (int32_t)strtol(argv[5], NULL, 10);
    require(chunk_count > 0, "CHUNKS must be a positive integer");
    struct model_result cpu = {0};
    struct model_result gpu = {0};
    initialize_llama(argv[2]);
    run_model("CPU", argv[1], argv[4], chunk_count, &cpu);
    ggml_anymul_get_totals *get_totals = load_plugin(argv[3]);
    run_model("anymul", argv[1], argv[4], chunk_count, &gpu);
    const double difference = gpu.perplexity / cpu.perplexity - 1;
    const uint64_t multiplication_count = get_totals().multiplications;
    printf("the perplexities differ by %+.3f%%; %" PRIu64 " multiplications ran through anymul\n",
           100 * difference, multiplication_count);

    assert_that(fabs(difference) < 0.005, "the perplexities differ");
    assert_that(cpu.counts.in_plugin == 0, "the CPU did not run alone");
    assert_that(gpu.counts.in_plugin == cpu.counts.in_other_backends,
                "%" PRIu64 " ran in other back ends", gpu.counts.in_other_backends);
    assert_that(gpu.counts.in_plugin == multiplication_count, "%" PRIu64 " were scheduled",
                gpu.counts.in_plugin);
    const uint64_t graph_count = (uint64_t)chunk_count + 1 + GENERATED_TOKENS;
    for (int32_t layer = 0; layer < gpu.layer_count; layer++) {
        assert_that(gpu.counts.by_layer[layer % MAX_LAYERS] == MATRICES_PER_LAYER * graph_count,
                    "layer %d", layer);
    }
}

int main(int argc, char **argv) {
    require(argc == 6, "usage: test_model MODEL.gguf LIBRARIES PLUGIN TEXT_FILE CHUNKS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_plugin_matches_the_cpu, (void *)argv)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
