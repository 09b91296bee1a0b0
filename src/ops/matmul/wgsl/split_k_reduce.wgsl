// Adds up the partial sums of workgroups that shared k, in a fixed order, and stores the results.
// An invocation takes one pair of rows in one token row. Scale and bias are already in the sums.

#include common.wgsl
#include store.wgsl

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let pairs = divide_up(p.rows, 2);
    let pair = id.x % pairs;
    var token_row = id.x / pairs;
    if token_row >= p.token_rows {
        return;
    }
    #if ROUTING == ROUTING_SORTED
        token_row = metadata[get_sorted_row_index(token_row)];
        if token_row == NO_TOKEN_ROW {
            return;
        }
    #end
    // Four loads at a time, since waiting for them is nearly all that this shader does. Adding
    // each four up first shortens the running sum, and so its rounding error. The last partial sum
    // holds the bias, so it is added last and alone.
    let last = p.splits - 1;
    let last_partial = partials[(last * p.token_rows + token_row) * pairs + pair];
    var sums = vec2f(0);
    for (var first = 0u; first < last; first += 4) {
        var subtotal = vec2f(0);
        #unroll i, 4
            let partial =
                partials[(min(first + i, last) * p.token_rows + token_row) * pairs + pair];
            subtotal += select(vec2f(0), partial, first + i < last);
        #end
        sums += subtotal;
    }
    sums += last_partial;
    store_results(get_y_offset(token_row), 2 * pair, sums);
}
