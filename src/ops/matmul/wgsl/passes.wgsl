// The epilogue of a kernel whose warp tiles pass their sums through workgroup memory, PASS_TOKENS
// tokens at a time. They leave in the order of Y, so that stores coalesce.
//
// The kernel defines:
//   HAS_STAGE            whether its main loop uses that memory
//   Sums                 the type of an invocation's sums
//   store_shared_sums()  which writes those of one pass at get_sum_index()
//   load_shared_result() which gives the result of a pair of rows from there

#include epilogue.wgsl
#include shared_sums.wgsl

fn run_epilogue(work: WorkTile, sums: ptr<function, Sums>) {
    let scale = load_epilogue_scale(work);
    for (var first = 0u; first < min(WARP_TILE_TOKENS, work.token_count); first += PASS_TOKENS) {
        if HAS_STAGE || first != 0 {
            workgroupBarrier();
        }
        store_shared_sums(sums, first);
        workgroupBarrier();
        for (var item = thread; item < PASS_TILE_TOKENS * PAIRS; item += THREADS) {
            let pair = item % PAIRS;
            let pass_token = item / PAIRS;
            let token =
                pass_token / PASS_TOKENS * WARP_TILE_TOKENS + first + pass_token % PASS_TOKENS;
            if has_result(work, token, pair) {
                let result =
                    load_shared_result(get_sum_index(0, 0, pass_token, 2 * pair), token, pair);
                finish_pair(work, token, pair, result * scale);
            }
        }
    }
}
