/* The command line in UTF-8, which Windows does not pass to main(). */
#ifndef ANYMUL_CORE_UTF8_ARGUMENTS_H
#define ANYMUL_CORE_UTF8_ARGUMENTS_H

/* The result lives as long as the process. It is NULL if memory runs out. */
char **anymul_get_utf8_arguments(int count, char **arguments);

#endif
