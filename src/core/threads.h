/* Fork-join parallelism. */
#ifndef ANYMUL_CORE_THREADS_H
#define ANYMUL_CORE_THREADS_H

#include <stdint.h>

/* Calls `task` on up to `thread_count` threads, this one among them, and waits for all. */
enum { MAX_THREADS = 16 };
void anymul_run_on_threads(void (*task)(void *argument), void *argument, uint32_t thread_count);

#endif
