// The lists through which assignment's tiers hand rows on, with no word from the host.
//
// A tier settles a row, or finds that only two centres can win it, or leaves it to the next tier. Each row is in
// a list at most once, in an order that varies between runs and affects no result. A kernel never appends to the
// list it reads, and the half tier's list is spent before the reference tier's is written, so they share storage.
#pragma once
#include "cooperate.cuh"

enum Tier { HALF_TIER, FLOAT_TIER, REFERENCE_TIER, PAIR_TIER, TIERS };

// Each length has a cache line to itself, as atomics on one line take turns.
constexpr int LENGTH_STRIDE = 32;

struct WorkLists {
    int* lengths;
    int* storage;  // 2 n, and 2 n more where pairs can arise
    int n;

    __device__ __forceinline__ int* length(int tier) const { return lengths + tier * LENGTH_STRIDE; }
    __device__ __forceinline__ int* rows(int tier) const { return storage + offset(tier == FLOAT_TIER, n); }

    // A row, and the one centre that may beat its label.
    __device__ __forceinline__ int* pair(int position) const { return storage + 2 * ((long long)n + position); }
};

// A tier's input: its list, or with `every_row` the whole table.
struct Work {
    const int* list;
    int count;

    __device__ __forceinline__ Work(const WorkLists& lists, Tier tier, bool every_row)
        : list(every_row ? nullptr : lists.rows(tier)), count(every_row ? lists.n : *lists.length(tier)) {}

    // Negative past the end.
    __device__ __forceinline__ int row(long long position) const {
        return position >= count ? -1 : list ? list[position] : (int)position;
    }
};
