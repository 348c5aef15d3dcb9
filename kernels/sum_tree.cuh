// The protocol's tree sum of masses, kept at every fifth level, and draws from it.
//
// A warp's butterfly over distances 1, 2, 4, 8 and 16 is five levels of the tree. So a stored node is the sum of 32
// below it: the first level sums rows, the levels follow each other in one array, and the root comes last. There
// are at least two. Padding adds exact zeros, and a draw never turns towards one.
#pragma once
#include "cooperate.cuh"

struct Masses {
    const double* values;
    const double* weights;  // null means ones
    int n;

    __device__ __forceinline__ double weight(long long row) const { return weights && row < n ? weights[row] : 1; }
    __device__ __forceinline__ double value(long long row) const { return row < n ? values[row] : 0; }
    __device__ __forceinline__ double of(long long row) const { return __dmul_rn(weight(row), value(row)); }
};

struct Level {
    int start, count;

    static __device__ __forceinline__ Level first(int n) { return {0, pieces(n, WARP)}; }
    __device__ __forceinline__ Level above() const { return {start + count, pieces(count, WARP)}; }
    __device__ __forceinline__ bool is_root() const { return start > 0 && count == 1; }

    // This lane's among the children of a node of the level above.
    __device__ __forceinline__ double child(const double* tree, long long node) const {
        const long long at = node * WARP + lane_in_warp();
        return at < count ? tree[start + at] : 0;
    }
};

// Which of the warp's 32 masses the target falls in. The target becomes relative to that one.
__device__ __forceinline__ int descend_warp(double mass, double& target) {
    double sums[5] = {mass};
#pragma unroll
    for (int height = 1; height < 5; ++height)
        sums[height] = __dadd_rn(sums[height - 1], __shfl_xor_sync(ALL_LANES, sums[height - 1], 1 << (height - 1)));
    int lane = 0;
#pragma unroll
    for (int height = 4; height >= 0; --height) {
        const double left = __shfl_sync(ALL_LANES, sums[height], lane);
        const double right = __shfl_sync(ALL_LANES, sums[height], lane + (1 << height));
        if (target <= left || right == 0) continue;
        target = __dsub_rn(target, left);
        lane += 1 << height;
    }
    return lane;
}

// The row that a draw picks, in every lane of the warp.
__device__ __forceinline__ int draw_row(const double* tree, const Masses& masses, double uniform) {
    Level root = Level::first(masses.n);
    int depth = 0;
    for (; !root.is_root(); ++depth) root = root.above();
    double target = __dmul_rn(uniform, tree[root.start]);
    int node = 0;
    while (depth-- > 0) {
        Level level = Level::first(masses.n);
        for (int i = 0; i < depth; ++i) level = level.above();
        node = node * WARP + descend_warp(level.child(tree, node), target);
    }
    return node * WARP + descend_warp(masses.of(offset(node, WARP) + lane_in_warp()), target);
}
