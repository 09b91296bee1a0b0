// A layout's table, which precedes its packed weights. With SHARES_TABLE, a workgroup first copies
// it to its own memory, where a lookup needs no bounds check and no 64-bit address.

#ifndef HAS_VARIABLE_LAYOUT
#define FIRST_LAYOUT(name) name
#endif

const uint SHARED_ENTRIES = SHARES_TABLE != 0 ? 1u << FIRST_LAYOUT(CODE_BITS) : 1u;
shared uint shared_words[FIRST_LAYOUT(CODE_VALUES) != 8 ? SHARED_ENTRIES : 1u];
shared uvec2 shared_pairs[FIRST_LAYOUT(CODE_VALUES) == 8 ? SHARED_ENTRIES : 1u];

// Called by all invocations, best while their first weights are in flight.
void load_shared_table() {
    if (SHARES_TABLE == 0) {
        return;
    }
    UNROLL (uint first = 0; first < SHARED_ENTRIES; first += THREADS) {
        const uint code = first + gl_LocalInvocationIndex;
        if (code < SHARED_ENTRIES && CODE_VALUES == 8) {
            shared_pairs[code] = load_w_pair(code);
        } else if (code < SHARED_ENTRIES) {
            shared_words[code] = load_w_word(code);
        }
    }
    barrier();
}

// Entries of 8 values have two words, and the others one.
uvec2 load_table_entry(uint code) {
    if (CODE_VALUES == 8) {
        return SHARES_TABLE != 0 ? shared_pairs[code] : load_w_pair(code);
    }
    return uvec2(SHARES_TABLE != 0 ? shared_words[code] : load_w_word(code));
}
