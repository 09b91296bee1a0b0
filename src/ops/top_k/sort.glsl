// A merge sort that keeps only the first `kept_length` candidates of each sorted sequence. An
// invocation owns four candidates. It merges by rank: a binary search counts the candidates of the
// sibling sequence that come first, so a level takes two barriers, whatever its width.
//
// The shader defines load_sibling(), which for sort_tile() reads `sorted`.

#define FOR_EACH_CANDIDATE(i) UNROLL (uint i = 0; i < 4; i++)

// Up to this length, comparing all pairs is faster than merging.
CONSTANT uint COUNTING_LENGTH = 16;

shared uvec2 sorted[4 * MAX_PORTABLE_THREADS];

struct Candidates {
    uvec2 at[4];
};

uvec2 load_sibling(Lane lane, uint index);

// The indices of the candidates from `first` on, once the sequences that start every `width` are
// merged in pairs. The four searches advance together, so that their loads overlap.
uvec4 find_merged_indices(Lane lane, Candidates own, uint first, uint width, uint kept_length) {
    const uvec4 indices = first + uvec4(0, 1, 2, 3);
    const uvec4 siblings = (indices ^ width) & ~(width - 1);
    uvec4 counts = uvec4(0);
    for (uint remaining = min(width, kept_length); remaining > 0; remaining /= 2) {
        const uint step_size = max(remaining / 2, 1u);
        FOR_EACH_CANDIDATE (i) {
            const uvec2 other = load_sibling(lane, siblings[i] + counts[i] + step_size - 1);
            counts[i] += comes_before(other, own.at[i]) ? step_size : 0;
        }
    }
    return (indices & ~width) + counts;
}

// Likewise, once every `count` unsorted candidates are sorted.
uvec4 find_sorted_indices(Candidates own, uint first, uint count) {
    const uint start = first & ~(count - 1);
    uvec4 indices = uvec4(start);
    for (uint group = start; group < start + count; group += 4) {
        FOR_EACH_CANDIDATE (j) {
            const uvec2 other = sorted[group + j];
            FOR_EACH_CANDIDATE (i) {
                indices[i] += comes_before(other, own.at[i]) ? 1 : 0;
            }
        }
    }
    return indices;
}

// Gives the candidates of ranks 4 * lane.index and up in the lane's tile, as far as they are kept.
// `sorted_length` is 1 or at least 4, and `kept_length` at least 4. All invocations call it
// together.
Candidates sort_tile(Lane lane, uint thread, Candidates own, uint sorted_length, uint kept_length) {
    const uint tile_size = 4 * get_threads_per_row();
    const uint first = 4 * thread;
    FOR_EACH_CANDIDATE (i) {
        sorted[first + i] = own.at[i];
    }
    barrier();
    for (uint width = sorted_length; width < tile_size;) {
        const uint next_width = width == 1 ? min(COUNTING_LENGTH, tile_size) : 2 * width;
        const bool is_kept = (first & (width - 1)) < kept_length;
        uvec4 indices = uvec4(0);
        if (width == 1) {
            indices = find_sorted_indices(own, first, next_width);
        } else if (is_kept) {
            indices = find_merged_indices(lane, own, first, width, kept_length);
        }
        barrier();
        if (is_kept) {
            FOR_EACH_CANDIDATE (i) {
                sorted[indices[i]] = own.at[i];
            }
        }
        barrier();
        FOR_EACH_CANDIDATE (i) {
            own.at[i] = sorted[first + i];
        }
        width = next_width;
    }
    return own;
}
