// The skeleton of row reductions. `threads_per_row` consecutive invocations, a power of two, share
// a row. Their values combine in a fixed tree, so results repeat. Its radix is 4, which halves the
// barriers of a binary tree and needs no subgroup operations, which core WebGPU lacks.
//
// The shader first defines the type PARTIAL, and `PARTIAL combine_partials(PARTIAL a, PARTIAL b)`.

shared PARTIAL partials[MAX_PORTABLE_THREADS];

// `count` is 1, 2 or 4.
PARTIAL combine_strided(uint first, uint count, uint stride) {
    if (count == 4) {
        return combine_partials(
            combine_partials(partials[first], partials[first + stride]),
            combine_partials(partials[first + 2 * stride], partials[first + 3 * stride]));
    }
    return count == 2 ? combine_partials(partials[first], partials[first + stride])
                      : partials[first];
}

// Gives each invocation the combination of its row's values. All invocations call it together.
PARTIAL reduce_row(uint thread, uint threads_per_row, PARTIAL value) {
    const uint lane = thread & (threads_per_row - 1);
    barrier(); // an earlier reduction may still be reading
    partials[thread] = value;
    barrier();
    uint width = threads_per_row;
    while (width > 4) {
        width /= 4;
        if (lane < width) {
            partials[thread] = combine_strided(thread, 4, width);
        }
        barrier();
    }
    return combine_strided(thread - lane, width, 1);
}
