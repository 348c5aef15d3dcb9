// Assignment's first tier: nearest centres from half-precision copies (halves.cuh), on tensor cores.
//
// Ownership. A block takes 128 rows at a time through all centres. A warp scores its 32 rows a tile at a time
// (half_scores.cuh). Rows go straight to registers, and stay there unless they are WIDE: more than CHUNKS chunks.
// At the end lane l judges row l, while the next rows are already on their way.
//
// Bound. Let X and C be the copies, D their distance and R = |X| + |C|. The sums start at (|X|^2 + |C|^2) / 2 and
// take away the products, which are exact, so twice a score is a value q near D^2, and no partial sum exceeds
// R^2 / 2. Tensor cores align terms to the largest and truncate; allow 24 units of 2^-23 of that limit for each
// 16 columns (16 products, and up to four sub-steps that each cut the running sum twice). With u = 2^-24, that is
// 3 u R^2 a column, and the float32 lengths add u R^2. So |q - D^2| <= g R^2, where g = 4 (d + 64) u.
//   The winner's |C| and error are looked up. For any centre scoring q or more, either D >= sqrt(q), or
// |C| <= |X| + sqrt(q); and its rounding moved it by at most 2^-11 |C| + sqrt(d) 2^-14, with |C| <= |X| + D.
// Where the largest length or error of all centres is smaller, that serves instead. Taking the rows' and centres'
// errors off D, or adding them, bounds the distance between the images, and frame.cuh does the rest. A clamped
// centre moved further, but only onto the box that holds X, so its lower bound stands.
//
// Synchronisation. Centres arrive by asynchronous copies in two stages, in an order that wraps round for the next
// rows. One barrier a stage both publishes the copy just awaited and frees the stage about to be refilled.
#include "half_scores.cuh"
#include "podium.cuh"

constexpr int THREADS = 128;
constexpr int REPORTERS = 8;  // the lanes that share a row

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
    float row_length, row_error, longest_center, largest_error;
    float flushed;  // the most that flushing small values can move a centre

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

