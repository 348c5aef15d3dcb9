// Names the few centres that can win a row which the half tier left open, by scoring it again on tensor cores.
// With many centres, that is far cheaper than taking it through all of them in float32.
//
// A request holds a row and a limit, at or above which assign_half.cu has shown a score to rule its centre out.
// Here it becomes the row's shortlist (work_lists.cuh), unless too many centres score below the limit.
//
// A block takes 32 rows, and its warps share out the tiles of centres, which they read straight from the cache.
// They collect centres in any order, which affects no result. Barriers separate that from emptying the lists and
// from the first warp's reading them.
#include "half_scores.cuh"
#include "work_lists.cuh"

constexpr int THREADS = 128, WARPS = THREADS / WARP;

__global__ void __launch_bounds__(THREADS, 3)
shortlist_centers(const unsigned short* __restrict__ row_halves, const float* __restrict__ row_summaries, int n,
                  int width, const unsigned short* __restrict__ center_halves, const float* __restrict__ summaries,
                  int k, int* lengths, int* storage, int* labels) {
    __shared__ int found[SHORTLIST_SIZE][WARP], counts[WARP];
    const WorkLists lists{lengths, storage, n};
    const Halves* centers = reinterpret_cast<const Halves*>(center_halves);
    const float* half_squares = CenterSummaries<const float>(summaries, k).half_squares;
    const int requests = lists.shortlists(), chunks = pieces(width, CHUNK_COLUMNS), lane = lane_in_warp();

    for (int first = blockIdx.x * WARP; first < requests; first += gridDim.x * WARP) {
        int* entry = lists.shortlist(first + lane);
        const int row = first + lane < requests ? entry[0] : -1, limit = row < 0 ? 0 : entry[1];
        const float row_half_square = row_summaries[offset(max(row, 0), 2)];
        float row_terms[LANE_ROWS];
        int limits[LANE_ROWS];
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            row_terms[i] = __shfl_sync(ALL_LANES, row_half_square, Scores::row(i));
            limits[i] = __shfl_sync(ALL_LANES, limit, Scores::row(i));
        }
        if (warp_in_block() == 0) counts[lane] = 0;
        __syncthreads();

        for (int tile = warp_in_block(); tile < pieces(k, TILE_CENTERS); tile += WARPS) {
            Scores scores;
            scores.start(row_terms, half_squares + tile * TILE_CENTERS);
#pragma unroll 1
            for (int chunk = 0; chunk < chunks; ++chunk) {
                HeldRows<1> rows;
                rows.load(reinterpret_cast<const Halves*>(row_halves), pieces(width, LANE_COLUMNS), row, chunk);
                scores.multiply(centers + (offset(tile, chunks) + chunk) * CHUNK_PACKS, rows, 1);
            }
            unsigned long long below = 0;
#pragma unroll
            for (int bit = 0; bit < LANE_ROWS * LANE_CENTERS; ++bit) {
                const int i = bit / LANE_CENTERS;
                if (__float_as_int(scores.at(i, bit % LANE_CENTERS)) < limits[i]) below |= 1ull << bit;
            }
            for (; below; below &= below - 1) {
                const int bit = __ffsll(below) - 1, slot = Scores::row(bit / LANE_CENTERS);
                const int center = tile * TILE_CENTERS + Scores::center(bit % LANE_CENTERS);
                if (center >= k) continue;
                const int place = atomicAdd(counts + slot, 1);
                if (place < SHORTLIST_SIZE) found[place][slot] = center;
            }
        }
        __syncthreads();

        if (warp_in_block() > 0) continue;
        const int count = counts[lane];
        const bool overflows = row >= 0 && count > SHORTLIST_SIZE;
        lists.append(FLOAT_TIER, overflows, row);
        if (overflows) entry[0] = -1;
        if (overflows || row < 0) continue;
        labels[row] = found[0][lane];  // no limit rules out the centre that it was derived from
        for (int place = 1; place < SHORTLIST_SIZE; ++place) entry[place] = place < count ? found[place][lane] : -1;
    }
}
