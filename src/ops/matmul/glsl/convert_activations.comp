#version 450
// Requires Vulkan 1.2.
// Converts the caller's X for the matrix kernels.

#include "conversion.glsl"

uint x_offset;

Values load_input(uint fragment) {
    return load_x(x_offset, fragment);
}

void main() {
    x_offset = get_x_offset(get_clamped_row());
    convert_row(load_input(get_clamped_first_fragment()));
}
