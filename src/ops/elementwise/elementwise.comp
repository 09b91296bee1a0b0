// y = f(a, b), for the operator that KIND selects. A workgroup owns one tile of a row, or several
// short rows. Each invocation stores only elements that it alone uses, so y may be a or b.
#include "ops/elementwise/interface.h"

#define OWN_PARAMETERS ELEMENTWISE_PARAMETERS
#include "common/row_tiles.glsl"

#include "common/activations.glsl"
#include "ops/elementwise/sine.glsl"

ELEMENTWISE_NAMES(DECLARE_NAME)

// clang-format off
#define APPLY_UNARY(id, name, expression) if (KIND == id) { return expression; }
#define APPLY_BINARY(id, name, expression) APPLY_UNARY(FIRST_BINARY_OPERATOR + id, name, expression)
#define APPLY_GLU(id, name, expression) APPLY_UNARY(FIRST_GLU_OPERATOR + id, name, expression)
// clang-format on

float apply_operator(float a, float b) {
    UNARY_OPERATORS(APPLY_UNARY)
    BINARY_OPERATORS(APPLY_BINARY)
    GLU_OPERATORS(APPLY_GLU)
    return 0.0;
}

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    const Tile a = load_tile(ELEMENTWISE_A, lane, lane.chunk);
    const Tile b = load_tile(ELEMENTWISE_B, lane, lane.chunk);
    Tile y;
    FOR_EACH_VECTOR (i) {
        UNROLL (uint j = 0; j < 4; j++) {
            y.vectors[i][j] = apply_operator(a.vectors[i][j], b.vectors[i][j]);
        }
    }
    store_tile(ELEMENTWISE_Y, lane, lane.chunk, y);
}
