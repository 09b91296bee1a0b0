/* What the planner tells sum_rows.comp. */
#ifndef ANYMUL_OPS_SUM_ROWS_INTERFACE_H
#define ANYMUL_OPS_SUM_ROWS_INTERFACE_H

#define SUM_ROWS_NAMES(NAME)                                                                       \
    NAME(SUM_ROWS_Y, 0)                                                                            \
    NAME(SUM_ROWS_X, 1)

#endif
