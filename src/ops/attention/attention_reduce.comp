// Combines the splits of a row, each weighted by the exponential of its log-sum-exp. A workgroup
// owns REDUCE_COLUMNS columns, and its invocations share out the splits: one query has few rows and
// many splits. With fewer threads per row, a workgroup owns several rows.
#include "ops/attention/interface.h"

#define PARAMETERS ATTENTION_REDUCE_PARAMETERS
#define CONSTANTS(CONSTANT)
#include "common/portable.glsl"

ATTENTION_OPERANDS(DECLARE_NAME)
ATTENTION_LIMITS(DECLARE_NAME)

#include "ops/attention/logits.glsl"

CONSTANT uint COLUMN_THREADS = REDUCE_COLUMNS / 4;

// The sum of some splits' partials, weighted by exp(log-sum-exp - maximum).
struct Sum {
    vec4 values;
    float maximum, weight;
};

shared Sum sums[MAX_PORTABLE_THREADS];

Sum add_sums(Sum a, Sum b) {
    Sum sum;
    sum.maximum = max(a.maximum, b.maximum);
    const float a_factor = get_weight(a.maximum, sum.maximum);
    const float b_factor = get_weight(b.maximum, sum.maximum);
    sum.values = a.values * a_factor + b.values * b_factor;
    sum.weight = a.weight * a_factor + b.weight * b_factor;
    return sum;
}

// A split past the last is empty.
Sum load_split(uint row_number, uint column, uint split) {
    Sum sum;
    sum.values = vec4(0);
    sum.maximum = NO_LOGIT;
    sum.weight = 1.0;
    if (split < p.split_count) {
        const uint index = row_number * p.split_count + split;
        sum.values =
            uintBitsToFloat(load_words4(ATTENTION_PARTIALS, (index * p.sizes.x + column) / 4));
        sum.maximum = uintBitsToFloat(load_word(ATTENTION_LOG_SUMS, p.log_sums_offset + index));
    }
    return sum;
}

void run_workgroup(uint workgroup, uint thread) {
    const uint column_tile_count = divide_up(p.sizes.x, REDUCE_COLUMNS);
    const uint tile = (workgroup * THREADS + thread) / (COLUMN_THREADS * p.split_threads);
    const uint row_number = tile / column_tile_count;
    const uint column = tile % column_tile_count * REDUCE_COLUMNS + thread % COLUMN_THREADS * 4;
    const uint first_split = thread / COLUMN_THREADS % p.split_threads;
    const bool is_in_range = row_number < p.row_count && column < p.sizes.x;

    Sum sum = load_split(row_number, column, p.split_count);
    for (uint split = first_split; is_in_range && split < p.split_count;
         split += REDUCE_BATCH * p.split_threads) {
        Sum batch[REDUCE_BATCH];
        UNROLL (uint i = 0; i < REDUCE_BATCH; i++) {
            batch[i] = load_split(row_number, column, split + i * p.split_threads);
        }
        sum = add_sums(sum, add_sums(add_sums(batch[0], batch[1]), add_sums(batch[2], batch[3])));
    }
    for (uint distance = p.split_threads / 2; distance > 0; distance /= 2) {
        if (first_split / distance == 1) {
            sums[thread] = sum;
        }
        barrier();
        if (first_split < distance) {
            sum = add_sums(sum, sums[thread + distance * COLUMN_THREADS]);
        }
    }
    if (is_in_range && first_split == 0) {
        const uvec3 index = get_row_index(row_number, p.sizes);
        const float sink_factor = get_sink_factor(p.sinks_offset + index.y * p.sinks_stride,
                                                  sum.maximum + log(sum.weight));
        store_vec4(ATTENTION_Y, get_row(p.y_offset, p.sizes, p.y_strides, index), column,
                   sum.values * (sink_factor / sum.weight));
    }
}
