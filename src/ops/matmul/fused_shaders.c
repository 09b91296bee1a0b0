/* The shaders of fused products. */
#include "ops/matmul/shaders.h"

#include <stdio.h>

enum { BASE_CONSTANT_BYTES = offsetof(struct matmul_variant, shader) };
_Static_assert(BASE_CONSTANT_BYTES == SECOND_LAYOUT_ID * sizeof(uint32_t) &&
                   BASE_CONSTANT_BYTES + sizeof(struct fused_constants) ==
                       MAX_CONSTANTS * sizeof(uint32_t),
               "the fused constants follow those of ops/matmul/interface.h, and fill a variant");
_Static_assert(sizeof(struct fused_parameters) == MAX_PARAMETER_BYTES,
               "the parameters fill the uniform buffer");

static uint32_t list_wgsl_bindings(const struct variant *variant,
                                   struct wgsl_binding bindings[MAX_BINDINGS]) {
    struct fused_constants constants;
    memcpy(&constants, &variant->constants[SECOND_LAYOUT_ID], sizeof constants);
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < MAX_BINDINGS; slot++) {
        const uint32_t masks = constants.binding_masks >> slot;
        if (masks & 1) {
            bindings[count++] = (struct wgsl_binding){slot, slot, masks >> MAX_BINDINGS & 1};
        }
    }
    return count;
}

static void format_name(const struct variant *variant, char name[KERNEL_NAME_BYTES]) {
    struct matmul_variant base = {0};
    memcpy(&base, variant->constants, BASE_CONSTANT_BYTES);
    const struct kernel kernel = {base.matrix.k ? ANYMUL_TIER_DIRECT : ANYMUL_TIER_VECTOR,
                                  base.tiling};
    char kernel_name[KERNEL_NAME_BYTES];
    anymul_format_kernel_name(&kernel, kernel_name);
    (void)snprintf(name, KERNEL_NAME_BYTES, "fused-%.41s", kernel_name);
}

#define DECLARE_WGSL_VECTOR(name) #name ": vec4u,\n"
#define DECLARE_WGSL_SCALAR(name) #name ": u32,\n"

// clang-format off
static const char wgsl_definitions[] =
    CODE_KINDS(DEFINE_WGSL_NAME) GROUP_KINDS(DEFINE_WGSL_NAME) ACCESSES(DEFINE_WGSL_NAME)
    ROUTINGS(DEFINE_WGSL_NAME) FLAGS(DEFINE_WGSL_NAME) LIMITS(DEFINE_WGSL_NAME)
    FUSED_LIMITS(DEFINE_WGSL_NAME) GROUPINGS(DEFINE_WGSL_NAME) FUSED_SLOTS(DEFINE_WGSL_NAME)
    OUTPUT_FLAG_NAMES(DEFINE_WGSL_NAME) KERNEL_CONSTANTS(DEFINE_WGSL_CONSTANT)
    PROBLEM_CONSTANTS(DEFINE_WGSL_CONSTANT) FUSED_CONSTANTS(DEFINE_WGSL_CONSTANT)
    "struct Parameters {\noffsets: array<vec4u, 4>,\n"
    FUSED_VECTOR_PARAMETERS(DECLARE_WGSL_VECTOR) FUSED_SCALAR_PARAMETERS(DECLARE_WGSL_SCALAR) "}\n";
// clang-format on

#define FUSED_SHADER(file)                                                                         \
    .name = #file, .constant_count = MAX_CONSTANTS, .parameter_bytes = MAX_PARAMETER_BYTES,        \
    .written_slots = ((1U << MAX_FUSED_PRODUCTS) - 1) << SLOT_Y, .format_name = format_name

static const struct shader vector_shader = {FUSED_SHADER(fused_vector),
                                            .wgsl_definitions = wgsl_definitions,
                                            .list_wgsl_bindings = list_wgsl_bindings};
static const struct shader direct_shader = {FUSED_SHADER(fused_direct),
                                            .needs_full_subgroups = true};

void anymul_encode_fused_dispatch(const struct fused_dispatch *fused, struct dispatch *dispatch) {
    *dispatch = (struct dispatch){
        .variant.shader = fused->variant.shader == SHADER_DIRECT ? &direct_shader : &vector_shader,
        .grid = {fused->grid[0], fused->grid[1], 1},
        .products = fused->products,
    };
    memcpy(dispatch->variant.constants, &fused->variant, BASE_CONSTANT_BYTES);
    memcpy(&dispatch->variant.constants[SECOND_LAYOUT_ID], &fused->constants,
           sizeof fused->constants);
    memcpy(dispatch->parameters, &fused->parameters, sizeof fused->parameters);
    memcpy(dispatch->bindings, fused->bindings, sizeof fused->bindings);
}
