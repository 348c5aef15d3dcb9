// The searches of a sweep, each a task of recheck.cuh. A warp owns one listed query, and its state between panels.
// Every kernel starts with the same parameters. A query's limit is the greatest key that can still matter to it, and
// is negative once nothing can. Lane 0 writes the state, after a warp barrier that follows the others' reading of it.
#include "heap.cuh"
#include "recheck.cuh"
#include "sets.cuh"

// With floors and groups, the lightest edges out of a component.
struct KeepNearest {
    Heap heap;
    const double* floors;
    const int* groups;
    int query;
    Ranked worst;

    __device__ __forceinline__ Ranked entry(int row, double key) const {
        return {floored(key, floors, query, row), row};
    }

    __device__ __forceinline__ bool wants(int row) const {
        return (!groups || groups[row] != groups[query]) && entry(row, 0) < worst;
    }

    __device__ __forceinline__ bool take(int row, double key) {
        __shared__ Ranked offers[RECHECK_THREADS];
        const Ranked own = row < 0 ? unranked() : entry(row, key);
        unsigned better = __ballot_sync(ALL_LANES, own < worst);
        if (better == 0) return false;
        offers[threadIdx.x] = own;
        __syncwarp();
        for (; better && lane_in_warp() == 0; better &= better - 1) {
            const Ranked offer = offers[threadIdx.x + __ffs(better) - 1];
            if (!(offer < worst)) continue;
            heap.replace_top(offer, heap.k);
            worst = heap.at(0);
        }
        __syncwarp();
        worst = heap.at(0);
        return false;
    }
};

// The heaps are emptied if this is the `first` panel of their queries.
__global__ void __launch_bounds__(RECHECK_THREADS, 6)
sweep_nearest(const unsigned* __restrict__ query_table, const unsigned* __restrict__ row_table, int width, bool is_wide,
              int kind, double power, const int* __restrict__ queries, int query_count, const int* __restrict__ rows,
              int row_count, const unsigned long long* __restrict__ mask, int pitch, unsigned long long* tallies,
              double* limits, bool first, const double* __restrict__ floors, const int* __restrict__ groups, int k,
              double* heap_keys, int* heap_rows) {
    if (warp_in_grid() >= query_count) return;
    const Panel panel{{query_table, width, is_wide}, {row_table, width, is_wide}, {kind, power}, rows, row_count,
                      mask, pitch, tallies};
    const int query = queries[warp_in_grid()];
    const Heap heap{heap_keys + offset(query, k), heap_rows + offset(query, k), k, 1};
    for (int index = lane_in_warp(); first && index < k; index += WARP) heap.put(index, unranked());
    __syncwarp();
    KeepNearest task{heap, floors, groups, query, heap.at(0)};
    panel.recheck(query, task.worst.key, task);
    if (lane_in_warp() == 0) limits[query] = task.worst.key;
}

struct AddWeights {
    const long long* weights;  // null if each is one
    int query;
    double radius;
    long long total, enough;

    __device__ __forceinline__ bool wants(int) const { return true; }

    __device__ __forceinline__ bool take(int row, double key) {
        const bool is_near = row >= 0 && (key <= radius || row == query);
        total += warp_sum(!is_near ? 0 : weights ? weights[row] : 1);
        return total >= enough;
    }
};

// As tree_cores.
__global__ void __launch_bounds__(RECHECK_THREADS, 6)
sweep_cores(const unsigned* __restrict__ query_table, const unsigned* __restrict__ row_table, int width, bool is_wide,
            int kind, double power, const int* __restrict__ queries, int query_count, const int* __restrict__ rows,
            int row_count, const unsigned long long* __restrict__ mask, int pitch, unsigned long long* tallies,
            double* limits, const long long* __restrict__ weights, long long needed, long long enough, long long* totals,
            int* __restrict__ parents) {
    if (warp_in_grid() >= query_count) return;
    const Panel panel{{query_table, width, is_wide}, {row_table, width, is_wide}, {kind, power}, rows, row_count,
                      mask, pitch, tallies};
    const int query = queries[warp_in_grid()];
    AddWeights task{weights, query, limits[query], totals[query], enough};
    if (task.radius < 0) return;
    panel.recheck(query, task.radius, task);
    __syncwarp();
    if (lane_in_warp() != 0) return;
    totals[query] = task.total;
    parents[query] = task.total >= needed ? query : -1;
    if (task.total >= enough) limits[query] = -1;
}

struct JoinSets {
    int* parents;
    double radius;
    int root;

    __device__ __forceinline__ bool wants(int row) const { return find_root(parents, row) != root; }

    __device__ __forceinline__ bool take(int row, double key) {
        if (row >= 0 && key <= radius) join_roots(parents, root, find_root(parents, row));
        __syncwarp();
        root = find_root(parents, root);
        return false;
    }
};

