#include "ops/matmul/shaders.h"

#include <string.h>

#define BIT(number) (1U << (number))

enum { CONSTANT_BYTES = offsetof(struct matmul_variant, shader) };
_Static_assert(CONSTANT_BYTES <= MAX_CONSTANTS * sizeof(uint32_t), "the constants fit a variant");
_Static_assert(sizeof(struct matmul_parameters) <= MAX_PUSH_CONSTANT_BYTES,
               "the GLSL declares the parameters as push constants");

static const struct shader shaders[SHADER_COUNT];

static struct matmul_variant decode_variant(const struct variant *variant) {
    struct matmul_variant decoded = {.shader = (uint32_t)(variant->shader - shaders)};
    memcpy(&decoded, variant->constants, CONSTANT_BYTES);
    return decoded;
}

static struct kernel decode_kernel(const struct variant *variant) {
    const struct matmul_variant decoded = decode_variant(variant);
    return decoded.shader <= SHADER_DIRECT
               ? (struct kernel){ANYMUL_TIER_VECTOR + decoded.shader, decoded.tiling}
               : (struct kernel){0};
}

static void format_name(const struct variant *variant, char name[KERNEL_NAME_BYTES]) {
    const struct kernel kernel = decode_kernel(variant);
    anymul_format_kernel_name(&kernel, name);
}

/* ---- WGSL ----------------------------------------------------------------------------------- */

static uint32_t get_weight_bindings(const struct matmul_variant *variant) {
    const bool loads_vec4s = variant->w_access <= ACCESS_ALIGNED;
    return BIT(BINDING_W) | (loads_vec4s ? BIT(BINDING_W_VEC4S) : 0);
}

static uint32_t get_product_bindings(const struct matmul_variant *variant) {
    const bool is_raw = variant->tiling.x_source == X_RAW;
    return get_weight_bindings(variant) | BIT(BINDING_Y) | BIT(BINDING_BIAS) | BIT(BINDING_SCALES) |
           (is_raw ? BIT(BINDING_X) : BIT(BINDING_WORKSPACE) | BIT(BINDING_METADATA)) |
           (variant->routing == ROUTING_IDS ? BIT(BINDING_IDS) : 0) |
           (variant->routing == ROUTING_SORTED ? BIT(BINDING_METADATA) : 0);
}

static uint32_t get_used_bindings(const struct matmul_variant *variant) {
    const uint32_t metadata = BIT(BINDING_METADATA);
    switch (variant->shader) {
    case SHADER_CONVERT_ACTIVATIONS: return metadata | BIT(BINDING_X) | BIT(BINDING_WORKSPACE);
    case SHADER_PRODUCE_ACTIVATIONS:
        return metadata | BIT(BINDING_X) | BIT(BINDING_WORKSPACE) | BIT(BINDING_W_VEC4S);
    case SHADER_ROW_EXPONENTS: return metadata | get_weight_bindings(variant);
    case SHADER_SORT_EXPERTS: return metadata | BIT(BINDING_IDS);
    case SHADER_SPLIT_K_REDUCE:
        return metadata | BIT(BINDING_WORKSPACE) | BIT(BINDING_Y) |
               (variant->has_residual ? BIT(BINDING_SCALES) : 0);
    case SHADER_GET_PACKED_ROWS:
        return metadata | get_weight_bindings(variant) | BIT(BINDING_IDS) | BIT(BINDING_Y);
    default: return get_product_bindings(variant);
    }
}

/* Scratch is writable even where it is only read, since its ranges are all of one buffer. */
static uint32_t list_wgsl_bindings(const struct variant *variant,
                                   struct wgsl_binding bindings[MAX_BINDINGS]) {
    const struct matmul_variant decoded = decode_variant(variant);
    const uint32_t used = get_used_bindings(&decoded);
    const uint32_t writable = BIT(BINDING_Y) | BIT(BINDING_WORKSPACE) | BIT(BINDING_METADATA);
    uint32_t count = 0;
    for (uint32_t number = 0; number <= BINDING_W_VEC4S; number++) {
        if (used & BIT(number)) {
            const uint32_t slot = number == BINDING_W_VEC4S ? BINDING_W : number;
            bindings[count++] = (struct wgsl_binding){number, slot, writable >> slot & 1};
        }
    }
    return count;
}

#define DECLARE_WGSL_PARAMETER(name) #name ": u32,\n"

