// Small jobs on labels, a thread an item.
#include "common.cuh"

// `partners` starts at zero. The first row of a cluster to arrive leaves its other label there, plus one; a row
// that then finds a different one sets partners[k]. Whether any does is the same in every order.
__global__ void match_labels(const int* __restrict__ labels, const int* __restrict__ others, int n, int k, int* partners) {
    for (long long row = thread_in_grid(); row < n; row += threads_in_grid()) {
        int* partner = partners + labels[row];
        const int own = others[row] + 1;
        int found = *(volatile int*)partner;  // spares nearly every row the atomic
        if (found == 0) found = atomicCAS(partner, 0, own);
        if (found != 0 && found != own) {
            partners[k] = 1;
            return;
        }
    }
}

__global__ void set_labels(int* labels, const long long* rows, const int* clusters, int count) {
    for (long long at = thread_in_grid(); at < count; at += threads_in_grid()) labels[rows[at]] = clusters[at];
}
