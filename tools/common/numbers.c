#include "tools/common/numbers.h"

#include "core/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

anymul_status parse_number(const char *name, const char *text, uint32_t min, uint32_t max,
                           uint32_t *number, anymul_error *error) {
    if (!text) {
        return ANYMUL_OK;
    }
    const bool all_digits = text[0] && text[strspn(text, "0123456789")] == '\0';
    const unsigned long long value = strtoull(text, NULL, 10);
    REQUIRE(error, all_digits && value >= min && value <= max,
            "%s ('%s') must be an integer from %" PRIu32 " to %" PRIu32, name, text, min, max);
    *number = (uint32_t)value;
    return ANYMUL_OK;
}
