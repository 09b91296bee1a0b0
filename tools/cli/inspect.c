/* `anymul inspect`: lists a model's contents. */
#include "tools/cli/cli.h"
#include "tools/cli/inputs.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { JSON };

/* One long name must not push every other row's columns off the screen. */
enum { MAX_NAME_WIDTH = 64 };

/* ---- Metadata ------------------------------------------------------------------------------- */

/* What remains to be shown of one value. The elements of nested arrays count together. */
struct output_limits {
    uint32_t element_count, string_bytes;
};

/* Prints digits enough to read the value back exactly. JSON has no literals for the non-finite. */
static void print_float(double number, bool is_float32) {
    if (!isfinite(number)) {
        printf("\"%s\"", isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
        return;
    }
    char text[32];
    for (int precision = 6; precision <= 17; precision++) {
        (void)snprintf(text, sizeof text, "%.*g", precision, number);
        const double parsed = strtod(text, NULL);
        if ((is_float32 ? (float)parsed : parsed) == number) {
            break;
        }
    }
    fputs(text, stdout);
}

static void print_string(const anymul_gguf_value *value, uint32_t max_bytes) {
    size_t size_bytes = (size_t)min_u64(value->count, max_bytes);
    while (size_bytes > 0 && (value->string[size_bytes] & 0xC0) == 0x80) {
        size_bytes--; /* to the start of a UTF-8 sequence */
    }
    print_json_bytes(stdout, value->string, size_bytes);
    if (size_bytes < value->count) {
        printf("... (%" PRIu32 " bytes)", value->count);
    }
}

static void print_value(const anymul_gguf *model, const anymul_gguf_value *value,
                        struct output_limits *limits);

static void print_array(const anymul_gguf *model, const anymul_gguf_value *array,
                        struct output_limits *limits) {
    putchar('[');
    anymul_gguf_value element;
    for (uint32_t i = 0; anymul_gguf_get_element(model, array, i, &element, NULL) == ANYMUL_OK;
         i++) {
        fputs(i ? ", " : "", stdout);
        if (limits->element_count == 0) {
            printf("... (%" PRIu32 " elements)", array->count);
            break;
        }
        limits->element_count--;
        print_value(model, &element, limits);
    }
    putchar(']');
}

/* As JSON, unless it is abbreviated. */
static void print_value(const anymul_gguf *model, const anymul_gguf_value *value,
                        struct output_limits *limits) {
    switch (value->type) {
    case ANYMUL_GGUF_ARRAY: print_array(model, value, limits); break;
    case ANYMUL_GGUF_STRING: print_string(value, limits->string_bytes); break;
    case ANYMUL_GGUF_BOOL: fputs(value->boolean ? "true" : "false", stdout); break;
    case ANYMUL_GGUF_FLOAT32:
    case ANYMUL_GGUF_FLOAT64: print_float(value->number, value->type == ANYMUL_GGUF_FLOAT32); break;
    default:
        if (value->signed_integer) {
            printf("%" PRId64, value->signed_integer);
        } else {
            printf("%" PRIu64, value->unsigned_integer);
        }
    }
}

struct key_value {
    anymul_gguf_value key, value;
};

/* False past the last key. */
static bool get_key_value(const anymul_gguf *model, uint32_t index, struct key_value *pair) {
    return anymul_gguf_get_key_value(model, index, &pair->key, &pair->value, NULL) == ANYMUL_OK;
}

static void print_metadata_table(const anymul_gguf *model) {
    struct key_value pair;
    size_t key_width = 0;
    for (uint32_t i = 0; get_key_value(model, i, &pair); i++) {
        key_width =
            (size_t)max_u64(key_width, min_u64(get_text_width(pair.key.string), MAX_NAME_WIDTH));
    }
    for (uint32_t i = 0; get_key_value(model, i, &pair); i++) {
        if (strlen(pair.key.string) == pair.key.count) {
            print_padded(stdout, pair.key.string, key_width);
        } else {
            print_string(&pair.key, UINT32_MAX);
        }
        fputs("  ", stdout);
        print_value(model, &pair.value,
                    &(struct output_limits){.element_count = 8, .string_bytes = 64});
        putchar('\n');
    }
    if (anymul_gguf_count_keys(model)) {
        putchar('\n');
    }
}

static void print_metadata_json(const anymul_gguf *model) {
    struct key_value pair;
    for (uint32_t i = 0; get_key_value(model, i, &pair); i++) {
        printf("%s\n    ", i ? "," : "");
        print_string(&pair.key, UINT32_MAX);
        fputs(": ", stdout);
        print_value(model, &pair.value, &(struct output_limits){UINT32_MAX, UINT32_MAX});
    }
}

/* ---- Tensors -------------------------------------------------------------------------------- */

static uint64_t count_total_bytes(const anymul_gguf_info *info) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < info->entry_count; i++) {
        total = add_sizes(total, info->entries[i].size_bytes);
    }
    return total;
}

