// The exact half of a sweep (backends/cuda/search/sweep.py): a warp takes one query through the pairs of a panel that a
// filter let pass, and hands their keys to a task.
//
// Lanes pull bits off the mask until 32 wanted rows wait in shared memory, and then each measures one. Warp barriers
// stand on both sides of reading that queue. With no mask every pair is a candidate. A task has:
//     wants(row)      whether the key is worth measuring; any lane may ask
//     take(row, key)  for the whole warp, with a negative row in an idle lane; true once the query needs no more
#pragma once
#include "cooperate.cuh"
#include "either_table.cuh"
#include "keys.cuh"

constexpr int RECHECK_THREADS = 128;
constexpr int WORD_BITS = 64;

struct Panel {
    EitherTable query_table, row_table;
    KeyRule rule;
    const int* rows;
    int row_count;
    const unsigned long long* mask;
    int pitch;
    unsigned long long* tallies;  // of the keys measured, and of those that the filter should have stopped

    __device__ __forceinline__ double key(int query, int row) const {
        if (rule.kind >= ENTRY) {
            const bool mirrored = rule.kind == MIRRORED_ENTRY || (rule.kind == UPPER_ENTRY && row < query);
            return fabs(mirrored ? query_table.at(row, query) : query_table.at(query, row));  // never -0
        }
        // The zeros that pad a run change no key.
        return rule.key([&](auto action) {
#pragma unroll 1
            for (int column = 0; column < row_table.width; column += RUN) {
                const Run<double> x = query_table.run(query, column), y = row_table.run(row, column);
#pragma unroll
                for (int i = 0; i < RUN; ++i) action(__dsub_rn(x.at[i], y.at[i]));
            }
        });
    }

    // The calling warp's query has the mask's line of the same number, and had this limit when it was filtered.
    template <class Task>
    __device__ __forceinline__ void recheck(int query, double limit, Task& task) const {
        __shared__ int queues[RECHECK_THREADS / WARP][2 * WARP];
        int* queue = queues[warp_in_block()];
        const int lane = lane_in_warp();
        int queued = 0, next = 0, first_bit = 0, measured = 0, wasted = 0;
        unsigned long long bits = 0;
        for (;;) {
            while (queued < WARP) {
                if (!mask || !__any_sync(ALL_LANES, bits != 0)) {
                    if (next >= row_count) break;
                    const int span = mask ? WORD_BITS : 1;
                    first_bit = next + lane * span;
                    next += WARP * span;
                    const int left = row_count - first_bit;
                    bits = left <= 0 ? 0 : mask ? mask[warp_in_grid() * pitch + first_bit / WORD_BITS] : 1;
                    if (left > 0 && left < WORD_BITS) bits &= (1ull << left) - 1;
                }
                int row = -1;
                for (; bits && row < 0; bits &= bits - 1) {
                    row = rows[first_bit + __ffsll(bits) - 1];
                    if (!task.wants(row)) row = -1;
                }
                const unsigned found = __ballot_sync(ALL_LANES, row >= 0);
                if (row >= 0) queue[queued + set_below_lane(found)] = row;
                queued += __popc(found);
            }
            if (queued == 0) break;

            const int batch = min(queued, WARP);
            queued -= batch;
            __syncwarp();
            const int row = lane < batch ? queue[queued + lane] : -1;
            __syncwarp();
            const double key = row < 0 ? 0 : this->key(query, row);
            measured += batch;
            wasted += __popc(__ballot_sync(ALL_LANES, key > limit));
            if (task.take(row, key)) break;
        }
        if (lane == 0 && measured) atomicAdd(tallies, (unsigned long long)measured);
        if (lane == 0 && wasted) atomicAdd(tallies + 1, (unsigned long long)wasted);
    }
};
