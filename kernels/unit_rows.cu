// Rows of length one, bit for bit as the backend protocol defines them.
//
// A block owns UNIT_ROWS rows and a thread one of them, because a length must be added in column order. The rows
// reach their threads through shared memory, a chunk of columns at a time, so that global reads stay coalesced. A
// barrier follows the filling of each chunk and its use. The last one publishes each row's scale and length, with
// which the whole block then writes its rows as one consecutive run.
#include "common.cuh"

constexpr int UNIT_ROWS = 128;
constexpr int CHUNK = 16;

template <class Stored>
__global__ void __launch_bounds__(UNIT_ROWS)
    unit_rows(const Stored* __restrict__ values, int count, int width, double* __restrict__ units) {
    __shared__ Stored chunk[UNIT_ROWS][CHUNK + 1];
    __shared__ double lengths[UNIT_ROWS];
    __shared__ int exponents[UNIT_ROWS];
    const int first = blockIdx.x * UNIT_ROWS, rows = min(UNIT_ROWS, count - first), own = threadIdx.x;
    values += offset(first, width);
    units += offset(first, width + 1);

    const auto for_each_own_value = [&](auto action) {
        for (int start = 0; start < width; start += CHUNK) {
            const int columns = min(CHUNK, width - start), column = threadIdx.x % CHUNK;
#pragma unroll 4
            for (int row = threadIdx.x / CHUNK; row < rows; row += UNIT_ROWS / CHUNK)
                if (column < columns) chunk[row][column] = values[offset(row, width) + start + column];
            __syncthreads();
            if (own < rows)
                for (int n = 0; n < columns; ++n) action(widen(chunk[own][n]));
            __syncthreads();
        }
    };

    double largest = 0, squares = 0;
    int exponent;
    for_each_own_value([&](double value) { largest = fmax(largest, fabs(value)); });
    frexp(largest, &exponent);
    for_each_own_value([&](double value) { squares = reference_step(squares, ldexp(value, -exponent), 0); });
    lengths[own] = sqrt(squares);
    exponents[own] = -exponent;
    __syncthreads();

    const int pitch = width + 1, rows_a_step = UNIT_ROWS / pitch, columns_a_step = UNIT_ROWS % pitch;
    int row = own / pitch, column = own % pitch;
    while (row < rows) {
        double unit = lengths[row] == 0 && column == width;
        if (lengths[row] != 0 && column < width)
            unit = ldexp(widen(values[offset(row, width) + column]), exponents[row]) / lengths[row];
        units[offset(row, pitch) + column] = unit;

        column += columns_a_step;
        row += rows_a_step + (column >= pitch);
        if (column >= pitch) column -= pitch;
    }
}
