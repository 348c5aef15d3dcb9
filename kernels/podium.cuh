// How a filter keeps a row's leading centres, and what it does with them.
//
// A key is a float32 score whose last four bits number the centre within a group, so integer minima find the best
// score and its centre at once. Scores are squares: if rounding makes some negative, they still come before all
// others, and count as zero. Several threads may share a row's centres. Each reports its best centre and a bound
// on its others, which together name the row's two best centres unless one thread had both.
#pragma once
#include "work_lists.cuh"

constexpr int INDEX_MASK = 15;
constexpr int NO_KEY = 0x7b800000;  // 2^120

// An instruction holds one constant, and the compiler would load a constant mask afresh for nearly every key. Blocks
// are one-dimensional, so threadIdx.y is a zero that it cannot see, and the mask stays in a register.
__device__ __forceinline__ int make_key(float score, int index) {
    return (__float_as_int(score) & ((int)threadIdx.y + ~INDEX_MASK)) | index;
}

__device__ __forceinline__ float key_score(int key) { return __int_as_float(max(key, 0)); }

__device__ __forceinline__ int least_of(int a, int b, int c) { return min(min(a, b), c); }

__device__ __forceinline__ int middle_of(const int (&keys)[3], int least) {
    return keys[0] ^ keys[1] ^ keys[2] ^ least ^ max(max(keys[0], keys[1]), keys[2]);
}

struct Report {
    int key, label, others;
};

// One thread's two least keys for one row.
struct Leaders {
    int best = NO_KEY, second = NO_KEY, group = 0;

    // Takes a group's N scores, given by score(index). With the best so far they fill a 3 x 3 square. Its two least
    // keys differ in row or in column, so the second is the middle one of the rows' minima or of the columns'. That
    // takes 14 instructions where there is a three-way minimum, against 20 for two keys at a time.
    template <int N, class Score>
    __device__ __forceinline__ void take(int from_group, Score score) {
        static_assert(N == 8, "the keys must fill the square");
        int keys[N + 1], rows[3], columns[3];
#pragma unroll
        for (int index = 0; index < N; ++index) keys[index] = make_key(score(index), index);
        keys[N] = best;
#pragma unroll
        for (int i = 0; i < 3; ++i) {
            rows[i] = least_of(keys[3 * i], keys[3 * i + 1], keys[3 * i + 2]);
            columns[i] = least_of(keys[i], keys[i + 3], keys[i + 6]);
        }
        best = least_of(rows[0], rows[1], rows[2]);
        second = least_of(second, middle_of(rows, best), middle_of(columns, best));
        if (best != keys[N]) group = from_group;
    }

    __device__ __forceinline__ int index() const { return best & INDEX_MASK; }
    __device__ __forceinline__ Report report(int label) const { return {best, label, second}; }
};

struct Podium {
    int first = NO_KEY, second = NO_KEY, rest = NO_KEY;  // `rest` bounds every centre but the two named
    int winner = 0, rival = 0;

    __device__ __forceinline__ void add(const Report& report) {
        rest = min(min(rest, report.others), max(second, report.key));
        if (report.key < first) {
            second = first, rival = winner;
            first = report.key, winner = report.label;
        } else if (report.key < second) {
            second = report.key, rival = report.label;
        }
    }
};

// Where a filter's results go. The whole warp must make each call; a lane without a row passes a negative one.
struct Verdicts {
    WorkLists lists;
    Tier next;
    int k;
    int* labels;
    float* gaps;  // for each row, at most its centre's lead over all others; or null

    // Labels the row or lists it as a pair, or else returns that it is still open. gap_to(key) is at most the
    // winner's lead over any centre with that key or a larger one.
    template <class Gap>
    __device__ __forceinline__ bool settle(int row, const Podium& podium, Gap gap_to) const {
        const float gap = gap_to(min(podium.second, podium.rest)), gap_to_rest = gap_to(podium.rest);
        const bool open = row >= 0 && !(gap > 0);
        const bool paired = open && gap_to_rest > 0 && podium.rival < k;
        if (row >= 0 && (paired || !open)) {
            labels[row] = podium.winner;
            if (gaps) gaps[row] = paired ? gap_to_rest : gap;
        }
        const int place = claim_place(lists.length(PAIR_TIER), paired);
        if (paired) store_pack<2>(lists.pair(place), {{row, podium.rival}});
        return open && !paired;
    }

    // Asks for the centres that score below `limit`, given the gap to all others. Returns whether it stays open.
    __device__ __forceinline__ bool ask_for_shortlist(bool open, int row, int limit, float gap) const {
        const bool wanted = open && gap > 0;
        const int place = claim_place(lists.length(SHORTLIST_TIER), wanted);
        if (!wanted || place >= lists.most_shortlists()) return open;
        store_pack<2>(lists.shortlist(place), {{row, limit}});
        if (gaps) gaps[row] = gap;
        return false;
    }

    __device__ __forceinline__ void hand_on(bool open, int row) const { lists.append(next, open, row); }
};
