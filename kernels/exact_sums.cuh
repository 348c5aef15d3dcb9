// The arithmetic of gpuclust/backends/exact_sums.py, operation for operation.
#pragma once
#include "common.cuh"

// A float64 pair whose sum is the value.
struct Double2 {
    double high, low;
};

__device__ __forceinline__ Double2 two_sum(double a, double b) {
    const double sum = __dadd_rn(a, b), from_b = __dsub_rn(sum, a);
    return {sum, __dadd_rn(__dsub_rn(a, __dsub_rn(sum, from_b)), __dsub_rn(b, from_b))};
}

struct SumGrid {
    int lowest, bits, n_limbs;

    // `grids` holds the three numbers of the values' grid, then those of the weights'.
    static __device__ __forceinline__ SumGrid of_values(const int* grids) { return {grids[0], grids[1], grids[2]}; }
    static __device__ __forceinline__ SumGrid of_weights(const int* grids) { return of_values(grids + 3); }

    // The bits of 2^52 units of a limb, a normal number even where the unit is not.
    __device__ __forceinline__ long long raised_unit(int limb) const {
        return (long long)(lowest + bits * (n_limbs - 1 - limb) + 52 + 1023) << 52;
    }

    // Takes a limb's share out of `rest`, which the limbs before it have been through.
    __device__ __forceinline__ long long split(double& rest, int limb) const {
        const long long magic_bits = raised_unit(limb) | 1LL << 51;
        const double magic = __longlong_as_double(magic_bits), rounded = __dadd_rn(rest, magic);
        rest = __dsub_rn(rest, __dsub_rn(rounded, magic));
        return __double_as_longlong(rounded) - magic_bits;
    }

    __device__ __forceinline__ Double2 read(const long long* limbs, int stride) const {
        double high = 0, low = 0;
        for (int limb = n_limbs - 1; limb >= 0; --limb) {
            const double unit = __dmul_rn(__longlong_as_double(raised_unit(limb)), 0x1p-52);
            const long long whole = limbs[offset(limb, stride)], bottom = whole & 0xffffffffLL;
#pragma unroll
            for (int part = 0; part < 2; ++part) {
                const Double2 sum = two_sum(high, __dmul_rn((double)(part ? whole - bottom : bottom), unit));
                high = sum.high;
                low = __dadd_rn(low, sum.low);
            }
        }
        return two_sum(high, low);
    }
};

// The sums of protocol.ClusterSums, read back.
struct ClusterSums {
    const long long* values;
    const long long* weights;
    SumGrid value_grid, weight_grid;
    int width;

    __device__ __forceinline__ ClusterSums(const long long* values, const long long* weights, const int* grids, int width)
        : values(values), weights(weights), value_grid(SumGrid::of_values(grids)),
          weight_grid(SumGrid::of_weights(grids)), width(width) {}

    __device__ __forceinline__ Double2 weight(int cluster) const {
        return weight_grid.read(weights + offset(cluster, weight_grid.n_limbs), 1);
    }

    // The centre and its residual; zeros without weight.
    __device__ __forceinline__ Double2 mean(int cluster, int column, Double2 weight) const {
        if (weight.high == 0) return {0, 0};
        const Double2 sum = value_grid.read(values + offset(cluster, value_grid.n_limbs) * width + column, width);
        const double quotient = __ddiv_rn(sum.high, weight.high);
        const double left = __dadd_rn(__fma_rn(-quotient, weight.high, sum.high), sum.low);
        const double correction = __ddiv_rn(__dsub_rn(left, __dmul_rn(quotient, weight.low)), weight.high);
        const double center = __dadd_rn(quotient, correction);
        return {center, __dsub_rn(correction, __dsub_rn(center, quotient))};
    }
};
