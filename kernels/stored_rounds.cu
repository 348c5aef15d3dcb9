// Average, complete and weighted linkage: the search and apply steps of rounds.cuh over a square matrix of costs.
//
// The matrix stays symmetric among the live clusters, so every read runs along a row. Neighbouring threads take
// neighbouring entries of the live list, which holds names in rising runs.
//
// Merges apply in place. The thread of a union and another cluster reads only the rows of the union's parts, and
// writes that pair's two entries. If the other is a union too, the lower of them computes the entry from the four
// between their parts, in the protocol's order, and the higher does nothing. So no entry has a second user.
#include "rounds.cuh"

constexpr int THREADS = 256, MOST_THREADS = 768;
constexpr int IN_FLIGHT = 4;  // entries that a thread asks for before it uses the first

// The order of STORED_METHODS.
enum Method { AVERAGE, COMPLETE, WEIGHTED };

struct Union {
    int heavy, light, method;
    double share;

    __device__ __forceinline__ Union(const Rounds& rounds, int low, int high, int method) : method(method) {
        const double low_size = rounds.sizes()[low], high_size = rounds.sizes()[high];
        heavy = high_size > low_size ? high : low;
        light = high_size > low_size ? low : high;
        share = method == WEIGHTED ? 0.5 : __ddiv_rn(fmin(low_size, high_size), low_size + high_size);
    }

    __device__ __forceinline__ double cost(double to_heavy, double to_light) const {
        if (method == COMPLETE) return to_light > to_heavy ? to_light : to_heavy;
        return __dadd_rn(to_heavy, __dmul_rn(__dsub_rn(to_light, to_heavy), share));
    }
};

struct StoredCosts {
    Rounds rounds;
    double* matrix;
    int n_live, method;

    __device__ __forceinline__ double& at(int row, int column) const { return matrix[offset(row, rounds.n) + column]; }

    // A thread's next few live clusters other than `own`; negative where there is none.
    __device__ __forceinline__ void gather(int (&names)[IN_FLIGHT], int first, int own) const {
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; ++i) {
            const int position = first + i * blockDim.x + threadIdx.x;
            names[i] = position < n_live ? rounds.live()[position] : own;
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; ++i)
            if (names[i] == own || rounds.partners()[names[i]] == GONE) names[i] = -1;
    }

    // A block takes one searcher at a time. Others may see its partner change, but never to or from GONE.
    __device__ __forceinline__ bool search(const int* list, int count) const {
        __shared__ Ranked of_warps[MOST_THREADS / WARP];
        for (int position = blockIdx.x; position < count; position += gridDim.x) {
            const int searcher = list[position];
            Ranked best = unranked();
            for (int first = 0; first < n_live; first += IN_FLIGHT * blockDim.x) {
                int names[IN_FLIGHT];
                double costs[IN_FLIGHT];
                gather(names, first, searcher);
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; ++i) costs[i] = names[i] < 0 ? 0 : at(searcher, names[i]);
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; ++i)
                    if (names[i] >= 0) keep_least(best, {costs[i], names[i]});
            }
            best = warp_least(best);
            if (lane_in_warp() == 0) of_warps[warp_in_block()] = best;
            __syncthreads();
            if (warp_in_block() == 0) {
                best = warp_least(threadIdx.x < blockDim.x / WARP ? of_warps[threadIdx.x] : unranked());
                if (threadIdx.x == 0) rounds.note(searcher, best);
            }
            __syncthreads();
        }
        return true;
    }

    // A block takes one merge and one stretch of the live list at a time. Blocks that run together share the stretch,
    // so their scattered writes down the unions' columns fall in the same few rows.
    __device__ __forceinline__ void apply(int round, int end) const {
        const int n_merges = end - round, stretch = IN_FLIGHT * blockDim.x;
        for (long long item = blockIdx.x; item < offset(pieces(n_live, stretch), n_merges); item += gridDim.x) {
            const int merge = round + item % n_merges, low = rounds.lows()[merge];
            const Union own(rounds, low, rounds.highs()[merge], method);
            const auto cost_to = [&](int name) { return own.cost(at(own.heavy, name), at(own.light, name)); };
            int names[IN_FLIGHT];
            double costs[IN_FLIGHT];
            bool is_part[IN_FLIGHT];
            gather(names, item / n_merges * stretch, low);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) {
                is_part[i] = names[i] >= 0 && rounds.merged_in()[names[i]] == round;
                if (is_part[i] && (names[i] < low || rounds.partners()[names[i]] < names[i])) names[i] = -1;
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) costs[i] = names[i] < 0 ? 0 : cost_to(names[i]);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) {
                if (names[i] < 0) continue;
                if (is_part[i]) {
                    const int high = rounds.partners()[names[i]];
                    const Union other(rounds, names[i], high, method);
                    const double to_high = cost_to(high);
                    costs[i] = other.heavy == high ? other.cost(to_high, costs[i]) : other.cost(costs[i], to_high);
                }
                at(low, names[i]) = at(names[i], low) = costs[i];
            }
        }
    }
};

__global__ void __launch_bounds__(MOST_THREADS)
search_stored(int* integers, double* reals, int n, const int* counts, double* matrix) {
    const Rounds rounds{integers, reals, n};
    StoredCosts{rounds, matrix, counts[LIVE], 0}.search(rounds.searchers(), counts[SEARCHERS]);
}

__global__ void __launch_bounds__(THREADS)
apply_stored(int* integers, double* reals, int n, const int* counts, double* matrix, int method) {
    StoredCosts{{integers, reals, n}, matrix, counts[LIVE], method}.apply(n - counts[LIVE], counts[MERGES]);
}

__global__ void __launch_bounds__(MOST_THREADS, 1)
small_stored_rounds(int* integers, double* reals, int n, int* counts, double* matrix, int n_live, int method,
                    int free_searches, int most_searchers, int allowance) {
    const Rounds rounds{integers, reals, n};
    const StoredCosts costs{rounds, matrix, n_live, method};
    run_small_rounds(rounds, counts, costs, free_searches, most_searchers, allowance);
}
