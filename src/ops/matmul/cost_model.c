/* A model of how long a choice takes. It only has to rank choices, so it needs proportions rather
 * than a device's real rates: the number of cores comes from the device, and all else is the cost
 * on one core. The figures were fitted to timings of every kernel on an H100, over many shapes.
 *
 * Four things can limit a main loop: issuing its instructions, waiting for loads in each iteration,
 * reading the weights from memory, and feeding its cores from the cache. They overlap only in part,
 * which the root of the sum of their squares describes well. Nothing hides a workgroup's start and
 * end, the first iteration's reading, or about half of the last iteration's instructions. */
#include "ops/matmul/selection.h"

#include "weights/pack.h"

#include <math.h>

/* Cycles are those of one of a core's four schedulers, each of which runs 32 lanes at a time. */
struct costs {
    float decoding;       /* cycles for each of a layout's instructions */
    float products;       /* cycles for 2048 of them */
    float x_loading;      /* cycles for 8 tokens × 64 columns */
    float prologue;       /* cycles for 32 lanes to begin and end */
    float epilogue;       /* cycles for 32 results of one warp tile */
    float stall;          /* the share of cycles that a scheduler loses with just 32 lanes to run */
    float iteration_us;   /* the wait in each iteration */
    float wave_us;        /* the wait at each workgroup's start and end */
    float cache_us;       /* for a kilobyte to reach a core */
    float spill;          /* the share of cycles added for each register too many */
    float latency_growth; /* how much longer an iteration waits for each cycle of its own
                             instructions */
};

enum family { VECTOR, TILED, STAGED, DIRECT_RAW, DIRECT_CONVERTED, DIRECT_SHARED, FAMILY_COUNT };

static const struct costs family_costs[FAMILY_COUNT] = {
    [VECTOR] = {1.6F, 0.4F, 480, 4.7F, 69, 0.6F, 0.63F, 0.62F, 0.0069F, 0.005F, 2.9F},
    [TILED] = {3, 106, 96, 140, 42, 0.0049F, 1, 0.42F, 0.0056F, 0.005F, 0.018F},
    [STAGED] = {0.77F, 4.5F, 540, 190, 82, 0.014F, 0.56F, 2.8F, 0.0046F, 0.005F, 0.061F},
    [DIRECT_RAW] = {1.49F, 1.93F, 156, 20, 20, 0.045F, 0.52F, 1.5F, 0.0011F, 0.011F, 0.57F},
    [DIRECT_CONVERTED] = {0.71F, 1.63F, 17.6F, 22, 6.6F, 2.9F, 0.5F, 2, 0.00097F, 0.073F, 1.9F},
    [DIRECT_SHARED] = {1.3F, 5.4F, 3, 150, 8.1F, 0.068F, 0.2F, 2.1F, 0.0064F, 0.011F, 1.5F},
};

/* A lane's registers beside its sums, fitted to what the compiler reported and to the timings. */
struct register_costs {
    float fixed;
    float fragment; /* for each fragment of weights that the lane decodes in an iteration */
    float word;     /* for each word that such a fragment loads */
    float token;    /* for each of a warp tile's tokens, up to 64 */
};

static const struct register_costs family_registers[FAMILY_COUNT] = {
    [VECTOR] = {8, 21, 0, 11.75F},          [TILED] = {88, 49, 0.5F, 0.5F},
    [STAGED] = {23, 0, 2, 1.25F},           [DIRECT_RAW] = {45, 7, 1, 2.25F},
    [DIRECT_CONVERTED] = {46, 4, 1, 0.25F}, [DIRECT_SHARED] = {1, 18, 0, 1.75F},
};

static const float CYCLE_US = 1.0F / 1800;
static const float DISPATCH_US = 2.5F;
static const float SORTING_US = 2.5F;     /* beyond its dispatch */
static const float MEMORY_US = 0.038F;    /* for each core to get a kilobyte of weights */
static const float AUXILIARY_US = 0.044F; /* likewise, to convert X or to reduce partial sums */
static const float CORE_REGISTERS = 65536;
static const float LANE_REGISTERS = 255;

