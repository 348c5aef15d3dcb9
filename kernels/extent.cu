// The largest magnitude in an array and the smallest above zero.
//
// Magnitudes order as their bits do, with NaN above infinity, and integers are never flushed to zero. The smallest
// is found as the largest negated bits, which sends zero to the bottom, so both results start from zero. Threads
// stride over 16-byte packs; each warp ends with two integer atomics, whose order does not matter.
#include "common.cuh"

template <class Bits>
__global__ void __launch_bounds__(256)
    magnitude_range(const Bits* __restrict__ values, long long size, Bits* __restrict__ largest_and_negated) {
    constexpr int RUN = 16 / sizeof(Bits);
    Bits largest = 0, negated = 0;
    const auto include = [&](Bits bits) {
        const Bits magnitude = bits << 1 >> 1;
        largest = max(largest, magnitude);
        negated = max(negated, Bits(0) - magnitude);
    };

    // A view may start anywhere.
    const long long unaligned = (0 - reinterpret_cast<unsigned long long>(values)) % 16 / sizeof(Bits);
    const long long head = min(size, unaligned), packs = (size - head) / RUN, tail = head + packs * RUN;
#pragma unroll 4
    for (long long index = thread_in_grid(); index < packs; index += threads_in_grid()) {
        const auto pack = load_pack<RUN>(values + head + index * RUN);
#pragma unroll
        for (int n = 0; n < RUN; ++n) include(pack.at[n]);
    }
    if (thread_in_grid() < head) include(values[thread_in_grid()]);
    if (tail + thread_in_grid() < size) include(values[tail + thread_in_grid()]);

    largest = warp_max(largest);
    negated = warp_max(negated);
    if (threadIdx.x % WARP != 0) return;
    atomicMax(largest_and_negated, largest);
    atomicMax(largest_and_negated + 1, negated);
}
