#ifndef _WIN32
#define _XOPEN_SOURCE 700
#endif

#include "core/threads.h"

#include "core/platform.h"

struct task {
    void (*run)(void *argument);
    void *argument;
};

#ifdef _WIN32

static DWORD WINAPI run_task(void *task) {
    ((struct task *)task)->run(((struct task *)task)->argument);
    return 0;
}

void anymul_run_on_threads(void (*task)(void *argument), void *argument, uint32_t thread_count) {
    struct task shared = {task, argument};
    HANDLE threads[MAX_THREADS];
    uint32_t started = 0;
    while (started + 1 < thread_count && started < MAX_THREADS &&
           (threads[started] = CreateThread(NULL, 0, run_task, &shared, 0, NULL))) {
        started++;
    }
    task(argument);
    while (started-- > 0) {
        WaitForSingleObject(threads[started], INFINITE);
        CloseHandle(threads[started]);
    }
}

#else

#include <pthread.h>

static void *run_task(void *task) {
    ((struct task *)task)->run(((struct task *)task)->argument);
    return NULL;
}

void anymul_run_on_threads(void (*task)(void *argument), void *argument, uint32_t thread_count) {
    struct task shared = {task, argument};
    pthread_t threads[MAX_THREADS];
    uint32_t started = 0;
    while (started + 1 < thread_count && started < MAX_THREADS &&
           pthread_create(&threads[started], NULL, run_task, &shared) == 0) {
        started++;
    }
    task(argument);
    while (started-- > 0) {
        pthread_join(threads[started], NULL);
    }
}

#endif
