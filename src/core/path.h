/* Paths are UTF-8 on every system. */
#ifndef ANYMUL_CORE_PATH_H
#define ANYMUL_CORE_PATH_H

enum { MAX_PATH_LENGTH = 4096 };

#endif
