// Orders points for tree.cuh, and finds the ranges of values over its nodes.
//
// Each run of places is sorted along the column in which a sample of it spreads most, and so falls into shorter
// runs of equal length. Only ranks count: an outlier, a crowd of equal rows or any scale leaves the tree balanced.
// Long runs are sorted by the host's radix sort, and those of BLOCK_ROWS or fewer inside one block. Both sorts are
// stable, so equal rows stay in row order. The order affects speed only.
#include "cooperate.cuh"
#include "tree.cuh"

constexpr int BLOCK_BITS = 9, BLOCK_ROWS = 1 << BLOCK_BITS;
constexpr int RANGE_LEVELS = 8, RANGE_THREADS = 1 << (RANGE_LEVELS - 1);

struct Cut {
    int column;
    double origin;  // taking it away leaves the leading bits to what differs within the run

    // Bits that order as the row's value does.
    __device__ __forceinline__ unsigned long long rank(const double* row) const {
        const long long bits = __double_as_longlong(row[column] - origin + 0.0);
        return bits < 0 ? ~bits : bits | 1ull << 63;
    }
};

// Each of LANES neighbouring lanes brings one row of the sample. The whole warp must call it.
template <int LANES>
__device__ __forceinline__ Cut choose_cut(const double* row, int width) {
    Cut cut = {0, 0};
    double widest = -1;
#pragma unroll 1
    for (int column = 0; column < width; ++column) {
        const double low = warp_min<LANES>(row[column]), high = warp_max<LANES>(row[column]);
        if (high - low > widest) widest = high - low, cut = {column, low > 0 ? low : high < 0 ? high : 0};
    }
    return cut;
}

template <int LANES>
__device__ __forceinline__ int sample_place(int first, int count) {
    return first + (int)((2LL * (threadIdx.x % LANES) + 1) * count / (2 * LANES));
}

// The row at a place, after `shuffle` has been applied to the order `before`. Both are null at first.
__device__ __forceinline__ int row_at(const int* before, const long long* shuffle, int place) {
    return shuffle ? before[shuffle[place]] : place;
}

// Keys that sort each run of 2^run_bits places on its own. A block lies within one run, and a barrier publishes its cut.
__global__ void __launch_bounds__(BLOCK_ROWS)
cut_long_runs(const double* __restrict__ x, int n, int width, const int* __restrict__ before,
              const long long* __restrict__ shuffle, int run_bits, int* __restrict__ rows,
              unsigned long long* __restrict__ keys) {
    __shared__ Cut cut;
    const long long place = thread_in_grid(), run = place >> run_bits, first = run << run_bits;
    if (warp_in_block() == 0) {
        const int sample = sample_place<WARP>((int)first, (int)min(n - first, 1LL << run_bits));
        const Cut chosen = choose_cut<WARP>(x + offset(row_at(before, shuffle, sample), width), width);
        if (threadIdx.x == 0) cut = chosen;
    }
    __syncthreads();
    if (place >= n) return;
    const int row = rows[place] = row_at(before, shuffle, (int)place);
    const int number_bits = 32 - __clz((int)((n - 1LL) >> run_bits) | 1);
    keys[place] = (unsigned long long)run << (64 - number_bits) | cut.rank(x + offset(row, width)) >> number_bits;
}

// Halves a block's run down to the leaves, and writes the final order and points. A thread carries one row, and finds
// its new slot by counting the lower keys of its run. One barrier publishes the keys, and one the slots.
__global__ void __launch_bounds__(BLOCK_ROWS)
cut_short_runs(const double* __restrict__ x, int n, int width, const int* __restrict__ before,
               const long long* __restrict__ shuffle, int* __restrict__ rows, double* __restrict__ points) {
    constexpr int LANES = 2 * LEAF_ROWS;
    __shared__ int slots[BLOCK_ROWS];
    __shared__ unsigned long long keys[BLOCK_ROWS];
    const int start = blockIdx.x * BLOCK_ROWS, count = min(BLOCK_ROWS, n - start), slot = threadIdx.x;
    slots[slot] = row_at(before, shuffle, start + min(slot, count - 1));
    __syncthreads();

#pragma unroll 1
    for (int size = BLOCK_ROWS; size > LEAF_ROWS; size /= 2) {
        if (count <= size / 2) continue;
        const int first = slot & -size, length = max(min(size, count - first), 0), row = slots[slot];
        if (warp_in_block() * WARP < count) {
            const Cut cut = choose_cut<LANES>(x + offset(slots[sample_place<LANES>(first, length)], width), width);
            keys[slot] = cut.rank(x + offset(row, width)) >> BLOCK_BITS << BLOCK_BITS | slot;
        }
        __syncthreads();
        if (slot < count) {
            const unsigned long long own = keys[slot];
            int lower = 0;
#pragma unroll 8
            for (int other = first; other < first + length; ++other) lower += keys[other] < own;
            slots[first + lower] = row;
        }
        __syncthreads();
    }

    if (slot < count) rows[start + slot] = slots[slot];
    for (int index = slot; index < count * width; index += BLOCK_ROWS)
        points[offset(start, width) + index] = x[offset(slots[index / width], width) + index % width];
}

// The ranges of each column of `values` (by place) over the nodes of RANGE_LEVELS levels, from `level` upwards. A block
// owns one subtree, and a barrier separates its levels.
template <class T>
__global__ void __launch_bounds__(RANGE_THREADS)
node_ranges(const T* __restrict__ values, int n, int width, int level, T* ranges) {
    const TreeShape shape(n);
    for (int nodes = min(RANGE_THREADS, 1 << level); nodes > 0; nodes /= 2, --level) {
        for (int index = threadIdx.x; index < nodes * width; index += RANGE_THREADS) {
            const int node = (1 << level) + blockIdx.x * nodes + index / width, column = index % width;
            reinterpret_cast<Range<T>*>(ranges)[offset(node, width) + column] =
                fitted_range(shape, node, values, width, column, ranges);
        }
        __syncthreads();
    }
}

// The leaf that each query falls in or near. Sorting by it makes neighbouring threads take like walks.
__global__ void __launch_bounds__(128)
locate_queries(const double* __restrict__ queries, int count, const double* __restrict__ boxes, int n, int width,
               int* __restrict__ leaves) {
    if (thread_in_grid() >= count) return;
    const TreeShape shape(n);
    const Query<0> query(queries + thread_in_grid() * width, nullptr, boxes, width);
    int node = 1;
    while (!shape.is_leaf(node))
        node = 2 * node + (shape.first(2 * node + 1) < n && query.least_key(2 * node + 1) < query.least_key(2 * node));
    leaves[thread_in_grid()] = node;
}

// How many of every `spacing`-th leaf a walk would enter that prunes at each query's limit. blockIdx.y is the query.
__global__ void __launch_bounds__(128)
count_near_leaves(const double* __restrict__ queries, const double* __restrict__ limits, const double* __restrict__ boxes,
                  int n, int width, int kind, double power, int spacing, int* total) {
    const long long leaf = thread_in_grid() * spacing;
    const Query<0> query(queries + offset(blockIdx.y, width), nullptr, boxes, width, {kind, power});
    const bool is_near = leaf * LEAF_ROWS < n && query.least_key((1 << TreeShape(n).depth) + (int)leaf) < limits[blockIdx.y];
    claim_place(total, is_near);
}
