/* Loads shared libraries at run time. */
#ifndef ANYMUL_CORE_SHARED_LIBRARY_H
#define ANYMUL_CORE_SHARED_LIBRARY_H

/* Opening and finding return NULL on failure. */
typedef void (*library_function)(void);
void *anymul_library_open(const char *name);
library_function anymul_library_find(void *library, const char *name);
void anymul_library_close(void *library);

#endif
