#include "core/array.h"

#include "core/arithmetic.h"

anymul_status anymul_reserve_array(void *pointer_to_elements, uint32_t *capacity, uint64_t required,
                                   size_t element_bytes, anymul_error *error) {
    if (required <= *capacity) {
        return ANYMUL_OK;
    }
    if (required > min_u64(UINT32_MAX, SIZE_MAX / element_bytes) / 2) {
        return OUT_OF_MEMORY(error);
    }
    char *elements = NULL;
    memcpy((void *)&elements, pointer_to_elements, sizeof elements);
    char *grown = realloc(elements, 2 * (size_t)required * element_bytes);
    if (!grown) {
        return OUT_OF_MEMORY(error);
    }
    memset(grown + *capacity * element_bytes, 0,
           (2 * (size_t)required - *capacity) * element_bytes);
    memcpy(pointer_to_elements, (const void *)&grown, sizeof grown);
    *capacity = 2 * (uint32_t)required;
    return ANYMUL_OK;
}
