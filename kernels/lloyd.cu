// The steps of Lloyd's iteration round assignment: choosing the rows to look at, and moving the centres.
//
// Bounds. Hamerly's two bounds matter only through their difference, so a row keeps one number: a gap, at most its
// centre's lead over every other (frame.cuh). A centre keeps its drift, at least how far it has moved since the
// last assignment. By the triangle inequality a row keeps its label while its gap exceeds its own centre's drift
// plus the largest other. Gaps round down and drifts up, by enough to cover the reference distance's rounding too.
//
// Synchronisation. What all blocks read (the status, the drifts) is changed only by the last block to finish.
#include "center_copies.cuh"
#include "exact_sums.cuh"
#include "work_lists.cuh"

constexpr int THREADS = 256;

// protocol.Outcome, and the fields of protocol.Status as float64.
enum Outcome { RUNNING, SAME_LABELS, SMALL_SHIFT, EMPTY_CLUSTER };
enum StatusField { OUTCOME, UPDATES, SHIFT };

// Both are zero between launches.
enum Counter { TICKET, SELECTED };

// The two largest drifts, in every lane.
__device__ __forceinline__ void largest_drifts(const float* drifts, int k, float& largest, float& second) {
    largest = second = 0;
    const auto take = [&](float drift) {
        second = fmaxf(second, fminf(largest, drift));
        largest = fmaxf(largest, drift);
    };
#pragma unroll 4
    for (int center = lane_in_warp(); center < k; center += WARP) take(drifts[center]);
    for (int distance = 1; distance < WARP; distance *= 2) {
        const float theirs = __shfl_xor_sync(ALL_LANES, largest, distance);
        second = fmaxf(second, __shfl_xor_sync(ALL_LANES, second, distance));
        take(theirs);
    }
}

// Starts an assignment: lists the rows whose gap is used up for `tier`, and empties the other lists. A warp takes
// 512 rows at a time, so that one atomic serves them all. Unless the outcome is RUNNING, every list is left empty.
__global__ void __launch_bounds__(THREADS, 3)
select_rows(const double* status, const int* __restrict__ labels, float* __restrict__ gaps, int n, float* drifts, int k,
            int tier, int* lengths, int* storage, int* counters, long long* changed) {
    constexpr int ROWS_EACH = 16;
    const WorkLists lists{lengths, storage, n};
    const bool running = status[OUTCOME] == (double)RUNNING;

    if (running && warp_in_grid() * ROWS_EACH * WARP < n) {
        float largest, second;
        largest_drifts(drifts, k, largest, second);
        for (long long first = warp_in_grid() * ROWS_EACH * WARP; first < n; first += threads_in_grid() * ROWS_EACH) {
            float old_gaps[ROWS_EACH];
            int old_labels[ROWS_EACH];
#pragma unroll
            for (int i = 0; i < ROWS_EACH; ++i) {
                const long long row = first + i * WARP + lane_in_warp();
                old_gaps[i] = row < n ? gaps[row] : 0;
                old_labels[i] = row < n ? labels[row] : 0;
            }
            unsigned flags = 0;
#pragma unroll
            for (int i = 0; i < ROWS_EACH; ++i) {
                const long long row = first + i * WARP + lane_in_warp();
                const float own = drifts[old_labels[i]];
                const float gap = old_gaps[i] * (1 - 0x1p-22f) - (own + (own == largest ? second : largest));
                if (row >= n) continue;
                if (gap > 0) gaps[row] = gap;
                else flags |= 1u << i;
            }
            const int count = warp_sum(__popc(flags));
            if (count == 0) continue;
            int* places = lists.rows(tier) + claim_places(counters + SELECTED, count);
            list_flagged<ROWS_EACH>(flags, [&](int rank, int item) { places[rank] = first + item; });
        }
    }

    if (!is_last_block(counters + TICKET, gridDim.x)) return;
    if (threadIdx.x == 0) {
        for (int other = 0; other < TIERS; ++other) *lists.length(other) = other == tier ? counters[SELECTED] : 0;
        counters[SELECTED] = 0;
        if (running) *changed = 0;
    }
    for (int center = threadIdx.x; running && center < k; center += THREADS) drifts[center] = 0;
}

