// Silhouettes of rows sorted by cluster, in memory that does not depend on the number of clusters.
//
// The sorted rows are cut into segments of SIDE. Bit b of ends[s] says that row b of segment s is the last of its
// cluster. What a row needs to know of a segment fits in three numbers, its summary:
//   head     the sum of its distances up to the first end, or to the whole segment if there is no end;
//   nearest  its least mean distance to another cluster between the first end and the last;
//   tail     the sum of its distances after the last end.
// A block measures one pair of segments and summarises it for the rows of both, a thread a row, so each pair of
// rows is measured once. `merge_summaries` then gives each row a thread, which reads its summaries in segment
// order and joins each tail to the heads that follow it. The host sends panels of segment pairs in an order that
// keeps this so from launch to launch.
//
// Every value has one writer and every sum a fixed order, so the bits repeat. A row's own cluster ends in exactly
// one segment, so `within` is written once. Distances are added four at a time, so one meets at most 20 roundings
// on its way into a summary, the division included. The rest is float64.
#include "distances.cuh"

constexpr int HEAD = 0, NEAREST = 1, TAIL = 2, FIELDS = 3;
constexpr int MERGE_THREADS = SIDE;
constexpr int GATHER_THREADS = 256;
constexpr double SINGLETON = -1;

// Where the summaries of one segment begin for one segment of a panel's rows, out of `row_segments`.
__device__ __forceinline__ long long summary_offset(int segment, int row_segment, int row_segments) {
    return (offset(segment, row_segments) + row_segment) * (FIELDS * SIDE);
}

// Takes in a row's summed distances to the cluster of rows `first` to `last`.
template <class Real>
__device__ __forceinline__ void close_cluster(Real sum, int first, int last, int row, Real& nearest, double* within) {
    if (row < first || row > last) nearest = fmin(nearest, sum / (last - first + 1));
    else within[row] = first == last ? SINGLETON : (double)(sum / (last - first));
}

constexpr int GROUP = 4;

// Neighbouring distances along one line of the sheet, which is a row of it or, if transposed, a column.
template <class Real>
struct Group {
    Real at[GROUP];

    __device__ __forceinline__ Group(const Sheet<Real, SIDE, SIDE>& sheet, bool transposed, int lane, int start) {
        constexpr int RUN = 16 / sizeof(Real);
        if (transposed) {
#pragma unroll
            for (int n = 0; n < GROUP; ++n) at[n] = sheet.at[start + n][lane];
        } else {
#pragma unroll
            for (int run = 0; run < GROUP; run += RUN) {
                const auto pack = load_pack<RUN>(&sheet.at[lane][start + run]);
#pragma unroll
                for (int n = 0; n < RUN; ++n) at[run + n] = pack.at[n];
            }
        }
    }

    __device__ __forceinline__ Real sum() const { return (at[0] + at[1]) + (at[2] + at[3]); }
};

template <bool TRANSPOSED, class Real>
__device__ __forceinline__ Real line_sum(const Sheet<Real, SIDE, SIDE>& sheet, int lane) {
    Real sum = 0;
#pragma unroll
    for (int start = 0; start < SIDE; start += GROUP) sum += Group<Real>(sheet, TRANSPOSED, lane, start).sum();
    return sum;
}

// Summarises line `lane` of the sheet. Most segments lie inside one cluster, and take a path without branches.
template <class Real>
__device__ __forceinline__ void summarise(const Sheet<Real, SIDE, SIDE>& sheet, bool transposed, int lane, int row,
                                          int segment, unsigned long long ends, Real* summary, double* within) {
    if (ends == 0) {
        summary[HEAD * SIDE + lane] = transposed ? line_sum<true>(sheet, lane) : line_sum<false>(sheet, lane);
        return;
    }
    Real sum = 0, nearest = infinity<Real>();
    int opened = -1;
#pragma unroll 4
    for (int start = 0; start < SIDE; start += GROUP) {
        const Group<Real> group(sheet, transposed, lane, start);
        const unsigned group_ends = (unsigned)(ends >> start) % (1 << GROUP);
        if (group_ends == 0) {
            sum += group.sum();
            continue;
        }
#pragma unroll 1
        for (int n = 0; n < GROUP; ++n) {
            sum += n == 0 ? group.at[0] : n == 1 ? group.at[1] : n == 2 ? group.at[2] : group.at[3];
            if ((group_ends >> n & 1) == 0) continue;
            const int last = segment * SIDE + start + n;
            if (opened < 0) summary[HEAD * SIDE + lane] = sum;
            else close_cluster(sum, opened, last, row, nearest, within);
            opened = last + 1;
            sum = 0;
        }
    }
    summary[NEAREST * SIDE + lane] = nearest;
    summary[TAIL * SIDE + lane] = sum;
}

