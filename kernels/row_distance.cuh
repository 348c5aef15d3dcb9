// The reference distance of one (row, centre) pair a lane, with coalesced loads.
//
// A row's terms must add in column order, but may be computed in any. So four lanes share 16 columns of a pair
// and leave their squared differences in shared memory, from where the pair's own lane adds them. The odd pitch
// keeps both steps free of bank conflicts, and a warp barrier follows each. Padding adds exact zeros.
#pragma once
#include "cooperate.cuh"
#include "runs.cuh"

constexpr int LANES_A_ROW = 4;
constexpr int SLAB_COLUMNS = LANES_A_ROW * RUN;

// One warp's shared memory.
struct SlabTerms {
    double at[WARP][SLAB_COLUMNS + 1];
};

template <class Stored, class Center>
__device__ __forceinline__ Run<double> squared_differences(const Run<Stored>& values, Table<Center> centers,
                                                           const double* residuals, int center, int column) {
    const Run<Center> from = centers.run(center, column);
    Run<double> terms;
#pragma unroll
    for (int i = 0; i < RUN; ++i) terms.at[i] = __dsub_rn(widen_finite(values.at[i]), widen_finite(from.at[i]));
    if (residuals) {
        const Run<double> rest = Table<double>{residuals, centers.width}.run(center, column);
#pragma unroll
        for (int i = 0; i < RUN; ++i) terms.at[i] = __dsub_rn(terms.at[i], rest.at[i]);
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i) terms.at[i] = __dmul_rn(terms.at[i], terms.at[i]);
    return terms;
}

// The whole warp must call it. A lane without a pair passes a negative row.
template <class Stored, class Center>
__device__ __forceinline__ double warp_row_distance(SlabTerms& slab, Table<Stored> x, int row, Table<Center> centers,
                                                    int center, const double* residuals = nullptr) {
    if (row < 0) center = -1;
    double sum = 0;
    if (x.width <= NARROW_WIDTH) {
        const Run<Stored> values[2] = {x.run(row, 0), x.run(row, RUN)};
#pragma unroll
        for (int run = 0; run < 2; ++run) {
            if (run * RUN >= x.width) continue;
            const Run<double> terms = squared_differences(values[run], centers, residuals, center, run * RUN);
#pragma unroll
            for (int i = 0; i < RUN; ++i) sum = __dadd_rn(sum, terms.at[i]);
        }
        return sum;
    }

    const auto owner = [](int turn) { return turn * (WARP / LANES_A_ROW) + lane_in_warp() / LANES_A_ROW; };
    const int column = lane_in_warp() % LANES_A_ROW * RUN;
    int rows[LANES_A_ROW], their_centers[LANES_A_ROW];
#pragma unroll
    for (int turn = 0; turn < LANES_A_ROW; ++turn) {
        rows[turn] = __shfl_sync(ALL_LANES, row, owner(turn));
        their_centers[turn] = __shfl_sync(ALL_LANES, center, owner(turn));
    }
#pragma unroll 1
    for (int start = 0; start < x.width; start += SLAB_COLUMNS) {
        Run<Stored> values[LANES_A_ROW];
#pragma unroll
        for (int turn = 0; turn < LANES_A_ROW; ++turn) values[turn] = x.run(rows[turn], start + column);
#pragma unroll
        for (int turn = 0; turn < LANES_A_ROW; ++turn) {
            if (rows[turn] < 0) continue;
            const Run<double> terms =
                squared_differences(values[turn], centers, residuals, their_centers[turn], start + column);
#pragma unroll
            for (int i = 0; i < RUN; ++i) slab.at[owner(turn)][column + i] = terms.at[i];
        }
        __syncwarp();
        if (row >= 0) {
#pragma unroll
            for (int i = 0; i < SLAB_COLUMNS; ++i) sum = __dadd_rn(sum, slab.at[lane_in_warp()][i]);
        }
        __syncwarp();
    }
    return sum;
}
