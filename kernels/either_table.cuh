// A table of float32 or float64, read as float64. Choosing at run time spares its kernels a second instance.
#pragma once
#include "runs.cuh"

struct EitherTable {
    const unsigned* words;
    int width;
    bool is_wide;

    __device__ __forceinline__ double at(int row, int column) const {
        const long long index = offset(row, width) + column;
        return is_wide ? reinterpret_cast<const double*>(words)[index] : widen(reinterpret_cast<const float*>(words)[index]);
    }

    // As Table::run. Not for a precomputed matrix, which may hold infinities.
    __device__ __forceinline__ Run<double> run(int row, int column) const {
        if (is_wide) return Table<double>{reinterpret_cast<const double*>(words), width}.run(row, column);
        const Run<float> values = Table<float>{reinterpret_cast<const float*>(words), width}.run(row, column);
        Run<double> run;
#pragma unroll
        for (int i = 0; i < RUN; ++i) run.at[i] = widen_finite(values.at[i]);
        return run;
    }
};
