// The searches of a tree, each a visitor of the walk in tree.cuh. A thread owns the query `first + its number`.
// Every kernel starts with the same parameters: the launch's queries, the tree, the rule and a tally of the work.
#include "heap.cuh"
#include "sets.cuh"
#include "tree.cuh"

constexpr int THREADS = 128;
// Asking whether a node lies wholly within the radius costs one more bound, which small nodes do not repay.
constexpr int LEAST_WHOLE_HEIGHT = 2;

// Blocks on a multiprocessor. Walks wait for memory, so there should be as many as their registers allow.
__host__ __device__ constexpr int resident_walks(int held) { return held == 3 ? 8 : held == 0 ? 6 : 4; }

extern __shared__ __align__(16) unsigned char dynamic_shared[];

// A node's bound includes its lowest row, so a crowd of equal rows is left as soon as its first k are found.
template <int HELD>
struct Nearest : Visitor {
    Query<HELD> query;
    const int *rows, *row_ranges;
    Heap heap;
    unsigned most_steps;
    Ranked worst = unranked();

    __device__ __forceinline__ Ranked bound(int node) const {
        return {query.least_key(node), range_at(row_ranges, node).low};
    }
    __device__ __forceinline__ bool reaches(int, Ranked bound) const { return bound < worst; }
    __device__ __forceinline__ bool is_done(unsigned steps) const { return steps > most_steps; }

    __device__ __forceinline__ void visit(int place) {
        const double key = query.key(place);
        if (key > worst.key) return;
        const Ranked entry = {key, rows[place]};
        if (!(entry < worst)) return;
        heap.replace_top(entry, heap.k);
        worst = heap.at(0);
    }
};

// Writes the sorted lists, or only `kth_keys`, at each query's name. The heaps are in shared memory unless there are
// spare ones, interleaved in both cases so that a warp's accesses to one entry are neighbours.
template <int HELD>
__global__ void __launch_bounds__(THREADS, resident_walks(HELD))
tree_nearest(const double* __restrict__ queries, int first, int end, const double* __restrict__ points,
             const double* __restrict__ boxes, int n, int width, int kind, double power, unsigned long long* work,
             const int* __restrict__ rows, const int* __restrict__ row_ranges, int k, unsigned most_steps,
             double* spare_keys, int* spare_rows, const int* __restrict__ names, double* list_keys, int* list_rows,
             double* kth_keys) {
    const long long index = first + thread_in_grid();
    if (index >= end) return;
    double* shared_keys = reinterpret_cast<double*>(dynamic_shared);
    const int stride = min(THREADS, (int)(end - (index - threadIdx.x)));
    const long long start = (spare_keys ? offset(blockIdx.x * THREADS, k) : 0) + threadIdx.x;
    const Heap heap{(spare_keys ? spare_keys : shared_keys) + start,
                    (spare_keys ? spare_rows : reinterpret_cast<int*>(shared_keys + THREADS * k)) + start, k, stride};
    for (int entry = 0; entry < k; ++entry) heap.put(entry, unranked());

    Nearest<HELD> search{{}, {queries + index * width, points, boxes, width, {kind, power}}, rows, row_ranges, heap,
                         most_steps};
    record_work(work, walk(TreeShape(n), search));

    if (kth_keys) kth_keys[names[index]] = search.worst.key;
    if (!list_keys) return;
    heap.sort();
    const Heap list{list_keys + offset(names[index], k), list_rows + offset(names[index], k), k, 1};
    for (int entry = 0; entry < k; ++entry) list.put(entry, heap.at(entry));
}

template <int HELD>
struct WithinRadius : Visitor {
    TreeShape shape;
    Query<HELD> query;
    double radius;

    __device__ __forceinline__ double bound(int node) const { return query.least_key(node); }
    __device__ __forceinline__ bool is_near(int place) const { return query.key(place) <= radius; }
    __device__ __forceinline__ bool is_all_near(int node) const {
        return shape.height(node) >= LEAST_WHOLE_HEIGHT && query.greatest_key(node) <= radius;
    }
};

template <int HELD>
struct Count : WithinRadius<HELD> {
    const long long* running_weights;  // null if each is one
    long long enough, total = 0;

