// Images (frame.cuh) in half precision, and their products on tensor cores.
//
// A zoomed image is clamped to +-2^15, flushed to zero below 2^-14 and rounded, so the hardware meets neither an
// infinity nor a subnormal. What that loses is measured, for each row and centre, as the length of the change.
//
// A dot product does not care about the order of its columns. So of each chunk of 32, lane l simply takes the
// eight neighbours from 8 (l % 4) of row or centre l / 4: one 16-byte load feeds two mma steps.
#pragma once
#include "frame.cuh"

constexpr int CHUNK_COLUMNS = 32;
constexpr int LANE_COLUMNS = 8;
constexpr float LEAST_HALF = 0x1p-14f, LARGEST_HALF = 0x1p15f;

using Halves = Pack<unsigned, LANE_COLUMNS / 2>;

struct HalfRounding {
    float squared_length = 0, squared_error = 0;

    __device__ __forceinline__ unsigned pack(float low, float high) {
        const unsigned packed = pack_halves(representable(low), representable(high));
        record(low, half_to_float(packed & 0xffff));
        record(high, half_to_float(packed >> 16));
        return packed;
    }

    __device__ __forceinline__ float error(const Slack& slack) const {
        return slack.up(sqrt_approx(squared_error)) + slack.absolute;
    }

private:
    static __device__ __forceinline__ float representable(float value) {
        return fabsf(value) < LEAST_HALF ? 0 : fminf(fmaxf(value, -LARGEST_HALF), LARGEST_HALF);
    }

    __device__ __forceinline__ void record(float value, float rounded) {
        squared_length = fmaf(rounded, rounded, squared_length);
        squared_error = fmaf(value - rounded, value - rounded, squared_error);
    }
};

// Adds half `step` of one chunk's products of 16 rows (a lane holds rows l / 4 and l / 4 + 8) and 8 centres.
// sums[2 i + j] belongs to the lane's row i and centre 2 (l % 4) + j.
__device__ __forceinline__ void multiply_halves(float (&sums)[4], const Halves& upper_row, const Halves& lower_row,
                                                const Halves& center, int step) {
    const int at = 2 * step;
    const unsigned a[4] = {upper_row.at[at], lower_row.at[at], upper_row.at[at + 1], lower_row.at[at + 1]};
    const unsigned b[2] = {center.at[at], center.at[at + 1]};
    mma_m16n8k16(sums, a, b);
}
