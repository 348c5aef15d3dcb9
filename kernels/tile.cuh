// The one tile loop: a metric's sum over the columns, for every pair of X_ROWS rows of one table and Y_ROWS
// rows of another. The sums stay in registers, where the calling kernel reduces or stores them.
//
// Ownership. A block is one-dimensional, X_THREADS * Y_THREADS threads. Each holds X_EACH * Y_EACH sums:
// sums[i][j] belongs to slots x_slot(i) and y_slot(j) of the tile, both rising with their index. The Y_THREADS
// threads that share their x slots are neighbours, so up to 32 of them reduce over y by shuffles alone.
//
// Memory. Columns pass through shared memory in slabs of DEPTH, transposed, so that a thread reads its slots
// 16 bytes at a time. Neighbouring threads read neighbouring addresses of a row from global memory: 16 bytes
// each where rows are aligned, else one value each. Padding each line of a slab by 16 bytes puts the
// transposing stores of both paths in distinct banks. The last slab takes only as many steps as it has columns.
//
// Synchronisation. There are two slabs. While one is multiplied the next waits in registers, and is then
// written to the other, which was last read before the previous barrier. So one barrier a slab is enough, and
// after the last one the caller may reuse the shared memory. Every thread of the block must make the call.
#pragma once
#include "common.cuh"

// A source tells the loop which row fills each slot and how a stored value enters the arithmetic. This one
// gives rows `first` onwards of `count`, or with `gather` the rows listed there. Slots past the end repeat
// the last row: the loop needs no guards, and the caller must ignore their sums.
template <class StoredType, class Index = int>
struct RowSource {
    using Stored = StoredType;
    const Stored* values;
    int first;
    int count;
    const Index* gather = nullptr;

    __device__ __forceinline__ int row(int slot) const {
        const int position = first + min(slot, count - 1 - first);
        return gather ? (int)gather[position] : position;
    }

    __device__ __forceinline__ Stored convert(Stored value, int) const { return value; }
};

// Rows as the reference distance takes them.
template <class Stored, class Index = int>
struct WidenedSource : RowSource<Stored, Index> {
    __device__ __forceinline__ double convert(Stored value, int) const { return widen(value); }
};

// Rows as (value - shift[column]) * scale in float32, for filters. With a power of two as the scale, the
// result is within 2^-24 relative (2^-53 more from float64), apart from float32 denormals, which become zero
// on the way in and out.
template <class Stored, class Index = int>
struct ShiftedSource : RowSource<Stored, Index> {
    const Stored* shift;
    Stored scale;

    __device__ __forceinline__ float convert(Stored value, int column) const {
        return (float)((value - shift[column]) * scale);
    }
};

// One thread's share of one table's slab, on its way from global to shared memory.
template <class Source, int ROWS, int DEPTH, int THREADS>
struct SlabShare {
    using Stored = typename Source::Stored;
    static constexpr int RUN = 16 / sizeof(Stored);
    static constexpr int PACKS = (ROWS * DEPTH + THREADS * RUN - 1) / (THREADS * RUN);
    static_assert(DEPTH % RUN == 0 && THREADS % DEPTH == 0, "a thread must keep to the same columns");

    Stored held[PACKS * RUN];

    // Calls action(index into held, slot, column of the slab) for each of this thread's runs of N values.
    template <int N, class Action>
    static __device__ __forceinline__ void for_each_run(int columns_left, Action action) {
        constexpr int THREADS_A_ROW = DEPTH / N, ROWS_A_PASS = THREADS / THREADS_A_ROW;
        const int column = threadIdx.x % THREADS_A_ROW * N;
        if (column >= columns_left) return;
#pragma unroll
        for (int pass = 0; pass * ROWS_A_PASS < ROWS; ++pass) {
            const int slot = pass * ROWS_A_PASS + threadIdx.x / THREADS_A_ROW;
            if (ROWS % ROWS_A_PASS == 0 || slot < ROWS) action(pass * N, slot, column);
        }
    }

    template <int N>
    __device__ __forceinline__ void fetch(const Source& source, int width, int start) {
        for_each_run<N>(width - start, [&](int index, int slot, int column) {
            const auto pack = load_pack<N>(source.values + offset(source.row(slot), width) + (start + column));
#pragma unroll
            for (int n = 0; n < N; ++n) held[index + n] = pack.at[n];
        });
    }

    template <int N, class Slab>
    __device__ __forceinline__ void stash(const Source& source, int width, int start, Slab& slab) const {
        for_each_run<N>(width - start, [&](int index, int slot, int column) {
#pragma unroll
            for (int n = 0; n < N; ++n) slab[column + n][slot] = source.convert(held[index + n], start + column + n);
        });
    }
};

// For example Tile<float, 16, 16, 8, 8> is 128 x 128, and Tile<float, 64, 2, 4, 8> is 256 x 16.
template <class Value, int X_THREADS_, int Y_THREADS_, int X_EACH_, int Y_EACH_, int DEPTH = 8>
struct Tile {
    static constexpr int X_THREADS = X_THREADS_, Y_THREADS = Y_THREADS_, THREADS = X_THREADS * Y_THREADS;
    static constexpr int X_EACH = X_EACH_, Y_EACH = Y_EACH_;
    static constexpr int X_ROWS = X_THREADS * X_EACH, Y_ROWS = Y_THREADS * Y_EACH;
    // A thread's slots come in runs of this many neighbours.
    static constexpr int RUN = 16 / sizeof(Value);
    static_assert(X_EACH % RUN == 0 && Y_EACH % RUN == 0, "a thread reads whole runs");

