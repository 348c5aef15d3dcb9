// Assignment's first tier: nearest centres from half-precision copies (halves.cuh), on tensor cores.
//
// Ownership. A block takes 128 rows at a time through all centres. A warp multiplies its 32 rows by a tile of 64
// centres; lane l holds the scores of rows l / 4 + 8 i for centres 8 j + 2 (l % 4) and the next. Rows go straight
// to registers, and stay there if they are at most CHUNKS chunks wide. At the end lane l judges row l.
//
// Bound. Let X and C be the copies, D their distance and R = |X| + |C|. The sums start at (|X|^2 + |C|^2) / 2 and
// take away the products, which are exact, so twice a score is a value q near D^2, and no partial sum exceeds
// R^2 / 2. Tensor cores align terms to the largest and truncate; allow 24 units of 2^-23 of that limit for each
// 16 columns (16 products, and up to four sub-steps that each cut the running sum twice). With u = 2^-24, that is
// 3 u R^2 a column, and the float32 lengths add u R^2. So |q - D^2| <= g R^2, where g = 4 (d + 64) u.
//   The winner's |C| and error are looked up. For any centre scoring q or more, either D >= sqrt(q), or
// |C| <= |X| + sqrt(q); and its rounding moved it by at most 2^-11 |C| + sqrt(d) 2^-14, with |C| <= |X| + D.
// Where the largest length or error of all centres is smaller, that serves instead. Taking the rows' and centres'
// errors off D, or adding them, bounds the distance between the images, and frame.cuh does the rest.
//
// Synchronisation. Centres arrive by asynchronous copies in two stages, in an order that wraps round for the next
// rows. One barrier a stage both publishes the copy just awaited and frees the stage about to be refilled.
#include "center_copies.cuh"
#include "podium.cuh"

constexpr int THREADS = 128;
constexpr int LANE_ROWS = 4;
constexpr int OCTETS = TILE_CENTERS / 8;
constexpr int CHUNK_PACKS = TILE_CENTERS * CHUNK_COLUMNS / LANE_COLUMNS;

template <int CHUNKS>
struct Stage {
    Halves centers[CHUNKS][CHUNK_PACKS];
    float half_squares[TILE_CENTERS];

    __device__ __forceinline__ void request(const Halves* all_centers, const float* all_half_squares, int chunks,
                                            int tile, int first_chunk) {
        const Halves* source = all_centers + (offset(tile, chunks) + first_chunk) * CHUNK_PACKS + threadIdx.x;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; ++chunk) {
            if (first_chunk + chunk >= chunks) continue;
#pragma unroll
            for (int pack = 0; pack < CHUNK_PACKS; pack += THREADS)
                copy_async_16(&centers[chunk][pack + threadIdx.x], source + chunk * CHUNK_PACKS + pack);
        }
        if (threadIdx.x < TILE_CENTERS / 4)
            copy_async_16(half_squares + 4 * threadIdx.x, all_half_squares + tile * TILE_CENTERS + 4 * threadIdx.x);
        copy_async_commit();
    }
};

// Bounds on the distance between zoomed images, for one row.
struct HalfBounds {
    Slack slack;
    float flushed;  // the most that flushing small values can move a centre
    float row_length, row_error, longest_center, largest_error;

    __device__ __forceinline__ float sum_error(float center_length) const {
        const float reach = slack.up(row_length + center_length);
        return 4 * slack.relative * reach * reach;
    }

    __device__ __forceinline__ float near(int key, float center_length, float center_error) const {
        const float apart = sqrt_approx(slack.up(2 * key_score(key)) + sum_error(center_length));
        return slack.up(apart + row_error + center_error);
    }

    __device__ __forceinline__ float far(int key) const {
        const float square = slack.down(2 * key_score(key));
        const float center_length = fminf(longest_center, row_length + sqrt_approx(square));
        const float apart = sqrt_approx(fmaxf(square - sum_error(center_length), 0));
        const float center_error = fminf(largest_error, 0x1p-11f * (row_length + apart) + flushed);
        return fmaxf(slack.down(apart) - slack.up(row_error + center_error), 0);
    }
};