    __device__ __forceinline__ bool reaches(int, double bound) const { return bound <= this->radius; }
    __device__ __forceinline__ bool is_done(unsigned) const { return total >= enough; }

    __device__ __forceinline__ void add(int first, int end) {
        if (!running_weights) total += end - first;
        else total += running_weights[end - 1] - (first ? running_weights[first - 1] : 0);
    }

    __device__ __forceinline__ bool takes_whole(int node) {
        if (!this->is_all_near(node)) return false;
        add(this->shape.first(node), this->shape.end(node));
        return true;
    }

    __device__ __forceinline__ void visit(int place) {
        if (this->is_near(place)) add(place, place + 1);
    }
};

// Makes each core point a set of its own, and gives the others the parent -1. A total of `enough` stays at `needed`
// or more whatever negative weights are still to come.
template <int HELD>
__global__ void __launch_bounds__(THREADS, resident_walks(HELD))
tree_cores(const double* __restrict__ queries, int first, int end, const double* __restrict__ points,
           const double* __restrict__ boxes, int n, int width, int kind, double power, unsigned long long* work,
           double radius, const long long* __restrict__ running_weights, long long needed, long long enough,
           int* __restrict__ parents) {
    const long long place = first + thread_in_grid();
    if (place >= end) return;
    Count<HELD> search{{{}, TreeShape(n), {queries + place * width, points, boxes, width, {kind, power}}, radius},
                       running_weights, enough};
    record_work(work, walk(search.shape, search));
    parents[place] = search.total >= needed ? (int)place : -1;
}

// Joins a core point to the near ones at lower places, except in nodes whose core points were all in one set at the
// start of the round, and that set is now its own.
template <int HELD>
struct Link : WithinRadius<HELD> {
    const int* component_ranges;
    int* parents;
    int place, root, links_left;

    __device__ __forceinline__ bool is_done(unsigned) const { return links_left <= 0; }

    __device__ __forceinline__ bool reaches(int node, double bound) const {
        if (bound > this->radius || this->shape.first(node) >= place) return false;
        const Range<int> components = range_at(component_ranges, node);
        if (components.low != components.high) return components.low < components.high;
        return find_root(parents, components.low) != root;
    }

    __device__ __forceinline__ void visit(int other) {
        if (other >= place || !this->is_near(other) || parents[other] < 0) return;
        root = join_roots(parents, root, find_root(parents, other));
        --links_left;
    }
};

// One round of linking. A point that meets `most_links` near ones stops there and stays unfinished: it is in a crowd,
// which these few links all but unite, so the next round can pass over it in whole nodes.
template <int HELD>
__global__ void __launch_bounds__(THREADS, resident_walks(HELD))
tree_links(const double* __restrict__ queries, int first, int end, const double* __restrict__ points,
           const double* __restrict__ boxes, int n, int width, int kind, double power, unsigned long long* work,
           double radius, const int* __restrict__ component_ranges, int most_links, int* parents,
           bool* __restrict__ finished, bool* any_unfinished) {
    const long long place = first + thread_in_grid();
    if (place >= end || finished[place] || parents[place] < 0) return;
    Link<HELD> search{{{}, TreeShape(n), {queries + place * width, points, boxes, width, {kind, power}}, radius},
                      component_ranges, parents, (int)place, find_root(parents, (int)place), most_links};
    record_work(work, walk(search.shape, search));
    if (search.links_left > 0) finished[place] = true;
    else *any_unfinished = true;
}

// Unsigned, so that -1 for "none" is above every label.
template <int HELD>
struct LowestLabel : WithinRadius<HELD> {
    const long long *labels, *label_ranges;
    unsigned long long lowest = ~0ull;

    __device__ __forceinline__ unsigned long long lowest_in(int node) const {
        const Range<long long> range = range_at(label_ranges, node);
        return range.high < 0 ? range.high : range.low;
    }

    __device__ __forceinline__ bool reaches(int node, double bound) const {
        return bound <= this->radius && lowest_in(node) < lowest;
    }

    __device__ __forceinline__ bool takes_whole(int node) {
        if (!this->is_all_near(node)) return false;
        lowest = lowest_in(node);
        return true;
    }

