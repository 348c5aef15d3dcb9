// A balanced tree of bounding boxes over float64 points, and the one walk that every search of it takes.
// backends/cuda/search/tree.py builds it, with tree_build.cu.
//
// Layout. The points are stored in the tree's order, and an index into that order is a *place*. Node 1 is the root,
// node v has the children 2 v and 2 v + 1, and every leaf is at one depth and holds LEAF_ROWS places. So a node is
// a run of places that shifts reveal, and there are no pointers. Nodes past the last place are empty. Whatever a
// search wants to know of a node is the Range of some value over its places: a box is one Range a column, and
// `Tree.ranges` on the host makes others.
//
// Exactness. A box's bound takes the same float64 operations as a key, on gaps no wider (or no narrower) than those
// of any point inside. So it needs no slack, and a search can prune even ties.
//
// The walk. One thread serves one query, and neighbouring threads should have neighbouring queries. It keeps one bit
// a level in place of a stack. A search is a visitor, which derives from Visitor and has:
//     bound(node)           anything with `<`; the child with the lower bound is entered first
//     reaches(node, bound)  whether the node can still matter; it may be asked twice
//     visit(place)          for each place of a leaf that was entered
#pragma once
#include "keys.cuh"

constexpr int LEAF_BITS = 3, LEAF_ROWS = 1 << LEAF_BITS;

// NaN and integers below zero count as absent. With nothing present, low is above high.
template <class T>
struct alignas(2 * sizeof(T)) Range {
    T low, high;
};

template <class T>
__device__ __forceinline__ Range<T> range_at(const T* ranges, long long index) {
    return reinterpret_cast<const Range<T>*>(ranges)[index];
}

struct TreeShape {
    int n, depth;

    __device__ __forceinline__ explicit TreeShape(int n) : n(n), depth(32 - __clz((n - 1) >> LEAF_BITS)) {}

    __device__ __forceinline__ int height(int node) const { return depth - (31 - __clz(node)); }
    __device__ __forceinline__ bool is_leaf(int node) const { return node >> depth; }
    __device__ __forceinline__ int first(int node) const { return ((node << height(node)) - (1 << depth)) * LEAF_ROWS; }
    __device__ __forceinline__ int end(int node) const {
        return (int)min((unsigned)n, (unsigned)first(node) + ((unsigned)LEAF_ROWS << height(node)));
    }
};

// The range of one column of `values`, which are by place, over a leaf; for any other node, that of its children.
template <class T>
__device__ __forceinline__ Range<T> fitted_range(const TreeShape& shape, int node, const T* values, int width, int column,
                                                 const T* ranges) {
    constexpr bool IS_REAL = T(1) / 2 != 0;
    Range<T> range;
    if constexpr (IS_REAL) range = {infinity<T>(), -infinity<T>()};
    else range = {T(~0ull >> (65 - 8 * sizeof(T))), -1};
    const auto take = [&](Range<T> part) {
        if (part.low < range.low) range.low = part.low;
        if (part.high > range.high) range.high = part.high;
    };
    if (!shape.is_leaf(node)) {
#pragma unroll
        for (int side = 0; side < 2; ++side) take(range_at(ranges, offset(2 * node + side, width) + column));
    } else if (shape.first(node) < shape.n) {
#pragma unroll
        for (int index = 0; index < LEAF_ROWS; ++index) {  // repeating the last place lets all loads start at once
            const T value = values[offset(min(shape.first(node) + index, shape.n - 1), width) + column];
            if (IS_REAL || value >= 0) take({value, value});
        }
    }
    return range;
}

// A point that measures keys to the tree's points and boxes. With HELD above zero it stays in registers, has at
// most that many columns and takes SQUARES as its rule. With zero it may have any width and rule.
template <int HELD>
struct Query {
    const double *values, *points, *boxes;
    int width;
    KeyRule rule;
    double held[HELD ? HELD : 1];

