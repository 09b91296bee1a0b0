// The constants, parameters, bindings and entry point of a portable shader on Vulkan.
#extension GL_EXT_control_flow_attributes : require

#define CONSTANT const
#define UNROLL [[unroll]] for

// Every pipeline sets every constant.
#define DECLARE_CONSTANT(id, name, c_name) layout(constant_id = id) const uint name = 1;
PORTABLE_CONSTANTS(DECLARE_CONSTANT)
CONSTANTS(DECLARE_CONSTANT)
layout(local_size_x_id = 0) in;

#ifdef HAS_LARGE_PARAMETERS
#define PARAMETERS_LAYOUT binding = 31 // PARAMETERS_BINDING in ops/dispatch.h
#else
#define PARAMETERS_LAYOUT push_constant
#endif
#define DECLARE_PARAMETER(type, name) type name;
layout(PARAMETERS_LAYOUT) uniform Parameters {
    PARAMETERS(DECLARE_PARAMETER) PORTABLE_PARAMETERS(DECLARE_PARAMETER)
} p;

#define SLOTS(SLOT) SLOT(0) SLOT(1) SLOT(2) SLOT(3) SLOT(4) SLOT(5) SLOT(6) SLOT(7)
#define DECLARE_BINDING(i) \
    layout(binding = i) buffer Words##i { uint words##i[]; }; \
    layout(binding = i) buffer Vec2s##i { uvec2 vec2s##i[]; }; \
    layout(binding = i) buffer Vec4s##i { uvec4 vec4s##i[]; };
SLOTS(DECLARE_BINDING)

// `slot` is a constant wherever these are inlined. `index` counts in the type that they access.
#define LOAD_WORD(i) if (slot == i) { return words##i[index]; }
#define LOAD_WORDS2(i) if (slot == i) { return vec2s##i[index]; }
#define LOAD_WORDS4(i) if (slot == i) { return vec4s##i[index]; }
#define STORE_WORD(i) if (slot == i) { words##i[index] = value; }
#define STORE_WORDS2(i) if (slot == i) { vec2s##i[index] = value; }
#define STORE_WORDS4(i) if (slot == i) { vec4s##i[index] = value; }
#define STORE_BITS(i) if (slot == i) { atomicAnd(words##i[index], ~mask); atomicOr(words##i[index], value); }

uint load_word(uint slot, uint index) { SLOTS(LOAD_WORD) return 0; }
uvec2 load_words2(uint slot, uint index) { SLOTS(LOAD_WORDS2) return uvec2(0); }
uvec4 load_words4(uint slot, uint index) { SLOTS(LOAD_WORDS4) return uvec4(0); }
void store_word(uint slot, uint index, uint value) { SLOTS(STORE_WORD) }
void store_words2(uint slot, uint index, uvec2 value) { SLOTS(STORE_WORDS2) }
void store_words4(uint slot, uint index, uvec4 value) { SLOTS(STORE_WORDS4) }

// Replaces the bits under `mask`, while other invocations replace the word's other bits.
void store_bits(uint slot, uint index, uint mask, uint value) { SLOTS(STORE_BITS) }

void run_workgroup(uint workgroup, uint thread);

void main() {
    uint workgroup = gl_WorkGroupID.x;
    if (gl_WorkGroupID.y > 0) { // so that a small grid starts without waiting for these parameters
        workgroup += gl_WorkGroupID.y * p.grid_width;
        if (workgroup >= p.workgroup_count) {
            return;
        }
    }
    run_workgroup(workgroup, gl_LocalInvocationIndex);
}
