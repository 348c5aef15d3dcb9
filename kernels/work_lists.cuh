// The lists through which assignment's tiers hand rows on, with no word from the host.
//
// A tier settles a row, or finds that only a few centres can win it, or leaves it to the next tier. Each row is in
// a list at most once, in an order that varies between runs and affects no result. A kernel never appends to the
// list it reads, and the half tier's list is spent before the reference tier's is written, so they share storage.
#pragma once
#include "cooperate.cuh"

enum Tier { HALF_TIER, FLOAT_TIER, REFERENCE_TIER, PAIR_TIER, SHORTLIST_TIER, TIERS };

constexpr int SHORTLIST_SIZE = 8;

// Each length has a cache line to itself, as atomics on one line take turns.
constexpr int LENGTH_STRIDE = 32;

struct WorkLists {
    int* lengths;
    int* storage;  // 2 n, then 2 n where pairs can arise, then the shortlists if there are any
    int n;

    __device__ __forceinline__ int* length(int tier) const { return lengths + tier * LENGTH_STRIDE; }
    __device__ __forceinline__ int* rows(int tier) const { return storage + offset(tier == FLOAT_TIER, n); }

    // A row, and the one centre that may beat its label.
    __device__ __forceinline__ int* pair(int position) const { return storage + 2 * ((long long)n + position); }

    // A row, and the centres that may beat its label; negative where there is none. There is room for one row in
    // eight: where more ask, half precision is too coarse for the table anyway.
    __device__ __forceinline__ int* shortlist(int position) const { return pair(n) + offset(position, SHORTLIST_SIZE); }
    __device__ __forceinline__ int most_shortlists() const { return pieces(n, SHORTLIST_SIZE); }
    __device__ __forceinline__ int shortlists() const { return min(*length(SHORTLIST_TIER), most_shortlists()); }

    // The whole warp must call it.
    __device__ __forceinline__ void append(int tier, bool wanted, int row) const {
        const int place = claim_place(length(tier), wanted);
        if (wanted) rows(tier)[place] = row;
    }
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
