// The vector tier, for few tokens, where reading the weights is all that takes time.

#include common.wgsl
#include weights.wgsl
#include work.wgsl
#include passes.wgsl

#include vector_sums.wgsl
#include vector_loop.wgsl

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let work = find_work_tile(group);
    if is_idle(work) {
        return;
    }
    begin_warp_tile();
    begin_main_loop(work);
    begin_epilogue(work);

    var sums: Sums;
    run_main_loop(work, &sums);
    run_epilogue(work, &sums);
}
