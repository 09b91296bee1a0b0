/* Times ggml's Vulkan back end on the cases in a CSV from `anymul bench`, by the same method.
 *
 *     ggml_peer PATH/libggml-vulkan.so < anymul.csv > ggml.csv */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ggml_fixture.h"
#include "ggml_node_fixture.h"
#include "tools/common/numbers.h"
#include "tools/common/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Longer than anymul's, since ggml records a graph's first nodes before the GPU can start. */
#define CHAIN_SECONDS 0.01

enum { BACKEND, SUITE, OPERATION, TYPE, FIRST_NUMBER, CASE_FIELD_COUNT = FIRST_NUMBER + 5 };

struct peer {
    struct bench_list list;
    char lines[MAX_CASES + 1][256]; /* the cases point into them */
    ggml_backend_t backend;
    struct timer timer;
};

/* ---- Reading -------------------------------------------------------------------------------- */

static bool has_valid_batch_counts(const struct bench_case *test) {
    return test->operation == EXPERTS ? test->products <= test->matrices
           : is_cache_multiply(test) || test->operation == ATTENTION
               ? test->products % test->matrices == 0
               : test->products == 1 && test->matrices == 1;
}

static anymul_status parse_case(char *line, struct bench_case *test, anymul_error *error) {
    const char *fields[CASE_FIELD_COUNT];
    for (int i = 0; i < CASE_FIELD_COUNT; i++) {
        fields[i] = strtok(i ? NULL : line, ",\r\n");
        REQUIRE(error, fields[i],
                "the field count of a line (%d) must be at least %d: " CASE_COLUMNS, i,
                CASE_FIELD_COUNT);
    }
    uint32_t operation = 0;
    TRY(parse_operation("operation", fields[OPERATION], &operation, error));
    *test = (struct bench_case){fields[SUITE], .operation = operation};
    static const char *const names[] = {"m", "k", "n", "matrices", "products"};
    uint32_t *const numbers[] = {&test->m, &test->k, &test->n, &test->matrices, &test->products};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        TRY(parse_number(names[i], fields[FIRST_NUMBER + i], 1, MAX_SIZE, numbers[i], error));
    }
    REQUIRE(error, has_valid_batch_counts(test),
            "matrices (%" PRIu32 ") and products (%" PRIu32 ") are invalid for operation '%s'",
            test->matrices, test->products, fields[OPERATION]);
    return anymul_type_parse(fields[TYPE], &test->type, error);
}

/* Skips the host-side costs, which are specific to anymul's API. */
static anymul_status read_cases(struct peer *peer, anymul_error *error) {
    char *line = peer->lines[0];
    REQUIRE(error,
            fgets(line, sizeof *peer->lines, stdin) &&
                strncmp(line, CASE_COLUMNS, strlen(CASE_COLUMNS)) == 0,
            "the input is not a CSV from `anymul bench`");
    while (fgets(line = peer->lines[peer->list.count], sizeof *peer->lines, stdin)) {
        struct bench_case test;
        TRY(parse_case(line, &test, error));
        if (test.operation < START) {
            TRY(add_case(&peer->list, test, error));
        }
    }
    return ANYMUL_OK;
}

/* ---- Measuring ------------------------------------------------------------------------------ */

static void print_row(const struct bench_case *test, double seconds) {
    print_case_csv("ggml-vulkan", test);
    printf(",%.2f\n", seconds * 1e6);
    (void)fflush(stdout);
}

static anymul_status measure_group(struct peer_fixture *fixture, struct bench_list group,
                                   anymul_error *error) {
    for (size_t i = 0; i < group.count; i++) {
        TRY(compile_peer_multiplication(fixture, group.cases[i].n, error));
    }
    for (size_t i = 0; i < group.count; i++) {
        double seconds = 0;
        TRY(time_peer_multiplication(fixture, group.cases[i].n, &seconds, error));
        print_row(&group.cases[i], seconds);
    }
    return ANYMUL_OK;
}

static anymul_status measure_multiplications(struct peer *peer, struct bench_list group,
                                             const struct bench_case *largest,
                                             anymul_error *error) {
    struct peer_fixture *fixture = NULL;
    TRY(create_peer_fixture(peer->backend, &peer->timer, largest, &fixture, error));
    const anymul_status status = measure_group(fixture, group, error);
    destroy_peer_fixture(fixture);
    return status;
}

static anymul_status measure_node(struct peer *peer, const struct bench_case *test,
                                  anymul_error *error) {
    double seconds = 0;
    TRY(time_peer_node(peer->backend, &peer->timer, test, &seconds, error));
    print_row(test, seconds);
    return ANYMUL_OK;
}

static anymul_status measure_all(struct peer *peer, anymul_error *error) {
    puts(CASE_COLUMNS ",us");
    for (size_t case_index = 0; case_index < peer->list.count;) {
        struct bench_case largest;
        const struct bench_list group = get_next_group(&peer->list, case_index, &largest);
        const anymul_status status = is_node(&largest)
                                         ? measure_node(peer, &largest, error)
                                         : measure_multiplications(peer, group, &largest, error);
        if (status == ANYMUL_ERROR_UNSUPPORTED) {
            fprintf(stderr, "ggml_peer: %s on %s, %" PRIu32 "×%" PRIu32 "\n", error->message,
                    anymul_type_describe(largest.type).name, largest.m, largest.k);
        } else {
            TRY(status);
        }
        case_index += group.count;
    }
    return ANYMUL_OK;
}

static anymul_status run_peer(struct peer *peer, const char *library, anymul_error *error) {
    TRY(read_cases(peer, error));
    ggml_backend_reg_t registry = ggml_backend_load(library);
    if (!registry || ggml_backend_reg_dev_count(registry) == 0) {
        return FAIL(error, ANYMUL_ERROR_NO_DEVICE, "%s does not load, or finds no GPU", library);
    }
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, 0);
    peer->backend = ggml_backend_dev_init(device, NULL);
    peer->timer = (struct timer){
        CHAIN_SECONDS, .is_software = strstr(ggml_backend_dev_description(device), "llvmpipe")};
    const anymul_status status = measure_all(peer, error);
    ggml_backend_free(peer->backend);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: ggml_peer PATH/libggml-vulkan.so < anymul.csv > ggml.csv\n", stderr);
        return EXIT_FAILURE;
    }
    static struct peer peer;
    anymul_error error;
    const anymul_status status = run_peer(&peer, argv[1], &error);
    free(peer.list.cases);
    if (status != ANYMUL_OK) {
        fputs("ggml_peer: ", stderr);
        print_text(stderr, error.message);
        fputc('\n', stderr);
    }
    return status == ANYMUL_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
