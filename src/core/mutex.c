#ifndef _WIN32
#define _XOPEN_SOURCE 700
#endif

#include "core/mutex.h"

#include "core/platform.h"

#include <stdlib.h>

#ifdef _WIN32

struct mutex {
    CRITICAL_SECTION handle;
};

struct mutex *anymul_mutex_create(void) {
    struct mutex *mutex = malloc(sizeof *mutex);
    if (mutex) {
        InitializeCriticalSection(&mutex->handle);
    }
    return mutex;
}

void anymul_mutex_destroy(struct mutex *mutex) {
    if (mutex) {
        DeleteCriticalSection(&mutex->handle);
        free(mutex);
    }
}

void anymul_mutex_lock(struct mutex *mutex) {
    EnterCriticalSection(&mutex->handle);
}

void anymul_mutex_unlock(struct mutex *mutex) {
    LeaveCriticalSection(&mutex->handle);
}

#else

#include <pthread.h>

struct mutex {
    pthread_mutex_t handle;
};

struct mutex *anymul_mutex_create(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    struct mutex *mutex = malloc(sizeof *mutex);
    if (mutex && pthread_mutex_init(&mutex->handle, &attributes) != 0) {
        free(mutex);
        mutex = NULL;
    }
    pthread_mutexattr_destroy(&attributes);
    return mutex;
}

void anymul_mutex_destroy(struct mutex *mutex) {
    if (mutex) {
        pthread_mutex_destroy(&mutex->handle);
        free(mutex);
    }
}

void anymul_mutex_lock(struct mutex *mutex) {
    pthread_mutex_lock(&mutex->handle);
}

void anymul_mutex_unlock(struct mutex *mutex) {
    pthread_mutex_unlock(&mutex->handle);
}

#endif
