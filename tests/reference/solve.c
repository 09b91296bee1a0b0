/* Lets test_reference.py call the reference: solve MEMORY FIELD=NUMBER...
 * The file is the buffer of every operand whose offset is not zero, and is rewritten in place. */
#include "core/atomic_write.h"
#include "core/file_mapping.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char **assignments;
static anymul_buffer memory;

/* Zero for a field that no argument assigns. */
static double get_field(const char *parent, const char *name) {
    char prefix[64];
    const size_t length = (size_t)snprintf(prefix, sizeof prefix, "%s%s=", parent, name);
    for (char **assignment = assignments; *assignment; assignment++) {
        if (strncmp(*assignment, prefix, length) == 0) {
            return strtod(*assignment + length, NULL);
        }
    }
    return 0;
}

static uint32_t get_integer(const char *parent, const char *name) {
    return (uint32_t)get_field(parent, name);
}

static anymul_array get_array(const char *parent) {
    const uint32_t offset = get_integer(parent, "offset_bytes");
    return (anymul_array){offset ? memory : (anymul_buffer){0}, offset,
                          get_integer(parent, "stride_bytes")};
}

static anymul_view get_view(const char *parent) {
    return (anymul_view){
        memory,
        get_integer(parent, "type"),
        get_integer(parent, "transposed"),
        get_integer(parent, "offset_bytes"),
        get_integer(parent, "stride_bytes"),
        {get_integer(parent, "batch_stride_bytes[0]"),
         get_integer(parent, "batch_stride_bytes[1]")},
    };
}

static anymul_problem parse_problem(void) {
    return (anymul_problem){
        .operation = get_integer("", "operation"),
        .w = get_view("w."),
        .m = get_integer("", "m"),
        .k = get_integer("", "k"),
        .w_batches = {get_integer("", "w_batches[0]"), get_integer("", "w_batches[1]")},
        .x = get_view("x."),
        .y = get_view("y."),
        .n = get_integer("", "n"),
        .batches = {get_integer("", "batches[0]"), get_integer("", "batches[1]")},
        .ids = get_array("ids."),
        .slots = get_integer("", "slots"),
        .x_per_slot = get_integer("", "x_per_slot"),
        .ending = {(float)get_field("ending.", "scale"), get_array("ending.scales."),
                   get_array("ending.bias."), get_integer("ending.", "bias_per_matrix"),
                   get_integer("ending.", "activation"), get_integer("ending.", "combine")},
    };
}

int main(int count, char **arguments) {
    anymul_error error = {0};
    struct file_mapping file;
    if (count < 2 || anymul_map_file(arguments[1], &file, &error) != ANYMUL_OK) {
        return EXIT_FAILURE;
    }
    void *bytes = memcpy(malloc(file.size), file.data, file.size);
    memory = anymul_host_buffer(bytes, file.size);
    assignments = arguments + 2;
    anymul_unmap_file(file);

    const anymul_problem problem = parse_problem();
    if (anymul_reference(&problem, &error) == ANYMUL_OK) {
        anymul_replace_file(arguments[1], bytes, memory.size_bytes, &error);
    }
    free(bytes);
    fputs(error.message, stderr);
    return error.status != ANYMUL_OK;
}
