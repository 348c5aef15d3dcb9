// The keys of backends/search_protocol.py, bit for bit, from the gaps between two rows.
#pragma once
#include "metrics.cuh"

// As in backends/cuda/search/keys.py. The last three read a precomputed matrix, at [query, row], at [row, query]
// or above the diagonal.
enum KeyKind { SQUARES, POWERS, WIDEST, ROOTED, ENTRY, MIRRORED_ENTRY, UPPER_ENTRY };

constexpr int NO_ROW = 0x7fffffff;

// The intrinsic keeps the product from being fused, so a pair has one key wherever this is inlined.
__device__ __forceinline__ double raised(double base, double power) { return exp2(__dmul_rn(power, log2(base))); }

struct KeyRule {
    int kind = SQUARES;
    double power = 2;

    // Of POWERS.
    __device__ __forceinline__ double term(double gap) const {
        double product = fabs(gap);
#pragma unroll 1
        for (int factors = (int)power; factors > 1; --factors) product = __dmul_rn(product, fabs(gap));
        return product;
    }

    // for_each_gap(action) must call action(gap) for each column in order. A gap may have either sign.
    template <class ForEachGap>
    __device__ __forceinline__ double key(ForEachGap for_each_gap) const {
        double sum = 0, widest = 0;
        if (kind == SQUARES) {
            for_each_gap([&](double gap) { sum = __dadd_rn(sum, __dmul_rn(gap, gap)); });
            return sum;
        }
        for_each_gap([&](double gap) {
            widest = larger(widest, fabs(gap));
            if (kind == POWERS) sum = __dadd_rn(sum, term(gap));
        });
        if (kind == POWERS) return sum;
        if (kind == WIDEST || widest == 0) return widest;
        sum = 0;
        for_each_gap([&](double gap) { sum = __dadd_rn(sum, raised(fabs(gap) / widest, power)); });
        return __dmul_rn(widest, raised(sum, 1 / power));
    }

    // Rounding is monotone, so wider gaps never give a lower key. Only a ROOTED key may fall, by this fraction.
    __device__ __forceinline__ double wobble(int width) const { return (width + 64.0) * 0x1p-48 * (1 + 1 / power); }

    __device__ __forceinline__ double distance(double key) const {
        if (kind == SQUARES) return sqrt(key);
        return kind == POWERS && power != 1 ? raised(key, 1 / power) : key;
    }

    // Of a pair whose key is within the limit, although terms may have underflowed; give or take a relative 2^-30.
    __device__ __forceinline__ double greatest_distance(double limit, int width) const {
        return distance(larger(limit, 0.0) + width * 0x1p-1000);
    }
};

// Neighbours compare by key, then by row. So do the edges that leave one row.
struct Ranked {
    double key;
    int row;

    __device__ __forceinline__ bool operator<(const Ranked& other) const {
        return key < other.key || (key == other.key && row < other.row);
    }
};

__device__ __forceinline__ Ranked unranked() { return {infinity<double>(), NO_ROW}; }

// An edge's key. `floors` may be null.
__device__ __forceinline__ double floored(double key, const double* floors, int a, int b) {
    return floors ? larger(larger(key, floors[a]), floors[b]) : key;
}

// Keys are not negative, so their bits order as they do, and an integer atomic finds the least.
__device__ __forceinline__ unsigned long long key_bits(double key) { return __double_as_longlong(key); }
__device__ __forceinline__ double bits_key(unsigned long long bits) { return __longlong_as_double(bits); }

// Most offers lose, and a read, which a warp shares, keeps those from queueing at one address.
template <class T>
__device__ __forceinline__ void offer_least(T* least, T value) {
    if (value < __ldcg(least)) atomicMin(least, value);
}
