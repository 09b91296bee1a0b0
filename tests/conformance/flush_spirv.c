/* A SPIR-V pass, applied in vkCreateShaderModule, that clears the subnormal halves of the operand
 * of every UnpackHalf2x16. */
#include "backends/vulkan/context.h"
#include "core/arithmetic.h"

#include <stdlib.h>
#include <string.h>

/* From the SPIR-V and GLSL.std.450 specifications. */
enum { ID_BOUND_INDEX = 3, HEADER_WORDS = 5, UNPACK_HALF_2X16 = 62 };
enum opcode {
    OP_EXT_INST = 12,
    OP_TYPE_INT = 21,
    OP_CONSTANT = 43,
    OP_I_ADD = 128,
    OP_I_MUL = 132,
    OP_SHIFT_RIGHT_LOGICAL = 194,
    OP_BITWISE_AND = 199,
};

/* Applied in order to the operand, these give a mask of the halves whose exponent is not zero. */
static const struct {
    enum opcode opcode;
    uint32_t constant;
} mask_steps[] = {{OP_BITWISE_AND, 0x7C007C00},
                  {OP_I_ADD, 0x7C007C00},
                  {OP_BITWISE_AND, 0x80008000},
                  {OP_SHIFT_RIGHT_LOGICAL, 15},
                  {OP_I_MUL, 0xFFFF}};

struct module {
    uint32_t *words;
    size_t word_count;
    uint32_t uint_type_id, first_constant_id;
};

static void append_words(struct module *module, const uint32_t *words, size_t word_count) {
    memcpy(module->words + module->word_count, words, word_count * sizeof *words);
    module->word_count += word_count;
}

/* Appends an instruction with a uint result and one or two operands. Returns the result's id. */
static uint32_t append_operation(struct module *module, enum opcode opcode, uint32_t first_operand,
                                 uint32_t second_operand) {
    const uint32_t word_count = opcode == OP_CONSTANT ? 4 : 5;
    const uint32_t result_id = module->words[ID_BOUND_INDEX]++;
    const uint32_t words[] = {word_count << 16 | opcode, module->uint_type_id, result_id,
                              first_operand, second_operand};
    append_words(module, words, word_count);
    return result_id;
}

static uint32_t append_flush(struct module *module, uint32_t operand_id) {
    uint32_t mask_id = operand_id;
    for (uint32_t i = 0; i < COUNT_OF(mask_steps); i++) {
        mask_id =
            append_operation(module, mask_steps[i].opcode, mask_id, module->first_constant_id + i);
    }
    return append_operation(module, OP_BITWISE_AND, operand_id, mask_id);
}

static void rewrite_instruction(struct module *module, const uint32_t *words) {
    const uint32_t opcode = words[0] & 0xFFFF;
    if (opcode == OP_EXT_INST && words[4] == UNPACK_HALF_2X16) {
        const uint32_t flushed_id = append_flush(module, words[5]);
        append_words(module, words, 5);
        append_words(module, &flushed_id, 1);
        return;
    }
    append_words(module, words, words[0] >> 16);
    if (opcode == OP_TYPE_INT && words[2] == 32 && words[3] == 0) {
        module->uint_type_id = words[1];
        module->first_constant_id = module->words[ID_BOUND_INDEX];
        for (size_t i = 0; i < COUNT_OF(mask_steps); i++) {
            append_operation(module, OP_CONSTANT, mask_steps[i].constant, 0);
        }
    }
}

static PFN_vkCreateShaderModule create_driver_module;

static VkResult create_flushing_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                                       const VkAllocationCallbacks *allocator,
                                       VkShaderModule *handle) {
    enum { MAX_GROWTH_FACTOR = 6 }; /* an UnpackHalf2x16 of 6 words becomes 36 */
    struct module module = {.words = malloc(MAX_GROWTH_FACTOR * info->codeSize)};
    if (!module.words) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    const uint32_t *code = info->pCode;
    append_words(&module, code, HEADER_WORDS);
    for (size_t i = HEADER_WORDS; i < info->codeSize / sizeof *code; i += code[i] >> 16) {
        rewrite_instruction(&module, code + i);
    }
    VkShaderModuleCreateInfo rewritten = *info;
    rewritten.pCode = module.words;
    rewritten.codeSize = module.word_count * sizeof *code;
    const VkResult result = create_driver_module(device, &rewritten, allocator, handle);
    free(module.words);
    return result;
}

anymul_status __real_anymul_vulkan_create_layouts(struct context *context, anymul_error *error);

/* The back end calls this once for each device, before it compiles any shader. */
anymul_status __wrap_anymul_vulkan_create_layouts(struct context *context, anymul_error *error) {
    create_driver_module = context->vk.CreateShaderModule;
    context->vk.CreateShaderModule = create_flushing_module;
    return __real_anymul_vulkan_create_layouts(context, error);
}
