/* The extensions of anymul's ggml back end to ggml's API. */
#ifndef GGML_ANYMUL_H
#define GGML_ANYMUL_H

#include <stdint.h>

/* Of the registry entry, its one device, and their buffers. */
#define GGML_ANYMUL_NAME "anymul"

/* Since the back end was loaded. */
struct ggml_anymul_totals {
    uint64_t multiplications;
    uint64_t activation_bytes; /* of X uploaded and of Y downloaded */
    uint64_t microseconds;     /* in multiplications: the copies, the kernels and the waiting */
};

/* Find it by this name with ggml_backend_reg_get_proc_address(). */
#define GGML_ANYMUL_GET_TOTALS "ggml_anymul_get_totals"
typedef struct ggml_anymul_totals ggml_anymul_get_totals(void);

#endif
