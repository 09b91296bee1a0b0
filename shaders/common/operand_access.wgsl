// The bindings of a portable shader, and the loads and stores of vulkan.glsl. A WGSL binding has one
// element type, which the planner chooses to suit every operand that shares it.

#repeat SLOT, 8
    #if (ELEMENT_KINDS >> 4 * SLOT) % 16 == ELEMENT_NONE || (BINDING_ALIASES >> 4 * SLOT) % 16 != SLOT
        fn load_word$(i: u32) -> u32 { return 0; }
        fn store_word$(i: u32, value: u32) {}
    #elif (BINDING_MODES >> 4 * SLOT) / MODE_VEC4 % 2
        @group(0) @binding($) var<storage, read_write> buffer$: array<vec4u>;
        fn load_word$(i: u32) -> u32 { return buffer$[i / 4][i % 4]; }
        // WGSL may write the whole vector, so no two invocations may store to one.
        fn store_word$(i: u32, value: u32) { buffer$[i / 4][i % 4] = value; }
    #elif (BINDING_MODES >> 4 * SLOT) / MODE_ATOMIC % 2
        @group(0) @binding($) var<storage, read_write> buffer$: array<atomic<u32>>;
        fn load_word$(i: u32) -> u32 { return atomicLoad(&buffer$[i]); }
        fn store_word$(i: u32, value: u32) { atomicStore(&buffer$[i], value); }
    #else
        @group(0) @binding($) var<storage, read_write> buffer$: array<u32>;
        fn load_word$(i: u32) -> u32 { return buffer$[i]; }
        fn store_word$(i: u32, value: u32) { buffer$[i] = value; }
    #end
#end

// `slot` is a constant wherever these are inlined.
fn get_binding(slot: u32) -> u32 {
    return (BINDING_ALIASES >> (4 * slot)) % 16;
}

fn load_word(slot: u32, index: u32) -> u32 {
    #repeat SLOT, 8
        if get_binding(slot) == $ { return load_word$(index); }
    #end
    return 0;
}

fn store_word(slot: u32, index: u32, value: u32) {
    #repeat SLOT, 8
        if get_binding(slot) == $ { store_word$(index, value); }
    #end
}

fn load_words2(slot: u32, index: u32) -> vec2u {
    return vec2u(load_word(slot, 2 * index), load_word(slot, 2 * index + 1));
}

fn store_words2(slot: u32, index: u32, value: vec2u) {
    store_word(slot, 2 * index, value.x);
    store_word(slot, 2 * index + 1, value.y);
}

fn load_words4(slot: u32, index: u32) -> vec4u {
    #repeat SLOT, 8
        #if (BINDING_MODES >> 4 * SLOT) / MODE_VEC4 % 2 && (BINDING_ALIASES >> 4 * SLOT) % 16 == SLOT
            if get_binding(slot) == $ { return buffer$[index]; }
        #end
    #end
    return vec4u(load_words2(slot, 2 * index), load_words2(slot, 2 * index + 1));
}

fn store_words4(slot: u32, index: u32, value: vec4u) {
    #repeat SLOT, 8
        #if (BINDING_MODES >> 4 * SLOT) / MODE_VEC4 % 2 && (BINDING_ALIASES >> 4 * SLOT) % 16 == SLOT
            if get_binding(slot) == $ { buffer$[index] = value; return; }
        #end
    #end
    store_words2(slot, 2 * index, value.xy);
    store_words2(slot, 2 * index + 1, value.zw);
}

fn store_bits(slot: u32, index: u32, mask: u32, value: u32) {
    #repeat SLOT, 8
        #if (BINDING_MODES >> 4 * SLOT) / MODE_ATOMIC % 2 && (BINDING_ALIASES >> 4 * SLOT) % 16 == SLOT
            if get_binding(slot) == $ {
                atomicAnd(&buffer$[index], ~mask);
                atomicOr(&buffer$[index], value);
            }
        #end
    #end
}