template <int CHUNKS, bool WIDE>
__global__ void __launch_bounds__(THREADS, CHUNKS <= 2 && __CUDA_ARCH__ >= 800 ? 3 : 2)
assign_half(const unsigned short* __restrict__ row_halves, const float* __restrict__ row_summaries, int n, int width,
            const double* __restrict__ center_frame, const unsigned short* __restrict__ center_halves,
            const float* __restrict__ summaries, int k, bool every_row, bool shortlisting, int* lengths, int* storage,
            int* labels, float* gaps) {
    __shared__ Stage<CHUNKS> stages[2];
    __shared__ Report reports[REPORTERS][THREADS + 8];  // padded against bank conflicts
    __shared__ float largest[2];

    const Verdicts verdicts{{lengths, storage, n}, FLOAT_TIER, k, labels, gaps};
    const Work work(verdicts.lists, HALF_TIER, every_row);
    if (offset(blockIdx.x, THREADS) >= work.count) return;

    const CenterSummaries<const float> summary(summaries, k);
    const Halves* all_rows = reinterpret_cast<const Halves*>(row_halves);
    const Halves* centers = reinterpret_cast<const Halves*>(center_halves);
    const int tiles = pieces(k, TILE_CENTERS), chunks = WIDE ? pieces(width, CHUNK_COLUMNS) : CHUNKS;
    const int row_packs = pieces(width, LANE_COLUMNS);

    int stage = 0;
    stages[stage].request(centers, summary.half_squares, chunks, 0, 0);
    const auto next_stage = [&](int tile, int first_chunk) -> const Stage<CHUNKS>& {
        copy_async_wait<0>();
        __syncthreads();
        first_chunk += CHUNKS;
        if (first_chunk >= chunks) first_chunk = 0, tile = tile + 1 < tiles ? tile + 1 : 0;
        stage ^= 1;
        stages[stage].request(centers, summary.half_squares, chunks, tile, first_chunk);
        return stages[stage ^ 1];
    };

    int held_row;
    HeldRows<CHUNKS> rows;
    Pack<float, 2> held_summary;
    const auto hold = [&](int row) {
        held_row = row;
        held_summary = load_pack<2>(row_summaries + offset(max(row, 0), 2));
        rows.load(all_rows, row_packs, row, 0);
    };
    hold(work.row(thread_in_grid()));

    if (warp_in_block() < 2) {  // the first stage's barrier publishes these
        const float* line = warp_in_block() ? summary.half_errors : summary.half_squares;
        float most = 0;
        for (int center = lane_in_warp(); center < k; center += WARP) most = fmaxf(most, line[center]);
        most = warp_max(most);
        if (lane_in_warp() == 0) largest[warp_in_block()] = most;
    }

    for (long long first = offset(blockIdx.x, THREADS); first < work.count; first += threads_in_grid()) {
        const int row = held_row, next_row = work.row(first + threads_in_grid() + threadIdx.x);
        const float row_half_square = held_summary.at[0], row_error = held_summary.at[1];
        float row_terms[LANE_ROWS];
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) row_terms[i] = __shfl_sync(ALL_LANES, row_half_square, Scores::row(i));

        Leaders leaders[LANE_ROWS];
#pragma unroll 1
        for (int tile = 0; tile < tiles; ++tile) {
            Scores scores;
#pragma unroll 1
            for (int first_chunk = 0; first_chunk < chunks; first_chunk += CHUNKS) {
                if (WIDE && (tile > 0 || first_chunk > 0)) rows.load(all_rows, row_packs, row, first_chunk);
                const Stage<CHUNKS>& ready = next_stage(tile, first_chunk);
                if (first_chunk == 0) scores.start(row_terms, ready.half_squares);
                scores.multiply(&ready.centers[0][0], rows, chunks - first_chunk);
            }
#pragma unroll
            for (int i = 0; i < LANE_ROWS; ++i)
                leaders[i].template take<LANE_CENTERS>(tile, [&](int j) { return scores.at(i, j); });
        }
        hold(next_row);

        // A warp reads only its own reports, and a stage's barrier comes before it writes the next ones.
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i)
            reports[lane_in_warp() / 4][warp_in_block() * WARP + Scores::row(i)] =
                leaders[i].report(leaders[i].group * TILE_CENTERS + Scores::center(leaders[i].index()));
        __syncwarp();
        Podium podium;
#pragma unroll
        for (int reporter = 0; reporter < REPORTERS; ++reporter) podium.add(reports[reporter][threadIdx.x]);

        const Slack slack(width);
        const auto length = [&](float half_square) { return slack.up(sqrt_approx(2 * half_square)); };
        const HalfBounds bounds{slack, length(row_half_square), row_error, length(largest[0]), largest[1],
                                sqrt_approx((float)width) * LEAST_HALF};
        const int winner = podium.winner;
        const float near = bounds.near(podium.first, length(summary.half_squares[winner]), summary.half_errors[winner]);
        const float winner_length = summary.lengths[winner], unzoom = 1 / Frame<double>(center_frame).zoom;
        const auto gap_to = [&](int key) { return slack.gap(near * unzoom, bounds.far(key) * unzoom, winner_length); };
        bool open = verdicts.settle(row, podium, gap_to);
        if (shortlisting && __any_sync(ALL_LANES, open)) {
            // A guess at the least score that rules a centre out. It counts only if the gap confirms it.
            const float reach = sqrt_approx(2 * key_score(podium.first)) - 1.25f * gap_to(podium.first) / unzoom;
            const int limit = __float_as_int(reach * reach / 2);
            open = verdicts.ask_for_shortlist(open, row, limit, gap_to(limit));
        }
        verdicts.hand_on(open, row);
    }
    copy_async_wait<0>();
}
