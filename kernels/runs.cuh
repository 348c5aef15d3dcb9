// Reads a table's rows four neighbouring columns at a time, by 16-byte loads where the rows are aligned.
#pragma once
#include "common.cuh"

constexpr int RUN = 4;

// Rows up to this width go to one thread each: a warp's loads still use whole sectors.
constexpr int NARROW_WIDTH = 8;

template <class T>
struct Run {
    T at[RUN];
};

// `widen` for a table's own values, which are finite, without its two conversions: those run at an eighth of the rate
// of other instructions. Moved into a float64, a float's bits stand for 2^-896 of its value, denormal or not.
__device__ __forceinline__ double widen_finite(float value) {
    const int bits = __float_as_int(value);
    const unsigned long long high = (bits >> 3) & 0x8fffffffu, low = (unsigned)bits << 29;
    return __dmul_rn(__longlong_as_double(high << 32 | low), 0x1p896);
}

__device__ __forceinline__ double widen_finite(double value) { return value; }

template <class T>
struct Table {
    const T* values;
    int width;

    // Zeros past the row's end, and for a negative row. The column is a multiple of RUN.
    __device__ __forceinline__ Run<T> run(int row, int column) const {
        constexpr int PACK = 16 / sizeof(T);
        const int left = row < 0 ? 0 : width - column;
        const long long first = offset(row, width) + column;
        Run<T> run = {};
        if (rows_are_aligned(values, width)) {
#pragma unroll
            for (int start = 0; start < RUN; start += PACK) {
                if (start >= left) continue;
                const auto pack = load_pack<PACK>(values + (first + start));
#pragma unroll
                for (int i = 0; i < PACK; ++i) run.at[start + i] = pack.at[i];
            }
        } else {
#pragma unroll
            for (int i = 0; i < RUN; ++i)
                if (i < left) run.at[i] = values[first + i];
        }
        return run;
    }
};
