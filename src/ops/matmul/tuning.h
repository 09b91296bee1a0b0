/* Choices that were measured on a device, which the planner prefers to its estimates. */
#ifndef ANYMUL_OPS_MATMUL_TUNING_H
#define ANYMUL_OPS_MATMUL_TUNING_H

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_TUNING_ENTRIES = 1024,
    MAX_TUNED_N = 4096, /* well within the n that anymul_warm() plans one by one */
    MAX_TUNED_SPLITS = 64,
};

/* For one packed matrix by f32 activations. */
struct tuning_entry {
    uint32_t type, m, k;
    uint32_t first_n, last_n;
    uint32_t kernel; /* an index into the planner's list, so a file can bring none of its own */
    uint32_t splits;
};

/* In the order of compare_entries(), by which no two are equal. */
struct tuning {
    uint32_t count;
    struct tuning_entry entries[MAX_TUNING_ENTRIES];
};

/* Zero if there is a problem that both apply to. */
static inline int compare_entries(const struct tuning_entry *a, const struct tuning_entry *b) {
    return a->type != b->type ? (a->type < b->type ? -1 : 1)
           : a->m != b->m     ? (a->m < b->m ? -1 : 1)
           : a->k != b->k     ? (a->k < b->k ? -1 : 1)
                              : (a->first_n > b->last_n) - (a->last_n < b->first_n);
}

/* Finds an entry that shares a problem with `key`, or NULL and the `index` where that belongs. */
static inline const struct tuning_entry *
find_tuning_entry(const struct tuning *tuning, const struct tuning_entry *key, uint32_t *index) {
    uint32_t end = tuning->count;
    for (*index = 0; *index < end;) {
        const uint32_t middle = (*index + end) / 2;
        const int order = compare_entries(&tuning->entries[middle], key);
        if (order == 0) {
            return &tuning->entries[middle];
        }
        if (order < 0) {
            *index = middle + 1;
        } else {
            end = middle;
        }
    }
    return NULL;
}

#endif
