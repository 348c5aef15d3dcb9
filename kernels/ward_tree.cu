// Ward's search step by the walk of tree.cuh, over the points of ward.cuh and the least size in each node.
//
// The bound. In each column, the gap between two points differs from the protocol's by a few roundings of itself, of
// the searcher's point and of the largest shift. The last two make a blur b, and a distance D between points leaves a
// true square of at least (D - b)^2 >= (1 - 2^-10) D^2 - 2^10 b^2. Another 2^-10 covers every relative error, the
// float32 factor of sizes included. The bound is strictly below the cost, so ties are never pruned, and whatever
// passes it gets the protocol's own cost.
//
// A walk that takes too many steps gives up, and the tiles serve that searcher.
#include "tree.cuh"
#include "ward.cuh"

constexpr int WALK_THREADS = 128, MOST_THREADS = 512;

struct CentroidTree {
    Points points;
    const int* names;  // by place
    int n_places;
    double* boxes;
    int* size_ranges;
};

// The Query of tree.cuh for a whole warp that takes one walk together. Its lanes share the columns.
struct WarpQuery {
    const double *values, *points, *boxes;
    int width;

    __device__ __forceinline__ double key(int place) const {
        return measure([&](int column) { return values[column] - points[offset(place, width) + column]; });
    }

    __device__ __forceinline__ double least_key(int node) const {
        return measure([&](int column) {
            const Range<double> side = range_at(boxes, offset(node, width) + column);
            return larger(0, larger(side.low - values[column], values[column] - side.high));
        });
    }

    // Few columns take few lanes, and the others repeat them. Every lane ends with the same bits.
    template <class Gap>
    __device__ __forceinline__ double measure(Gap gap) const {
        const int lanes = min(WARP, 1 << (32 - __clz(width - 1)));
        double sum = 0;
        for (int column = lane_in_warp() & (lanes - 1); column < width; column += WARP)
            Squares<double>().step(sum, gap(column), 0);
        for (int distance = 1; distance < lanes; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
        return sum;
    }
};

template <class QueryType>
struct NearestCluster : Visitor {
    const Centroids& centroids;
    const CentroidTree& tree;
    QueryType query;
    int name, own_place;
    unsigned most_steps;
    float lightness;
    double blur;  // 2^10 b^2
    bool gave_up = false;
    Ranked best = unranked();

    __device__ __forceinline__ NearestCluster(const Centroids& centroids, const CentroidTree& tree, int name, int place,
                                              int most_steps)
        : centroids(centroids), tree(tree),
          query{tree.points.values + offset(place, centroids.width), tree.points.values, tree.boxes, centroids.width},
          name(name), own_place(place), most_steps(most_steps), lightness(lightness_of(tree.points.sizes[place])) {
        const double shift = bits_key(*tree.points.largest_shift);
        double squares = centroids.width * shift * shift;
#pragma unroll 4
        for (int column = 0; column < centroids.width; ++column)
            Squares<double>().step(squares, query.values[column], 0);
        blur = 0x1p-87 * squares + 0x1p-1000;
    }

    __device__ __forceinline__ double least_cost(double key, int size) const {
        return (key * (1 - 0x1p-9) - blur) * __fdividef(1, lightness + lightness_of(size));
    }

    __device__ __forceinline__ double bound(int node) const {
        const int least_size = range_at(tree.size_ranges, node).low;
        return least_cost(query.least_key(node), least_size);
    }

    __device__ __forceinline__ bool reaches(int, double bound) const { return bound < best.key; }
    __device__ __forceinline__ bool is_done(unsigned steps) { return gave_up = steps > most_steps; }

