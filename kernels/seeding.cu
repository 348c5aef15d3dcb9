// One step of greedy k-means++: draw candidates, sum the masses that each would leave, and keep the best.
//
// Each candidate has a tree (sum_tree.cuh), and the winner's is the one that the next step draws from. A candidate
// lowers few rows' distances, so a float32 sum of squared differences of images rules out the rest, by the gap of
// frame.cuh between a row's present distance and the candidate. What it cannot rule out is listed within the warp
// and gets the reference distance. One bit a row and candidate records whether that was lower.
//
// Warps share nothing. Within one, a warp barrier separates writing a list or its results from reading them.
#include "frame.cuh"
#include "metrics.cuh"
#include "row_distance.cuh"
#include "sum_tree.cuh"

constexpr int THREADS = 128, WARPS = THREADS / WARP;
constexpr int GROUP = 8;  // candidates tried in one pass over the rows, and bits in a byte

__device__ __forceinline__ int image_pitch(int width) { return pieces(width, SLAB_COLUMNS) * SLAB_COLUMNS; }

// A warp a candidate: its row, its image padded with zeros to whole slabs, and that image's length.
template <class Stored>
__global__ void __launch_bounds__(THREADS, 4)
draw_candidates(const Stored* x, int n, int width, const Stored* row_frame, const double* distances,
                const double* weights, const double* trees, int tree_size, const int* winner, const double* uniforms,
                int step, int n_candidates, int* candidates, float* images, float* image_lengths) {
    const Frame<Stored> frame(row_frame);
    for (long long candidate = warp_in_grid(); candidate < n_candidates; candidate += warps_in_grid()) {
        const double uniform = uniforms[offset(step, n_candidates) + candidate];
        const int row = draw_row(trees + offset(*winner, tree_size), {distances, weights, n}, uniform);
        float squared_length = 0;
        for (int column = lane_in_warp(); column < image_pitch(width); column += WARP) {
            const float image = column < width ? (float)frame.shifted(x[offset(row, width) + column], column) : 0;
            images[candidate * image_pitch(width) + column] = image;
            squared_length = fmaf(image, image, squared_length);
        }
        squared_length = warp_sum(squared_length);
        if (lane_in_warp() == 0) {
            candidates[candidate] = row;
            image_lengths[candidate] = sqrt_approx(squared_length);
        }
    }
}

// Adds the first N values to those of the lane `distance` away. The lower lane keeps the even sums and the upper
// the odd ones, so each level of a reduction takes half the shuffles of the one before.
template <int N, class T>
__device__ __forceinline__ void fold_lanes(T* values, int distance) {
    const bool upper = lane_in_warp() & distance;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
        const T even = values[2 * i], odd = values[2 * i + 1];
        values[i] = (upper ? odd : even) + __shfl_xor_sync(ALL_LANES, upper ? even : odd, distance);
    }
}

// Leaves in sums[c] the filter's squared distance from row `first + lane` to candidate c. Four lanes share four
// rows, each lane a run of every slab, so a candidate's run is loaded once for four rows.
template <class Stored>
__device__ __forceinline__ void filter_rows(Table<Stored> x, int n, long long first, const Frame<Stored>& frame,
                                            const float* images, int count, float (&sums)[GROUP * LANES_A_ROW]) {
    const long long first_row = first + lane_in_warp() / LANES_A_ROW * LANES_A_ROW;
#pragma unroll 1
    for (int column = lane_in_warp() % LANES_A_ROW * RUN; column < x.width; column += SLAB_COLUMNS) {
        Run<Stored> values[LANES_A_ROW];
        Run<float> points[LANES_A_ROW];
#pragma unroll
        for (int i = 0; i < LANES_A_ROW; ++i) values[i] = x.run(first_row + i < n ? (int)first_row + i : -1, column);
#pragma unroll
        for (int i = 0; i < LANES_A_ROW; ++i) points[i] = frame.images(values[i], column, x.width);
#pragma unroll
        for (int c = 0; c < GROUP; ++c) {
            if (c >= count) continue;
            const Pack<float, RUN> image = load_pack<RUN>(images + offset(c, image_pitch(x.width)) + column);
#pragma unroll
            for (int at = 0; at < LANES_A_ROW * RUN; ++at) {
                const int i = at % LANES_A_ROW, j = at / LANES_A_ROW;
                Squares<float>().step(sums[c * LANES_A_ROW + i], points[i].at[j], image.at[j]);
            }
        }
    }
    fold_lanes<GROUP * LANES_A_ROW>(sums, 1);
    fold_lanes<GROUP * LANES_A_ROW / 2>(sums, 2);
}

