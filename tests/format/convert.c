/* Lets test_values.py call the library, from one file to another: convert CONVERSION INPUT OUTPUT.
 */
#include "core/file_mapping.h"
#include "core/half.h"

#include <stdio.h>
#include <stdlib.h>

static void widen_halves(struct file_mapping input, FILE *output) {
    for (size_t i = 0; i < input.size / sizeof(uint16_t); i++) {
        const float value = half_to_float(((const uint16_t *)input.data)[i]);
        fwrite(&value, sizeof value, 1, output);
    }
}

static void narrow_doubles(struct file_mapping input, FILE *output) {
    for (size_t i = 0; i < input.size / sizeof(double); i++) {
        const uint16_t half = half_from_double(((const double *)input.data)[i]);
        fwrite(&half, sizeof half, 1, output);
    }
}

static void list_types(FILE *output) {
    for (anymul_type type = 0; type < ANYMUL_TYPE_LIMIT; type++) {
        const anymul_type_info info = anymul_type_describe(type);
        if (info.name) {
            fprintf(output, "%s %d %u %u %d\n", info.name, (int)type, info.block_values,
                    info.block_bytes, info.multiplies);
        }
    }
}

/* The blocks start at the second byte, so that they are not aligned. */
static void decode(const char *name, struct file_mapping input, FILE *output, anymul_error *error) {
    anymul_type type = 0;
    if (anymul_type_parse(name, &type, error) != ANYMUL_OK) {
        return;
    }
    const anymul_type_info info = anymul_type_describe(type);
    const size_t count = (input.size - 1) / info.block_bytes * info.block_values;
    float *values = malloc(count * sizeof *values);
    if (anymul_decode(type, input.data + 1, count, values, error) == ANYMUL_OK) {
        fwrite(values, sizeof *values, count, output);
    }
    free(values);
}

int main(int argc, char **argv) {
    anymul_error error = {0};
    struct file_mapping input;
    if (argc != 4 || anymul_map_file(argv[2], &input, &error) != ANYMUL_OK) {
        return EXIT_FAILURE;
    }
    FILE *output = fopen(argv[3], "wb");
    if (!output) {
        return EXIT_FAILURE;
    }
    if (strcmp(argv[1], "half_to_float") == 0) {
        widen_halves(input, output);
    } else if (strcmp(argv[1], "half_from_double") == 0) {
        narrow_doubles(input, output);
    } else if (strcmp(argv[1], "list_types") == 0) {
        list_types(output);
    } else {
        decode(argv[1], input, output, &error);
    }
    anymul_unmap_file(input);
    fputs(error.message, stderr);
    return fclose(output) != 0 || error.status != ANYMUL_OK;
}
