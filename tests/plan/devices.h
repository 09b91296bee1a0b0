/* Mock devices, and plans for them. */
#ifndef ANYMUL_TESTS_PLAN_DEVICES_H
#define ANYMUL_TESTS_PLAN_DEVICES_H

#include "conformance/fixture.h"
#include "ops/matmul/plan.h"
#include "weights/shards.h"

struct mock_device {
    char name[48];
    struct planner planner;
};

/* False past the last device. */
bool get_mock_device(uint32_t index, struct mock_device *device);

/* A case that is planned on buffers that have handles and sizes, but no bytes. */
struct mock_plan {
    struct planner planner; /* with the case's limits and choice */
    anymul_weights weights;
    struct matmul_desc matmul;
    struct plan plan;
    struct matmul_dispatch *dispatches; /* the plan's, decoded */
};

/* Free the plan even after a failure. */
anymul_status plan_on_mock_device(const struct planner *planner, const struct check_case *test,
                                  struct mock_plan *mock, anymul_error *error);
void free_mock_plan(struct mock_plan *mock);

#endif
