// Euclidean silhouettes under several clusterings, from one pass over the distances; see backends/overlay.py.
//
// The rows are sorted by cell and cut into segments of SIDE. A block takes one segment past a slice of all the
// segments. After each tile, a thread adds up one row's distances, and at the end of a cell credits the sum to that
// cell's cluster in each clustering. `score_overlay` then gives each row and clustering a thread, which adds the
// slices in order. The host sends as many segments at a time as it has sums for.
//
// Every sum has one writer and a fixed order, so the bits repeat. A distance meets at most RUN roundings before it
// reaches float64.
#include "distances.cuh"

// Where the sums of one slice begin for one of a launch's `segments`: SIDE values for each cluster.
__device__ __forceinline__ long long sums_offset(int slice, int segment, int segments, int n_clusters) {
    return (offset(slice, segments) + segment) * n_clusters * SIDE;
}

// blockIdx.x counts segments from `first_segment`, and blockIdx.y slices of `slice_segments`. Bit b of ends[s] says
// that row b of segment s is the last of its cell.
template <class Real, class Metric>
__global__ void __launch_bounds__(SquareTile<Metric>::THREADS)
    sum_by_cluster(const Real* __restrict__ rows, int count, int width, Real power, int fold_columns, int first_segment,
                   int slice_segments, const unsigned long long* __restrict__ ends, const int* __restrict__ cells,
                   const int* __restrict__ clusters, int n_clusterings, int n_clusters, double* all_sums) {
    using Shape = SquareTile<Metric>;
    constexpr int RUN = 16;
    __shared__ Workspace<Shape, Real> workspace;
    const int lane = threadIdx.x, first = blockIdx.y * slice_segments;
    const int end = min(first + slice_segments, (count - 1) / SIDE + 1);
    double* sums = all_sums + sums_offset(blockIdx.y, blockIdx.x, gridDim.x, n_clusters) + lane;
    if (lane < SIDE)
        for (int cluster = 0; cluster < n_clusters; ++cluster) sums[offset(cluster, SIDE)] = 0;

    double total = 0;
    int cell = cells[first * SIDE];
    for (int segment = first; segment < end; ++segment) {
        Real distances[Shape::X_EACH][Shape::Y_EACH];
        measure<Shape, Metric>(workspace.slabs, rows_for<Metric>(rows, segment * SIDE, count),
                               rows_for<Metric>(rows, (first_segment + blockIdx.x) * SIDE, count),
                               Formula<Real>{width, power, fold_columns}, distances);
        workspace.fill_sheet(distances);

        const int partners = lane < SIDE ? min(SIDE, count - segment * SIDE) : 0;
        const unsigned long long stops = ends[segment] | (unsigned long long)(segment + 1 == end) << (SIDE - 1);
        for (int partner = 0; partner < partners;) {
            const unsigned long long ahead = stops >> partner;
            const int to_stop = ahead == 0 ? SIDE + 1 : __ffsll((long long)ahead);
            const int length = min(min(to_stop, RUN), partners - partner);
            Real part = 0;
            for (int n = 0; n < length; ++n) part += workspace.sheet.at[partner + n][lane];
            total += part;
            partner += length;
            if (length != to_stop) continue;
            for (int clustering = 0; clustering < n_clusterings; ++clustering)
                sums[offset(clusters[offset(cell, n_clusterings) + clustering], SIDE)] += total;
            total = 0;
            ++cell;
        }
        __syncthreads();  // the next tile's slabs take over the sheet's memory
    }
}

// blockIdx.x counts segments from `first_segment`, and blockIdx.y is the clustering.
__global__ void __launch_bounds__(SIDE, 16)
    score_overlay(const double* __restrict__ sums, int count, int first_segment, int slices,
                  const long long* __restrict__ order, const int* __restrict__ cells, const int* __restrict__ clusters,
                  const int* __restrict__ firsts, const int* __restrict__ sizes, double* scores) {
    const int place = (first_segment + blockIdx.x) * SIDE + threadIdx.x, clustering = blockIdx.y;
    if (place >= count) return;
    const int own = clusters[offset(cells[place], gridDim.y) + clustering], n_clusters = firsts[gridDim.y];
    double inside = 0, outside = infinity<double>();
    for (int cluster = firsts[clustering]; cluster < firsts[clustering + 1]; ++cluster) {
        double sum = 0;
#pragma unroll 1
        for (int slice = 0; slice < slices; ++slice)
            sum += sums[sums_offset(slice, blockIdx.x, gridDim.x, n_clusters) + offset(cluster, SIDE) + threadIdx.x];
        if (cluster == own) inside = sum / max(sizes[own] - 1, 1);
        else outside = fmin(outside, sum / sizes[cluster]);
    }
    const double scale = fmax(inside, outside);
    scores[offset(clustering, count) + order[place]] = sizes[own] == 1 || scale == 0 ? 0 : (outside - inside) / scale;
}