static float ceil_float(float value) {
    const float whole = (float)(int64_t)value;
    return whole < value ? whole + 1 : whole;
}

static float min_float(float a, float b) {
    return a < b ? a : b;
}

static enum family get_family(const struct kernel *kernel) {
    return kernel->tier - ANYMUL_TIER_VECTOR +
           (kernel->tier == ANYMUL_TIER_DIRECT ? kernel->tiling.x_source : 0);
}

/* ---- The weights ---------------------------------------------------------------------------- */

static float get_weight_bytes(const struct format *format) {
    return (float)format->block_bytes / (float)format->block_values;
}

/* A table of one entry only takes signs, which is as fast as an integer. */
static float count_code_instructions(const struct layout *layout) {
    const uint32_t bits = layout->code_bits;
    switch (layout->code_kind) {
    case CODE_TABLE: return bits ? 100 : 38;
    case CODE_INTEGER: return bits == 3 || bits == 5 || bits == 6 ? 60 : 38;
    case CODE_F16: return 40;
    default: return 97;
    }
}

/* For a lane to load and decode one fragment. */
static float count_decoding_instructions(const struct layout *layout, const struct kernel *kernel) {
    const int scales = (layout->group_kind != GROUP_NONE ? 23 : 0) + (layout->has_min ? 6 : 0);
    const bool shares_scales = kernel->tier == ANYMUL_TIER_DIRECT &&
                               kernel->tiling.warp_tile_rows > PANEL_ROWS &&
                               layout->group_span != FRAGMENT_COLUMNS;
    return count_code_instructions(layout) + (float)scales / (shares_scales ? 2.0F : 1);
}

static float count_fragment_words(const struct format *format) {
    const struct layout *layout = &format->layout;
    const int scales = (layout->has_min ? 6 : 0) + (layout->group_span == FRAGMENT_COLUMNS ? 4 : 0);
    return 8 * get_weight_bytes(format) + (float)scales;
}

/* The experts that at least one token row picks, if the token rows pick at random. */
static float count_used_matrices(const struct workload *workload) {
    const float matrices = (float)workload->matrices;
    const float token_rows = (float)workload->token_rows;
    return workload->has_experts
               ? min_float(token_rows, matrices * token_rows / (token_rows + 0.6F * matrices))
               : matrices;
}

/* ---- The kernel ----------------------------------------------------------------------------- */

float anymul_count_workgroups(const struct workload *workload, const struct choice *choice) {
    const struct tiling *t = &choice->kernel.tiling;
    const float matrices = count_used_matrices(workload);
    const float tiles = (float)workload->token_rows / matrices / (float)count_tile_tokens(t);
    const float token_tiles = !workload->has_experts ? matrices * ceil_float(tiles)
                              : choice->sorted       ? matrices * (tiles < 0.5F ? 1 : tiles + 0.5F)
                                                     : (float)workload->token_rows;
    return token_tiles * ceil_float((float)workload->rows / (float)count_tile_rows(t));
}

static float count_required_registers(const struct kernel *kernel, const struct format *format,
                                      float threads, float step) {
    const struct tiling *t = &kernel->tiling;
    const struct register_costs *costs = &family_registers[get_family(kernel)];
    const uint32_t partials =
        t->warp_tiles_k *
        (kernel->tier == ANYMUL_TIER_VECTOR ? TILE_COLUMNS / FRAGMENT_COLUMNS : 1);
    const float sums = (float)(count_tile_rows(t) * count_tile_tokens(t) * partials) / threads;
    const float fragments = (float)count_tile_rows(t) / 2 * step / FRAGMENT_COLUMNS / threads;
    return costs->fixed + sums +
           fragments * (costs->fragment + costs->word * count_fragment_words(format)) +
           costs->token * min_float((float)t->warp_tile_tokens, 64);
}

