/* Computes one operation with ggml's CPU back end and with anymul's reference, and compares them.
 */
#ifndef ANYMUL_TESTS_GGML_OPS_COMPARISON_H
#define ANYMUL_TESTS_GGML_OPS_COMPARISON_H

#include "core/arithmetic.h"
#include "tests/assertions.h"

#include <anymul/graph.h>
#include <ggml-backend.h>
#include <ggml.h>

/* The state of a test. Its context holds all tensors, with their data. */
struct comparison {
    ggml_backend_t backend;
    struct ggml_context *context;
    uint64_t random;
};

int set_up_comparison(void **state);
int tear_down_comparison(void **state);
#define COMPARISON_TEST(test)                                                                      \
    cmocka_unit_test_setup_teardown(test, set_up_comparison, tear_down_comparison)

/* Random values in [-4, 4], which f16 holds exactly, so that ggml's f16 intermediates lose less. */
struct ggml_tensor *create_random_tensor(struct comparison *comparison, enum ggml_type type,
                                         int64_t size0, int64_t size1, int64_t size2,
                                         int64_t size3);

/* The same memory for anymul. NULL gives an absent operand. */
anymul_tensor_view get_view(const struct ggml_tensor *tensor);

/* Zeros, in the type and shape of a ggml result. */
anymul_tensor_view create_output(struct comparison *comparison, const struct ggml_tensor *expected);

struct tolerance {
    double absolute, relative;
};

/* For ggml's f32 arithmetic. */
#define F32_TOLERANCE ((struct tolerance){2e-6, 2e-6})

/* Requires equal values. Quantized blocks must always have the same bytes. */
#define NO_TOLERANCE ((struct tolerance){0, 0})

/* Computes both, and compares `expected` with the node's output, element by element in the order of
 * memory. Both are dense. `name` labels a failure. */
void assert_same_result(struct comparison *comparison, const char *name,
                        struct ggml_tensor *expected, anymul_node node, struct tolerance tolerance);

#endif
