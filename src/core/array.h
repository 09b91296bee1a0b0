/* Growable arrays: a pointer, a capacity and a count, all zero at first. */
#ifndef ANYMUL_CORE_ARRAY_H
#define ANYMUL_CORE_ARRAY_H

#include "core/error.h"

#include <stdlib.h>

/* Grows the capacity to at least `required` elements. New elements are zeros. A failure changes
 * nothing. */
#define RESERVE(elements, capacity, required, error)                                               \
    anymul_reserve_array((void *)&(elements), &(capacity), required, sizeof *(elements), error)

anymul_status anymul_reserve_array(void *pointer_to_elements, uint32_t *capacity, uint64_t required,
                                   size_t element_bytes, anymul_error *error);

#endif