// Calls found(item, distance) for each flagged item of list_flagged, with the reference distance between the two
// rows that row_of(item) and seed_of(item) name.
template <class Stored, class Row, class Seed, class Found>
__device__ __forceinline__ void measure_flagged(Table<Stored> x, unsigned flags, Row row_of, Seed seed_of, Found found) {
    __shared__ SlabTerms slabs[WARPS];
    __shared__ unsigned char lists[WARPS][GROUP * WARP];
    if (!__any_sync(ALL_LANES, flags)) return;
    unsigned char* list = lists[warp_in_block()];
    const int count = list_flagged<GROUP>(flags, [&](int rank, int item) { list[rank] = item; });
    __syncwarp();
    for (int start = 0; start < count; start += WARP) {
        const bool busy = start + lane_in_warp() < count;
        const int item = list[busy ? start + lane_in_warp() : 0];
        const double distance = warp_row_distance(slabs[warp_in_block()], x, busy ? row_of(item) : -1, x, seed_of(item));
        if (busy) found(item, distance);
    }
    __syncwarp();
}

// Writes the first level of each candidate's tree, and `lowered` as [group of candidates][row]. A lane owns a row.
template <class Stored>
__global__ void __launch_bounds__(THREADS, 4)
try_candidates(const Stored* __restrict__ x, int n, int width, const Stored* __restrict__ row_frame,
               const double* __restrict__ distances, const double* __restrict__ weights, int n_candidates,
               const int* __restrict__ candidates, const float* __restrict__ images,
               const float* __restrict__ image_lengths, double* __restrict__ trees, int tree_size,
               unsigned char* __restrict__ lowered) {
    __shared__ double all_measured[WARPS][GROUP * WARP];
    double* measured = all_measured[warp_in_block()];
    const Table<Stored> table{x, width};
    const Frame<Stored> frame(row_frame);
    const Masses masses{distances, weights, n};
    const Slack slack(width);
    const int lane = lane_in_warp();

    for (long long first = warp_in_grid() * WARP; first < n; first += threads_in_grid()) {
        const double distance = masses.value(first + lane), weight = masses.weight(first + lane);
        for (int group = 0; group < n_candidates; group += GROUP) {
            const int count = min(GROUP, n_candidates - group);
            float sums[GROUP * LANES_A_ROW] = {};
            filter_rows(table, n, first, frame, images + offset(group, image_pitch(width)), count, sums);

            const float near = image_distance(distance, frame.scale);
            unsigned doubts = 0;
#pragma unroll
            for (int c = 0; c < GROUP; ++c)
                if (c < count && distance > 0 && !(slack.gap(near, sqrt_approx(sums[c]), image_lengths[group + c]) > 0))
                    doubts |= 1u << c;
            measure_flagged(
                table, doubts, [&](int item) { return (int)first + item % WARP; },
                [&](int item) { return candidates[group + item / WARP]; },
                [&](int item, double to_candidate) { measured[item] = to_candidate; });

            double left[GROUP];
            unsigned lower = 0;
#pragma unroll
            for (int c = 0; c < GROUP; ++c) {
                const double least = doubts >> c & 1 ? fmin(measured[c * WARP + lane], distance) : distance;
                lower |= (unsigned)(least < distance) << c;
                left[c] = __dmul_rn(weight, least);
            }
            if (first + lane < n) lowered[offset(group / GROUP, n) + first + lane] = lower;
            fold_lanes<8>(left, 1);
            fold_lanes<4>(left, 2);
            fold_lanes<2>(left, 4);
            for (int apart = GROUP; apart < WARP; apart *= 2) left[0] += __shfl_xor_sync(ALL_LANES, left[0], apart);
            if (lane < count) trees[offset(group + lane, tree_size) + first / WARP] = left[0];
            __syncwarp();
        }
    }
}

// Every warp finds the first candidate with the least root, and lowers the distances of 256 rows at a time.
template <class Stored>
__global__ void __launch_bounds__(THREADS)
keep_best_candidate(const Stored* __restrict__ x, int n, int width, double* __restrict__ distances, int n_candidates,
                    const int* __restrict__ candidates, const double* __restrict__ trees, int tree_size,
                    const unsigned char* __restrict__ lowered, int* winner, long long* seeds, int n_seeds) {
    const double* roots = trees + tree_size - 1;
    int best = 0;
    double least = roots[0];
#pragma unroll 4
    for (int candidate = 1; candidate < n_candidates; ++candidate) {
        const double root = roots[offset(candidate, tree_size)];
        if (root < least) least = root, best = candidate;
    }
    const int seed = candidates[best];
    if (thread_in_grid() == 0) *winner = best, seeds[n_seeds] = seed;

    const unsigned char* bytes = lowered + offset(best / GROUP, n);
    for (long long first = warp_in_grid() * GROUP * WARP; first < n; first += threads_in_grid() * GROUP) {
        unsigned flags = 0;
#pragma unroll
        for (int i = 0; i < GROUP; ++i) {
            const long long row = first + i * WARP + lane_in_warp();
            flags |= ((row < n ? bytes[row] : 0u) >> best % GROUP & 1) << i;
        }
        measure_flagged(
            Table<Stored>{x, width}, flags, [&](int item) { return (int)first + item; }, [&](int) { return seed; },
            [&](int item, double distance) { distances[first + item] = distance; });
    }
}
