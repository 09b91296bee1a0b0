// The bindings of ops/matmul/fused_interface.h, but for the weights. WebGPU forbids writable
// bindings that overlap, so operands may share one.

#repeat SLOT, 16
    #if (BINDING_MASKS >> SLOT) % 2 && (SLOT < SLOT_W || SLOT >= SLOT_BIAS)
        @group(0) @binding($)
        #if (BINDING_MASKS >> 16 + SLOT) % 2
            var<storage, read_write>
        #else
            var<storage>
        #end
        #if SLOT >= SLOT_X
            buffer$: array<vec4u>;
        #else
            buffer$: array<u32>;
        #end
    #end
#end

fn has_operand(slot: u32) -> bool {
    return (OPERAND_SLOTS >> slot) % 2 != 0;
}

fn has_output_flag(product: u32, flag: u32) -> bool {
    return ((OUTPUT_FLAGS >> (4 * product)) & flag) != 0;
}

fn get_offset(slot: u32) -> u32 {
    return p.offsets[slot / 4][slot % 4];
}

fn get_binding(slot: u32) -> u32 {
    return (select(LOW_ALIASES, HIGH_ALIASES, slot >= 8) >> (4 * (slot % 8))) % 16;
}

// These indices count from the operand's start.
fn load_word(slot: u32, index: u32) -> u32 {
    #repeat SLOT, SLOT_X
        #if (BINDING_MASKS >> SLOT) % 2 && (SLOT < SLOT_W || SLOT >= SLOT_BIAS)
            if get_binding(slot) == $ { return buffer$[get_offset(slot) + index]; }
        #end
    #end
    return 0;
}

fn load_float(slot: u32, index: u32) -> f32 {
    return bitcast<f32>(load_word(slot, index));
}

fn load_vec4(slot: u32, index: u32) -> vec4u {
    #repeat SLOT, 16
        #if (BINDING_MASKS >> SLOT) % 2 && SLOT >= SLOT_X
            if get_binding(slot) == $ { return buffer$[get_offset(slot) / 4 + index]; }
        #end
    #end
    return vec4u(load_word(slot, 4 * index), load_word(slot, 4 * index + 1),
                 load_word(slot, 4 * index + 2), load_word(slot, 4 * index + 3));
}

fn store_word(slot: u32, index: u32, word: u32) {
    #repeat SLOT, MAX_FUSED_PRODUCTS
        #if (BINDING_MASKS >> SLOT) % 2
            if get_binding(slot) == $ { buffer$[get_offset(slot) + index] = word; }
        #end
    #end
}
