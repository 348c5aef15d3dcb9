// Boruvka's rounds, a thread an item. An item is a row, or with `rows` a place in a tree.
//
// Each item has a key and a target: its lightest known edge out of its component, or no target and a lower bound. A
// component takes the least of its items' edges by (key, low, high), in two steps of integer atomics, and hangs itself
// on the component at the other end. That order has no ties, so the only cycle is two components that took the same
// edge, and then the lower stays a root. Any components may sit a round out: the edges taken are still in the tree.
#include "cooperate.cuh"
#include "heap.cuh"
#include "tree.cuh"

constexpr int THREADS = 256;

// Before a tree is searched. An edge that still leaves its component is still its item's lightest, and one that does
// not is a lower bound. Neighbouring places in two components give both a first upper bound.
__global__ void __launch_bounds__(THREADS)
offer_known_edges(const double* __restrict__ points, int n, int width, int kind, double power,
                  const double* __restrict__ floors, const int* __restrict__ components,
                  const double* __restrict__ keys, int* __restrict__ targets, unsigned long long* least_keys) {
    if (thread_in_grid() >= n) return;
    const int place = (int)thread_in_grid(), component = components[place], target = targets[place];
    if (target >= 0 && components[target] == component) targets[place] = -1;
    else if (target >= 0) offer_least(least_keys + component, key_bits(keys[place]));

    if (place == 0 || components[place - 1] == component) return;
    const Query<0> query(points + offset(place, width), points, nullptr, width, {kind, power});
    const unsigned long long bits = key_bits(floored(query.key(place - 1), floors, place, place - 1));
    offer_least(least_keys + component, bits);
    offer_least(least_keys + components[place - 1], bits);
}

// Reads a row's edge off a sorted list: that of its nearest foreign rows if it ever had one, else that of its nearest
// rows. Any unlisted edge ranks after the list's last entry. So an edge that does not is certain, and otherwise the
// row's doubt is the least key that a lighter edge could have. No doubt is -1.
__global__ void __launch_bounds__(THREADS)
offer_listed_edges(double* near_keys, int* near_rows, int near_k, double* foreign_keys, int* foreign_rows, int foreign_k,
                   int n, const double* __restrict__ floors, const int* __restrict__ components,
                   double* __restrict__ keys, int* __restrict__ targets, double* __restrict__ doubts,
                   unsigned long long* least_keys) {
    if (thread_in_grid() >= n) return;
    const int row = (int)thread_in_grid(), component = components[row];
    const Heap list = foreign_rows[offset(row, foreign_k)] >= 0
        ? Heap{foreign_keys + offset(row, foreign_k), foreign_rows + offset(row, foreign_k), foreign_k, 1}
        : Heap{near_keys + offset(row, near_k), near_rows + offset(row, near_k), near_k, 1};
    Ranked best = unranked();
    for (int index = 0; index < list.k; ++index) {
        Ranked edge = list.at(index);
        if (edge.row == NO_ROW || edge.key > best.key) break;
        if (components[edge.row] == component) continue;
        edge.key = floored(edge.key, floors, row, edge.row);
        if (edge < best) best = edge;
    }
    const Ranked last = list.k ? list.at(list.k - 1) : Ranked{0, -1};
    doubts[row] = last < best ? floored(last.key, floors, row, row) : -1;
    keys[row] = best.key;
    targets[row] = best.row == NO_ROW ? -1 : best.row;
    offer_least(least_keys + component, key_bits(best.key));
}

// `largest` becomes the greatest of size * 2^32 + component.
__global__ void __launch_bounds__(THREADS)
find_largest_component(const int* __restrict__ components, int n, int* sizes, unsigned long long* largest) {
    const int component = thread_in_grid() < n ? components[thread_in_grid()] : -1;
    const unsigned peers = __match_any_sync(ALL_LANES, component);
    if (component < 0 || set_below_lane(peers) > 0) return;
    const unsigned long long size = atomicAdd(sizes + component, __popc(peers)) + __popc(peers);
    if ((size << 32 | component) > *largest) atomicMax(largest, size << 32 | component);
}

// A component sits out if a doubt reaches its least key. Other doubts are cleared, as are those of the `largest`
// component if it is given, so that the rows still in doubt are the ones to search for.
__global__ void __launch_bounds__(THREADS)
weigh_doubts(const int* __restrict__ components, int n, const unsigned long long* __restrict__ least_keys,
             const unsigned long long* __restrict__ largest, double* __restrict__ doubts, bool* sits_out) {
    const long long row = thread_in_grid();
    if (row >= n || doubts[row] < 0) return;
    const int component = components[row];
    const bool matters = doubts[row] <= bits_key(least_keys[component]);
    if (matters) sits_out[component] = true;
    if (!matters || (largest && (int)*largest == component)) doubts[row] = -1;
}

constexpr unsigned long long NO_ENDS = ~0ull;

__device__ __forceinline__ unsigned long long edge_ends(const int* rows, int item, int target) {
    const int a = rows ? rows[item] : item, b = rows ? rows[target] : target;
    return (unsigned long long)min(a, b) << 32 | max(a, b);
}

__global__ void __launch_bounds__(THREADS)
offer_ends(const int* __restrict__ components, const int* __restrict__ rows, int n, const double* __restrict__ keys,
           const int* __restrict__ targets, const unsigned long long* __restrict__ least_keys,
           const bool* __restrict__ sits_out, unsigned long long* least_ends) {
    if (thread_in_grid() >= n) return;
    const int item = (int)thread_in_grid(), component = components[item];
    if (targets[item] < 0 || key_bits(keys[item]) != least_keys[component] || (sits_out && sits_out[component])) return;
    offer_least(least_ends + component, edge_ends(rows, item, targets[item]));
}

// The edges are appended in an order that varies between runs.
__global__ void __launch_bounds__(THREADS)
take_edges(const int* __restrict__ components, const int* __restrict__ rows, int n, const double* __restrict__ keys,
           const int* __restrict__ targets, const unsigned long long* __restrict__ least_ends, int* __restrict__ parents,
           int* edge_count, double* __restrict__ edge_keys, int* __restrict__ lows, int* __restrict__ highs) {
    const int item = (int)min(thread_in_grid(), n - 1LL), component = components[item];
    const int target = thread_in_grid() < n ? targets[item] : -1;
    const unsigned long long ends = target < 0 ? NO_ENDS : edge_ends(rows, item, target);
    const bool is_least = target >= 0 && ends == least_ends[component];
    const int other = is_least ? components[target] : component;
    const bool takes = is_least && (other < component || least_ends[other] != ends);
    const int edge = claim_place(edge_count, takes);
    if (!takes) return;
    parents[component] = other;
    edge_keys[edge] = keys[item];
    lows[edge] = (int)(ends >> 32);
    highs[edge] = (int)ends;
}
