// How converted X reaches the direct kernel's registers.

// ---- X_CONVERTED --------------------------------------------------------------------------------
// Straight from the cache, for subgroups that share no columns.

uint x_starts[LANE_TOKENS];

// Where steps are whole tiles, a lane's quarter never changes, and can leave the main loop.
uint get_fixed_quarter() {
    return K_LANES == TILE_FRAGMENTS ? k_lane : 0;
}

void begin_converted() {
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        x_starts[token] =
            get_converted_index(get_converted_row(get_token_row(get_lane_token(token))),
                                get_fixed_quarter(), count_k_tiles());
    }
}

void load_converted(uint first_step, uint local_step) {
    const uvec2 fragment = get_lane_fragment(first_step + local_step);
    const uint offset =
        get_k_tile(fragment.x) * CONVERTED_TILE_VEC4S + (fragment.y - get_fixed_quarter());
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        x[local_step][token][0] = converted_x[x_starts[token] + offset];
        x[local_step][token][1] = converted_x[x_starts[token] + offset + CONVERTED_HALF_STRIDE];
    }
}

// ---- X_SHARED ----------------------------------------------------------------------------------
// The workgroup copies each step once, a step ahead. With two stages in workgroup memory, one
// barrier a step is enough: no subgroup gets two steps ahead.

const uint STEP_TILES = DIVIDE_UP(STEP_FRAGMENTS, TILE_FRAGMENTS);
const uint STAGE_VEC4S = DIVIDE_UP(TILE_TOKENS, 8) * STEP_TILES * CONVERTED_TILE_VEC4S;
const uint COPY_ITERATIONS = DIVIDE_UP(STAGE_VEC4S, THREADS);

uint copy_starts[COPY_ITERATIONS];
uvec4 copies[COPY_ITERATIONS];

uint get_copy_index(uint iteration) {
    return gl_LocalInvocationIndex + iteration * THREADS;
}

uint get_stage_start(uint step) {
    return step % 2 * STAGE_VEC4S;
}

void load_copies(uint step) {
    UNROLL (uint iteration = 0; iteration < COPY_ITERATIONS; iteration++) {
        const uint vec4_index = THREADS % (STEP_TILES * CONVERTED_TILE_VEC4S) == 0
                                    ? get_copy_index(0)
                                    : get_copy_index(iteration);
        const uint tile =
            step * STEP_FRAGMENTS / TILE_FRAGMENTS + vec4_index / CONVERTED_TILE_VEC4S % STEP_TILES;
        copies[iteration] =
            converted_x[copy_starts[iteration] + get_k_tile(tile) * CONVERTED_TILE_VEC4S];
    }
}

void begin_copies() {
    UNROLL (uint iteration = 0; iteration < COPY_ITERATIONS; iteration++) {
        const uint vec4_index = get_copy_index(iteration);
        const uint token =
            vec4_index / (STEP_TILES * CONVERTED_TILE_VEC4S) * 8 + vec4_index / TILE_FRAGMENTS % 8;
        copy_starts[iteration] = get_converted_index(get_converted_row(get_token_row(token)),
                                                     vec4_index % TILE_FRAGMENTS, count_k_tiles()) +
                                 (vec4_index & CONVERTED_HALF_STRIDE);
    }
    load_copies(0);
}

void store_shared_copies(uint step) {
    UNROLL (uint iteration = 0; iteration < COPY_ITERATIONS; iteration++) {
        if (STAGE_VEC4S % THREADS == 0 || get_copy_index(iteration) < STAGE_VEC4S) {
            shared_memory[get_stage_start(step) + get_copy_index(iteration)] = copies[iteration];
        }
    }
}

void load_shared(uint first_step, uint local_step) {
    const uint step = first_step + local_step;
    const uint fragment = step * STEP_FRAGMENTS % TILE_FRAGMENTS + warp_tile_k * K_LANES + k_lane;
    const uint first =
        get_stage_start(step) + get_converted_index(get_lane_token(0), fragment, STEP_TILES);
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        const uint index = first + get_converted_index(token * ROW_LANES, 0, STEP_TILES);
        x[local_step][token][0] = shared_memory[index];
        x[local_step][token][1] = shared_memory[index + CONVERTED_HALF_STRIDE];
    }
}
