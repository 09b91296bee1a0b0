/* The few calls of llama.cpp's API that a session needs. */
#include "llama_session.h"

static void log_warnings(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) {
        fputs(text, stderr);
    }
}

void initialize_llama(const char *libraries) {
    llama_log_set(log_warnings, NULL);
    ggml_backend_load_all_from_path(libraries);
    require(!ggml_backend_reg_by_name(GGML_ANYMUL_NAME),
            "unset GGML_BACKEND_PATH, or the CPU would not run alone");
    llama_backend_init();
}

ggml_anymul_get_totals *load_plugin(const char *path) {
    ggml_backend_reg_t registry = ggml_backend_load(path);
    require(registry && ggml_backend_reg_dev_count(registry), "the plug-in has no device");
    const union {
        void *address;
        ggml_anymul_get_totals *function;
    } found = {ggml_backend_reg_get_proc_address(registry, GGML_ANYMUL_GET_TOTALS)};
    require(found.address, "that plug-in is not anymul's");
    return found.function;
}

union cpu_function {
    void *address;
    ggml_threadpool_t (*create)(struct ggml_threadpool_params *parameters);
    void (*destroy)(ggml_threadpool_t threads);
};

static union cpu_function find_cpu_function(const char *name) {
    void *address = ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("CPU"), name);
    require(address, "ggml's CPU back end has no thread pools");
    return (union cpu_function){address};
}

struct session open_session(const char *path, ggml_backend_dev_t gpu,
                            struct llama_context_params parameters) {
    ggml_backend_dev_t devices[] = {gpu, NULL};
    struct llama_model_params model_parameters = llama_model_default_params();
    model_parameters.devices = devices;
    struct llama_model *model = llama_model_load_from_file(path, model_parameters);
    require(model, "llama.cpp cannot load the model");
    struct llama_context *context = llama_init_from_model(model, parameters);
    require(context, "llama.cpp cannot create a context");

    /* As in llama.cpp's programs. Otherwise threads are created again after every multiplication.
     */
    struct ggml_threadpool_params pool = ggml_threadpool_params_default(parameters.n_threads);
    ggml_threadpool_t threads = find_cpu_function("ggml_threadpool_new").create(&pool);
    require(threads, "ggml cannot start its threads");
    llama_attach_threadpool(context, threads, threads);
    return (struct session){model, context, threads};
}

void close_session(struct session session) {
    llama_free(session.context);
    llama_model_free(session.model);
    find_cpu_function("ggml_threadpool_free").destroy(session.threads);
}

void clear_context(struct session session) {
    llama_memory_clear(llama_get_memory(session.context), false);
}

void decode_tokens(struct session session, llama_token *tokens, int32_t count) {
    require(llama_decode(session.context, llama_batch_get_one(tokens, count)) == 0,
            "llama.cpp cannot decode");
    llama_synchronize(session.context);
}