    __device__ __forceinline__ void visit(int place) {
        if ((unsigned long long)labels[place] < lowest && this->is_near(place)) lowest = labels[place];
    }
};

// With `unlabelled_only` the queries are the points, and those with a label are left alone.
template <int HELD>
__global__ void __launch_bounds__(THREADS, resident_walks(HELD))
tree_labels(const double* __restrict__ queries, int first, int end, const double* __restrict__ points,
            const double* __restrict__ boxes, int n, int width, int kind, double power, unsigned long long* work,
            double radius, const long long* __restrict__ labels, const long long* __restrict__ label_ranges,
            bool unlabelled_only, const int* __restrict__ names, long long* __restrict__ found) {
    const long long index = first + thread_in_grid();
    if (index >= end || (unlabelled_only && labels[index] >= 0)) return;
    LowestLabel<HELD> search{{{}, TreeShape(n), {queries + index * width, points, boxes, width, {kind, power}}, radius},
                             labels, label_ranges};
    record_work(work, walk(search.shape, search));
    found[names[index]] = (long long)search.lowest;
}

// A point's lightest edge out of its component, unless the component has a strictly lighter one.
template <int HELD>
struct NearestForeign : Visitor {
    Query<HELD> query;
    const int *rows, *row_ranges, *components, *component_ranges;
    const double *floors, *floor_ranges;
    unsigned long long* least_key;  // the component's
    int component;
    double floor;
    Ranked best;
    int target = -1;
    bool is_offered = true;

    __device__ __forceinline__ Ranked bound(int node) const {
        const Range<int> inside = range_at(component_ranges, node);
        if (inside.low == component && inside.high == component) return unranked();
        const double key = query.least_key(node);
        return {floors ? larger(larger(key, floor), range_at(floor_ranges, node).low) : key, range_at(row_ranges, node).low};
    }
    __device__ __forceinline__ bool reaches(int, Ranked bound) const { return bound < best; }

    __device__ __forceinline__ void visit(int place) {
        if (components[place] == component) return;
        double key = query.key(place);
        if (key > best.key) return;
        if (floors) key = larger(larger(key, floor), floors[place]);
        const Ranked edge = {key, rows[place]};
        if (edge < best) best = edge, target = place, is_offered = false;
    }

    // Shares bounds with the component whenever the walk climbs. The read is cached: a stale bound is only looser.
    __device__ __forceinline__ bool is_done(unsigned) {
        const double shared = bits_key(*least_key);
        if (shared < best.key) best = {shared, NO_ROW}, target = -1;
        else if (best.key < shared && !is_offered) atomicMin(least_key, key_bits(best.key));
        is_offered = true;
        return false;
    }
};

// Boruvka's search (forest.cu), for the points with no target whose lower bound does not rule them out.
template <int HELD>
__global__ void __launch_bounds__(THREADS, resident_walks(HELD))
tree_foreigners(const double* __restrict__ queries, int first, int end, const double* __restrict__ points,
                const double* __restrict__ boxes, int n, int width, int kind, double power, unsigned long long* work,
                const int* __restrict__ rows, const int* __restrict__ row_ranges, const int* __restrict__ components,
                const int* __restrict__ component_ranges, const double* __restrict__ floors,
                const double* __restrict__ floor_ranges, double* __restrict__ keys, int* __restrict__ targets,
                unsigned long long* least_keys) {
    const long long place = first + thread_in_grid();
    if (place >= end || targets[place] >= 0) return;
    const int component = components[place];
    const double floor = floors ? floors[place] : 0, limit = bits_key(least_keys[component]);
    if (larger(keys[place], floor) > limit) return;

    NearestForeign<HELD> search{{}, {queries + place * width, points, boxes, width, {kind, power}}, rows, row_ranges,
                                components, component_ranges, floors, floor_ranges, least_keys + component, component,
                                floor, {limit, NO_ROW}};
    record_work(work, walk(TreeShape(n), search));
    keys[place] = search.best.key;
    targets[place] = search.target;
    offer_least(least_keys + component, key_bits(search.best.key));
}
