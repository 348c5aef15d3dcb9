// Small steps between DBSCAN's searches, a thread an item. An item is a row, or with `rows` a place in a tree.
// Every atomic is on integers, so its order does not matter.
#include "cooperate.cuh"
#include "keys.cuh"
#include "sets.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS)
add_debts(const long long* __restrict__ weights, int n, unsigned long long* debt) {
    const long long own = thread_in_grid() < n ? max(-weights[thread_in_grid()], 0LL) : 0, total = warp_sum(own);
    if (lane_in_warp() == 0 && total > 0) atomicAdd(debt, (unsigned long long)total);
}

// Moves 8-byte values of any type from rows to places.
__global__ void __launch_bounds__(THREADS)
gather_words(const long long* __restrict__ values, const int* __restrict__ rows, int n, long long* __restrict__ placed) {
    if (thread_in_grid() < n) placed[thread_in_grid()] = values[rows[thread_in_grid()]];
}

// An item's component is its root, or -1 if it is in no set. `lowest_rows`, if given, gets each component's.
__global__ void __launch_bounds__(THREADS)
find_components(int* parents, int n, int* __restrict__ components, const int* __restrict__ rows, int* lowest_rows) {
    if (thread_in_grid() >= n) return;
    const int item = (int)thread_in_grid();
    const int component = components[item] = parents[item] < 0 ? -1 : find_root(parents, item);
    if (lowest_rows && component >= 0) offer_least(lowest_rows + component, rows ? rows[item] : item);
}

__global__ void __launch_bounds__(THREADS)
mark_lowest_rows(const int* __restrict__ lowest_rows, int n, bool* __restrict__ is_lowest) {
    if (thread_in_grid() < n && lowest_rows[thread_in_grid()] != NO_ROW) is_lowest[lowest_rows[thread_in_grid()]] = true;
}

// `numbers` is the running count of the marked rows.
__global__ void __launch_bounds__(THREADS)
label_cores(const int* __restrict__ components, const int* __restrict__ lowest_rows, const int* __restrict__ numbers,
            const int* __restrict__ rows, int n, long long* __restrict__ item_labels, long long* __restrict__ labels,
            bool* __restrict__ is_core) {
    if (thread_in_grid() >= n) return;
    const int item = (int)thread_in_grid(), row = rows ? rows[item] : item, component = components[item];
    labels[row] = item_labels[item] = component < 0 ? -1 : numbers[lowest_rows[component]] - 1;
    is_core[row] = component >= 0;
}

// After sweep_pairs: joins the listed pairs of core rows, and takes the other rows, which nothing joined, out of the sets.
__global__ void __launch_bounds__(THREADS)
link_listed(int n, int needed, const unsigned long long* __restrict__ totals, const int* __restrict__ lengths,
            const int* __restrict__ lists, int* parents) {
    if (thread_in_grid() >= n) return;
    const int row = (int)thread_in_grid();
    if (totals[row] < needed) {
        parents[row] = -1;
        return;
    }
    for (int index = 0; index < lengths[row]; ++index) {
        const int other = lists[offset(row, needed) + index];
        if (totals[other] >= needed) join_roots(parents, find_root(parents, row), find_root(parents, other));
    }
}

// Unsigned, so that -1 for "none" is above every label.
__global__ void __launch_bounds__(THREADS)
label_listed(int n, int needed, const int* __restrict__ lengths, const int* __restrict__ lists,
             const long long* __restrict__ core_labels, long long* __restrict__ labels) {
    const long long row = thread_in_grid();
    if (row >= n || core_labels[row] >= 0) return;
    unsigned long long lowest = ~0ull;
    for (int index = 0; index < lengths[row]; ++index)
        lowest = min(lowest, (unsigned long long)core_labels[lists[row * needed + index]]);
    labels[row] = (long long)lowest;
}

// A row takes the results of the row that stood for it, which stands for itself.
__global__ void __launch_bounds__(THREADS)
follow_leaders(const int* __restrict__ leaders, int n, long long* labels, bool* is_core) {
    const long long row = thread_in_grid();
    if (row >= n || leaders[row] == row) return;
    labels[row] = labels[leaders[row]];
    is_core[row] = is_core[leaders[row]];
}
