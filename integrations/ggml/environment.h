/* The plug-in's settings. */
#ifndef ANYMUL_GGML_ENVIRONMENT_H
#define ANYMUL_GGML_ENVIRONMENT_H

#include <anymul/anymul.h>

/* Opens the device that ANYMUL_DEVICE and ANYMUL_MAX_TIER select. `error` is not NULL. */
anymul_status open_selected_device(anymul_device **device, anymul_error *error);

#endif
