/* The multiplication kernels: a tier and a tiling each. */
#ifndef ANYMUL_OPS_MATMUL_KERNELS_H
#define ANYMUL_OPS_MATMUL_KERNELS_H

#include "ops/capabilities.h"
#include "ops/dispatch.h"
#include "ops/matmul/interface.h"

#include <string.h>

struct kernel {
    anymul_tier tier;
    struct tiling tiling;
};

/* How to multiply one iteration range. */
struct choice {
    struct kernel kernel;
    uint32_t splits; /* workgroups that share k, at most; 0 means 1 */
    bool sorted;     /* experts: sort the token rows by id first */
};

enum { MAX_KERNELS = 72 };

/* The most products that one accumulator adds, from which docs/accuracy.md derives its bounds. */
enum { MAX_F32_SUM_TERMS = 1408, MAX_MATRIX_SUM_TERMS = 16384 };

struct kernel_list {
    struct kernel kernels[MAX_KERNELS];
    uint32_t count;
    uint64_t hash;                  /* differs between lists that could lead to different choices */
    float corrections[MAX_KERNELS]; /* see ops/matmul/kernel_table.h */
};

/* Every kernel that the planner may choose on a device, each shrunk to its limits. */
void anymul_list_kernels(const struct capabilities *capabilities, struct kernel_list *list);

/* Whether the device can run a kernel, listed or not. */
bool anymul_kernel_fits(const struct capabilities *capabilities, const struct kernel *kernel);

/* The constants that follow from the kernel and the device alone. */
struct matmul_variant anymul_get_kernel_variant(const struct capabilities *capabilities,
                                                const struct kernel *kernel);

/* Whether workgroups have the memory for, and gain from, a copy of the table of the variant's
 * layout. */
bool anymul_kernel_shares_table(const struct capabilities *capabilities,
                                const struct kernel *kernel, const struct matmul_variant *variant);

uint32_t anymul_count_kernel_threads(const struct capabilities *capabilities,
                                     const struct kernel *kernel);

/* The rows of a matrix that each token takes: more than one if a warp tile has too few to fill
 * it. */
uint32_t anymul_count_kernel_phases(const struct capabilities *capabilities,
                                    const struct kernel *kernel);

/* The columns of k that a workgroup takes in one iteration of its main loop. */
uint32_t anymul_get_kernel_k_step(const struct capabilities *capabilities,
                                  const struct kernel *kernel);

/* The fewest splits of k that bound the length, and so the rounding error, of each running sum. */
uint32_t anymul_get_min_splits(const struct kernel *kernel, uint32_t k);

/* As in "direct-4x1x2-32x64-d2-shared": warp tiles, a warp tile's rows and tokens, depth, and X's
 * source. */
void anymul_format_kernel_name(const struct kernel *kernel, char name[KERNEL_NAME_BYTES]);
bool anymul_parse_kernel_name(const char *name, struct kernel *kernel);

static inline bool is_same_kernel(const struct kernel *a, const struct kernel *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static inline uint32_t count_tile_rows(const struct tiling *tiling) {
    return tiling->warp_tiles_m * tiling->warp_tile_rows;
}

static inline uint32_t count_tile_tokens(const struct tiling *tiling) {
    return tiling->warp_tiles_n * tiling->warp_tile_tokens;
}

#endif
