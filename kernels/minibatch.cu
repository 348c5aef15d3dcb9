// Mini-batch k-means: moving the centres to their running means, and putting some on rows.
#include "cooperate.cuh"

constexpr int THREADS = 128, WARPS = THREADS / WARP;
constexpr int LABELS_EACH = 8, WARP_ROWS = LABELS_EACH * WARP;
constexpr int LOADS_IN_FLIGHT = 8;

// The sums are in batch order, so each is one thread's: blockIdx.x is the cluster, and the blocks along y share its
// columns. For each 1,024 rows, every warp lists the members among its share, and after a barrier all threads walk
// the lists in order. Those blocks all read the old count, so the new ones go to `report`, followed by *inertia.
template <class Stored>
__global__ void __launch_bounds__(THREADS)
learn_batch(const Stored* __restrict__ x, int n, int width, const double* __restrict__ weights,
            const int* __restrict__ labels, const double* __restrict__ counts, const double* __restrict__ inertia,
            double* __restrict__ centers, double* __restrict__ report) {
    __shared__ int members[WARPS][WARP_ROWS];
    __shared__ int lengths[WARPS];
    const int cluster = blockIdx.x;
    const double count = counts[cluster];

    for (int start = blockIdx.y * THREADS; start < width; start += gridDim.y * THREADS) {
        const int column = start + threadIdx.x;
        double sum = column < width ? __dmul_rn(centers[offset(cluster, width) + column], count) : 0;
        double gained = 0;
        for (long long first = warp_in_block() * WARP_ROWS, scanned = 0; scanned < n;
             first += WARPS * WARP_ROWS, scanned += WARPS * WARP_ROWS) {
            unsigned flags = 0;
#pragma unroll
            for (int i = 0; i < LABELS_EACH; ++i) {
                const long long row = first + i * WARP + lane_in_warp();
                flags |= (unsigned)((row < n ? labels[row] : -1) == cluster) << i;
            }
            if (!__syncthreads_or(flags)) continue;  // also the barrier before the lists are written again
            const int own_length =
                list_flagged<LABELS_EACH>(flags, [&](int rank, int item) { members[warp_in_block()][rank] = first + item; });
            if (lane_in_warp() == 0) lengths[warp_in_block()] = own_length;
            __syncthreads();

            for (int warp = 0; warp < WARPS && column < width; ++warp) {
                const int length = lengths[warp];
                for (int at = 0; at < length; at += LOADS_IN_FLIGHT) {
                    Stored values[LOADS_IN_FLIGHT];
                    double factors[LOADS_IN_FLIGHT];
#pragma unroll
                    for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
                        const int row = members[warp][min(at + i, length - 1)];
                        values[i] = x[offset(row, width) + column];
                        factors[i] = weights ? weights[row] : 1;
                    }
#pragma unroll
                    for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
                        if (at + i >= length) continue;
                        sum = __dadd_rn(sum, __dmul_rn(factors[i], widen(values[i])));
                        gained = __dadd_rn(gained, factors[i]);
                    }
                }
            }
        }
        const double new_count = __dadd_rn(count, gained);
        if (gained > 0) centers[offset(cluster, width) + column] = __dmul_rn(sum, __ddiv_rn(1, new_count));
        if (column == 0) report[cluster] = new_count;
        if (column == 0 && cluster == 0) report[gridDim.x] = *inertia;
    }
}

// `places` holds the clusters, then their rows. A thread copies a value.
template <class Stored>
__global__ void put_centers_on_rows(const Stored* x, int width, const long long* places, int n_places, double count,
                                    double* centers, double* counts) {
    for (long long at = thread_in_grid(); at < offset(n_places, width); at += threads_in_grid()) {
        const long long cluster = places[at / width], row = places[n_places + at / width], column = at % width;
        centers[cluster * width + column] = widen(x[row * width + column]);
        if (column == 0) counts[cluster] = count;
    }
}
