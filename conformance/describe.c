/* A case's text description, for reports and for filters. */
#include "conformance/cases.h"

#include "conformance/nodes/node_case.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#if defined(__GNUC__) && !defined(_WIN32)
__attribute__((format(printf, 3, 4)))
#endif
static void append_if(struct description *description, bool condition, const char *format, ...) {
    if (condition) {
        const size_t length = strlen(description->text);
        va_list values;
        va_start(values, format);
        vsnprintf(description->text + length, sizeof description->text - length, format, values);
        va_end(values);
    }
}

static void append_number(struct description *description, const char *name, double number) {
    append_if(description, number != 0, " %s=%.10g", name, number);
}

static void append_layout(struct description *description, const char *name,
                          const struct operand_layout *layout) {
    append_if(description, true, " %s=%s", name, anymul_type_describe(layout->type).name);
    append_if(description, layout->transposed, "/transposed");
    append_if(description, layout->permuted, "/permuted");
    append_if(description, layout->offset, "/offset=%u", layout->offset);
    append_if(description, layout->padding, "/padding=%u", layout->padding);
}

static void append_choice(struct description *description, const struct check_case *test) {
    char kernel[KERNEL_NAME_BYTES] = "unforced";
    if (test->choice.kernel.tier != ANYMUL_TIER_ANY) {
        anymul_format_kernel_name(&test->choice.kernel, kernel);
    }
    append_if(description, true, " %s", kernel);
    append_number(description, "splits", test->choice.splits);
    append_if(description, test->choice.sorted, " sorted");
    append_number(description, "max_binding_bytes", (double)test->limits.max_binding_bytes);
    append_number(description, "max_products", (double)test->limits.max_products);
    append_number(description, "max_workgroups", test->limits.max_workgroups);
    append_if(description, test->limits.exclusive_buffers, " exclusive_buffers");
}

static void append_operands(struct description *description, const struct check_case *test) {
    append_if(description, test->operation == ANYMUL_GET_ROWS, " get_rows");
    append_if(description, true, " m=%u k=%u n=%u", test->m, test->k, test->n);
    append_number(description, "matrices0", test->matrices[0]);
    append_number(description, "matrices1", test->matrices[1]);
    append_number(description, "repeats0", test->repeats[0]);
    append_number(description, "repeats1", test->repeats[1]);
    append_number(description, "slots", test->slots);
    append_if(description, test->x_per_slot, " x_per_slot");
    append_layout(description, test->w_is_view ? "view" : "weights", &test->w);
    append_layout(description, "x", &test->x);
    append_layout(description, "y", &test->y);
    append_number(description, "array_offset", test->arrays.offset);
    append_number(description, "array_padding", test->arrays.padding);
}

static void append_epilogue(struct description *description, const struct check_case *test) {
    static const char *const biases[] = {"", " bias", " bias_per_matrix"};
    static const char *const activations[] = {"", " relu", " gelu", " silu"};
    static const char *const combines[] = {"", " add", " multiply"};
    append_if(description, test->gated, " gated");
    append_number(description, "scale", test->scale);
    append_if(description, test->has_scales, " scales");
    append_if(description, true, "%s%s%s", biases[test->bias], activations[test->activation],
              combines[test->combine]);
}

static void append_data(struct description *description, const struct check_case *test) {
#define PATTERN_TEXT(name, text) text,
    static const char *const patterns[] = {VALUE_PATTERNS(PATTERN_TEXT)};
    static const char *const locations[] = {"", " in_one_buffer", " on_the_host"};
    append_if(description, test->values != VALUES_RANDOM, " values=%s", patterns[test->values]);
    append_number(description, "w_magnitude", test->w_magnitude);
    append_number(description, "x_magnitude", test->x_magnitude);
    append_number(description, "y_magnitude", test->y_magnitude);
    append_if(description, true, "%s", locations[test->operand_location]);
    append_if(description, test->own_scratch, " own_scratch");
    append_if(description, test->own_memory, " own_memory");
    append_if(description, test->deferred_upload, " deferred_upload");
    append_number(description, "other_weights", test->other_weights);
    append_if(description, test->warmed, " warmed");
}

static void append_node(struct description *description, const struct node_case *node_case) {
    const struct operation *operation = anymul_get_operation(node_case->node.op);
    for (uint32_t i = 0; operation->operands[i].name; i++) {
        const anymul_tensor_view *view =
            get_const_operand(&node_case->node, &operation->operands[i]);
        struct operand_layout layout = node_case->layouts[i];
        layout.type = view->type;
        if (view->sizes[0]) {
            append_layout(description, operation->operands[i].name, &layout);
            append_if(description, true, "/%ux%ux%ux%u", view->sizes[0], view->sizes[1],
                      view->sizes[2], view->sizes[3]);
            append_if(description, i > 0 && i == node_case->in_place_operand, "/in_place");
        }
    }
    for (const struct attribute_info *info = operation->attributes; info && info->name; info++) {
        const double value = anymul_get_attribute(&node_case->node, info);
        if (info->enumerators) {
            append_if(description, true, " %s=%s", info->name, info->enumerators[(size_t)value]);
        } else {
            append_number(description, info->name, value);
        }
    }
    append_number(description, "magnitude", node_case->magnitude);
}

struct description anymul_describe_case(const struct check_case *test) {
    struct description description = {0};
    append_if(&description, true, "%s [%u]", test->group, test->number);
    if (test->tensor_name) {
        append_if(&description, true, " %s", test->tensor_name);
    }
    append_choice(&description, test);
    if (test->node_case) {
        append_node(&description, test->node_case);
    } else {
        append_operands(&description, test);
        append_epilogue(&description, test);
    }
    append_data(&description, test);
    return description;
}
