/* The router's fusion rule on a device, against the unfused graph and the float64 reference.
 * Usage: test_rows_router vulkan|webgpu */
#include "assertions.h"
#include "fusion/verify.h"

#include <math.h>
#include <string.h>

static anymul_device *device;

enum scoring { SOFTMAX, SIGMOID_WITH_BIAS, SOFTMAX_OF_WEIGHTS };

enum variation {
    PLAIN,
    WITHOUT_NORMALIZATION,
    WEIGHTS_OVER_LOGITS,
    SCORES_READ_BY_CALLER,
    SCORES_OVERWRITTEN,
    FINITE_CLAMP,
    ASCENDING,
};

struct router_case {
    uint32_t expert_count, id_count, weight_count, token_count;
    enum scoring scoring;
    enum variation variation;
    float logit_offset;
};

static tensor add_softmax(struct builder *b, tensor x) {
    return add_node(b, (anymul_node){ANYMUL_OP_SOFTMAX, .softmax.x = x}, get_shape(x));
}

static tensor add_affine(struct builder *b, anymul_unary_kind kind, tensor x, float alpha,
                         float beta) {
    return add_node(
        b, (anymul_node){ANYMUL_OP_UNARY, .unary = {kind, x, .alpha = alpha, .beta = beta}},
        get_shape(x));
}

static tensor add_gather(struct builder *b, tensor table, tensor ids) {
    const tensor rows = reshape(table, SHAPE(1, table.sizes[0], table.sizes[1]));
    return add_node(b, (anymul_node){ANYMUL_OP_GET_ROWS, .get_rows = {.x = rows, .indices = ids}},
                    SHAPE(1, ids.sizes[0], ids.sizes[1]));
}

static tensor add_top_k(struct builder *b, tensor x, const struct router_case *test) {
    const anymul_node node = {ANYMUL_OP_TOP_K,
                              .top_k = {x, .ascending = test->variation == ASCENDING}};
    tensor ids = add_node(b, node, SHAPE(test->id_count, test->token_count));
    ids.type = ANYMUL_I32;
    ids.stride_bytes[1] = test->id_count * sizeof(int32_t);
    return write_to(b, ids, true);
}

static void add_normalization(struct builder *b, tensor weights, const struct router_case *test) {
    const tensor rows = reshape(weights, SHAPE(test->weight_count, test->token_count));
    if (test->scoring == SOFTMAX_OF_WEIGHTS) {
        add_softmax(b, rows);
        return;
    }
    const tensor sum = add_node(b, (anymul_node){ANYMUL_OP_SUM_ROWS, .sum_rows.x = rows},
                                SHAPE(1, test->token_count));
    add_affine(b, ANYMUL_UNARY_CLAMP, sum, 0x1p-14F,
               test->variation == FINITE_CLAMP ? 0.25F : INFINITY);
    const tensor quotients = add_binary(b, ANYMUL_BINARY_DIVIDE, rows, write_to(b, sum, true));
    if (test->scoring == SIGMOID_WITH_BIAS) {
        add_affine(b, ANYMUL_UNARY_SCALE, reshape(quotients, get_shape(weights)), 2.5F, 0);
    }
}

/* Node 0 gives the logits. The last node makes every id visible, by gathering random values. */
static void build_router(struct builder *b, const void *arguments) {
    const struct router_case *test = arguments;
    const struct shape shape = SHAPE(test->expert_count, test->token_count);
    add_affine(b, ANYMUL_UNARY_SCALE, create_tensor(b, ANYMUL_F32, shape, 1), 2,
               test->logit_offset);
    const tensor logits = write_result(b);
    tensor scores = test->scoring == SOFTMAX ? add_softmax(b, logits)
                    : test->scoring == SIGMOID_WITH_BIAS
                        ? add_unary(b, ANYMUL_UNARY_SIGMOID, logits)
                        : logits;
    if (test->variation == SCORES_READ_BY_CALLER) {
        scores = write_result(b);
    }
    const tensor bias = create_tensor(b, ANYMUL_F32, SHAPE(test->expert_count), 0.2);
    const tensor ids = add_top_k(b,
                                 test->scoring == SIGMOID_WITH_BIAS
                                     ? add_binary(b, ANYMUL_BINARY_ADD, scores, bias)
                                     : scores,
                                 test);
    if (test->variation == SCORES_OVERWRITTEN) {
        add_unary(b, ANYMUL_UNARY_ABS, logits);
        write_to(b, scores, true);
    }
    tensor selected = ids;
    selected.sizes[0] = test->weight_count;
    const tensor weights = add_gather(b, scores, selected);
    if (test->variation != WITHOUT_NORMALIZATION) {
        add_normalization(b, weights, test);
    }
    if (test->variation == WEIGHTS_OVER_LOGITS) {
        write_to(b, reshape(logits, b->last_shape), false);
    } else {
        write_result(b);
    }
    add_gather(b, create_tensor(b, ANYMUL_F32, shape, 1), ids);
    write_result(b);
}

