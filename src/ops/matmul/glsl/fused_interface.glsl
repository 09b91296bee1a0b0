// The constants, parameters and bindings of ops/matmul/fused_interface.h.
#include "constants.glsl"
#include "ops/matmul/fused_interface.h"

FUSED_LIMITS(DECLARE_NAME)
GROUPINGS(DECLARE_NAME)
FUSED_SLOTS(DECLARE_NAME)
OUTPUT_FLAG_NAMES(DECLARE_NAME)
FUSED_CONSTANTS(DECLARE_CONSTANT)

#define X_KIND CODE_F32
#define W_ACCESS ACCESS_PACKED

// Each product has its own layout. select_product() copies one to variables that have the usual
// names, and the compiler propagates them as constants through that product's branch.
#define HAS_VARIABLE_LAYOUT
#define FIRST_LAYOUT(name) name##_0
#define DECLARE_LAYOUTS(id, name, c_name) \
    DECLARE_CONSTANT(id, name##_0, c_name) \
    DECLARE_CONSTANT(SECOND_LAYOUT_ID + id, name##_1, c_name) \
    DECLARE_CONSTANT(THIRD_LAYOUT_ID + id, name##_2, c_name) \
    uint name;
LAYOUT_CONSTANTS(DECLARE_LAYOUTS)

#define DECLARE_LAYOUT_VALUE(type, name, value) type name;
#define ASSIGN_LAYOUT_VALUE(type, name, value) name = value;

uint selected_product;

#define DECLARE_VECTOR_PARAMETER(name) uvec4 name;
layout(binding = 31) uniform Parameters { // PARAMETERS_BINDING in ops/dispatch.h
    uvec4 offsets[4];
    FUSED_VECTOR_PARAMETERS(DECLARE_VECTOR_PARAMETER)
    FUSED_SCALAR_PARAMETERS(DECLARE_PARAMETER)
} p;

#define DECLARE_PRODUCT_BINDINGS(i) \
    layout(binding = SLOT_Y + i) writeonly buffer Y##i { uint y##i[]; }; \
    layout(binding = SLOT_W + i) readonly buffer WWords##i { uint w_words##i[]; }; \
    layout(binding = SLOT_W + i) readonly buffer WPairs##i { uvec2 w_pairs##i[]; }; \
    layout(binding = SLOT_W + i) readonly buffer WVec4s##i { uvec4 w_vec4s##i[]; }; \
    layout(binding = SLOT_BIAS + i) readonly buffer Bias##i { float bias##i[]; }; \
    layout(binding = SLOT_ROW_INDEX + i) readonly buffer RowIndex##i { uint row_index##i[]; };
DECLARE_PRODUCT_BINDINGS(0)
DECLARE_PRODUCT_BINDINGS(1)
DECLARE_PRODUCT_BINDINGS(2)
layout(binding = SLOT_RESIDUAL) readonly buffer Residual { float residual[]; };
layout(binding = SLOT_POSITIONS) readonly buffer Positions { int positions[]; };
layout(binding = SLOT_FACTORS) readonly buffer Factors { float frequency_factors[]; };
layout(binding = SLOT_IDS) readonly buffer Ids { uint ids[]; };
layout(binding = SLOT_EXPERT_WEIGHTS) readonly buffer ExpertWeights { float expert_weights[]; };
layout(binding = SLOT_X) readonly buffer X { vec4 x_vec4s[]; };
layout(binding = SLOT_NORM_WEIGHT) readonly buffer NormWeight { vec4 norm_weights[]; };

// An element of one product's array.
#define LOAD_OF_PRODUCT(product, array, index) \
    ((product) == 0 ? array##0[index] : (product) == 1 ? array##1[index] : array##2[index])

uint load_w_word(uint index) { return LOAD_OF_PRODUCT(selected_product, w_words, index); }
uvec2 load_w_pair(uint index) { return LOAD_OF_PRODUCT(selected_product, w_pairs, index); }
uvec4 load_w_vec4(uint index) { return LOAD_OF_PRODUCT(selected_product, w_vec4s, index); }

bool has_flag(uint flag) { return (p.flags & flag) != 0; }
bool has_operand(uint slot) { return (OPERAND_SLOTS >> slot & 1) != 0; }
bool has_output_flag(uint product, uint flag) { return (OUTPUT_FLAGS >> 4 * product & flag) != 0; }
uint get_offset(uint slot) { return p.offsets[slot / 4][slot % 4]; }