    __device__ __forceinline__ void visit(int place) {
        const int size = tree.points.sizes[place];
        if (size < 0 || place == own_place || !(least_cost(query.key(place), size) < best.key)) return;
        keep_least(best, centroids.rank(name, tree.names[place]));
    }
};

// Unranked if the walk gave up.
template <class QueryType>
__device__ __forceinline__ Ranked find_nearest(const Centroids& centroids, const CentroidTree& tree, int name,
                                               int most_steps) {
    NearestCluster<QueryType> search(centroids, tree, name, tree.points.places[name], most_steps);
    walk(TreeShape(tree.n_places), search);
    return search.gave_up ? unranked() : search.best;
}

// A thread takes every `stride`-th searcher, from the `first` such to the `end`. `left` holds a length and then a list.
template <int HELD>
__global__ void __launch_bounds__(WALK_THREADS, 6)
walk_ward(int* integers, double* reals, int n, double* centroids, int width, const int* places, double* points,
          int* sizes, unsigned long long* largest_shift, const int* names, int n_places, double* boxes,
          int* size_ranges, int first, int end, int stride, int most_steps, int* left) {
    if (first + thread_in_grid() >= end) return;
    const Centroids all{{integers, reals, n}, centroids, width};
    const CentroidTree tree{{places, points, sizes, largest_shift}, names, n_places, boxes, size_ranges};
    const int name = all.rounds.searchers()[(first + thread_in_grid()) * stride];
    const Ranked nearest = find_nearest<Query<HELD>>(all, tree, name, most_steps);
    if (nearest.row == NO_ROW) left[1 + atomicAdd(left, 1)] = name;
    else all.rounds.note(name, nearest);
}

// Fits one column of a node to its places, or to its children. Returns whether that changed it.
template <class T>
__device__ __forceinline__ bool refit(const TreeShape& shape, int node, const T* values, int width, int column, T* ranges) {
    const Range<T> range = fitted_range(shape, node, values, width, column, ranges);
    Range<T>& held = reinterpret_cast<Range<T>*>(ranges)[offset(node, width) + column];
    const bool changed = held.low != range.low || held.high != range.high;
    held = range;
    return changed;
}

// The steps of small rounds, in one block.
struct WalkedCosts {
    Centroids centroids;
    Images images;
    CentroidTree tree;
    int most_steps;

    __device__ __forceinline__ bool search(const int* list, int count) const {
        bool gave_up = false;
        for (int position = warp_in_block(); position < count && !gave_up; position += blockDim.x / WARP) {
            const Ranked nearest = find_nearest<WarpQuery>(centroids, tree, list[position], most_steps);
            gave_up = nearest.row == NO_ROW;
            if (lane_in_warp() == 0) centroids.rounds.note(list[position], nearest);
        }
        return !__syncthreads_or(gave_up);
    }

    // Refits the nodes above the places that changed, a level and a barrier at a time, until a level stays as it was.
    // A thread takes one column of a node, or its sizes. Threads that share one write the same range, and the first
    // of them sees the change.
    __device__ __forceinline__ void apply(int round, int end) const {
        const Rounds& rounds = centroids.rounds;
        const int width = centroids.width;
        move_centroids(centroids, images, tree.points, round, end);
        __syncthreads();
        const TreeShape shape(tree.n_places);
        bool changed = true;
        for (int height = 0; height <= shape.depth && changed; ++height) {
            changed = false;
            for (int part = warp_in_block(); part < 2 * (end - round); part += blockDim.x / WARP) {
                const int merge = round + part / 2, name = part % 2 ? rounds.highs()[merge] : rounds.lows()[merge];
                const int node = ((1 << shape.depth) + tree.points.places[name] / LEAF_ROWS) >> height;
                for (int column = lane_in_warp(); column < width; column += WARP)
                    changed |= refit(shape, node, tree.points.values, width, column, tree.boxes);
                if (lane_in_warp() == 0) changed |= refit(shape, node, tree.points.sizes, 1, 0, tree.size_ranges);
            }
            changed = __syncthreads_or(changed);
        }
    }
};

__global__ void __launch_bounds__(MOST_THREADS, 1)
small_ward_rounds(int* integers, double* reals, int n, double* centroids, int width, float* images, float* lightness,
                  const double* frame, const int* places, double* points, int* sizes, unsigned long long* largest_shift,
                  const int* names, int n_places, double* boxes, int* size_ranges, int most_steps, int* counts,
                  int free_searches, int most_searchers, int allowance) {
    const Rounds rounds{integers, reals, n};
    const WalkedCosts costs{{rounds, centroids, width},
                            {images, lightness, frame},
                            {{places, points, sizes, largest_shift}, names, n_places, boxes, size_ranges},
                            most_steps};
    run_small_rounds(rounds, counts, costs, free_searches, most_searchers, allowance);
}
