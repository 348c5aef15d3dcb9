// Assignment's last tier: the reference distance, for the rows that no filter could settle.
//
// A row with a few candidates takes a lane for each. Any other meets every centre: a narrow one in one thread, and a
// wide one in a tile of eight rows whose threads own centres. That tile is short because the list usually is, and
// a tall one would leave the whole card waiting for one block. Rows pass through shared memory in slabs, with a
// barrier on either side of each refill. The lists hold different rows, so their order does not matter.
#include "frame.cuh"
#include "row_distance.cuh"
#include "work_lists.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP;
constexpr int TILE_ROWS = 8, TILE_COLUMNS = 64;

struct Nearest {
    double best, second;
    int label;

    static __device__ __forceinline__ Nearest only(double distance, int label) {
        return {distance, infinity<double>(), label};
    }

    static __device__ __forceinline__ Nearest none() { return only(infinity<double>(), 0); }

    __device__ __forceinline__ void merge(const Nearest& other) {
        second = fmin(fmin(second, other.second), fmax(best, other.best));
        if (other.best < best || (other.best == best && other.label < label)) best = other.best, label = other.label;
    }

    __device__ __forceinline__ void merge_lane(int distance) {
        merge({__shfl_xor_sync(ALL_LANES, best, distance), __shfl_xor_sync(ALL_LANES, second, distance),
               __shfl_xor_sync(ALL_LANES, label, distance)});
    }
};

struct Results {
    int* labels;
    float* gaps;
    double scale;
    Slack slack;

    __device__ __forceinline__ void write(int row, const Nearest& nearest, float gap_to_rest = infinity<float>()) const {
        labels[row] = nearest.label;
        if (!gaps) return;
        const float gap = slack.gap(image_distance(nearest.best, scale), image_distance(nearest.second, scale), 0);
        gaps[row] = gap > 0 ? fminf(gap, gap_to_rest) : 0;
    }
};

// Pairs or shortlists: entries of `size`, a lane for each candidate. The first is the row's present label.
template <class Stored>
__device__ __forceinline__ void settle_candidates(Table<Stored> x, Table<double> centers, const int* entries, int count,
                                                  int size, const Results& results) {
    __shared__ SlabTerms slabs[WARPS];
    const int part = lane_in_warp() & (size - 1);
    const long long end = offset(count, size);
    // From the grid's far end, as its first blocks have the other list.
    for (long long first = (warps_in_grid() - 1 - warp_in_grid()) * WARP; first < end; first += threads_in_grid()) {
        const long long at = first + lane_in_warp();
        const int row = at < end ? entries[at - part] : -1;
        const int center = row < 0 ? -1 : part ? entries[at] : results.labels[row];
        const double distance = warp_row_distance(slabs[warp_in_block()], x, center < 0 ? -1 : row, centers, center);
        Nearest nearest = center < 0 ? Nearest::none() : Nearest::only(distance, center);
        for (int apart = 1; apart < size; apart *= 2) nearest.merge_lane(apart);
        if (row >= 0 && part == 0) results.write(row, nearest, results.gaps ? results.gaps[row] : 0);
    }
}

template <class Stored>
__device__ __forceinline__ void settle_narrow(Table<Stored> x, const double* centers, int k, const Work& work,
                                              const Results& results) {
    for (long long position = thread_in_grid(); position < work.count; position += threads_in_grid()) {
        const int row = work.row(position);
        double values[NARROW_WIDTH];
#pragma unroll
        for (int column = 0; column < NARROW_WIDTH; ++column)
            values[column] = column < x.width ? widen(x.values[offset(row, x.width) + column]) : 0;
        Nearest nearest = Nearest::none();
#pragma unroll 4
        for (int center = 0; center < k; ++center) {
            double sum = 0;
#pragma unroll
            for (int column = 0; column < NARROW_WIDTH; ++column)
                if (column < x.width) sum = reference_step(sum, values[column], centers[offset(center, x.width) + column]);
            nearest.merge(Nearest::only(sum, center));
        }
        results.write(row, nearest);
    }
}

template <class Stored>
__device__ __forceinline__ void settle_tiles(Table<Stored> x, const double* transposed, int k, const Work& work,
                                             const Results& results) {
    static_assert(TILE_ROWS == WARPS, "a warp loads and finishes a row");
    __shared__ Pack<double, 2> slab[TILE_COLUMNS][TILE_ROWS / 2];
    __shared__ Nearest found[TILE_ROWS][WARPS];
    const int warp = warp_in_block(), lane = lane_in_warp();

    for (long long first = offset(blockIdx.x, TILE_ROWS); first < work.count; first += offset(gridDim.x, TILE_ROWS)) {
        const int row = work.row(first + warp);
        Nearest nearest[TILE_ROWS];
#pragma unroll
        for (int i = 0; i < TILE_ROWS; ++i) nearest[i] = Nearest::none();

        for (int first_center = 0; first_center < k; first_center += THREADS) {
            const int center = first_center + threadIdx.x;
            double sums[TILE_ROWS] = {};
            for (int start = 0; start < x.width; start += TILE_COLUMNS) {
                const int columns = min(TILE_COLUMNS, x.width - start);
                __syncthreads();
                for (int column = lane; column < columns; column += WARP)
                    slab[column][warp / 2].at[warp % 2] = row < 0 ? 0 : widen(x.values[offset(row, x.width) + start + column]);
                __syncthreads();
                if (center >= k) continue;
#pragma unroll 8
                for (int column = 0; column < columns; ++column) {
                    const double value = transposed[offset(start + column, k) + center];
#pragma unroll
                    for (int i = 0; i < TILE_ROWS; ++i) sums[i] = reference_step(sums[i], slab[column][i / 2].at[i % 2], value);
                }
            }
#pragma unroll
            for (int i = 0; i < TILE_ROWS; ++i)
                if (center < k) nearest[i].merge(Nearest::only(sums[i], center));
        }

        const int busy_warps = min(WARPS, pieces(k, WARP));
        if (warp < busy_warps) {
#pragma unroll
            for (int i = 0; i < TILE_ROWS; ++i) {
                for (int distance = 1; distance < min(k, WARP); distance *= 2) nearest[i].merge_lane(distance);
                if (lane == 0) found[i][warp] = nearest[i];
            }
        }
        __syncthreads();
        if (lane == 0 && row >= 0) {
            Nearest overall = found[warp][0];
            for (int other = 1; other < busy_warps; ++other) overall.merge(found[warp][other]);
            results.write(row, overall);
        }
    }
}

template <class Stored>
__global__ void __launch_bounds__(THREADS, 2)
assign_reference(const Stored* __restrict__ x, int n, int width, const double* __restrict__ center_frame,
                 const double* __restrict__ centers, const double* __restrict__ transposed, int k, int* lengths,
                 int* storage, int* labels, float* gaps) {
    const Table<Stored> table{x, width};
    const WorkLists lists{lengths, storage, n};
    const Work work(lists, REFERENCE_TIER, false);
    const Results results{labels, gaps, center_frame[FRAME_SCALE], Slack(width)};
    if (width <= NARROW_WIDTH) settle_narrow(table, centers, k, work, results);
    else settle_tiles(table, transposed, k, work, results);
#pragma unroll 1
    for (int of_pairs = 0; of_pairs < 2; ++of_pairs)
        settle_candidates(table, {centers, width}, of_pairs ? lists.pair(0) : lists.shortlist(0),
                          of_pairs ? *lists.length(PAIR_TIER) : lists.shortlists(), of_pairs ? 2 : SHORTLIST_SIZE, results);
}
