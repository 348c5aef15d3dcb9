// Chooses the origin and the zoom of a frame (frame.cuh) from 27 evenly spaced rows. They affect speed only.
//
// One block, a thread a column. The origin is a median of medians of medians, and a column's spread the median
// of three groups' largest deviations, so a wild row moves neither. The one barrier-guarded value is the largest
// spread, whose bits order like integers.
#include "frame.cuh"

constexpr int THREADS = 256;
constexpr int SAMPLES = 27;

template <class T>
__device__ __forceinline__ T median(T a, T b, T c) {
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

// Writes the frame twice: in the rows' type for them, and in float64 for the centres.
template <class Stored>
__global__ void __launch_bounds__(THREADS)
choose_frame(const Stored* __restrict__ x, int n, int width, Stored scale, Stored* row_frame, double* center_frame) {
    __shared__ int widest_bits;
    if (threadIdx.x == 0) widest_bits = 0;
    __syncthreads();

    const auto put = [&](int at, Stored value) { center_frame[at] = row_frame[at] = value; };
    for (int column = threadIdx.x; column < (width + RUN - 1) / RUN * RUN; column += THREADS) {
        Stored values[SAMPLES], middles[SAMPLES];
#pragma unroll
        for (int i = 0; i < SAMPLES; ++i) {
            const int row = (2LL * i + 1) * n / (2 * SAMPLES);
            middles[i] = values[i] = column < width ? x[offset(row, width) + column] * scale : 0;
        }
#pragma unroll
        for (int count = SAMPLES / 3; count > 0; count /= 3) {
#pragma unroll
            for (int i = 0; i < SAMPLES / 3; ++i)
                if (i < count) middles[i] = median(middles[i], middles[i + count], middles[i + 2 * count]);
        }
        float deviations[3] = {};
#pragma unroll
        for (int i = 0; i < SAMPLES; ++i)
            deviations[i % 3] = fmaxf(deviations[i % 3], fabsf((float)(values[i] - middles[0])));
        put(FRAME_ORIGIN + column, middles[0]);
        atomicMax(&widest_bits, __float_as_int(median(deviations[0], deviations[1], deviations[2])));
    }
    __syncthreads();

    if (threadIdx.x == 0) {
        // The widest spread goes to 32, which leaves a factor of 1,000 above it. Without one, the largest row does.
        const int exponent = widest_bits ? max((widest_bits >> 23) - 127, -58) : 20;
        put(FRAME_SCALE, scale);
        put(FRAME_ZOOM, __int_as_float((127 + 5 - exponent) << 23));
    }
}