template <int CHUNKS>
__global__ void __launch_bounds__(THREADS, CHUNKS < 4 ? 3 : 2)
assign_half(const unsigned short* __restrict__ row_halves, const float* __restrict__ row_summaries, int n, int width,
            const double* __restrict__ center_frame, const unsigned short* __restrict__ center_halves,
            const float* __restrict__ summaries, int k, bool every_row, int* lengths, int* storage, int* labels,
            float* gaps) {
    __shared__ Stage<CHUNKS> stages[2];
    __shared__ Report reports[4][THREADS];
    __shared__ float largest[2];

    const Verdicts verdicts{{lengths, storage, n}, FLOAT_TIER, k, labels, gaps};
    const Work work(verdicts.lists, HALF_TIER, every_row);
    if (offset(blockIdx.x, THREADS) >= work.count) return;

    const CenterSummaries<const float> summary(summaries, k);
    const Halves* centers = reinterpret_cast<const Halves*>(center_halves);
    const int lane = lane_in_warp(), quad = lane / 4, part = lane % 4;
    const int tiles = pieces(k, TILE_CENTERS), chunks = pieces(width, CHUNK_COLUMNS);
    const int row_packs = pieces(width, LANE_COLUMNS);
    int stage = 0;
    stages[stage].request(centers, summary.half_squares, chunks, 0, 0);

    if (warp_in_block() < 2) {  // the first stage's barrier publishes these
        const float* line = warp_in_block() ? summary.half_errors : summary.half_squares;
        float most = 0;
        for (int center = lane; center < k; center += WARP) most = fmaxf(most, line[center]);
        most = warp_max(most);
        if (lane == 0) largest[warp_in_block()] = most;
    }

    int next_row = work.row(thread_in_grid());
    for (long long first = offset(blockIdx.x, THREADS); first < work.count; first += threads_in_grid()) {
        const int row = next_row, readable_row = max(row, 0);
        next_row = work.row(first + threads_in_grid() + threadIdx.x);
        const Pack<float, 2> own = load_pack<2>(row_summaries + offset(readable_row, 2));
        Halves rows[LANE_ROWS][CHUNKS];
        Leaders leaders[LANE_ROWS];

        const auto load_rows = [&](int first_chunk) {
#pragma unroll
            for (int i = 0; i < LANE_ROWS; ++i) {
                const Halves* packs = reinterpret_cast<const Halves*>(row_halves) +
                                      offset(__shfl_sync(ALL_LANES, readable_row, quad + 8 * i), row_packs);
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                    const int pack = 4 * (first_chunk + chunk) + part;
                    rows[i][chunk] = {};
                    if (pack < row_packs) rows[i][chunk] = packs[pack];
                }
            }
        };
        const auto advance = [&](int tile, int first_chunk) -> const Stage<CHUNKS>& {
            copy_async_wait<0>();
            __syncthreads();
            const bool tile_ends = first_chunk + CHUNKS >= chunks;
            const int next_tile = !tile_ends ? tile : tile + 1 < tiles ? tile + 1 : 0;
            stage ^= 1;
            stages[stage].request(centers, summary.half_squares, chunks, next_tile, tile_ends ? 0 : first_chunk + CHUNKS);
            return stages[stage ^ 1];
        };

#pragma unroll 1
        for (int tile = 0; tile < tiles; ++tile) {
            float sums[LANE_ROWS / 2][OCTETS][4];
#pragma unroll 1
            for (int first_chunk = 0; first_chunk < chunks; first_chunk += CHUNKS) {
                if (tile == 0 || chunks > CHUNKS) load_rows(first_chunk);
                const Stage<CHUNKS>& ready = advance(tile, first_chunk);
                if (first_chunk == 0) {
#pragma unroll
                    for (int i = 0; i < LANE_ROWS; ++i) {
                        const float row_term = __shfl_sync(ALL_LANES, own.at[0], quad + 8 * i);
#pragma unroll
                        for (int j = 0; j < 2 * OCTETS; ++j)
                            sums[i / 2][j / 2][i % 2 * 2 + j % 2] =
                                row_term + load_pack<2>(ready.half_squares + j / 2 * 8 + 2 * part).at[j % 2];
                    }
                }
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                    if (first_chunk + chunk >= chunks) continue;
#pragma unroll
                    for (int octet = 0; octet < OCTETS; ++octet) {
                        const Halves center = ready.centers[chunk][octet * WARP + lane];
#pragma unroll
                        for (int step = 0; step < 2; ++step) {
                            multiply_halves(sums[0][octet], rows[0][chunk], rows[1][chunk], center, step);
                            multiply_halves(sums[1][octet], rows[2][chunk], rows[3][chunk], center, step);
                        }
                    }
                }
            }
#pragma unroll
            for (int i = 0; i < LANE_ROWS; ++i)
                leaders[i].template take<2 * OCTETS>(tile, [&](int j) { return sums[i / 2][j / 2][i % 2 * 2 + j % 2]; });
        }

        // A warp reads only its own reports, and a stage's barrier comes before it writes the next ones.
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            const int j = leaders[i].index();
            reports[part][warp_in_block() * WARP + quad + 8 * i] =
                leaders[i].report(leaders[i].group * TILE_CENTERS + j / 2 * 8 + 2 * part + j % 2);
        }
        __syncwarp();
        Podium podium;
#pragma unroll
        for (int reporter = 0; reporter < 4; ++reporter) podium.add(reports[reporter][threadIdx.x]);

        const Slack slack(width);
        const auto length = [&](float half_square) { return slack.up(sqrt_approx(2 * half_square)); };
        const HalfBounds bounds{slack, sqrt_approx((float)width) * LEAST_HALF, length(own.at[0]), own.at[1],
                                length(largest[0]), largest[1]};
        const float unzoom = 1 / Frame<double>(center_frame).zoom;
        const int winner = podium.winner;
        const float near = bounds.near(podium.first, length(summary.half_squares[winner]), summary.half_errors[winner]);
        const float winner_length = summary.lengths[winner];
        verdicts.give(row, podium, [&](int key) { return slack.gap(near * unzoom, bounds.far(key) * unzoom, winner_length); });
    }
    copy_async_wait<0>();
}
