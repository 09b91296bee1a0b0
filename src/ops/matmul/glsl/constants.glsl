// The names and the specialization constants of ops/matmul/interface.h, but for the layout.
#extension GL_EXT_control_flow_attributes : require

#include "ops/matmul/interface.h"

// Every pipeline sets every constant. The default only keeps array sizes above zero until then.
#define DECLARE_CONSTANT(id, name, c_name) layout(constant_id = id) const uint name = 16;
#define DECLARE_NAME(name, value) const uint name = value;
#define DECLARE_PARAMETER(name) uint name;

KERNEL_CONSTANTS(DECLARE_CONSTANT)
MATRIX_CONSTANTS(DECLARE_CONSTANT)
PROBLEM_CONSTANTS(DECLARE_CONSTANT)
CODE_KINDS(DECLARE_NAME)
GROUP_KINDS(DECLARE_NAME)
X_SOURCES(DECLARE_NAME)
ACCESSES(DECLARE_NAME)
ROUTINGS(DECLARE_NAME)
FLAGS(DECLARE_NAME)
LIMITS(DECLARE_NAME)

layout(local_size_x_id = WORKGROUP_SIZE_ID) in;
#define UNROLL [[unroll]] for
#define DIVIDE_UP(value, divisor) (((value) + (divisor) - 1) / (divisor))

// Added to a loop's bound, this zero leaves the unrolling to the driver, since glslc cannot fold it.
// That keeps the copies of the loop's body out of the library.
const uint UNROLL_IN_DRIVER = 0 * THREADS;

const uint FRAGMENT_COLUMNS = 16;
const uint TILE_FRAGMENTS = 4; // along k

// The results that a workgroup owns.
const uint TILE_ROWS = WARP_TILES_M * WARP_TILE_ROWS;
const uint TILE_TOKENS = WARP_TILES_N * WARP_TILE_TOKENS;
