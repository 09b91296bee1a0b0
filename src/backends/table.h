#ifndef ANYMUL_BACKENDS_TABLE_H
#define ANYMUL_BACKENDS_TABLE_H

#include "runtime/backend.h"

extern const struct backend anymul_vulkan_backend, anymul_webgpu_backend;

#endif
