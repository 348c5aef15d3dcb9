// Builds the trees of sum_tree.cuh, and draws from one. A warp owns a node or a draw.
#include "sum_tree.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP;

// Sets nodes `first`, `first + step`, ... below `count` to the sum over the lanes of child(node).
template <class Child>
__device__ __forceinline__ void sum_nodes(double* nodes, int count, long long first, long long step, Child child) {
    constexpr int LOADS_IN_FLIGHT = 4;
    for (; first < count; first += LOADS_IN_FLIGHT * step) {
        double children[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) children[i] = child(first + i * step);
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
            if (first + i * step >= count) continue;
            const double sum = warp_sum(children[i]);
            if (lane_in_warp() == 0) nodes[first + i * step] = sum;
        }
    }
}

__global__ void __launch_bounds__(THREADS)
sum_first_level(const double* __restrict__ values, const double* __restrict__ weights, int n, double* __restrict__ tree) {
    const Masses masses{values, weights, n};
    sum_nodes(tree, Level::first(n).count, warp_in_grid(), warps_in_grid(),
              [&](long long node) { return masses.of(node * WARP + lane_in_warp()); });
}

// blockIdx.x picks one of several trees of `size` nodes, each with its ticket. All its blocks share the second
// level, and the last to finish does the rest, with a barrier between levels.
__global__ void __launch_bounds__(THREADS) sum_upper_levels(double* trees, int n, int size, int* tickets) {
    double* tree = trees + offset(blockIdx.x, size);
    Level level = Level::first(n);
    const auto climb = [&](long long first, long long step) {
        const Level above = level.above();
        sum_nodes(tree + above.start, above.count, first, step, [&](long long node) { return level.child(tree, node); });
        level = above;
    };
    climb(blockIdx.y * WARPS + warp_in_block(), gridDim.y * WARPS);
    if (level.is_root() || !is_last_block(tickets + blockIdx.x, gridDim.y)) return;
    while (!level.is_root()) {
        climb(warp_in_block(), WARPS);
        __syncthreads();
    }
}

__global__ void __launch_bounds__(THREADS)
draw_rows(const double* tree, const double* values, const double* weights, int n, const double* uniforms, int count,
          long long* rows) {
    for (long long draw = warp_in_grid(); draw < count; draw += warps_in_grid()) {
        const int row = draw_row(tree, {values, weights, n}, uniforms[draw]);
        if (lane_in_warp() == 0) rows[draw] = row;
    }
}