static void expect_dispatches(struct router_case test, const char *expected) {
    const bool shares_buffer = test.variation == WEIGHTS_OVER_LOGITS;
    const struct summary summary = verify_graph(
        device, (struct graph_case){build_router, &test, .shares_buffer = shares_buffer});
    assert_string_equal(summary.text, expected);
}

static void test_softmax_router_is_one_dispatch(void **state) {
    (void)state;
    expect_dispatches((struct router_case){128, 128, 8, 1, .scoring = SOFTMAX}, "0 1+2+3+4+5+6 7");
    expect_dispatches((struct router_case){128, 8, 8, 19, .scoring = SOFTMAX}, "0 1+2+3+4+5+6 7");
    expect_dispatches((struct router_case){512, 12, 12, 3, .scoring = SOFTMAX}, "0 1+2+3+4+5+6 7");
    expect_dispatches(
        (struct router_case){61, 61, 3, 5, SOFTMAX, .variation = WITHOUT_NORMALIZATION},
        "0 1+2+3 4");
    expect_dispatches((struct router_case){3, 1, 1, 1, SOFTMAX, .variation = WITHOUT_NORMALIZATION},
                      "0 1+2+3 4");
}

static void test_other_scorings_are_one_dispatch(void **state) {
    (void)state;
    expect_dispatches((struct router_case){256, 8, 8, 5, .scoring = SIGMOID_WITH_BIAS},
                      "0 1+2+3+4+5+6+7+8 9");
    expect_dispatches((struct router_case){32, 32, 4, 5, .scoring = SOFTMAX_OF_WEIGHTS},
                      "0 1+2+3 4");
}

/* First the sum is below the clamp, and then every score is zero. */
static void test_router_weights_underflow(void **state) {
    (void)state;
    expect_dispatches((struct router_case){64, 8, 8, 5, SIGMOID_WITH_BIAS, PLAIN, -16},
                      "0 1+2+3+4+5+6+7+8 9");
    expect_dispatches((struct router_case){64, 8, 8, 5, SIGMOID_WITH_BIAS, PLAIN, -200},
                      "0 1+2+3+4+5+6+7+8 9");
}

static void test_weights_overwrite_logits_only_in_one_workgroup(void **state) {
    (void)state;
    expect_dispatches((struct router_case){128, 8, 8, 4, SOFTMAX, .variation = WEIGHTS_OVER_LOGITS},
                      "0 1+2+3+4+5+6 7");
    const struct router_case test = {128, 8, 8, 40, SOFTMAX, .variation = WEIGHTS_OVER_LOGITS};
    const struct graph_case graph = {build_router, &test, .shares_buffer = true};
    assert_int_equal(verify_graph(device, graph).dispatch_count, 7); /* top_k and get_rows fuse */
}

static void test_other_graphs_keep_their_results(void **state) {
    (void)state;
    static const struct {
        struct router_case test;
        uint32_t dispatch_count;
    } cases[] = {
        {{128, 8, 8, 3, SOFTMAX, .variation = SCORES_READ_BY_CALLER},
         7}, /* only top_k and get_rows fuse */
        {{128, 8, 8, 3, SOFTMAX, .variation = SCORES_OVERWRITTEN}, 9},
        {{128, 8, 8, 3, SOFTMAX, .variation = FINITE_CLAMP},
         6}, /* all but the normalization fuses */
        {{128, 8, 8, 3, SOFTMAX, .variation = ASCENDING}, 8},
        {{1028, 8, 8, 1, .scoring = SOFTMAX}, 9}, /* top_k takes two passes */
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const struct summary summary = verify_graph(
            device, (struct graph_case){.build = build_router, .arguments = &cases[i].test});
        assert_that(summary.dispatch_count == cases[i].dispatch_count,
                    "case %zu has the dispatches %s", i, summary.text);
    }
}

int main(int argc, char **argv) {
    const bool is_webgpu = argc > 1 && strcmp(argv[1], "webgpu") == 0;
    const anymul_device_desc desc = {.backend =
                                         is_webgpu ? ANYMUL_BACKEND_WEBGPU : ANYMUL_BACKEND_VULKAN};
    anymul_error error = {0};
    if (anymul_device_open(&desc, &device, &error) != ANYMUL_OK) {
        print_error("%s\n", error.message);
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_softmax_router_is_one_dispatch),
        cmocka_unit_test(test_other_scorings_are_one_dispatch),
        cmocka_unit_test(test_router_weights_underflow),
        cmocka_unit_test(test_weights_overwrite_logits_only_in_one_workgroup),
        cmocka_unit_test(test_other_graphs_keep_their_results),
    };
    const int failure_count = cmocka_run_group_tests(tests, NULL, NULL);
    anymul_device_destroy(device);
    return failure_count != 0;
}
