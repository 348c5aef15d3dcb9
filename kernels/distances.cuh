// Finished distances for one tile, for the kernels that return distances rather than decide by them.
//
// Every metric works on differences, so an offset in the data costs no accuracy, equal rows are at exactly 0,
// and d(x, y) has the bits of d(y, x). The host picks the arithmetic whose error bound (metrics.cuh) meets the
// promise, and scales the rows so that nothing overflows or underflows: see backends/cuda/arithmetic.py.
#pragma once
#include "metrics.cuh"
#include "tile.cuh"

constexpr int SIDE = 64;

// SIDE x SIDE pairs: 8 x 8 a thread in float32, and fewer where values or steps take more registers. Blocks
// this small keep several on a multiprocessor, so that one's stores and barriers hide behind the others' sums.
template <class Metric, int X_THREADS = (Metric::CHEAP_STEP ? 8 : 16),
          int Y_THREADS = (Metric::CHEAP_STEP && sizeof(typename Metric::Value) == 4 ? 8 : 16)>
using SquareTile = Tile<typename Metric::Value, X_THREADS, Y_THREADS, SIDE / X_THREADS, SIDE / Y_THREADS>;

template <class Metric>
constexpr bool IS_FOLDED = false;
template <class Metric>
constexpr bool IS_FOLDED<Folded<Metric>> = true;

template <class Metric>
constexpr bool IS_MINKOWSKI = false;
template <class Real>
constexpr bool IS_MINKOWSKI<Minkowski<Real>> = true;

// How many blocks must fit on a multiprocessor, which caps a thread's registers at 128, 168 or 255.
template <class Metric, class Shape>
__host__ __device__ constexpr int resident_blocks() {
    constexpr int LEVELS = IS_FOLDED<Metric> ? 2 : 1;
    constexpr int SUM_WORDS = LEVELS * Shape::X_EACH * Shape::Y_EACH * sizeof(typename Metric::Sum) / 4;
    constexpr int THREADS = SUM_WORDS <= 48 ? 512 : SUM_WORDS <= 64 ? 384 : 256;
    return (THREADS + Shape::THREADS - 1) / Shape::THREADS;
}

// What the host says about a distance besides its metric.
template <class Real>
struct Formula {
    int width;
    Real power;
    int fold_columns;  // a whole number of slabs
};

template <class Shape, class Metric, class Source, class Real>
__device__ __forceinline__ void add_up(typename Shape::Shared& shared, const Source& x, const Source& y,
                                       Formula<Real> formula,
                                       typename Metric::Sum (&sums)[Shape::X_EACH][Shape::Y_EACH]) {
    if constexpr (IS_FOLDED<Metric>) {
        // With blocks of f columns a term meets f + d / f roundings instead of d.
        Real totals[Shape::X_EACH][Shape::Y_EACH];
        Shape::for_each_pair([&](int i, int j) { totals[i][j] = sums[i][j] = 0; });
        int folded = 0;
        Shape::accumulate(shared, Metric(), x, y, formula.width, sums, [&](int columns) {
            if (columns - folded < formula.fold_columns) return;
            folded = columns;
            Shape::for_each_pair([&](int i, int j) {
                totals[i][j] += sums[i][j];
                sums[i][j] = 0;
            });
        });
        Shape::for_each_pair([&](int i, int j) { sums[i][j] += totals[i][j]; });
    } else if constexpr (IS_MINKOWSKI<Metric>) {
        Real largest[Shape::X_EACH][Shape::Y_EACH];
        Shape::compute(shared, Chebyshev<Real>(), x, y, formula.width, largest);
        Shape::for_each_pair([&](int i, int j) { sums[i][j] = Metric::start(largest[i][j]); });
        Shape::accumulate(shared, Metric{{}, formula.power}, x, y, formula.width, sums, [](int) {});
    } else {
        Shape::compute(shared, Metric(), x, y, formula.width, sums);
    }
}

// A table of the metric's values arrives as one of Real: two floats a column for Split.
template <class Metric>
__device__ __forceinline__ RowSource<typename Metric::Value> rows_for(const typename Metric::Real* values, int first,
                                                                      int count) {
    return {reinterpret_cast<const typename Metric::Value*>(values), first, count};
}

template <class Shape, class Metric, class Source, class Real>
__device__ __forceinline__ void measure(typename Shape::Shared& shared, const Source& x, const Source& y,
                                        Formula<Real> formula, Real (&distances)[Shape::X_EACH][Shape::Y_EACH]) {
    typename Metric::Sum sums[Shape::X_EACH][Shape::Y_EACH];
    add_up<Shape, Metric>(shared, x, y, formula, sums);
    Shape::for_each_pair([&](int i, int j) { distances[i][j] = Metric::finish(sums[i][j], formula.power); });
}

// A tile's distances in shared memory. With 16 bytes of padding a row, a warp meets no bank conflict whether its
// lanes read one value each along a row, or 16 bytes each down a column.
template <class Real, int X_ROWS, int Y_ROWS>
struct alignas(16) Sheet {
    Real at[X_ROWS][Y_ROWS + 16 / sizeof(Real)];
};

// Calls action(x slot, first y slot, pack) for each run of this thread's distances along y.
template <class Shape, class Real, class Action>
__device__ __forceinline__ void for_each_y_run(const Real (&distances)[Shape::X_EACH][Shape::Y_EACH], Action action) {
    Shape::for_each_pair([&](int i, int j) {
        if (j % Shape::RUN != 0) return;
        Pack<Real, Shape::RUN> pack;
#pragma unroll
        for (int n = 0; n < Shape::RUN; ++n) pack.at[n] = distances[i][j + n];
        action(Shape::x_slot(i), Shape::y_slot(j), pack);
    });
}

// The sheet takes over the slabs' memory, which the tile loop's last barrier has freed.
template <class Shape, class Real>
union Workspace {
    typename Shape::Shared slabs;
    Sheet<Real, Shape::X_ROWS, Shape::Y_ROWS> sheet;

    __device__ __forceinline__ void fill_sheet(const Real (&distances)[Shape::X_EACH][Shape::Y_EACH]) {
        for_each_y_run<Shape>(distances, [&](int x, int y, const auto& pack) { store_pack(&sheet.at[x][y], pack); });
        __syncthreads();
    }
};
