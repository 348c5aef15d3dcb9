// Ward's costs between centroids, bit for bit as in backends/merge_protocol.py, and the apply step of rounds.cuh.
//
// Searches rule clusters out by two rough copies of each centroid, which a merge keeps up to date: a float32 image
// for the tiles of ward_tiles.cu, and a float64 point for the tree of ward_tree.cu.
#pragma once
#include "frame.cuh"
#include "rounds.cuh"

// One column of a centroid.
struct alignas(16) Anchored {
    double row, shift;

    __device__ __forceinline__ double point() const { return row + shift; }

    __device__ __forceinline__ double gap_to(Anchored other) const {
        return __dadd_rn(__dsub_rn(other.row, row), __dsub_rn(other.shift, shift));
    }
};

// A policy of the tile loop: the protocol's sum.
struct CentroidSquares {
    using Value = Anchored;
    using Sum = double;
    static constexpr bool CHEAP_STEP = false;

    __device__ __forceinline__ void step(double& sum, Anchored x, Anchored y) const {
        const double gap = x.gap_to(y);
        sum = __dadd_rn(sum, __dmul_rn(gap, gap));
    }
};

__device__ __forceinline__ double ward_cost(double squares, double size, double other_size) {
    return __dmul_rn(squares, __ddiv_rn(__dmul_rn(2 * size, other_size), size + other_size));
}

// Rough costs divide the squares by the sum of two of these.
__device__ __forceinline__ float lightness_of(float size) { return __fdividef(0.5f, size); }

struct Centroids {
    Rounds rounds;
    double* values;
    int width;

    __device__ __forceinline__ Anchored* of(int name) const {
        return reinterpret_cast<Anchored*>(values) + offset(name, width);
    }

    __device__ __forceinline__ Ranked rank(int searcher, int other) const {
        const Anchored *x = of(searcher), *y = of(other);
        double squares = 0;
#pragma unroll 4
        for (int column = 0; column < width; ++column) CentroidSquares().step(squares, x[column], y[column]);
        return {ward_cost(squares, rounds.sizes()[searcher], rounds.sizes()[other]), other};
    }
};

// By name.
struct Images {
    float *values, *lightness;
    const double* frame;

    __device__ __forceinline__ void put(int name, int column, int width, Anchored value, double size) const {
        const Frame<double> axes(frame);
        values[offset(name, width) + column] = (float)fma(value.shift, axes.scale, axes.shifted(value.row, column));
        if (column == 0) lightness[name] = lightness_of(size);
    }
};

// By place in the tree. A cluster that is gone has NaN for its point and a negative size, which no range takes in.
struct Points {
    const int* places;  // by name
    double* values;
    int* sizes;
    unsigned long long* largest_shift;  // the bits of the largest magnitude so far, in any column
};

// A thread takes one column of one merge at a time, and nothing that it writes is read by another.
__device__ __forceinline__ void move_centroids(const Centroids& centroids, const Images& images, const Points& points,
                                               int round, int end) {
    const Rounds& rounds = centroids.rounds;
    const int width = centroids.width;
    for (long long item = thread_in_grid(); item < offset(end - round, width); item += threads_in_grid()) {
        const int merge = round + item / width, column = item % width;
        const int low = rounds.lows()[merge], high = rounds.highs()[merge];
        const double size = rounds.sizes()[low] + rounds.sizes()[high], share = __ddiv_rn(rounds.sizes()[high], size);
        const int place = points.places[low], left_place = points.places[high];
        Anchored value = centroids.of(low)[column];
        value.shift = __dadd_rn(value.shift, __dmul_rn(value.gap_to(centroids.of(high)[column]), share));

        centroids.of(low)[column] = value;
        images.put(low, column, width, value, size);
        points.values[offset(place, width) + column] = value.point();
        points.values[offset(left_place, width) + column] = __longlong_as_double(-1);
        if (column == 0) points.sizes[place] = (int)size, points.sizes[left_place] = -1;
        const unsigned long long magnitude = key_bits(fabs(value.shift));
        if (magnitude > *points.largest_shift) atomicMax(points.largest_shift, magnitude);
    }
}
