// Metrics as policies of the tile loop. Each names the Value it reads and the Sum it keeps for a pair, and
// takes one step a column. Those that are distances also finish a sum as a Real, given the metric's power.
// Error bounds count roundings u of that type, for d columns, where nothing overflows or underflows.
#pragma once
#include "common.cuh"
#include "ptx.cuh"

__device__ __forceinline__ float difference(float x, float y) { return x - y; }
__device__ __forceinline__ double difference(double x, double y) { return x - y; }
__device__ __forceinline__ float difference(Split x, Split y) { return (x.high - y.high) + (x.low - y.low); }

__device__ __forceinline__ double leading_part(double value) { return value; }
__device__ __forceinline__ float leading_part(Split value) { return value.high; }

// Float64 has no maximum instruction, and fmax would spend several on NaN.
__device__ __forceinline__ float larger(float a, float b) { return fmax(a, b); }
__device__ __forceinline__ double larger(double a, double b) { return b > a ? b : a; }

// The float32 forms are single instructions, each within 4u (the logarithm: or 4u absolute).
__device__ __forceinline__ float quick_sqrt(float value) { return sqrt_approx(value); }
__device__ __forceinline__ double quick_sqrt(double value) { return sqrt(value); }
__device__ __forceinline__ float quick_power(float base, float power) { return exp2f(power * __log2f(base)); }
__device__ __forceinline__ double quick_power(double base, double power) { return exp2(power * log2(base)); }

template <class ValueType>
struct Policy {
    using Value = ValueType;
    using Real = decltype(difference(Value(), Value()));
    using Sum = Real;
    static constexpr bool CHEAP_STEP = true;  // few enough instructions to unroll over a slab
};

// sum x * y, within d u of sum |x * y|.
template <class T>
struct Dot : Policy<T> {
    __device__ __forceinline__ void step(T& sum, T x, T y) const { sum = fma(x, y, sum); }
};

// The reference distance, bit for bit.
struct Reference : Policy<double> {
    __device__ __forceinline__ void step(double& sum, double x, double y) const { sum = reference_step(sum, x, y); }
};

// sum (x - y)^2, within (d + 2) u. Its root if the power is 2.
template <class T>
struct Squares : Policy<T> {
    using Real = typename Policy<T>::Real;

    __device__ __forceinline__ void step(Real& sum, T x, T y) const {
        const Real apart = difference(x, y);
        sum = fma(apart, apart, sum);
    }

    static __device__ __forceinline__ Real finish(Real sum, Real power) { return power == 2 ? quick_sqrt(sum) : sum; }
};

// sum |x - y|, within d u.
template <class T>
struct Manhattan : Policy<T> {
    __device__ __forceinline__ void step(T& sum, T x, T y) const { sum += fabs(x - y); }
    static __device__ __forceinline__ T finish(T sum, T) { return sum; }
};

// max |x - y|, within u.
template <class T>
struct Chebyshev : Policy<T> {
    __device__ __forceinline__ void step(T& largest, T x, T y) const { largest = larger(largest, fabs(x - y)); }
    static __device__ __forceinline__ T finish(T largest, T) { return largest; }
};

// (sum (scale |x - y|)^p)^(1/p) / scale. The scale starts as one over the pair's Chebyshev distance, so the
// largest term is about 1 whatever p is. The root undoes the power's p-fold gain on each term's error, and
// Kahan's summation is free beside the logarithm: within (12 + (6 + 9 log2(2d)) / p) u.
template <class T>
struct Minkowski : Policy<T> {
    struct Sum {
        T total, excess, scale;
    };
    static constexpr bool CHEAP_STEP = false;
    T p;

    static __device__ __forceinline__ Sum start(T largest) {
        constexpr T LEAST_NORMAL = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
        return {0, 0, 1 / fmax(largest, LEAST_NORMAL)};
    }

    __device__ __forceinline__ void step(Sum& sum, T x, T y) const {
        const T term = quick_power(fabs(x - y) * sum.scale, p) - sum.excess;
        const T total = sum.total + term;
        sum.excess = (total - sum.total) - term;
        sum.total = total;
    }

    static __device__ __forceinline__ T finish(Sum sum, T power) {
        return quick_power(sum.total, 1 / power) / sum.scale;
    }
};

// The angle between vectors of one length, 2 atan2(|x - y|, |x + y|). Unlike the arcsine of the chord, this
// loses nothing near opposite points, and needs |x + y| only to an absolute u.
template <class T>
struct Angle : Policy<T> {
    using Real = typename Policy<T>::Real;
    struct Sum {
        Real apart, together;
    };
    static constexpr bool CHEAP_STEP = false;

    __device__ __forceinline__ void step(Sum& sum, T x, T y) const {
        const Real together = leading_part(x) + leading_part(y);
        Squares<T>().step(sum.apart, x, y);
        sum.together = fma(together, together, sum.together);
    }

    static __device__ __forceinline__ Real finish(Sum sum, Real) {
        return 2 * atan2(quick_sqrt(sum.apart), quick_sqrt(sum.together));
    }
};

// Marks a metric whose sums are to be added in two levels, blocks of columns and then their totals.
template <class Metric>
struct Folded : Metric {};
