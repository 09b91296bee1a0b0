/* A model running in llama.cpp, for the programs that measure and test the ggml back end. Failures
 * end the program with a message. */
#ifndef ANYMUL_TOOLS_BENCH_PEERS_LLAMA_SESSION_H
#define ANYMUL_TOOLS_BENCH_PEERS_LLAMA_SESSION_H

#include <ggml-anymul.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(EXIT_FAILURE);
    }
}

/* Loads ggml's own back ends from a directory, and silences all but warnings and errors. */
void initialize_llama(const char *libraries);

/* From then on, the plug-in takes the weights that would have stayed on the CPU. */
ggml_anymul_get_totals *load_plugin(const char *path);

struct session {
    struct llama_model *model;
    struct llama_context *context;
    ggml_threadpool_t threads;
};

/* `gpu` is one of ggml's own devices, to run all of the model; or NULL. */
struct session open_session(const char *path, ggml_backend_dev_t gpu,
                            struct llama_context_params parameters);
void close_session(struct session session);

/* Empties the context, or appends tokens to it and waits for the last one's logits. */
void clear_context(struct session session);
void decode_tokens(struct session session, llama_token *tokens, int32_t count);

#endif
