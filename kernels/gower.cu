// Gower's distances between two tables that are laid out by column, with NaN for missing values. A thread owns
// one row of y and a few of x, so neighbouring lanes load and store neighbouring values.
#include "common.cuh"

constexpr int ROWS = 4;

__global__ void gower(const double* __restrict__ x, int n, const double* __restrict__ y, int n_others, int width,
                      const double* __restrict__ weights, double* __restrict__ out) {
    const long long n_items = (n + (ROWS - 1LL)) / ROWS * n_others;
    for (long long item = thread_in_grid(); item < n_items; item += threads_in_grid()) {
        const long long top = item / n_others * ROWS, other = item % n_others;
        double gaps[ROWS] = {}, shared[ROWS] = {};
        for (int column = 0; column < width; ++column) {
            const double value = y[offset(column, n_others) + other], weight = weights[column];
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                if (top + i >= n) continue;
                const double gap = fabs(__dsub_rn(x[offset(column, n) + top + i], value));
                if (gap != gap) continue;
                gaps[i] = __dadd_rn(gaps[i], __dmul_rn(weight, gap < 1 ? gap : 1.0));
                shared[i] = __dadd_rn(shared[i], weight);
            }
        }
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (top + i < n) out[(top + i) * n_others + other] = gaps[i] / shared[i];
    }
}