    __device__ __forceinline__ Query(const double* values, const double* points, const double* boxes, int width,
                                     KeyRule rule = {})
        : values(values), points(points), boxes(boxes), width(width), rule(HELD ? KeyRule() : rule) {
#pragma unroll
        for (int column = 0; column < HELD; ++column) held[column] = column < width ? values[column] : 0;
    }

    __device__ __forceinline__ double key(int place) const {
        const double* point = points + offset(place, width);
        return measure([&](int column, double value) { return __dsub_rn(value, point[column]); });
    }

    // At most the key of any point in the node.
    __device__ __forceinline__ double least_key(int node) const {
        return bound(node, -1, [](Range<double> box, double value) {
            return __dsub_rn(value, value < box.low ? box.low : value > box.high ? box.high : value);
        });
    }

    // At least the key of any point in the node.
    __device__ __forceinline__ double greatest_key(int node) const {
        return bound(node, 1, [](Range<double> box, double value) {
            return larger(__dsub_rn(value, box.low), __dsub_rn(box.high, value));
        });
    }

private:
    template <class Gap>
    __device__ __forceinline__ double measure(Gap gap) const {
        return rule.key([&](auto action) {
            if constexpr (HELD > 0) {
#pragma unroll
                for (int column = 0; column < HELD; ++column)
                    if (column == 0 || column < width) action(gap(column, held[column]));
            } else {
#pragma unroll 1
                for (int column = 0; column < width; ++column) action(gap(column, values[column]));
            }
        });
    }

    template <class Gap>
    __device__ __forceinline__ double bound(int node, int direction, Gap gap) const {
        const double* box = boxes + 2 * offset(node, width);
        bool is_point = true;  // then the bound is the key itself, and ties among equal rows can still be pruned
        const double key = measure([&](int column, double value) {
            const Range<double> side = range_at(box, column);
            if constexpr (HELD == 0) is_point &= side.low == side.high;
            return gap(side, value);
        });
        return rule.kind != ROOTED || is_point ? key : key * (1 + direction * rule.wobble(width));
    }
};

struct Visitor {
    // Called once before a node is entered. True if that dealt with all of its places.
    __device__ __forceinline__ bool takes_whole(int) { return false; }
    // Given the number of boxes and points measured so far.
    __device__ __forceinline__ bool is_done(unsigned) const { return false; }
};

// Returns the number of boxes and points measured. The inner loop lets a warp's threads meet again at their leaves.
template <class Search>
__device__ __forceinline__ unsigned walk(const TreeShape& shape, Search& search) {
    int node = 1;
    unsigned waiting = 0, steps = 0;  // bit i: the sibling of the ancestor i levels up is still to come
    bool entered = true;
    for (;;) {
        while (!entered || !shape.is_leaf(node)) {
            if (entered) {
                const int left = 2 * node;
                const bool has_right = shape.first(left + 1) < shape.n;
                const auto left_bound = search.bound(left), right_bound = search.bound(left + has_right);
                const bool right_first = right_bound < left_bound;
                node = left + (has_right && right_first);
                waiting = waiting << 1 | (has_right && search.reaches(node ^ 1, right_first ? left_bound : right_bound));
                entered = search.reaches(node, right_first ? right_bound : left_bound);
                steps += 2;
            } else {
                if (waiting == 0 || search.is_done(steps)) return steps;
                const int levels = __ffs(waiting) - 1;
                node = (node >> levels) ^ 1;
                waiting = (waiting >> levels) ^ 1;
                entered = search.reaches(node, search.bound(node));
                steps += 1;
            }
            entered = entered && !search.takes_whole(node);
        }
        const int first = shape.first(node), count = min(LEAF_ROWS, shape.n - first);
#pragma unroll 1
        for (int index = 0; index < count; ++index) search.visit(first + index);
        steps += count;
        entered = false;
    }
}

// `work` may be null.
__device__ __forceinline__ void record_work(unsigned long long* work, unsigned steps) {
    if (work) atomicAdd(work, (unsigned long long)steps);
}
