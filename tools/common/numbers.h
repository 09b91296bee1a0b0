/* Parsing of numeric arguments. */
#ifndef ANYMUL_TOOLS_COMMON_NUMBERS_H
#define ANYMUL_TOOLS_COMMON_NUMBERS_H

#include <anymul/anymul.h>

/* Reads the value of the option `name`. NULL text leaves `number` at its default. */
anymul_status parse_number(const char *name, const char *text, uint32_t min, uint32_t max,
                           uint32_t *number, anymul_error *error);

#endif
