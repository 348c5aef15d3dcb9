// The distance matrix, one tile a block: blockIdx.y counts tiles of x from `x_first`, blockIdx.x tiles of y from
// `y_first`. Accuracy is argued in distances.cuh.
//
// Where the matrix's rows are 16-byte aligned, each thread stores its distances straight from its registers, and
// neighbouring threads fill 128 consecutive bytes or more. Otherwise the tile passes through shared memory, behind
// one barrier, so that a warp still writes consecutive values.
//
// With `mirror`, y is x: tiles below the diagonal are skipped, and the block that owns the opposite tile writes
// them too. So every element has one writer.
#include "distances.cuh"

// A few rows of y, such as centres, would leave most of a square tile empty.
template <class Metric, bool NARROW>
struct ShapeOf {
    using Type = SquareTile<Metric>;
};

template <class Metric>
struct ShapeOf<Metric, true> {
    using Type = Tile<typename Metric::Value, 32, 4, 4, 4>;
};

// The part of the matrix from one element onwards.
template <class Real>
struct Window {
    Real* corner;
    int pitch, rows, columns;

    template <int N>
    __device__ __forceinline__ void store(int row, int column, const Pack<Real, N>& pack) const {
        if (row < rows && column < columns) stream_pack(corner + offset(row, pitch) + column, pack);
    }
};

template <class Shape, class Real>
__device__ __forceinline__ void store_mirrored(const Real (&distances)[Shape::X_EACH][Shape::Y_EACH],
                                               Window<Real> window) {
    Shape::for_each_pair([&](int i, int j) {
        if (i % Shape::RUN != 0) return;
        Pack<Real, Shape::RUN> pack;
#pragma unroll
        for (int n = 0; n < Shape::RUN; ++n) pack.at[n] = distances[i + n][j];
        window.store(Shape::y_slot(j), Shape::x_slot(i), pack);
    });
}

template <class Shape, class Out, class Read>
__device__ __forceinline__ void store_one_by_one(Window<Out> window, Read read) {
    constexpr int ROWS_A_PASS = Shape::THREADS / Shape::Y_ROWS;
    const int column = threadIdx.x % Shape::Y_ROWS, first = threadIdx.x / Shape::Y_ROWS;
    if (column >= window.columns) return;
    Out* address = window.corner + offset(first, window.pitch) + column;
    const int rows = min(window.rows, Shape::X_ROWS);
#pragma unroll 8
    for (int row = first; row < rows; row += ROWS_A_PASS, address += offset(ROWS_A_PASS, window.pitch)) {
        const auto distance = read(row, column);
        if constexpr (sizeof(Out) < sizeof(distance)) *address = narrow(distance);
        else *address = distance;
    }
}

// Writes `unit` times each distance to `matrix`, or, if that is null, rounded to float32 to `rounded`.
template <class Real, class Metric, bool NARROW>
__global__ void __launch_bounds__(ShapeOf<Metric, NARROW>::Type::THREADS,
                                  (resident_blocks<Metric, typename ShapeOf<Metric, NARROW>::Type>()))
    pairwise_tile(const Real* __restrict__ x, int x_count, int x_first, const Real* __restrict__ y, int y_count,
                  int y_first, int width, Real power, int fold_columns, Real unit, bool mirror,
                  Real* __restrict__ matrix, float* __restrict__ rounded) {
    using Shape = typename ShapeOf<Metric, NARROW>::Type;
    __shared__ Workspace<Shape, Real> workspace;
    x_first += blockIdx.y * Shape::X_ROWS;
    y_first += blockIdx.x * Shape::Y_ROWS;
    if (mirror && y_first < x_first) return;

    Real distances[Shape::X_EACH][Shape::Y_EACH];
    measure<Shape, Metric>(workspace.slabs, rows_for<Metric>(x, x_first, x_count),
                           rows_for<Metric>(y, y_first, y_count), Formula<Real>{width, power, fold_columns}, distances);
    Shape::for_each_pair([&](int i, int j) { distances[i][j] *= unit; });

    const bool twice = !NARROW && mirror && y_first > x_first;
    const auto window = [&](auto* out, int row, int column) {
        return Window<decltype(+*out)>{out + offset(row, y_count) + column, y_count, x_count - row, y_count - column};
    };
    if (matrix && rows_are_aligned(matrix, y_count)) {
        const auto direct = window(matrix, x_first, y_first);
        for_each_y_run<Shape>(distances, [&](int i, int j, const auto& pack) { direct.store(i, j, pack); });
        if (twice) store_mirrored<Shape>(distances, window(matrix, y_first, x_first));
        return;
    }

    workspace.fill_sheet(distances);
    const auto store_sheet = [&](auto* out) {
        const auto& sheet = workspace.sheet;
        store_one_by_one<Shape>(window(out, x_first, y_first), [&](int i, int j) { return sheet.at[i][j]; });
        if (twice) store_one_by_one<Shape>(window(out, y_first, x_first), [&](int j, int i) { return sheet.at[i][j]; });
    };
    if (sizeof(Real) == 4 || matrix) store_sheet(matrix);
    else store_sheet(rounded);
}