// One panel: blockIdx.y counts segments from `x_first`, and blockIdx.x from `y_first`. On the diagonal, where those
// are equal, the two arrays of summaries are one, and the blocks above the diagonal fill in for those below.
template <class Real, class Metric>
__global__ void __launch_bounds__(SquareTile<Metric>::THREADS, (resident_blocks<Metric, SquareTile<Metric>>()))
    summarise_distances(const Real* __restrict__ rows, int count, int width, Real power, int fold_columns, int x_first,
                        int y_first, const unsigned long long* __restrict__ ends, Real* x_summaries, Real* y_summaries,
                        double* within) {
    using Shape = SquareTile<Metric>;
    __shared__ Workspace<Shape, Real> workspace;
    const int x_segment = x_first + blockIdx.y, y_segment = y_first + blockIdx.x;
    if (y_segment < x_segment) return;

    Real distances[Shape::X_EACH][Shape::Y_EACH];
    measure<Shape, Metric>(workspace.slabs, rows_for<Metric>(rows, x_segment * SIDE, count),
                           rows_for<Metric>(rows, y_segment * SIDE, count), Formula<Real>{width, power, fold_columns},
                           distances);
    workspace.fill_sheet(distances);

    const int lines = y_segment == x_segment ? SIDE : 2 * SIDE;
#pragma unroll 1
    for (int line = threadIdx.x; line < lines; line += Shape::THREADS) {
        const bool transposed = line >= SIDE;
        const int lane = line % SIDE, row = (transposed ? y_segment : x_segment) * SIDE + lane;
        const int segment = transposed ? x_segment : y_segment;
        Real* summary = transposed ? y_summaries + summary_offset(blockIdx.y, blockIdx.x, gridDim.x)
                                   : x_summaries + summary_offset(blockIdx.x, blockIdx.y, gridDim.y);
        if (row < count) summarise(workspace.sheet, transposed, lane, row, segment, ends[segment], summary, within);
    }
}

// The same from a matrix in the caller's order, which need not be symmetric: only for the rows of x.
template <class Stored>
__global__ void __launch_bounds__(GATHER_THREADS)
    summarise_matrix(const Stored* __restrict__ matrix, int count, const long long* __restrict__ order, int x_first,
                     const unsigned long long* __restrict__ ends, double* summaries, double* within) {
    __shared__ Sheet<double, SIDE, SIDE> sheet;
    const int first_row = (x_first + blockIdx.y) * SIDE, segment = blockIdx.x, lane = threadIdx.x % SIDE;
    const RowSource<Stored, long long> x = {matrix, first_row, count, order};
    const RowSource<Stored, long long> y = {matrix, segment * SIDE, count, order};
    const Stored* column = matrix + y.row(lane);
    constexpr int ROWS_A_PASS = GATHER_THREADS / SIDE;
    Stored held[SIDE / ROWS_A_PASS];  // all loads are under way before the first is used
#pragma unroll
    for (int pass = 0; pass < SIDE / ROWS_A_PASS; ++pass)
        held[pass] = column[offset(x.row(pass * ROWS_A_PASS + threadIdx.x / SIDE), count)];
#pragma unroll
    for (int pass = 0; pass < SIDE / ROWS_A_PASS; ++pass)
        sheet.at[pass * ROWS_A_PASS + threadIdx.x / SIDE][lane] = widen(held[pass]);
    __syncthreads();

    if (threadIdx.x >= SIDE || first_row + lane >= count) return;
    summarise(sheet, false, lane, first_row + lane, segment, ends[segment],
              summaries + summary_offset(segment, blockIdx.y, gridDim.y), within);
}

// Carries the rows of segments `row_first` onwards, one segment a block, across `segments` segments from `first`.
// cluster_starts[s] is the first row of the cluster that segment s begins in. Between launches, `open_sums` and
// `nearests` hold a row's sum over that cluster so far and its least mean so far. After the last segment, its
// score goes to its place in the caller's order.
template <class Real>
__global__ void __launch_bounds__(MERGE_THREADS)
    merge_summaries(const Real* __restrict__ summaries, int count, int row_first, int first, int segments,
                    const unsigned long long* __restrict__ ends, const int* __restrict__ cluster_starts,
                    const long long* __restrict__ order, double* open_sums, double* nearests, double* within,
                    double* scores) {
    constexpr int BATCH = 8;  // segments whose loads are under way together
    const int row = (row_first + blockIdx.x) * SIDE + threadIdx.x;
    if (row >= count) return;
    double sum = first == 0 ? 0 : open_sums[row];
    double nearest = first == 0 ? infinity<double>() : nearests[row];

    for (int batch = 0; batch < segments; batch += BATCH) {
        unsigned long long batch_ends[BATCH];
        Real fields[BATCH][FIELDS] = {};
#pragma unroll
        for (int n = 0; n < BATCH; ++n) batch_ends[n] = batch + n < segments ? ends[first + batch + n] : 0;
#pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const long long start = summary_offset(batch + n, blockIdx.x, gridDim.x) + threadIdx.x;
#pragma unroll
            for (int field = 0; field < FIELDS; ++field)
                if (field == HEAD ? batch + n < segments : batch_ends[n] != 0)
                    fields[n][field] = summaries[start + field * SIDE];
        }
#pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            sum += fields[n][HEAD];
            if (batch_ends[n] == 0) continue;
            const int segment = first + batch + n, last = segment * SIDE + (__ffsll((long long)batch_ends[n]) - 1);
            close_cluster(sum, cluster_starts[segment], last, row, nearest, within);
            nearest = fmin(nearest, (double)fields[n][NEAREST]);
            sum = fields[n][TAIL];
        }
    }

    if (offset(first + segments, SIDE) < count) {
        open_sums[row] = sum;
        nearests[row] = nearest;
        return;
    }
    const double own = within[row], scale = fmax(own, nearest);
    scores[order[row]] = own == SINGLETON || scale == 0 ? 0 : (nearest - own) / scale;
}
