#version 450
// Adds up the partial sums of workgroups that shared k, in a fixed order, and stores the results.
// An invocation takes one pair of rows in one token row. Scale and bias are already in the sums.

#include "common.glsl"
#include "store.glsl"

void main() {
    const uint pairs = DIVIDE_UP(p.rows, 2);
    const uint pair = gl_GlobalInvocationID.x % pairs;
    const uint position = gl_GlobalInvocationID.x / pairs;
    if (position >= p.token_rows) {
        return;
    }
    const uint token_row =
        ROUTING == ROUTING_SORTED ? metadata[get_sorted_row_index(position)] : position;
    if (token_row == NO_TOKEN_ROW) {
        return;
    }
    // Four loads at a time, since waiting for them is nearly all that this shader does. Adding
    // each four up first shortens the running sum, and so its rounding error. The last partial sum
    // holds the bias, so it is added last and alone.
    const uint last = p.splits - 1;
    const vec2 last_partial = partials[(last * p.token_rows + token_row) * pairs + pair];
    precise vec2 sums = vec2(0);
    for (uint first = 0; first < last; first += 4) {
        precise vec2 subtotal = vec2(0);
        UNROLL (uint i = 0; i < 4; i++) {
            const vec2 partial =
                partials[(min(first + i, last) * p.token_rows + token_row) * pairs + pair];
            subtotal += first + i < last ? partial : vec2(0);
        }
        sums += subtotal;
    }
    sums += last_partial;
    store_results(get_y_offset(token_row), 2 * pair, sums,
                  load_old_pair(get_y_offset(token_row), 2 * pair));
}