static const char *get_byte_order_name(const anymul_gguf_info *info) {
    return info->big_endian ? "big" : "little";
}

static void print_row(const char *name, size_t name_width, const char *type, const char *shape,
                      const char *size) {
    print_padded(stdout, name, name_width);
    printf("  %-8s  %-20s  %8s\n", type, shape, size);
}

static void print_entry(const anymul_gguf_entry *entry, struct shape shape, size_t name_width) {
    const char *type = anymul_type_describe(entry->type).name;
    struct label number;
    (void)snprintf(number.text, sizeof number.text, "type %d", (int)entry->type);
    print_row(entry->name, name_width, type ? type : number.text, format_shape(shape).text,
              type ? format_byte_count(entry->size_bytes).text : "unknown");
}

static void print_tensor_table(const anymul_gguf *model) {
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    size_t name_width = get_text_width("name");
    for (uint32_t i = 0; i < info->entry_count; i++) {
        const uint64_t width = min_u64(get_text_width(info->entries[i].name), MAX_NAME_WIDTH);
        name_width = (size_t)max_u64(name_width, width);
    }
    if (info->entry_count) {
        print_row("name", name_width, "type", "shape", "size");
    }
    for (uint32_t i = 0; i < info->entry_count; i++) {
        print_entry(&info->entries[i], get_entry_shape(model, i), name_width);
    }
    printf("%" PRIu32 " tensor%s, %s; GGUF version %" PRIu32 ", %s-endian", info->entry_count,
           info->entry_count == 1 ? "" : "s", format_byte_count(count_total_bytes(info)).text,
           info->version, get_byte_order_name(info));
    if (info->shard_count > 1) {
        printf(", in %" PRIu32 " shards", info->shard_count);
    }
    putchar('\n');
}

static void print_entry_json(const anymul_gguf_entry *entry, struct shape shape) {
    printf("    {\"name\": ");
    print_json_string(stdout, entry->name);
    const char *type = anymul_type_describe(entry->type).name;
    if (type) {
        printf(", \"type\": \"%s\", \"size_bytes\": %" PRIu64, type, entry->size_bytes);
    } else {
        printf(", \"type\": null, \"size_bytes\": null");
    }
    printf(", \"type_number\": %d, \"shape\": [", (int)entry->type);
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        printf("%s%" PRIu64, axis ? ", " : "", shape.sizes[axis]);
    }
    printf("], \"shard\": %" PRIu32 ", \"offset_bytes\": %" PRIu64 "}", entry->file + 1,
           entry->offset_bytes);
}

static void print_json(const anymul_gguf *model) {
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    printf("{\n  \"version\": %" PRIu32 ",\n  \"byte_order\": \"%s\",\n  \"shards\": %" PRIu32
           ",\n  \"size_bytes\": %" PRIu64 ",\n  \"metadata\": {",
           info->version, get_byte_order_name(info), info->shard_count, count_total_bytes(info));
    print_metadata_json(model);
    printf("\n  },\n  \"tensors\": [");
    for (uint32_t i = 0; i < info->entry_count; i++) {
        puts(i ? "," : "");
        print_entry_json(&info->entries[i], get_entry_shape(model, i));
    }
    puts("\n  ]\n}");
}

static anymul_status run_inspect(const struct arguments *arguments, anymul_error *error) {
    anymul_gguf *model = NULL;
    TRY(open_model(arguments->operands[0], &model, error));
    if (arguments->values[JSON]) {
        print_json(model);
    } else {
        print_metadata_table(model);
        print_tensor_table(model);
    }
    anymul_gguf_destroy(model);
    return ANYMUL_OK;
}

const struct command inspect_command = {
    .name = "inspect",
    .usage = "MODEL.gguf [--json]",
    .summary = "list a model's metadata and tensors",
    .details = "Lists the metadata and the tensors of a model, or of all its shards given any\n"
               "one. Long values are abbreviated, except in JSON. Shapes are in NumPy's order,\n"
               "so a matrix is (m, k). It needs no GPU.\n",
    .min_operands = 1,
    .max_operands = 1,
    .options = {[JSON] = {"--json", NULL, "print JSON", NULL}},
    .run = run_inspect,
};
