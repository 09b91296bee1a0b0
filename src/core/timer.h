/* A monotonic clock. */
#ifndef ANYMUL_CORE_TIMER_H
#define ANYMUL_CORE_TIMER_H

double anymul_get_time_seconds(void);

#endif