    struct alignas(16) Shared {
        Value x[2][DEPTH][X_ROWS + RUN];
        Value y[2][DEPTH][Y_ROWS + RUN];
    };

    template <class Sum>
    using Sums = Sum[X_EACH][Y_EACH];

    static __device__ __forceinline__ int x_thread() { return threadIdx.x / Y_THREADS; }
    static __device__ __forceinline__ int y_thread() { return threadIdx.x % Y_THREADS; }
    static __device__ __forceinline__ int x_slot(int i) { return (i / RUN * X_THREADS + x_thread()) * RUN + i % RUN; }
    static __device__ __forceinline__ int y_slot(int j) { return (j / RUN * Y_THREADS + y_thread()) * RUN + j % RUN; }

    // Calls action(i, j) for each of this thread's pairs, with indices known at compile time.
    template <class Action>
    static __device__ __forceinline__ void for_each_pair(Action action) {
#pragma unroll
        for (int i = 0; i < X_EACH; ++i) {
#pragma unroll
            for (int j = 0; j < Y_EACH; ++j) action(i, j);
        }
    }

    // Takes the metric's step on `sums` for every column in order, and calls after_slab(columns so far)
    // between slabs.
    template <class Metric, class X, class Y, class Hook>
    static __device__ __forceinline__ void accumulate(Shared& shared, const Metric& metric, const X& x, const Y& y,
                                                      int width, Sums<typename Metric::Sum>& sums, Hook after_slab) {
        using XShare = SlabShare<X, X_ROWS, DEPTH, THREADS>;
        using YShare = SlabShare<Y, Y_ROWS, DEPTH, THREADS>;
        const bool aligned = rows_are_aligned(x.values, width) && rows_are_aligned(y.values, width);
        XShare x_share = {};
        YShare y_share = {};

        const auto fetch = [&](int start) {
            if (aligned) {
                x_share.template fetch<XShare::RUN>(x, width, start);
                y_share.template fetch<YShare::RUN>(y, width, start);
            } else {
                x_share.template fetch<1>(x, width, start);
                y_share.template fetch<1>(y, width, start);
            }
        };
        const auto stash = [&](int start, int slab) {
            if (aligned) {
                x_share.template stash<XShare::RUN>(x, width, start, shared.x[slab]);
                y_share.template stash<YShare::RUN>(y, width, start, shared.y[slab]);
            } else {
                x_share.template stash<1>(x, width, start, shared.x[slab]);
                y_share.template stash<1>(y, width, start, shared.y[slab]);
            }
            __syncthreads();
        };

        fetch(0);
        stash(0, 0);
        int slab = 0, start = 0;
#pragma unroll 1
        for (; width - start > DEPTH; start += DEPTH, slab ^= 1) {
            fetch(start + DEPTH);
            if constexpr (Metric::CHEAP_STEP) {
#pragma unroll
                for (int column = 0; column < DEPTH; ++column) step(shared, slab, column, metric, sums);
            } else {
#pragma unroll 1
                for (int column = 0; column < DEPTH; ++column) step(shared, slab, column, metric, sums);
            }
            stash(start + DEPTH, slab ^ 1);
            after_slab(start + DEPTH);
        }
#pragma unroll 1
        for (int column = 0; column < width - start; ++column) step(shared, slab, column, metric, sums);
        __syncthreads();
    }

    // The same from zero, with nothing to do between slabs.
    template <class Metric, class X, class Y>
    static __device__ __forceinline__ void compute(Shared& shared, const Metric& metric, const X& x, const Y& y,
                                                   int width, Sums<typename Metric::Sum>& sums) {
        for_each_pair([&](int i, int j) { sums[i][j] = {}; });
        accumulate(shared, metric, x, y, width, sums, [](int) {});
    }

    // Holds x still and walks y from its first row to its end, calling reduce(first y row, sums) for each tile.
    template <class Metric, class X, class Y, class Reduce>
    static __device__ __forceinline__ void sweep(Shared& shared, const Metric& metric, const X& x, Y y, int width,
                                                 Reduce reduce) {
        for (;; y.first += Y_ROWS) {
            Sums<typename Metric::Sum> sums;
            compute(shared, metric, x, y, width, sums);
            reduce(y.first, sums);
            if (y.count - y.first <= Y_ROWS) return;
        }
    }

private:
    template <class Metric>
    static __device__ __forceinline__ void step(const Shared& shared, int slab, int column, const Metric& metric,
                                                Sums<typename Metric::Sum>& sums) {
        Pack<Value, RUN> x[X_EACH / RUN], y[Y_EACH / RUN];
#pragma unroll
        for (int i = 0; i < X_EACH; i += RUN) x[i / RUN] = load_pack<RUN>(&shared.x[slab][column][x_slot(i)]);
#pragma unroll
        for (int j = 0; j < Y_EACH; j += RUN) y[j / RUN] = load_pack<RUN>(&shared.y[slab][column][y_slot(j)]);
        for_each_pair([&](int i, int j) { metric.step(sums[i][j], x[i / RUN].at[i % RUN], y[j / RUN].at[j % RUN]); });
    }
};
