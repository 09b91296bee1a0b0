// The quotient and the remainder. An integer division delays a small dispatch's first load, and
// there most quotients are 0 and most divisors are 1.
uvec2 divide_index(uint index, uint divisor) {
    if (index < divisor || divisor == 1) {
        return index < divisor ? uvec2(0, index) : uvec2(index, 0);
    }
    return uvec2(index / divisor, index % divisor);
}
