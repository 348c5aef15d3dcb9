// What compiled kernels may ask of the scheduler in runtime.cpp.
#pragma once

#define EMULATOR_API __attribute__((visibility("default")))

struct uint3 {
    unsigned x, y, z;
};

extern "C" {
extern EMULATOR_API uint3 threadIdx, blockIdx, blockDim, gridDim;
extern EMULATOR_API unsigned char* dynamic_shared;
}

namespace emulator {

// NaN as a half, a float or a double, and far out of range as an index. memory.py uses the same.
constexpr unsigned short POISON = 0x7ff7;

struct Place {
    const char* file;
    int line;
};

// One kernel argument as the host passed it, followed by poison.
struct Argument {
    unsigned char bytes[16];
};

// Computes a warp operation for all its lanes at once, in place in each lane's own data.
using Combine = void (*)(void* const* data, unsigned lanes);

enum class Rounding { nearest, up, down, toward_zero };

[[noreturn]] EMULATOR_API void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));
EMULATOR_API void poison(void* start, unsigned long bytes);
EMULATOR_API bool is_shared(const void* start, unsigned long bytes);
EMULATOR_API void set_rounding(Rounding rounding);

// Waits for the whole block, and returns how many threads gave a true predicate.
EMULATOR_API int block_barrier(bool predicate, Place place);
// Waits for the lanes in `mask` that have not returned.
EMULATOR_API void warp_operation(unsigned mask, void* data, Combine combine, Place place);
// Lets the block's other threads run.
EMULATOR_API void yield();

EMULATOR_API void queue_copy(void* shared, const void* global);
EMULATOR_API void commit_copies();
EMULATOR_API void land_copies(int groups_left);

}  // namespace emulator
