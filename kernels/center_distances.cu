// The reference distance from each row to its centre. A lane owns a row; row_distance.cuh coalesces the loads.
#include "row_distance.cuh"

constexpr int THREADS = 128;

// Null labels mean the first centre, and null residuals none.
template <class Stored>
__global__ void __launch_bounds__(THREADS)
center_distances(const Stored* __restrict__ x, int n, int width, const double* __restrict__ centers,
                 const int* __restrict__ labels, const double* __restrict__ residuals, bool root,
                 double* __restrict__ distances) {
    __shared__ SlabTerms slabs[THREADS / WARP];
    for (long long first = warp_in_grid() * WARP; first < n; first += threads_in_grid()) {
        const int row = first + lane_in_warp() < n ? (int)first + lane_in_warp() : -1;
        const int center = labels && row >= 0 ? labels[row] : 0;
        const double distance = warp_row_distance(slabs[warp_in_block()], Table<Stored>{x, width}, row,
                                                  Table<double>{centers, width}, center, residuals);
        if (row >= 0) distances[row] = root ? __dsqrt_rn(distance) : distance;
    }
}
