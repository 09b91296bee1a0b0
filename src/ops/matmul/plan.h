/* Turns a validated multiplication into dispatches that fit a device. */
#ifndef ANYMUL_OPS_MATMUL_PLAN_H
#define ANYMUL_OPS_MATMUL_PLAN_H

#include "ops/matmul/desc.h"
#include "ops/matmul/shaders.h"
#include "ops/planner.h"

/* Resets the plan first. The first dispatch has no barrier. */
anymul_status anymul_plan_matmul(const struct planner *planner, const struct matmul_desc *matmul,
                                 struct plan *plan, anymul_error *error);

#endif
