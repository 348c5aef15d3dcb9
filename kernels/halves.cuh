// Images (frame.cuh) in half precision, and their products on tensor cores.
//
// A zoomed image is clamped to +-2^15, flushed to zero below 2^-14 and rounded, so the hardware meets neither an
// infinity nor a subnormal. What that loses is measured, for each row and centre, as the length of the change.
//
// A dot product does not care about the order of its columns. So of each chunk of 32, lane l simply takes the
// eight neighbours from 8 (l % 4) of row l / 4: one 16-byte load gives the second operand of two mma steps.
// The centres are stored to match, so that one 16-byte load gives a first operand as it is.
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

// The centres of one mma. Their chunk is STEPS packs for each lane, as [step][lane].
constexpr int BAND_CENTERS = 16, STEPS = 2;

// Where a centre's value goes among the halves of one chunk of several bands.
__device__ __forceinline__ int center_half_place(int center, int column) {
    const int step = column % LANE_COLUMNS / 4, lane = center % 8 * 4 + column / LANE_COLUMNS;
    const int word = column % 4 / 2 * 2 + center % BAND_CENTERS / 8;
    return ((center / BAND_CENTERS * STEPS + step) * WARP + lane) * LANE_COLUMNS + 2 * word + column % 2;
}

// Adds one step of the products of a band of centres and eight rows. In lane l, sums[2 i + j] belongs to centre
// l / 4 + 8 i and row 2 (l % 4) + j.
__device__ __forceinline__ void multiply_halves(float (&sums)[4], const Halves& centers, const Halves& row, int step) {
    const unsigned columns[2] = {row.at[2 * step], row.at[2 * step + 1]};
    mma_m16n8k16(sums, centers.at, columns);
}
