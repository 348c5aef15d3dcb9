// The rows' half-precision copy (halves.cuh), and the known-answer tile that the tensor cores must pass.
#include "cooperate.cuh"
#include "halves.cuh"

constexpr int THREADS = 256;

// `lanes` neighbouring lanes, a power of two, share a row and take eight columns at a time. A row of the copy is
// padded with zeros to a multiple of eight. Its summary is half its squared length, then its error.
template <class Stored>
__global__ void __launch_bounds__(THREADS)
halve_rows(const Stored* __restrict__ x, int n, int width, const Stored* __restrict__ row_frame, int lanes,
           unsigned short* __restrict__ halves, float* __restrict__ summaries) {
    const Table<Stored> table{x, width};
    const Frame<Stored> frame(row_frame);
    const Slack slack(width);
    const int pitch = pieces(width, LANE_COLUMNS) * LANE_COLUMNS;
    const int rows_a_warp = WARP / lanes, row_in_warp = lane_in_warp() / lanes, part = lane_in_warp() % lanes;

    for (long long first = warp_in_grid() * rows_a_warp; first < n; first += warps_in_grid() * rows_a_warp) {
        const int row = first + row_in_warp < n ? (int)first + row_in_warp : -1;
        HalfRounding rounding;
        for (int column = part * LANE_COLUMNS; row >= 0 && column < width; column += lanes * LANE_COLUMNS) {
            const Run<Stored> values[2] = {table.run(row, column), table.run(row, column + RUN)};
            Halves packed;
#pragma unroll
            for (int run = 0; run < 2; ++run) {
                const Run<float> images = frame.images(values[run], column + run * RUN, width);
                packed.at[2 * run] = rounding.pack(images.at[0] * frame.zoom, images.at[1] * frame.zoom);
                packed.at[2 * run + 1] = rounding.pack(images.at[2] * frame.zoom, images.at[3] * frame.zoom);
            }
            *reinterpret_cast<Halves*>(halves + offset(row, pitch) + column) = packed;
        }
        for (int distance = 1; distance < lanes; distance *= 2) {
            rounding.squared_length += __shfl_xor_sync(ALL_LANES, rounding.squared_length, distance);
            rounding.squared_error += __shfl_xor_sync(ALL_LANES, rounding.squared_error, distance);
        }
        if (row >= 0 && part == 0)
            store_pack<2>(summaries + offset(row, 2), {{rounding.squared_length / 2, rounding.error(slack)}});
    }
}

// One warp adds the products of 16 centres and 8 rows, each one chunk wide, to a 16 x 8 table of sums.
__global__ void multiply_one_tile(const unsigned short* centers, const unsigned short* rows, float* sums) {
    __shared__ Halves band[STEPS][WARP];
    const int lane = lane_in_warp();
    for (int center = 0; center < BAND_CENTERS; ++center)
        reinterpret_cast<unsigned short*>(band)[center_half_place(center, lane)] = centers[center * CHUNK_COLUMNS + lane];
    __syncthreads();

    const auto place = [&](int i) { return i / 2 * 2 * WARP + 2 * lane + i % 2; };
    float held[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) held[i] = sums[place(i)];
#pragma unroll
    for (int step = 0; step < STEPS; ++step)
        multiply_halves(held, band[step][lane], reinterpret_cast<const Halves*>(rows)[lane], step);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[place(i)] = held[i];
}
