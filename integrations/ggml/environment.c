/* Reads the environment, since llama.cpp passes a plug-in no options. */
#include "environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool read_index(uint32_t *index) {
    const char *text = getenv("ANYMUL_DEVICE");
    char *end = NULL;
    const unsigned long long value = text ? strtoull(text, &end, 10) : 0;
    *index = (uint32_t)value;
    return !text || (*text && !*end && value <= UINT32_MAX);
}

static bool read_tier(anymul_tier *tier) {
    const char *text = getenv("ANYMUL_MAX_TIER");
    for (*tier = ANYMUL_TIER_ANY; *tier <= ANYMUL_TIER_DIRECT; ++*tier) {
        if (!text || strcmp(text, anymul_tier_name(*tier)) == 0) {
            return true;
        }
    }
    return false;
}

static anymul_status reject_variable(const char *name, const char *constraint,
                                     anymul_error *error) {
    (void)snprintf(error->message, sizeof error->message, "%s ('%s') must be %s", name,
                   getenv(name), constraint);
    return error->status = ANYMUL_ERROR_ARGUMENT;
}

anymul_status open_selected_device(anymul_device **device, anymul_error *error) {
    anymul_device_desc desc = {0};
    if (!read_index(&desc.index)) {
        return reject_variable("ANYMUL_DEVICE", "an index that `anymul devices` lists", error);
    }
    if (!read_tier(&desc.max_tier)) {
        return reject_variable("ANYMUL_MAX_TIER", "vector, tiled, staged or direct", error);
    }
    return anymul_device_open(&desc, device, error);
}
