#ifndef _WIN32
#define _XOPEN_SOURCE 700
#endif

#include "core/timer.h"

#include "core/platform.h"

#ifdef _WIN32

double anymul_get_time_seconds(void) {
    LARGE_INTEGER ticks;
    LARGE_INTEGER ticks_per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_per_second);
    return (double)ticks.QuadPart / (double)ticks_per_second.QuadPart;
}

#else

#include <time.h>

double anymul_get_time_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
