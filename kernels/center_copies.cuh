// The forms in which assignment reads the centres. Their number is padded to whole tiles with centres that
// never win.
//
// A centre's image is clamped to +-2^50, so no square overflows. Clamping to a box brings no two points further
// apart, so lower bounds on distances stay true. Upper bounds do not: a clamped centre gets an infinite length,
// and a row that it seems to win goes on to the reference distance.
#pragma once
#include "cooperate.cuh"
#include "halves.cuh"

constexpr int TILE_CENTERS = 64;

// Three lines of a value a centre.
template <class Float>
struct CenterSummaries {
    Float* half_squares;  // half the squared length of the half-precision copy
    Float* half_errors;
    Float* lengths;  // of the image

    __device__ __forceinline__ CenterSummaries(Float* lines, int k) {
        const long long padded = offset(pieces(k, TILE_CENTERS), TILE_CENTERS);
        half_squares = lines;
        half_errors = lines + padded;
        lengths = lines + 2 * padded;
    }
};

struct CenterCopies {
    int k, width;
    const double* center_frame;
    double* transposed;  // [column][centre]
    float* images;       // [centre][pitch], padded with zeros
    int pitch;
    unsigned short* halves;  // negated, as [tile][chunk][center_half_place]; or null
    float* summaries;

    // The whole warp calls it, and lane l reads columns l, l + WARP, ... of `values`. Null makes padding.
    __device__ __forceinline__ void write(int center, const double* values) const {
        static_assert(CHUNK_COLUMNS == WARP, "a lane takes one column of each chunk");
        constexpr double LARGEST_IMAGE = 0x1p50;
        const Frame<double> frame(center_frame);
        const int chunks = pieces(width, CHUNK_COLUMNS);
        HalfRounding rounding;
        float squared_length = 0;
        for (int chunk = 0; chunk < chunks; ++chunk) {
            const int column = chunk * CHUNK_COLUMNS + lane_in_warp();
            float image = 0;
            if (values && column < width) {
                transposed[offset(column, k) + center] = values[column];
                const double shifted = frame.shifted(values[column], column);
                image = (float)fmin(fmax(shifted, -LARGEST_IMAGE), LARGEST_IMAGE);
                squared_length += fabs(shifted) > LARGEST_IMAGE ? infinity<float>() : image * image;
            }
            if (column < pitch) images[offset(center, pitch) + column] = values ? image : 0x1p55f;
            if (halves) {
                const long long start = (offset(center / TILE_CENTERS, chunks) + chunk) * TILE_CENTERS * CHUNK_COLUMNS;
                halves[start + center_half_place(center % TILE_CENTERS, lane_in_warp())] =
                    (unsigned short)rounding.pack(-image * frame.zoom, 0);
            }
        }
        squared_length = warp_sum(squared_length);
        if (halves) {
            rounding.squared_length = warp_sum(rounding.squared_length);
            rounding.squared_error = warp_sum(rounding.squared_error);
        }
        if (lane_in_warp() == 0) {
            const CenterSummaries<float> summary(summaries, k);
            summary.half_squares[center] = values ? rounding.squared_length / 2 : 0x1p100f;
            summary.half_errors[center] = rounding.error(Slack(width));
            summary.lengths[center] = sqrt_approx(squared_length);
        }
    }
};
