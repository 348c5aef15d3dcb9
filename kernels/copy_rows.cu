// A copy of a table's rows, or of those listed in `order`, times 2^exponent and as another type.
//
// Threads stride over the elements of the copy, so writes are consecutive and reads are within each row. Nothing is
// shared. Scaling goes through float64, where it is exact unless the result is too small for its type.
#include "common.cuh"

__device__ __forceinline__ void assign(float& target, double value) { target = narrow(value); }
__device__ __forceinline__ void assign(double& target, double value) { target = value; }

__device__ __forceinline__ void assign(Split& target, double value) {
    const float high = (float)value;
    target = {high, (float)(value - high)};
}

// `copy` holds elements of type Value, each one or more of Real.
template <class Stored, class Real, class Value>
__global__ void __launch_bounds__(256)
    copy_rows(const Stored* __restrict__ values, const long long* __restrict__ order, long long count, int width,
              int exponent, Real* __restrict__ copy) {
    // Stepping row and column along spares a 64-bit division for each element.
    const long long rows_a_step = threads_in_grid() / width;
    const int columns_a_step = threads_in_grid() % width;
    long long row = thread_in_grid() / width, column = thread_in_grid() % width;
    while (row < count) {
        const Stored value = values[(order ? order[row] : row) * width + column];
        Value& target = reinterpret_cast<Value*>(copy)[row * width + column];
        if (exponent != 0) assign(target, ldexp(widen(value), exponent));
        else if constexpr (sizeof(Stored) == sizeof(Real)) target = value;
        else assign(target, widen(value));

        column += columns_a_step;
        row += rows_a_step + (column >= width);
        if (column >= width) column -= width;
    }
}
