// A sweep's float32 and float64 filters, on the shared tile loop. They write the same mask as filter_half.cu.
//
// Bound in float32. The loop measures the distance between images (frame.cuh) from their differences, so its error is
// relative: under (d + 576) u for each metric of metrics.cuh. An image is within 2^-23 of its own 1-norm, plus a
// flushed amount, of the exact one, in every norm with p >= 1. So a pair within the limit measures no more than the
// limit's distance plus both of those strays, all raised by that error. In float64 the loop takes the key's own steps,
// and nothing is added.
//
// A block owns 64 x 64 pairs. Their bits gather in shared memory, between the loop's last barrier and one more.
#include "cooperate.cuh"
#include "distances.cuh"
#include "either_table.cuh"
#include "frame.cuh"
#include "keys.cuh"

constexpr int PACK_THREADS = 256;

// Copies the listed rows, a warp each. Queries come with `limits`. A pair passes at the sum of its two reaches.
template <class Real>
__global__ void __launch_bounds__(PACK_THREADS)
pack_rows(const unsigned* __restrict__ x, int width, bool is_wide, const double* __restrict__ center_frame, int kind,
          double power, const int* __restrict__ list, int count, const double* __restrict__ limits,
          const int* __restrict__ groups, Real* __restrict__ packed, Real* __restrict__ reaches,
          int* __restrict__ packed_groups) {
    if (warp_in_grid() >= count) return;
    const int slot = (int)warp_in_grid(), row = list[slot];
    const Frame<double> frame(center_frame);
    Real length = 0;
    for (int column = lane_in_warp(); column < width; column += WARP) {
        const double value = EitherTable{x, width, is_wide}.at(row, column);
        const Real image = packed[offset(slot, width) + column] = sizeof(Real) == 4 ? frame.shifted(value, column) : value;
        length += fabs(image);
    }
    Real reach = limits ? limits[row] : 0;
    if constexpr (sizeof(Real) == 4) {
        const Slack slack(width + 512);
        reach = 0x1p-22f * warp_sum(length) + width * 0x1p-58f;
        if (limits) reach += (float)(KeyRule{kind, power}.greatest_distance(limits[row], width) * frame.scale);
        reach = slack.up(slack.up(reach));
    }
    if (lane_in_warp() != 0) return;
    reaches[slot] = reach;
    if (groups) packed_groups[slot] = groups[row];
}

// The key itself, or for a ROOTED one the widest gap, which is no greater.
struct KeySteps : Policy<double> {
    static constexpr bool CHEAP_STEP = false;
    KeyRule rule;

    __device__ __forceinline__ void step(double& sum, double x, double y) const {
        if (rule.kind == SQUARES) sum = reference_step(sum, x, y);
        else if (rule.kind == POWERS) sum = __dadd_rn(sum, rule.term(x - y));
        else sum = larger(sum, fabs(x - y));
    }
};

// `mask` has `pitch` words a query.
template <class Real, class Metric>
__global__ void __launch_bounds__(SquareTile<Metric>::THREADS, (resident_blocks<Metric, SquareTile<Metric>>()))
filter_tiles(const Real* __restrict__ queries, const Real* __restrict__ query_reaches,
             const int* __restrict__ query_groups, int query_count, const Real* __restrict__ rows,
             const Real* __restrict__ row_reaches, const int* __restrict__ row_groups, int row_count, int width,
             int kind, double power, unsigned long long* __restrict__ mask, int pitch) {
    using Shape = SquareTile<Metric>;
    __shared__ typename Shape::Shared shared;
    __shared__ Real reaches[2][SIDE];
    __shared__ int groups[2][SIDE];
    __shared__ unsigned words[SIDE][2];
    const RowSource<Real> x{queries, (int)blockIdx.y * SIDE, query_count}, y{rows, (int)blockIdx.x * SIDE, row_count};
    const int slot = threadIdx.x;
    if (slot < SIDE) {
        reaches[0][slot] = query_reaches[x.row(slot)];
        reaches[1][slot] = row_reaches[y.row(slot)];
        groups[0][slot] = row_groups ? query_groups[x.row(slot)] : 0;
        groups[1][slot] = row_groups ? row_groups[y.row(slot)] : 1;
        words[slot][0] = words[slot][1] = 0;
    }

    Real measured[Shape::X_EACH][Shape::Y_EACH];
    if constexpr (sizeof(Real) == 4) measure<Shape, Metric>(shared, x, y, Formula<Real>{width, (Real)power, 0}, measured);
    else Shape::compute(shared, Metric{{}, {kind, power}}, x, y, width, measured);

#pragma unroll
    for (int i = 0; i < Shape::X_EACH; ++i) {
        const int query = Shape::x_slot(i);
        unsigned bits = 0;
#pragma unroll
        for (int j = 0; j < Shape::Y_EACH; ++j)
            if (!(measured[i][j] > reaches[0][query] + reaches[1][Shape::y_slot(j)])) bits |= 1u << j;
        for (; bits; bits &= bits - 1) {
            const int row = Shape::y_slot(__ffs(bits) - 1);
            if (groups[0][query] != groups[1][row]) atomicOr(&words[query][row / 32], 1u << row % 32);
        }
    }
    __syncthreads();
    if (slot < SIDE)
        mask[offset(x.first + slot, pitch) + blockIdx.x] = (unsigned long long)words[slot][1] << 32 | words[slot][0];
}