static float estimate_kernel_us(const struct capabilities *capabilities,
                                const struct workload *workload, const struct choice *choice) {
    const struct kernel *kernel = &choice->kernel;
    const struct tiling *t = &kernel->tiling;
    const struct costs *costs = &family_costs[get_family(kernel)];
    const float cores = (float)capabilities->cores;
    const float rows = (float)count_tile_rows(t);
    const float tokens = (float)count_tile_tokens(t);
    const float threads = (float)anymul_count_kernel_threads(capabilities, kernel);
    const float bytes = get_weight_bytes(workload->format);

    const float step = (float)anymul_get_kernel_k_step(capabilities, kernel);
    const float iterations = ceil_float((float)workload->k / (float)choice->splits / step);
    const float columns = iterations * step;
    const float queued =
        ceil_float(anymul_count_workgroups(workload, choice) * (float)choice->splits / cores);

    const float required = count_required_registers(kernel, workload->format, threads, step);
    const float registers =
        min_float(required, min_float(LANE_REGISTERS, CORE_REGISTERS / threads));
    const float resident = min_float(queued, (float)(int)(CORE_REGISTERS / threads / registers));

    const bool is_staged = kernel->tier == ANYMUL_TIER_TILED || kernel->tier == ANYMUL_TIER_STAGED;
    const float phases = (float)anymul_count_kernel_phases(capabilities, kernel);
    const float used_tokens = min_float(tokens, (float)workload->token_rows);
    const float column_cycles =
        rows / 1024 * costs->decoding *
            count_decoding_instructions(&workload->format->layout, kernel) +
        rows * tokens * phases / 2048 * costs->products +
        tokens / 512 * costs->x_loading * (is_staged ? 1 : (float)t->warp_tiles_m);
    const float losses =
        1 + costs->stall * 128 / (resident * threads) + costs->spill * (required - registers);
    const float x_bytes = t->x_source == X_RAW ? (float)workload->x_bytes : 2;

    const float iteration_issuing = queued * step * column_cycles / 4 * losses * CYCLE_US;
    const float issuing = iterations * iteration_issuing;
    const float iteration_cycles = step * column_cycles * 32 / threads;
    const float waves = ceil_float(queued / resident);
    const float waiting =
        waves * iterations *
        (costs->iteration_us + iteration_cycles * costs->latency_growth * CYCLE_US);
    const float column_us =
        count_used_matrices(workload) * (float)workload->rows * bytes / 1024 / cores * MEMORY_US;
    const float reading = (float)workload->k * column_us;
    const float cache_reading =
        queued * columns * (rows * bytes + used_tokens * x_bytes) / 1024 * costs->cache_us;
    const float main_loop = sqrtf(issuing * issuing + waiting * waiting + reading * reading +
                                  cache_reading * cache_reading);

    const float first_reading =
        min_float((float)workload->k, step * (float)choice->splits) * column_us;
    const float outer_cycles = threads / 32 * costs->prologue +
                               rows * used_tokens * (float)t->warp_tiles_k / 32 * costs->epilogue;
    return main_loop + (first_reading + iteration_issuing / 2) / waves + waves * costs->wave_us +
           queued * outer_cycles / 4 * CYCLE_US;
}

float anymul_estimate_microseconds(const struct capabilities *capabilities,
                                   const struct workload *workload, const struct choice *choice) {
    const bool converts_x = choice->kernel.tiling.x_source != X_RAW;
    const bool needs_row_exponents = workload->is_view && workload->format->type != ANYMUL_F16 &&
                                     choice->kernel.tier >= ANYMUL_TIER_STAGED;
    const bool has_reduction = choice->splits > 1;
    const float token_rows = (float)workload->token_rows;
    const float rows = (float)workload->rows;
    const float k = (float)workload->k;
    const float auxiliary_bytes =
        (converts_x ? token_rows * k * (float)(workload->x_bytes + 2) : 0) +
        (needs_row_exponents
             ? (float)workload->matrices * rows * k * get_weight_bytes(workload->format)
             : 0) +
        (has_reduction ? token_rows * rows * (float)sizeof(float) * (float)(choice->splits + 1)
                       : 0);
    const int dispatches =
        1 + (converts_x || needs_row_exponents || choice->sorted) + has_reduction;
    return (float)dispatches * DISPATCH_US + (choice->sorted ? SORTING_US : 0) +
           auxiliary_bytes / 1024 / (float)capabilities->cores * AUXILIARY_US +
           estimate_kernel_us(capabilities, workload, choice);
}
