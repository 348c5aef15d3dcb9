// Assignment's float32 tier: nearest centres by the summed squared differences of the images. The error of that
// sum is relative to the distance itself, so the slack of frame.cuh is the whole bound.
#include "center_copies.cuh"
#include "metrics.cuh"
#include "podium.cuh"
#include "tile.cuh"

constexpr int THREADS = 128;

// Small, so that the short lists which the half tier leaves still spread over the card.
using CenterTile = Tile<float, 16, 8, 4, 8>;
static_assert(CenterTile::THREADS == THREADS && CenterTile::Y_ROWS == TILE_CENTERS, "centres are padded to tiles");

__device__ __forceinline__ void judge(const Verdicts& verdicts, int row, const Podium& podium, const float* summaries,
                                      int width) {
    const Slack slack(width);
    const float near = sqrt_approx(key_score(podium.first));
    const float length = CenterSummaries<const float>(summaries, verdicts.k).lengths[podium.winner];
    const auto gap_to = [&](int key) { return slack.gap(near, sqrt_approx(key_score(key)), length); };
    verdicts.hand_on(verdicts.settle(row, podium, gap_to), row);
}

template <class Stored>
struct ImageSource : RowSource<Stored> {
    Frame<Stored> frame;

    __device__ __forceinline__ float convert(Stored value, int column) const {
        return (float)frame.shifted(value, column);
    }
};

// A block takes 64 rows at a time through all centres, eight threads to a row. After a barrier one thread judges
// each row; the tile loop's barriers come before the reports are written again.
template <class Stored>
__global__ void __launch_bounds__(THREADS)
assign_tiles(const Stored* __restrict__ x, int n, int width, const Stored* __restrict__ row_frame,
             const float* __restrict__ images, const float* __restrict__ summaries, int k, bool every_row,
             int* lengths, int* storage, int* labels, float* gaps) {
    constexpr int ROWS = CenterTile::X_ROWS;
    __shared__ CenterTile::Shared shared;
    __shared__ Report reports[CenterTile::Y_THREADS][ROWS];

    const Verdicts verdicts{{lengths, storage, n}, REFERENCE_TIER, k, labels, gaps};
    const Work work(verdicts.lists, FLOAT_TIER, every_row);
    for (long long first = offset(blockIdx.x, ROWS); first < work.count; first += offset(gridDim.x, ROWS)) {
        const ImageSource<Stored> rows{{x, (int)first, work.count, work.list}, Frame<Stored>(row_frame)};
        const RowSource<float> centers{images, 0, pieces(k, TILE_CENTERS) * TILE_CENTERS};
        Leaders leaders[CenterTile::X_EACH];
        CenterTile::sweep(shared, Squares<float>(), rows, centers, width, [&](int first_center, const auto& sums) {
#pragma unroll
            for (int i = 0; i < CenterTile::X_EACH; ++i)
                leaders[i].template take<CenterTile::Y_EACH>(first_center, [&](int j) { return sums[i][j]; });
        });
#pragma unroll
        for (int i = 0; i < CenterTile::X_EACH; ++i)
            reports[CenterTile::y_thread()][CenterTile::x_slot(i)] =
                leaders[i].report(leaders[i].group + CenterTile::y_slot(leaders[i].index()));
        __syncthreads();
        if (threadIdx.x < ROWS) {
            Podium podium;
#pragma unroll
            for (int reporter = 0; reporter < CenterTile::Y_THREADS; ++reporter) podium.add(reports[reporter][threadIdx.x]);
            judge(verdicts, work.row(first + threadIdx.x), podium, summaries, width);
        }
    }
}

// For rows of at most PITCH columns, where a tile would spend its time on barriers. A thread keeps four rows in
// registers, and the warp reads each centre as one broadcast. Nothing is shared.
template <class Stored, int PITCH>
__global__ void __launch_bounds__(THREADS)
assign_narrow(const Stored* __restrict__ x, int n, int width, const Stored* __restrict__ row_frame,
              const float* __restrict__ images, const float* __restrict__ summaries, int k, bool every_row,
              int* lengths, int* storage, int* labels, float* gaps) {
    constexpr int ROWS = 4, GROUP = 8, RUNS = pieces(PITCH, RUN);
    const Verdicts verdicts{{lengths, storage, n}, REFERENCE_TIER, k, labels, gaps};
    const Work work(verdicts.lists, FLOAT_TIER, every_row);
    const Table<Stored> table{x, width};
    const Frame<Stored> frame(row_frame);

    for (long long first = warp_in_grid() * ROWS * WARP; first < work.count; first += threads_in_grid() * ROWS) {
        int rows[ROWS];
        Run<Stored> values[ROWS][RUNS];
        Run<float> points[ROWS][RUNS];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) rows[i] = work.row(first + i * WARP + lane_in_warp());
#pragma unroll
        for (int i = 0; i < ROWS * RUNS; ++i) values[i / RUNS][i % RUNS] = table.run(rows[i / RUNS], i % RUNS * RUN);
#pragma unroll
        for (int i = 0; i < ROWS * RUNS; ++i)
            points[i / RUNS][i % RUNS] = frame.images(values[i / RUNS][i % RUNS], i % RUNS * RUN, width);

        Leaders leaders[ROWS];
#pragma unroll 1
        for (int group = 0; group < k; group += GROUP) {
            const float* centers = images + offset(group, PITCH);
            float sums[ROWS][GROUP] = {};
#pragma unroll
            for (int start = 0; start < GROUP * PITCH; start += 4) {
                const Pack<float, 4> pack = load_pack<4>(centers + start);
#pragma unroll
                for (int at = 0; at < 4 * ROWS; ++at) {
                    const int i = at % ROWS, center = (start + at / ROWS) / PITCH, column = (start + at / ROWS) % PITCH;
                    Squares<float>().step(sums[i][center], points[i][column / RUN].at[column % RUN], pack.at[at / ROWS]);
                }
            }
#pragma unroll
            for (int i = 0; i < ROWS; ++i) leaders[i].template take<GROUP>(group, [&](int j) { return sums[i][j]; });
        }
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            Podium podium;
            podium.add(leaders[i].report(leaders[i].group + leaders[i].index()));
            judge(verdicts, rows[i], podium, summaries, width);
        }
    }
}
