// The bindings. The constants and the struct of parameters precede this, from ops/matmul/interface.h.

// Where two share a number, a variant uses only one.
@group(0) @binding(BINDING_W) var<storage> w_words: array<u32>;
@group(0) @binding(BINDING_W_VEC4S) var<storage> w_vec4s: array<vec4u>;
@group(0) @binding(BINDING_X) var<storage> x_words: array<u32>;
@group(0) @binding(BINDING_X) var<storage> x_vec4s: array<vec4u>;
@group(0) @binding(BINDING_Y) var<storage, read_write> y_floats: array<f32>;
@group(0) @binding(BINDING_Y) var<storage, read_write> y_words: array<atomic<u32>>;
@group(0) @binding(BINDING_IDS) var<storage> ids: array<u32>;
@group(0) @binding(BINDING_BIAS) var<storage> bias: array<f32>;
@group(0) @binding(BINDING_SCALES) var<storage> scales: array<f32>; // or the residual
@group(0) @binding(BINDING_WORKSPACE) var<storage, read_write> converted_x: array<vec4u>;
@group(0) @binding(BINDING_WORKSPACE) var<storage, read_write> partials: array<vec2f>;
@group(0) @binding(BINDING_METADATA) var<storage, read_write> metadata: array<u32>;

// Where an operand starts in its binding, which had to begin at an aligned address.
fn get_start_offset(slot: u32) -> u32 {
    return select((p.starts >> (8 * (slot - BINDING_X))) & 0xFF, p.flags >> 24,
                  slot == BINDING_SCALES);
}

fn load_w_word(index: u32) -> u32 {
    return w_words[index];
}

fn load_w_vec4(index: u32) -> vec4u {
    return w_vec4s[index];
}
