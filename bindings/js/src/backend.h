/* The C side of the package. scripts/build.js generates codecs for the types that this file sees.
 */
#ifndef ANYMUL_JS_BACKEND_H
#define ANYMUL_JS_BACKEND_H

#include "backends/wgsl/bind_group_cache.h"
#include "backends/wgsl/properties.h"
#include "runtime/staging_layout.h"

#include <anymul/gguf.h>

/* Declares a function that JavaScript supplies. It takes 64-bit sizes as doubles. */
#define IMPORT(name) __attribute__((import_module("backend"), import_name(#name)))

#endif
