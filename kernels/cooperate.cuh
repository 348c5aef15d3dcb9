// Ways for the threads of a warp, or the blocks of a grid, to share out work. Blocks are one-dimensional.
#pragma once
#include "common.cuh"

__device__ __forceinline__ int lane_in_warp() { return threadIdx.x % WARP; }
__device__ __forceinline__ int warp_in_block() { return threadIdx.x / WARP; }
__device__ __forceinline__ long long warp_in_grid() { return thread_in_grid() / WARP; }
__device__ __forceinline__ long long warps_in_grid() { return threads_in_grid() / WARP; }

__device__ constexpr int pieces(int count, int size) { return count / size + (count % size != 0); }

__device__ __forceinline__ int set_below_lane(unsigned ballot) {
    return __popc(ballot & ((1u << lane_in_warp()) - 1));
}

// Bit i of a lane's `flags` stands for item i * WARP + lane. Calls emit(rank, item) for the flagged items, ranked
// in rising order, and returns their number. The whole warp must call it.
template <int BITS, class Emit>
__device__ __forceinline__ int list_flagged(unsigned flags, Emit emit) {
    int count = 0;
#pragma unroll
    for (int bit = 0; bit < BITS; ++bit) {
        const bool flagged = flags >> bit & 1;
        const unsigned ballot = __ballot_sync(ALL_LANES, flagged);
        if (flagged) emit(count + set_below_lane(ballot), bit * WARP + lane_in_warp());
        count += __popc(ballot);
    }
    return count;
}

// The first of `count` places that one atomic claims for the whole warp, which must agree on the count.
__device__ __forceinline__ int claim_places(int* length, int count) {
    int first = 0;
    if (lane_in_warp() == 0) first = atomicAdd(length, count);
    return __shfl_sync(ALL_LANES, first, 0);
}

// A place in a list for each lane that wants one. The whole warp must call it.
__device__ __forceinline__ int claim_place(int* length, bool wanted) {
    const unsigned ballot = __ballot_sync(ALL_LANES, wanted);
    return ballot ? claim_places(length, __popc(ballot)) + set_below_lane(ballot) : 0;
}

// True in the block that arrives last of the `blocks` that share a ticket. It sees what the others wrote before
// they arrived, and nobody waits. Every thread must call it. The ticket starts and ends at zero.
__device__ __forceinline__ bool is_last_block(int* ticket, int blocks) {
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicAdd(ticket, 1) == blocks - 1;
        if (last) *ticket = 0;
        __threadfence();
    }
    __syncthreads();
    return last;
}

// `total` plus the lanes' terms, added one after another, in every lane.
__device__ __forceinline__ double add_in_lane_order(double total, double term) {
#pragma unroll
    for (int lane = 0; lane < WARP; ++lane) total = __dadd_rn(total, __shfl_sync(ALL_LANES, term, lane));
    return total;
}
