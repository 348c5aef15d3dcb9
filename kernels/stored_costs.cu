// The first costs of average, complete and weighted linkage, as a symmetric float64 matrix. A block fills one tile.
#include "distances.cuh"

using CostTile = SquareTile<Reference>;

// `unit` times the reference distance, or with `root` its root: the same bits both ways round. The tiles are counted
// as in pairwise.cu. Sixteen neighbouring threads fill 256 consecutive bytes.
__global__ void __launch_bounds__(CostTile::THREADS)
reference_costs(const double* __restrict__ x, int n, int width, int x_first, int y_first, bool root, double unit,
                double* __restrict__ matrix) {
    __shared__ CostTile::Shared shared;
    x_first += blockIdx.y * SIDE;
    y_first += blockIdx.x * SIDE;
    CostTile::Sums<double> sums;
    const RowSource<double> rows{x, x_first, n}, columns{x, y_first, n};
    CostTile::compute(shared, Reference(), rows, columns, width, sums);
    CostTile::for_each_pair([&](int i, int j) {
        const int row = x_first + CostTile::x_slot(i), column = y_first + CostTile::y_slot(j);
        if (row < n && column < n) matrix[offset(row, n) + column] = root ? __dsqrt_rn(sums[i][j]) : sums[i][j] * unit;
    });
}

constexpr int COPY_ROWS = 8;  // at a time, a warp each

// Copies the entries above the diagonal of a square or condensed matrix to both sides. A tile turns in shared memory,
// behind one barrier, so that both writes run along rows.
template <class Stored>
__global__ void __launch_bounds__(COPY_ROWS * WARP)
given_costs(const Stored* __restrict__ given, int n, bool condensed, double* __restrict__ matrix) {
    __shared__ double tile[WARP][WARP + 1];
    const int top = blockIdx.y * WARP, left = blockIdx.x * WARP, lane = threadIdx.x % WARP;
    if (left < top) return;
    for (int i = threadIdx.x / WARP; i < WARP; i += COPY_ROWS) {
        const int row = top + i, column = left + lane;
        if (row >= column || column >= n) continue;
        const long long skipped = condensed ? offset(row + 1, row + 2) / 2 : 0;
        matrix[offset(row, n) + column] = tile[i][lane] = widen(given[offset(row, n) + column - skipped]);
    }
    __syncthreads();
    for (int i = threadIdx.x / WARP; i < WARP; i += COPY_ROWS) {
        const int row = left + i, column = top + lane;
        if (column < row && row < n) matrix[offset(row, n) + column] = tile[lane][i];
    }
}
