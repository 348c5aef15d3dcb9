// The rounds of backends/merge_protocol.py, apart from the costs: who searches, who merges, who loses a partner.
//
// A round has four steps: search, pair, apply, release. Each reads what the one before wrote, so a launch or a
// barrier separates them. The steps stride over a grid, which lets a large round take a launch for each, and one
// block run many small rounds in a row. Atomics decide only the order within lists, and no result depends on it.
#pragma once
#include "cooperate.cuh"
#include "keys.cuh"

constexpr int NO_PARTNER = -1, GONE = -2, END_OF_LIST = -1;

// As in backends/cuda/merging/rounds.py. The last two are the lengths of lists, so n - LIVE names the next large round.
enum Count { PAIRED_ROUND, MERGES, SEARCHERS, LIVE };
enum Standing { UNCHOSEN, CHOSEN, IN_RING };

// A search ranks clusters by cost as the key and name as the row.
__device__ __forceinline__ void keep_least(Ranked& least, Ranked other) {
    if (other < least) least = other;
}

// The least of each LANES neighbouring lanes, in all of them. The whole warp must call it.
template <int LANES = WARP>
__device__ __forceinline__ Ranked warp_least(Ranked least) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        keep_least(least, {__shfl_xor_sync(ALL_LANES, least.key, distance),
                           __shfl_xor_sync(ALL_LANES, least.row, distance)});
    return least;
}

// Arrays of n values each, by name unless they are lists.
struct Rounds {
    int* integers;
    double* reals;
    int n;

    __device__ __forceinline__ int* live() const { return integers; }  // a list; small rounds leave the gone in it
    __device__ __forceinline__ int* searchers(int turn = 0) const { return integers + offset(1 + turn, n); }
    __device__ __forceinline__ int* lows() const { return integers + offset(3, n); }  // by merge
    __device__ __forceinline__ int* highs() const { return integers + offset(4, n); }
    __device__ __forceinline__ int* partners() const { return integers + offset(5, n); }
    // Those whose partner a cluster is, as a linked list.
    __device__ __forceinline__ int* first_followers() const { return integers + offset(6, n); }
    __device__ __forceinline__ int* next_followers() const { return integers + offset(7, n); }
    __device__ __forceinline__ int* searches() const { return integers + offset(8, n); }
    __device__ __forceinline__ int* standings() const { return integers + offset(9, n); }
    // A round is known by the number of merges before it. This is the last in which each name merged.
    __device__ __forceinline__ int* merged_in() const { return integers + offset(10, n); }

    __device__ __forceinline__ double* sizes() const { return reals; }
    __device__ __forceinline__ double* noted_costs() const { return reals + n; }
    __device__ __forceinline__ double* merge_costs() const { return reals + offset(2, n); }

    __device__ __forceinline__ void note(int searcher, Ranked nearest) const {
        partners()[searcher] = nearest.row;
        noted_costs()[searcher] = nearest.key;
    }

    __device__ __forceinline__ void follow(int name, int partner) const {
        next_followers()[name] = atomicExch(first_followers() + partner, name);
    }

    __device__ __forceinline__ bool may_search(int name, int free_searches) const {
        return searches()[name] < free_searches || standings()[name] != UNCHOSEN;
    }

    // Two clusters become each other's partners only when one of them searches, so the searchers find every merge.
    // Calls wake(name) once for each cluster that had stopped searching and is now chosen.
    template <class Wake>
    __device__ __forceinline__ void pair(const int* list, int count, int round, int* n_merges, Wake wake) const {
        for (long long at = thread_in_grid(); at < count; at += threads_in_grid()) {
            const int name = list[at], partner = partners()[name], partners_partner = partners()[partner];
            searches()[name] += 1;
            if (partners_partner != name) {
                follow(name, partner);
                if (atomicExch(standings() + partner, CHOSEN) == UNCHOSEN && partners_partner == NO_PARTNER)
                    wake(partner);
                continue;
            }
            const int low = min(name, partner), high = max(name, partner);
            if (atomicExch(merged_in() + low, round) == round) continue;  // both searched
            merged_in()[high] = round;
            const int merge = atomicAdd(n_merges, 1);
            lows()[merge] = low;
            highs()[merge] = high;
            merge_costs()[merge] = noted_costs()[name];
        }
    }

    // Turns one part of a merge into the union, or into nothing. It writes only to that part.
    __device__ __forceinline__ void retire(int name, int mate) const {
        partners()[name] = name < mate ? NO_PARTNER : GONE;
        if (name > mate) return;
        sizes()[name] += sizes()[mate];
        searches()[name] = 0;
        standings()[name] = UNCHOSEN;
        first_followers()[name] = END_OF_LIST;
    }

    // The release step in time proportional to what changed. Calls wake(name) for each searcher of the next round.
    template <class Wake>
    __device__ __forceinline__ void release(int round, int n_merges, int free_searches, Wake wake) const {
        for (long long at = 2LL * round + thread_in_grid(); at < 2LL * n_merges; at += threads_in_grid()) {
            const int low = lows()[at / 2], high = highs()[at / 2];
            const int name = at % 2 ? high : low, mate = at % 2 ? low : high;
            int follower = first_followers()[name];
            for (; follower != END_OF_LIST; follower = next_followers()[follower]) {
                if (follower == mate) continue;
                partners()[follower] = NO_PARTNER;
                if (may_search(follower, free_searches)) wake(follower);
            }
            retire(name, mate);
            if (name == low) wake(low);
        }
    }
};

// Runs rounds in a grid of one block, until the tree is finished, nobody or too many would search, or the allowance
// of searches is spent. `costs.search` must hold a barrier after its last write, and may give up on a round.
template <class Costs>
__device__ __forceinline__ void run_small_rounds(const Rounds& rounds, int* counts, const Costs& costs,
                                                 int free_searches, int most_searchers, int allowance) {
    __shared__ int n_merges, lengths[2];
    if (threadIdx.x == 0) n_merges = counts[MERGES], lengths[0] = counts[SEARCHERS], lengths[1] = 0;
    __syncthreads();

    for (int turn = 0;; turn ^= 1) {
        const int round = n_merges, count = lengths[turn];
        if (round == rounds.n - 1 || count == 0 || count > most_searchers || allowance <= 0) break;
        allowance -= count;
        const int* list = rounds.searchers(turn);
        if (!costs.search(list, count)) {
            for (int at = threadIdx.x; at < count; at += blockDim.x) rounds.partners()[list[at]] = NO_PARTNER;
            break;
        }
        const auto wake = [&](int name) { rounds.searchers(turn ^ 1)[atomicAdd(lengths + (turn ^ 1), 1)] = name; };
        if (threadIdx.x == 0) lengths[turn] = 0;
        rounds.pair(list, count, round, &n_merges, wake);
        __syncthreads();
        // The next change to this count comes after the barrier of the next search.
        const int end = n_merges;
        if (end == round) continue;
        costs.apply(round, end);
        __syncthreads();
        rounds.release(round, end, free_searches, wake);
        __syncthreads();
    }
    if (threadIdx.x == 0) counts[MERGES] = n_merges;
}
