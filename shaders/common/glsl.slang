// What vulkan.glsl declares, and GLSL's names, for Slang. Its own GLSL mode cannot target WGSL.

typealias vec2 = float2;
typealias vec3 = float3;
typealias vec4 = float4;
typealias ivec2 = int2;
typealias ivec4 = int4;
typealias uvec2 = uint2;
typealias uvec3 = uint3;
typealias uvec4 = uint4;

#define CONSTANT static const
#define UNROLL for
#define shared groupshared
#define barrier GroupMemoryBarrierWithGroupSync
#define floatBitsToInt asint
#define floatBitsToUint asuint
#define intBitsToFloat asfloat
#define uintBitsToFloat asfloat
#define roundEven round
#define equal(a, b) ((a) == (b))
#define greaterThanEqual(a, b) ((a) >= (b))
#define lessThan(a, b) ((a) < (b))

vec2 mix(vec2 a, vec2 b, bool2 takes_b) { return select(takes_b, b, a); }
vec4 mix(vec4 a, vec4 b, bool4 takes_b) { return select(takes_b, b, a); }
float inversesqrt(float x) { __intrinsic_asm "inverseSqrt($0)"; }
vec2 unpackHalf2x16(uint bits) { __intrinsic_asm "unpack2x16float($0)"; }

#define DECLARE_CONSTANT(id, name, c_name) [vk::constant_id(id)] const uint name = 1;
PORTABLE_CONSTANTS(DECLARE_CONSTANT)
CONSTANTS(DECLARE_CONSTANT)

#define DECLARE_PARAMETER(type, name) type name;
struct Parameters {
    PARAMETERS(DECLARE_PARAMETER) PORTABLE_PARAMETERS(DECLARE_PARAMETER)
};
[vk::binding(31)] ConstantBuffer<Parameters> p; // PARAMETERS_BINDING in ops/dispatch.h

// Defined in operand_access.wgsl, since the bindings' types differ between variants.
uint load_word(uint slot, uint index) { __intrinsic_asm "load_word($0, $1)"; }
uvec2 load_words2(uint slot, uint index) { __intrinsic_asm "load_words2($0, $1)"; }
uvec4 load_words4(uint slot, uint index) { __intrinsic_asm "load_words4($0, $1)"; }
void store_word(uint slot, uint index, uint value) { __intrinsic_asm "store_word($0, $1, $2)"; }
void store_words2(uint slot, uint index, uvec2 value) { __intrinsic_asm "store_words2($0, $1, $2)"; }
void store_words4(uint slot, uint index, uvec4 value) { __intrinsic_asm "store_words4($0, $1, $2)"; }
void store_bits(uint slot, uint index, uint mask, uint value) { __intrinsic_asm "store_bits($0, $1, $2, $3)"; }

// src/backends/wgsl/embed.cmake replaces the workgroup size.
[numthreads(1, 1, 1)]
void main(uint3 workgroup_id : SV_GroupID, uint thread : SV_GroupIndex) {
    const uint workgroup = workgroup_id.y * p.grid_width + workgroup_id.x;
    if (workgroup < p.workgroup_count) {
        run_workgroup(workgroup, thread);
    }
}
