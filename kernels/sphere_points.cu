// Unit vectors from latitude and longitude, a thread a row, with nothing shared.
//
// Decisions rest on chords between these vectors, and CUDA's sine differs from the host's in its last bits. So it
// is computed here from correctly rounded operations alone, which any machine can repeat: within 3e-16 absolute
// for angles up to 2^50. Beyond that, where neighbouring angles are a quarter radian apart, the vectors still
// have length one.
#include "common.cuh"

// 1 - r^2 / (k (k + 1)) * (1 - r^2 / ((k + 2) (k + 3)) * ...) from k = FIRST: the cosine's series for 1, and the
// sine's over r for 2. For |r| <= 1, the terms left out are below 1e-18.
template <int FIRST>
__device__ __forceinline__ double taylor_series(double r) {
    const double square = __dmul_rn(r, r);
    double value = 1;
#pragma unroll
    for (int k = FIRST + 16; k > 0; k -= 2)
        value = __dsub_rn(1, __dmul_rn(__dmul_rn(square, 1.0 / (k * (k + 1))), value));
    return value;
}

struct Direction {
    double cosine, sine;
};

__device__ __forceinline__ Direction direction(double angle) {
    constexpr double TWO_OVER_PI = 0x1.45f306dc9c883p-1;
    constexpr double HALF_PI_HIGH = 0x1.921fb54442d18p+0, HALF_PI_LOW = 0x1.1a62633145c07p-54;
    int quarters = 0;
    do {
        const double turns = rint(__dmul_rn(angle, TWO_OVER_PI));
        angle = fma(-turns, HALF_PI_LOW, fma(-turns, HALF_PI_HIGH, angle));
        quarters += fabs(turns) < 0x1p62 ? (int)((long long)turns & 3) : 0;
    } while (fabs(angle) > 1);

    Direction result = {taylor_series<1>(angle), __dmul_rn(angle, taylor_series<2>(angle))};
    if (quarters & 1) result = {-result.sine, result.cosine};
    if (quarters & 2) result = {-result.cosine, -result.sine};
    return result;
}

template <class Stored>
__global__ void __launch_bounds__(256)
    sphere_points(const Stored* __restrict__ angles, int count, double* __restrict__ points) {
    const long long row = thread_in_grid();
    if (row >= count) return;
    const Direction latitude = direction(widen(angles[2 * row])), longitude = direction(widen(angles[2 * row + 1]));
    points[3 * row] = __dmul_rn(latitude.cosine, longitude.cosine);
    points[3 * row + 1] = __dmul_rn(latitude.cosine, longitude.sine);
    points[3 * row + 2] = latitude.sine;
}
