// Exact sums by cluster (exact_sums.cuh): moving rows between them, and reading their means.
//
// Ownership. A block scans its own span of rows, and notes a move for each cluster that a row joins or leaves.
// When its buffer may fill, it sorts the moves by cluster and deals them out in stretches to teams of threads,
// one thread a column. A thread adds in registers for as long as the cluster stays the same, so global atomics
// are few even when every row moves. They add integers, so neither their order nor the sort's affects the result.
// Splitting is symmetric in sign, so a row leaves a sum as exactly the limbs that it brought.
//
// Synchronisation. A barrier separates each phase that writes the shared arrays from the next that reads them.
#include "cooperate.cuh"
#include "exact_sums.cuh"
#include "runs.cuh"

constexpr int THREADS = 256;
constexpr int SCANNED_ROWS = 4 * THREADS, CAPACITY = 4 * SCANNED_ROWS;
constexpr int BUCKETS_EACH = 4, BUCKETS = BUCKETS_EACH * THREADS;
constexpr int HELD_LIMBS = 3;  // longer sums take several passes
constexpr int LOADS_IN_FLIGHT = 8;

struct alignas(8) Move {
    int row;
    int code;  // the cluster joined, or the complement of the cluster left

    __device__ __forceinline__ int cluster() const { return code < 0 ? ~code : code; }
};

struct Moves {
    Move found[CAPACITY];
    unsigned short order[CAPACITY];
    int places[BUCKETS];
    int warp_totals[THREADS / WARP];
    int count, moved_rows;

    __device__ __forceinline__ Move sorted(int position) const { return found[order[position]]; }

    // A counting sort. Clusters that share a bucket stay mixed, which costs only atomics.
    __device__ __forceinline__ void sort(int length) {
        int* own = places + BUCKETS_EACH * threadIdx.x;
        for (int i = 0; i < BUCKETS_EACH; ++i) own[i] = 0;
        __syncthreads();
        for (int at = threadIdx.x; at < length; at += THREADS) atomicAdd(places + found[at].cluster() % BUCKETS, 1);
        __syncthreads();

        int end = 0;
        for (int i = 0; i < BUCKETS_EACH; ++i) end += own[i];
        for (int distance = 1; distance < WARP; distance *= 2) {
            const int before = __shfl_up_sync(ALL_LANES, end, distance);
            if (lane_in_warp() >= distance) end += before;
        }
        if (lane_in_warp() == WARP - 1) warp_totals[warp_in_block()] = end;
        __syncthreads();
        for (int warp = 0; warp < warp_in_block(); ++warp) end += warp_totals[warp];
        for (int i = BUCKETS_EACH - 1; i >= 0; --i) own[i] = end -= own[i];
        __syncthreads();

        for (int at = threadIdx.x; at < length; at += THREADS)
            order[atomicAdd(places + found[at].cluster() % BUCKETS, 1)] = at;
        __syncthreads();
    }
};

// One thread's running sum of some limbs of one column of one cluster.
struct HeldSum {
    SumGrid grid;
    int first_limb, width;
    long long* sums;
    int column;
    int cluster = 0;
    long long limbs[HELD_LIMBS] = {};

    __device__ __forceinline__ void add(int to_cluster, double term) {
        if (to_cluster != cluster) flush();
        cluster = to_cluster;
#pragma unroll 1
        for (int limb = 0; limb < first_limb; ++limb) grid.split(term, limb);
#pragma unroll
        for (int i = 0; i < HELD_LIMBS; ++i)
            if (first_limb + i < grid.n_limbs) limbs[i] += grid.split(term, first_limb + i);
    }

    // Of two lanes `distance` apart that hold the same sum, the lower takes both.
    __device__ __forceinline__ void pool(int distance) {
        const bool same = __shfl_xor_sync(ALL_LANES, cluster, distance) == cluster;
#pragma unroll
        for (int i = 0; i < HELD_LIMBS; ++i) {
            if (first_limb + i >= grid.n_limbs) continue;
            const long long theirs = __shfl_xor_sync(ALL_LANES, limbs[i], distance);
            if (same) limbs[i] = lane_in_warp() & distance ? 0 : limbs[i] + theirs;
        }
    }

    __device__ __forceinline__ void flush() {
        const long long first = (offset(cluster, grid.n_limbs) + first_limb) * width + column;
#pragma unroll
        for (int i = 0; i < HELD_LIMBS; ++i) {
            if (limbs[i] == 0) continue;
            atomicAdd(reinterpret_cast<unsigned long long*>(sums + first + offset(i, width)), (unsigned long long)limbs[i]);
            limbs[i] = 0;
        }
    }
};

