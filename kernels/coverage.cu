// Merges newly added centres into each row's nearest. A thread owns a row, and a tie stays with the older centre.
#include "common.cuh"

__global__ void keep_nearer(const double* __restrict__ new_distances, const int* __restrict__ new_labels, int n,
                            int n_older, double* __restrict__ distances, int* __restrict__ owners) {
    for (long long row = thread_in_grid(); row < n; row += threads_in_grid()) {
        if (n_older > 0 && new_distances[row] >= distances[row]) continue;
        distances[row] = new_distances[row];
        owners[row] = n_older + new_labels[row];
    }
}
