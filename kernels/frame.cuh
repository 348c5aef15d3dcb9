// The coordinates in which the k-means filters work, and how far their results can be from the truth.
//
// Images. A value's image is value * scale - origin[column], rounded to float32. The scale is a power of two
// that keeps the rows' images below 2^21, and is at most 2^64 for float32 rows, so a flushed denormal costs
// under 2^-62. An image y of d columns is therefore within e |y| + sqrt(d) 2^-61 of exact, with e = 2^-23.
// The origin affects only how small |y| is. All distances below are in units of the images.
//
// From images to decisions. Let row x be within `near` of centre b, whose image has length N, and at least
// `far` from another centre c, all as images. Then |x| <= N + near, and |c| <= |x| + their distance, so the
// true distances are at most near + e (2 N + near) and at least far - e (2 N + 2 near + far), give or take the
// absolute term. No other centre's length enters: a distant one costs the rest nothing.
//
// Slack. With u = 2^-24, `up` and `down` allow (d + 64) u relative. That covers a float32 sum of d squares
// (d + 2), a key's four index bits (32 before the root), the terms e near and e far (6), the reference
// distance's own rounding (under 1), and the few operations of a bound itself.
#pragma once
#include "ptx.cuh"
#include "runs.cuh"

// A frame's array holds the scale, the zoom and, from a 16-byte boundary, the origin with zeros up to a whole run.
constexpr int FRAME_SCALE = 0, FRAME_ZOOM = 1, FRAME_ORIGIN = 4;

template <class T>
struct Frame {
    const T* origin;
    T scale;
    float zoom;  // the power of two that takes images to half precision's range

    __device__ __forceinline__ explicit Frame(const T* frame)
        : origin(frame + FRAME_ORIGIN), scale(frame[FRAME_SCALE]), zoom((float)frame[FRAME_ZOOM]) {}

    __device__ __forceinline__ T shifted(T value, int column) const { return fma(value, scale, -origin[column]); }

    // The images of a run of a row of `width` columns; zeros past its end.
    __device__ __forceinline__ Run<float> images(const Run<T>& values, int column, int width) const {
        const Run<T> from = Table<T>{origin, (width + RUN - 1) / RUN * RUN}.run(0, column);
        Run<float> images;
#pragma unroll
        for (int i = 0; i < RUN; ++i) images.at[i] = (float)fma(values.at[i], scale, -from.at[i]);
        return images;
    }
};

// The root of a reference distance, in units of the images.
__device__ __forceinline__ float image_distance(double reference, double scale) {
    return sqrt_approx((float)(reference * scale * scale));
}

struct Slack {
    float relative, absolute;

    __device__ __forceinline__ explicit Slack(int width)
        : relative(((float)width + 64) * 0x1p-24f), absolute(sqrt_approx((float)width) * 0x1p-58f) {}

    __device__ __forceinline__ float up(float value) const { return fmaf(value, relative, value); }
    __device__ __forceinline__ float down(float value) const { return fmaf(value, -relative, value); }

    // At most the true lead of the near centre over the far one. If positive, the reference distance agrees.
    // It may be NaN, which is not positive.
    __device__ __forceinline__ float gap(float near, float far, float near_length) const {
        return down(fminf(far, 0x1p60f)) - up(near + 0x1p-21f * near_length + absolute);
    }
};
