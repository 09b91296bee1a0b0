// The parameters and bindings of ops/matmul/interface.h.
#include "constants.glsl"

LAYOUT_CONSTANTS(DECLARE_CONSTANT)
BINDINGS(DECLARE_NAME)

#define DECLARE_LAYOUT_VALUE(type, name, value) const type name = value;

layout(push_constant) uniform Parameters { PARAMETERS(DECLARE_PARAMETER) } p;

#ifdef WRITES_SCRATCH
#define SCRATCH buffer
#else
#define SCRATCH readonly buffer
#endif

layout(binding = BINDING_W) readonly buffer WWords { uint w_words[]; };
layout(binding = BINDING_W) readonly buffer WPairs { uvec2 w_pairs[]; };
layout(binding = BINDING_W) readonly buffer WVec4s { uvec4 w_vec4s[]; };
layout(binding = BINDING_X) readonly buffer XWords { uint x_words[]; };
layout(binding = BINDING_X) readonly buffer XVec4s { uvec4 x_vec4s[]; };
layout(binding = BINDING_Y) buffer YWords { uint y_words[]; };
layout(binding = BINDING_Y) buffer YPairs { vec2 y_pairs[]; };
layout(binding = BINDING_IDS) readonly buffer Ids { uint ids[]; };
layout(binding = BINDING_BIAS) readonly buffer Bias { float bias[]; };
layout(binding = BINDING_SCALES) readonly buffer Scales { float scales[]; };
layout(binding = BINDING_SCALES) readonly buffer Residual { float residual[]; };
layout(binding = BINDING_WORKSPACE) SCRATCH ConvertedX { uvec4 converted_x[]; };
layout(binding = BINDING_WORKSPACE) SCRATCH Partials { vec2 partials[]; };
layout(binding = BINDING_METADATA) SCRATCH Metadata { uint metadata[]; };

bool has_flag(uint flag) {
    return ((HAS_PLAIN_EPILOGUE != 0 ? p.flags & ~EPILOGUE_FLAGS | FLAG_Y_PAIRS : p.flags) & flag) != 0;
}

// Where an operand starts in its binding, which had to begin at an aligned address.
uint get_start_offset(uint binding) {
    return binding == BINDING_SCALES ? p.flags >> 24 : p.starts >> 8 * (binding - BINDING_X) & 0xFF;
}

uint load_w_word(uint index) { return w_words[index]; }
uvec2 load_w_pair(uint index) { return w_pairs[index]; }
uvec4 load_w_vec4(uint index) { return w_vec4s[index]; }
