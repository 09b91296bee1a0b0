/* What must hold for any plan. Each check fails with the first fault that it finds. */
#ifndef ANYMUL_TESTS_PLAN_AUDIT_H
#define ANYMUL_TESTS_PLAN_AUDIT_H

#include "devices.h"

/* Grids, workgroups and bindings fit the device, and barriers keep readers from writers. */
anymul_status audit_limits(const struct mock_plan *mock, anymul_error *error);

/* The dispatches address each product of the problem, and each once. */
anymul_status audit_coverage(const struct mock_plan *mock, anymul_error *error);

static inline bool is_multiplication(const struct matmul_dispatch *dispatch) {
    return dispatch->variant.shader <= SHADER_DIRECT;
}

#endif
