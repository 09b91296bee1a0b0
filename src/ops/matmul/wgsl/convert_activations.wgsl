// Converts the caller's X for the staged kernel.

#include conversion.wgsl

var<private> x_offset: u32;

fn load_input(fragment: u32) -> Values {
    return load_x(x_offset, fragment);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let token_row = get_global_row(group.x);
    x_offset = get_x_offset(clamp_row(token_row));
    convert_row(token_row, load_input(get_clamped_first_fragment()));
}
