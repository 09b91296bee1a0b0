// A candidate is (key, column). Keys are integers, so the order is total whatever the floats hold:
// candidates never tie, and the selected columns are distinct.

CONSTANT uint LAST_KEY = 0xFFFFFFFFu;

// Lower keys come first. Both zeros have one key, and NaN has the last.
uint get_key(float value, bool is_ascending) {
    const uint magnitude = floatBitsToUint(value) & 0x7FFFFFFFu;
    const bool is_negative = floatBitsToUint(value) != magnitude;
    return magnitude > 0x7F800000u       ? LAST_KEY
           : is_negative == is_ascending ? 0x80000000u - magnitude
                                         : 0x80000000u + magnitude;
}

// Logical operators on variables compile without a branch, which would serialize the searches.
bool comes_before(uvec2 a, uvec2 b) {
    const bool has_lower_key = a.x < b.x;
    const bool has_equal_key = a.x == b.x;
    const bool has_lower_column = a.y < b.y;
    const bool wins_tie = has_equal_key && has_lower_column;
    return has_lower_key || wins_tie;
}

// Candidates past the row come after all others, in order.
uvec2 pad_candidate(uvec2 candidate, uint index) {
    return index < p.sizes.x ? candidate : uvec2(LAST_KEY, 0x80000000u | index);
}