__global__ void __launch_bounds__(RECHECK_THREADS, 6)
sweep_links(const unsigned* __restrict__ query_table, const unsigned* __restrict__ row_table, int width, bool is_wide,
            int kind, double power, const int* __restrict__ queries, int query_count, const int* __restrict__ rows,
            int row_count, const unsigned long long* __restrict__ mask, int pitch, unsigned long long* tallies,
            double* limits, int* parents) {
    if (warp_in_grid() >= query_count) return;
    const Panel panel{{query_table, width, is_wide}, {row_table, width, is_wide}, {kind, power}, rows, row_count,
                      mask, pitch, tallies};
    const int query = queries[warp_in_grid()];
    JoinSets task{parents, limits[query], find_root(parents, query)};
    panel.recheck(query, task.radius, task);
}

// Counts and links at once, meeting each pair a single time. A row that is not yet core counts the other and lists it,
// and two rows that are both core already are joined. So every near pair is joined or listed, and a row that never
// becomes core lists all of its neighbours. Weights are 1 or more, so no list reaches `needed` entries. Only core rows
// share a set, so a pair within one needs nothing. What is listed varies between runs, but not what follows from it.
struct CountAndJoin {
    JoinSets sets;
    const int* places;
    const long long* weights;
    int needed;
    unsigned long long* totals;
    int *lengths, *lists;
    int query;

    __device__ __forceinline__ bool wants(int row) const { return places[row] < places[query] && sets.wants(row); }

    __device__ __forceinline__ bool lists_other(int owner, int other) const {
        if (__ldcg(totals + owner) >= needed || atomicAdd(totals + owner, (unsigned long long)weights[other]) >= needed)
            return false;
        lists[offset(owner, needed) + atomicAdd(lengths + owner, 1)] = other;
        return true;
    }

    __device__ __forceinline__ bool take(int row, double key) {
        const bool is_listed = row >= 0 && key <= sets.radius && (lists_other(query, row) | lists_other(row, query));
        return sets.take(is_listed ? -1 : row, key);
    }
};

// `places` gives each row's place in the list, which serves as both queries and rows.
__global__ void __launch_bounds__(RECHECK_THREADS, 6)
sweep_pairs(const unsigned* __restrict__ query_table, const unsigned* __restrict__ row_table, int width, bool is_wide,
            int kind, double power, const int* __restrict__ queries, int query_count, const int* __restrict__ rows,
            int row_count, const unsigned long long* __restrict__ mask, int pitch, unsigned long long* tallies,
            double* limits, int* parents, const int* __restrict__ places, const long long* __restrict__ weights,
            int needed, unsigned long long* totals, int* lengths, int* __restrict__ lists) {
    if (warp_in_grid() >= query_count) return;
    const Panel panel{{query_table, width, is_wide}, {row_table, width, is_wide}, {kind, power}, rows, row_count,
                      mask, pitch, tallies};
    const int query = queries[warp_in_grid()];
    CountAndJoin task{{parents, limits[query], find_root(parents, query)}, places, weights, needed, totals, lengths,
                      lists, query};
    panel.recheck(query, task.sets.radius, task);
}

// Unsigned, so that -1 for "none" is above every label.
struct KeepLowestLabel {
    const long long* labels;
    double radius;
    unsigned long long lowest = ~0ull;

    __device__ __forceinline__ bool wants(int row) const { return (unsigned long long)labels[row] < lowest; }

    __device__ __forceinline__ bool take(int row, double key) {
        lowest = warp_min(row >= 0 && key <= radius ? min(lowest, (unsigned long long)labels[row]) : lowest);
        return false;
    }
};

// The rows come in rising order of their labels, so the first panel with a near one settles a query.
__global__ void __launch_bounds__(RECHECK_THREADS, 6)
sweep_labels(const unsigned* __restrict__ query_table, const unsigned* __restrict__ row_table, int width, bool is_wide,
             int kind, double power, const int* __restrict__ queries, int query_count, const int* __restrict__ rows,
             int row_count, const unsigned long long* __restrict__ mask, int pitch, unsigned long long* tallies,
             double* limits, const long long* __restrict__ labels, long long* __restrict__ found) {
    if (warp_in_grid() >= query_count) return;
    const Panel panel{{query_table, width, is_wide}, {row_table, width, is_wide}, {kind, power}, rows, row_count,
                      mask, pitch, tallies};
    const int query = queries[warp_in_grid()];
    KeepLowestLabel task{labels, limits[query]};
    if (task.radius < 0) return;
    panel.recheck(query, task.radius, task);
    __syncwarp();
    if (lane_in_warp() != 0 || task.lowest == ~0ull) return;
    found[query] = (long long)task.lowest;
    limits[query] = -1;
}