// The whole warp moves one centre to value(column), and returns the reference distance that it moved.
template <class Value>
__device__ __forceinline__ double move_center(double* centers, float* drifts, const CenterCopies& copies, int center,
                                              Value value) {
    double* values = centers + offset(center, copies.width);
    double shift = 0;
    for (int start = 0; start < copies.width; start += WARP) {
        const int column = start + lane_in_warp();
        double term = 0;
        if (column < copies.width) {
            const double moved = value(column);
            term = reference_step(0, values[column], moved);
            values[column] = moved;
        }
        shift = add_in_lane_order(shift, term);
    }
    copies.write(center, values);
    if (lane_in_warp() == 0) {
        const Slack slack(copies.width);
        drifts[center] = slack.up(drifts[center] + image_distance(shift, copies.center_frame[FRAME_SCALE]) + slack.absolute);
    }
    return shift;
}

__device__ __forceinline__ int first_heaviest(const ClusterSums& sums, int k) {
    double most = -1;
    int heaviest = k;
    for (int cluster = lane_in_warp(); cluster < k; cluster += WARP) {
        const double weight = sums.weight(cluster).high;
        if (weight > most) most = weight, heaviest = cluster;
    }
    return warp_min(most == warp_max(most) ? heaviest : k);
}

// Lloyd.update, or with `relocated` the rest of Lloyd.update_relocating. A warp takes a centre. Each block first
// looks for an empty cluster by itself, since no centre may move if there is one.
__global__ void __launch_bounds__(THREADS)
update_centers(const long long* value_sums, const long long* weight_sums, const long long* changed, const int* grids,
               double tolerance, bool relocated, double* status, double* shifts, int* counters, float* drifts,
               double* centers, int k, int width, const double* center_frame, double* transposed, float* images,
               int pitch, unsigned short* halves, float* summaries) {
    if (!relocated && status[OUTCOME] != (double)RUNNING) return;
    const CenterCopies copies{k, width, center_frame, transposed, images, pitch, halves, summaries};
    const ClusterSums sums(value_sums, weight_sums, grids, width);

    bool saw_empty = false;
    for (int cluster = threadIdx.x; !relocated && cluster < k; cluster += THREADS)
        saw_empty |= sums.weight(cluster).high == 0;
    const bool blocked = __syncthreads_or(saw_empty);

    for (long long center = warp_in_grid(); !blocked && center < k; center += warps_in_grid()) {
        int source = center;
        Double2 weight = sums.weight(source);
        if (weight.high == 0) {
            source = first_heaviest(sums, k);
            weight = sums.weight(source);
        }
        const double shift =
            move_center(centers, drifts, copies, center, [&](int column) { return sums.mean(source, column, weight).high; });
        if (lane_in_warp() == 0) shifts[center] = shift;
    }

    if (!is_last_block(counters + TICKET, gridDim.x) || threadIdx.x != 0) return;
    if (blocked) {
        status[OUTCOME] = EMPTY_CLUSTER;
        return;
    }
    double total = 0;
#pragma unroll 32
    for (int center = 0; center < k; ++center) total = __dadd_rn(total, shifts[center]);
    status[OUTCOME] = *changed == 0 ? SAME_LABELS : total <= tolerance ? SMALL_SHIFT : RUNNING;
    status[UPDATES] += 1;
    status[SHIFT] = total;
}

// Lloyd.move_to. A warp takes a centre, and no other thread reads the status.
__global__ void __launch_bounds__(THREADS)
replace_centers(const double* replacements, double* status, float* drifts, double* centers, int k, int width,
                const double* center_frame, double* transposed, float* images, int pitch, unsigned short* halves,
                float* summaries) {
    const CenterCopies copies{k, width, center_frame, transposed, images, pitch, halves, summaries};
    for (long long center = warp_in_grid(); center < k; center += warps_in_grid())
        move_center(centers, drifts, copies, center, [&](int column) { return replacements[center * width + column]; });
    if (thread_in_grid() == 0) status[OUTCOME] = RUNNING;
}
