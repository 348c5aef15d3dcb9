// k-prototypes: each row's cheapest prototype, and the commonest categories of each cluster. mixed_protocol.py
// defines both. Costs are reference values, so nothing needs a second look. Votes are integers, so their
// atomics may land in any order.
#include "common.cuh"

constexpr int AT_ONCE = 4;  // prototypes that share each load of a row's value

// A thread owns a row. All lanes read the same prototypes. With `given` labels, those are the only choice.
__global__ void prototype_costs(const double* __restrict__ x, const int* __restrict__ codes, int n, int width,
                                int n_codes, const double* __restrict__ centers, const int* __restrict__ modes,
                                int n_clusters, double gamma, const int* __restrict__ given,
                                int* __restrict__ labels, double* __restrict__ costs) {
    for (long long row = thread_in_grid(); row < n; row += threads_in_grid()) {
        const int begin = given ? given[row] : 0, last = given ? begin : n_clusters - 1;
        int label = begin;
        double least = infinity<double>();
        for (long long first = begin; first <= last; first += AT_ONCE) {
            int clusters[AT_ONCE], mismatches[AT_ONCE] = {};
            double distances[AT_ONCE] = {};
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) clusters[i] = first + i < last ? (int)first + i : last;
            for (int column = 0; column < width; ++column) {
                const double value = x[row * width + column];
#pragma unroll
                for (int i = 0; i < AT_ONCE; ++i)
                    distances[i] = reference_step(distances[i], value, centers[offset(clusters[i], width) + column]);
            }
            for (int column = 0; column < n_codes; ++column) {
                const int code = codes[row * n_codes + column];
#pragma unroll
                for (int i = 0; i < AT_ONCE; ++i)
                    mismatches[i] += code >= 0 && code != modes[offset(clusters[i], n_codes) + column];
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                const double cost = __dadd_rn(distances[i], __dmul_rn(gamma, (double)mismatches[i]));
                if (cost < least) least = cost, label = clusters[i];
            }
        }
        labels[row] = label;
        costs[row] = least;
    }
}

// A thread owns a row, and moves its votes if its cluster changed. The tallies hold `n_held` clusters from
// `first` on. `counted` is the one of them that has the row's votes, or -1. Null votes are ones.
__global__ void move_votes(const int* __restrict__ codes, int n, int n_codes, const long long* __restrict__ starts,
                           const long long* __restrict__ votes, const int* __restrict__ labels, int first,
                           int n_held, int* __restrict__ counted, unsigned long long* __restrict__ tallies) {
    const long long n_categories = starts[n_codes];
    for (long long row = thread_in_grid(); row < n; row += threads_in_grid()) {
        const int source = counted[row], place = labels[row] - first;
        const int target = place >= 0 && place < n_held ? place : -1;
        if (source == target) continue;
        counted[row] = target;
        const unsigned long long vote = votes ? votes[row] : 1;
        for (int column = 0; column < n_codes; ++column) {
            const int code = codes[row * n_codes + column];
            if (code < 0) continue;
            if (source >= 0) atomicAdd(tallies + source * n_categories + starts[column] + code, 0 - vote);
            if (target >= 0) atomicAdd(tallies + target * n_categories + starts[column] + code, vote);
        }
    }
}

// A warp owns one column of one cluster.
__global__ void read_modes(const unsigned long long* __restrict__ tallies, int n_held, int n_codes,
                           const long long* __restrict__ starts, int* __restrict__ modes) {
    for (long long at = thread_in_grid() / WARP; at < offset(n_held, n_codes); at += threads_in_grid() / WARP) {
        const int column = at % n_codes, lane = threadIdx.x % WARP;
        const unsigned long long* votes = tallies + at / n_codes * starts[n_codes] + starts[column];
        unsigned long long most = 0;
        unsigned mode = ~0u;
        for (long long code = lane; code < starts[column + 1] - starts[column]; code += WARP)
            if (votes[code] > most) most = votes[code], mode = code;
        const bool has_most = warp_max(most) == most;
        mode = warp_min(has_most ? mode : ~0u);
        if (lane == 0) modes[at] = (int)mode;
    }
}