// clang-format off
static const char wgsl_definitions[] =
    CODE_KINDS(DEFINE_WGSL_NAME) GROUP_KINDS(DEFINE_WGSL_NAME) X_SOURCES(DEFINE_WGSL_NAME)
    ACCESSES(DEFINE_WGSL_NAME) ROUTINGS(DEFINE_WGSL_NAME) BINDINGS(DEFINE_WGSL_NAME)
    FLAGS(DEFINE_WGSL_NAME) LIMITS(DEFINE_WGSL_NAME)
    LAYOUT_CONSTANTS(DEFINE_WGSL_CONSTANT) KERNEL_CONSTANTS(DEFINE_WGSL_CONSTANT)
    MATRIX_CONSTANTS(DEFINE_WGSL_CONSTANT) PROBLEM_CONSTANTS(DEFINE_WGSL_CONSTANT)
    "struct Parameters {\n" PARAMETERS(DECLARE_WGSL_PARAMETER) "}\n";
// clang-format on

/* Tint cannot tell that all of a subgroup's invocations have the same offsets. */
static const char matrix_directives[] =
    "enable f16, subgroups, chromium_experimental_subgroup_matrix;\n"
    "diagnostic(off, chromium.subgroup_matrix_uniformity);\n";

/* ---- The shaders ---------------------------------------------------------------------------- */

#define SHADER(file, written)                                                                      \
    .name = #file, .written_slots = (written),                                                     \
    .constant_count = CONSTANT_BYTES / sizeof(uint32_t),                                           \
    .parameter_bytes = sizeof(struct matmul_parameters), .wgsl_definitions = wgsl_definitions,     \
    .list_wgsl_bindings = list_wgsl_bindings
#define PRODUCT_SHADER(file) SHADER(file, BIT(BINDING_Y)), .format_name = format_name
#define CONVERSION_SHADER(file)                                                                    \
    SHADER(file, BIT(BINDING_WORKSPACE) | BIT(BINDING_METADATA)), .wgsl_directives = "enable "     \
                                                                                     "f16;\n"

/* WGSL has no direct or probe shader. */
static const struct shader shaders[SHADER_COUNT] = {
    [SHADER_VECTOR] = {PRODUCT_SHADER(vector)},
    [SHADER_TILED] = {PRODUCT_SHADER(tiled)},
    [SHADER_STAGED] = {PRODUCT_SHADER(staged), .needs_full_subgroups = true,
                       .wgsl_directives = matrix_directives},
    [SHADER_DIRECT] = {PRODUCT_SHADER(direct), .needs_full_subgroups = true},
    [SHADER_CONVERT_ACTIVATIONS] = {CONVERSION_SHADER(convert_activations)},
    [SHADER_PRODUCE_ACTIVATIONS] = {CONVERSION_SHADER(produce_activations)},
    [SHADER_ROW_EXPONENTS] = {SHADER(row_exponents, BIT(BINDING_METADATA))},
    [SHADER_SORT_EXPERTS] = {SHADER(sort_experts, BIT(BINDING_METADATA))},
    [SHADER_SPLIT_K_REDUCE] = {SHADER(split_k_reduce, BIT(BINDING_Y))},
    [SHADER_GET_PACKED_ROWS] = {SHADER(get_packed_rows, BIT(BINDING_Y) | BIT(BINDING_METADATA))},
    [SHADER_PROBE] = {SHADER(probe, BIT(BINDING_Y)), .needs_full_subgroups = true},
};

void anymul_encode_matmul_dispatch(const struct matmul_dispatch *matmul,
                                   struct dispatch *dispatch) {
    *dispatch = (struct dispatch){.variant.shader = &shaders[matmul->variant.shader],
                                  .needs_barrier = matmul->needs_barrier,
                                  .products = matmul->products};
    memcpy(dispatch->variant.constants, &matmul->variant, CONSTANT_BYTES);
    memcpy(dispatch->parameters, &matmul->parameters, sizeof matmul->parameters);
    memcpy(dispatch->bindings, matmul->bindings, sizeof matmul->bindings);
    memcpy(dispatch->grid, matmul->grid, sizeof matmul->grid);
}

struct matmul_dispatch anymul_decode_matmul_dispatch(const struct dispatch *dispatch) {
    struct matmul_dispatch matmul = {.variant = decode_variant(&dispatch->variant),
                                     .needs_barrier = dispatch->needs_barrier,
                                     .products = dispatch->products};
    memcpy(&matmul.parameters, dispatch->parameters, sizeof matmul.parameters);
    memcpy(matmul.bindings, dispatch->bindings, sizeof matmul.bindings);
    memcpy(matmul.grid, dispatch->grid, sizeof matmul.grid);
    return matmul;
}

struct kernel anymul_find_plan_kernel(const struct plan *plan) {
    struct kernel kernel = {0};
    for (uint32_t i = 0; i < plan->count && kernel.tier == ANYMUL_TIER_ANY; i++) {
        kernel = decode_kernel(&plan->dispatches[i].variant);
    }
    return kernel;
}
