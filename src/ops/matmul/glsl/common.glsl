// What every shader but the fused ones starts with.
#include "interface.glsl"
#include "arithmetic.glsl"
#include "operands.glsl"
#include "table.glsl"
#include "weights.glsl"
#include "weight_views.glsl"
#include "address.glsl"