// Adds weight * value for each move. A null table is one column of ones.
template <class Stored>
__device__ __forceinline__ void add_moves(const Moves& moves, int count, const Stored* x, int width,
                                          const double* weights, SumGrid grid, long long* sums) {
    int team_size = 1;
    while (team_size < min(width, THREADS)) team_size *= 2;
    const int stretch = pieces(count, THREADS / team_size), begin = threadIdx.x / team_size * stretch;

    for (int first_limb = 0; first_limb < grid.n_limbs; first_limb += HELD_LIMBS) {
        for (int start = 0; start < width; start += team_size) {
            const int column = start + threadIdx.x % team_size;
            const int end = column < width ? min(count, begin + stretch) : 0;
            HeldSum held{grid, first_limb, width, sums, column};
            for (int at = begin; at < end; at += LOADS_IN_FLIGHT) {
                Stored values[LOADS_IN_FLIGHT];
                double factors[LOADS_IN_FLIGHT];
                int codes[LOADS_IN_FLIGHT];
#pragma unroll
                for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
                    const Move move = moves.sorted(min(at + i, end - 1));
                    values[i] = x ? x[offset(move.row, width) + column] : 1;
                    factors[i] = weights ? weights[move.row] : 1;
                    codes[i] = move.code;
                }
#pragma unroll
                for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
                    if (at + i >= end) continue;
                    const double term = __dmul_rn(factors[i], widen_finite(values[i]));
                    held.add(Move{0, codes[i]}.cluster(), codes[i] < 0 ? -term : term);
                }
            }
            for (int distance = team_size; distance < WARP; distance *= 2) held.pool(distance);
            held.flush();
        }
    }
}

// Moves each row from the cluster in `summed_labels` (negative, or a null array: from none) to that in `labels`
// (null: the first), records that it did, and adds the number of such rows to `changed` if there is one.
template <class Stored>
__global__ void __launch_bounds__(THREADS, 2)
move_rows(const Stored* __restrict__ x, int n, int width, const double* __restrict__ weights,
          const int* __restrict__ labels, int* __restrict__ summed_labels, const int* __restrict__ grids,
          long long* value_sums, long long* weight_sums, long long* changed) {
    __shared__ Moves moves;
    if (threadIdx.x == 0) moves.count = moves.moved_rows = 0;
    __syncthreads();

    const long long span = pieces(pieces(n, gridDim.x), WARP) * (long long)WARP;
    const long long end = min((blockIdx.x + 1) * span, (long long)n);
    int moved_rows = 0;
    for (long long first = blockIdx.x * span; first < end; first += SCANNED_ROWS) {
        int to[SCANNED_ROWS / THREADS], from[SCANNED_ROWS / THREADS];
#pragma unroll
        for (int i = 0; i < SCANNED_ROWS / THREADS; ++i) {
            const long long row = first + i * THREADS + threadIdx.x;
            to[i] = row >= end ? -1 : labels ? labels[row] : 0;
            from[i] = row < end && summed_labels ? summed_labels[row] : -1;
        }
#pragma unroll
        for (int i = 0; i < SCANNED_ROWS / THREADS; ++i) {
            if (to[i] == from[i]) continue;
            const int row = first + i * THREADS + threadIdx.x;
            moves.found[atomicAdd(&moves.count, 1)] = {row, to[i]};
            if (from[i] >= 0) moves.found[atomicAdd(&moves.count, 1)] = {row, ~from[i]};
            if (summed_labels) summed_labels[row] = to[i];
            ++moved_rows;
        }
        __syncthreads();
        const int count = moves.count;
        __syncthreads();
        if (count == 0 || (count + 2 * SCANNED_ROWS <= CAPACITY && first + SCANNED_ROWS < end)) continue;

        if (threadIdx.x == 0) moves.count = 0;
        moves.sort(count);
#pragma unroll 1
        for (int of_weights = 0; of_weights < 2; ++of_weights)
            add_moves(moves, count, of_weights ? nullptr : x, of_weights ? 1 : width, weights,
                      of_weights ? SumGrid::of_weights(grids) : SumGrid::of_values(grids),
                      of_weights ? weight_sums : value_sums);
        __syncthreads();
    }

    if (moved_rows) atomicAdd(&moves.moved_rows, moved_rows);
    __syncthreads();
    if (threadIdx.x == 0 && changed && moves.moved_rows)
        atomicAdd(reinterpret_cast<unsigned long long*>(changed), (unsigned long long)moves.moved_rows);
}

// A thread a value. `means` takes the centres, then their residuals, then the weights.
__global__ void read_means(const long long* value_sums, const long long* weight_sums, const int* grids, int k, int width,
                           double* means) {
    const ClusterSums sums(value_sums, weight_sums, grids, width);
    const long long size = offset(k, width);
    for (long long at = thread_in_grid(); at < size; at += threads_in_grid()) {
        const int cluster = at / width, column = at % width;
        const Double2 weight = sums.weight(cluster), mean = sums.mean(cluster, column, weight);
        means[at] = mean.high;
        means[size + at] = mean.low;
        if (column == 0) means[2 * size + cluster] = weight.high;
    }
}
