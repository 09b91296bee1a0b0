/* Multiplies a row of ones by a tensor of a GGUF file, which gives the sum of each of its rows. */
#include <anymul/gguf.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: first_multiply MODEL.gguf TENSOR");
    anymul_error error;
    anymul_gguf *model = NULL;
    anymul_device *device = NULL;
    anymul_weights *weights = NULL;
    anymul_weights_desc w = {0};
    require(anymul_gguf_open(argv[1], &model, &error) == ANYMUL_OK, error.message);
    require(anymul_gguf_find(model, argv[2], &w.tensor, &error) == ANYMUL_OK, error.message);
    require(anymul_device_open(NULL, &device, &error) == ANYMUL_OK, error.message);
    require(anymul_weights_create(device, &w, &weights, &error) == ANYMUL_OK, error.message);

    /* X and Y have a row for each of the tensor's matrices. Most tensors have just one. */
    const size_t row_count = (size_t)w.tensor.batches[0] * w.tensor.batches[1];
    float *x = calloc(row_count * w.tensor.k, sizeof *x);
    float *y = calloc(row_count * w.tensor.m, sizeof *y);
    require(x && y, "out of memory");
    for (size_t i = 0; i < row_count * w.tensor.k; i++) {
        x[i] = 1;
    }
    require(anymul_multiply(weights, x, 1, y, &error) == ANYMUL_OK, error.message);
    for (size_t i = 0; i < row_count * w.tensor.m; i++) {
        printf("%g\n", y[i]);
    }

    free(x);
    free(y);
    anymul_weights_destroy(weights);
    anymul_device_destroy(device);
    anymul_gguf_destroy(model);
}
