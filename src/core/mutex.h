/* A recursive mutex. */
#ifndef ANYMUL_CORE_MUTEX_H
#define ANYMUL_CORE_MUTEX_H

/* Creation returns NULL when memory runs out. */
struct mutex;
struct mutex *anymul_mutex_create(void);
void anymul_mutex_destroy(struct mutex *mutex);
void anymul_mutex_lock(struct mutex *mutex);
void anymul_mutex_unlock(struct mutex *mutex);

#endif
