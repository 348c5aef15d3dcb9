// Stands in for kernels/ptx.cuh. Where the PTX manual leaves freedom, it takes the least convenient choice.

namespace emulator {

inline void check_shared_row(const void* address, Place place) {
    if (reinterpret_cast<size_t>(address) % 16) fail("misaligned access at %s:%d", place.file, place.line);
    if (!is_shared(address, 16)) fail("out-of-range shared address at %s:%d", place.file, place.line);
}

inline void require_whole_warp(unsigned lanes) {
    if (lanes != ~0u) fail("divergent warp operation: only the lanes %08x reach an aligned instruction", lanes);
}

inline double power_of_two(int exponent) { return __longlong_as_double((1023ll + exponent) << 52); }
inline int exponent_of(double value) { return (__double_as_longlong(value) >> 52 & 0x7ff) - 1023; }

inline double widen_half(unsigned short bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double magnitude = exponent == 31 ? (fraction ? __builtin_nan("") : __builtin_inf())
                             : exponent     ? (1024 + fraction) * power_of_two(exponent - 25)
                                            : fraction * power_of_two(-24);
    return bits >> 15 ? -magnitude : magnitude;
}

inline unsigned round_to_half(float value) {
    if (isnan(value)) return 0x7fff;
    const double magnitude = fmin(fabs(double(value)), 65536.0);
    const int exponent = max(exponent_of(magnitude), -14);
    // The leading one, or a carry from rounding, adds to the exponent field.
    return signbit(value) << 15 | ((exponent + 14 << 10) + int(rint(magnitude * power_of_two(10 - exponent))));
}

// Tensor cores align a few exact products with the accumulator, drop the bits that fall off, and truncate the
// sum. Real ones keep a spare bit or two; this keeps none, so the error of eight products and the accumulator
// can reach 9 * 2^-23 of the largest of the terms and their sum.
inline double add_eight_products(double sum, const double* a, const double* b) {
    double terms[9] = {sum}, largest = fabs(sum), exact = sum;
    for (int k = 0; k < 8; ++k) {
        terms[k + 1] = a[k] * b[k];
        largest = fmax(largest, fabs(terms[k + 1]));
        exact += terms[k + 1];
    }
    if (largest == 0 || !isfinite(exact)) return exact;
    const int unit = exponent_of(largest) - 23;
    double units = 0;
    for (const double term : terms) units += trunc(term * power_of_two(-unit));
    return __longlong_as_double(__double_as_longlong(units * power_of_two(unit)) & -(1ll << 29));
}

struct Fragments {
    float* d;
    const unsigned *a, *b;
};

__attribute__((no_sanitize("undefined"))) inline void multiply_fragments(void* const* data, unsigned lanes) {
    require_whole_warp(lanes);
    double rows[16][16], columns[8][16];
    for (int lane = 0; lane < 32; ++lane) {
        const Fragments& own = *static_cast<Fragments*>(data[lane]);
        const int group = lane / 4, k = lane % 4 * 2;
        for (int i = 0; i < 8; ++i)
            rows[group + i / 2 % 2 * 8][k + i % 2 + i / 4 * 8] = widen_half(own.a[i / 2] >> i % 2 * 16);
        for (int i = 0; i < 4; ++i) columns[group][k + i % 2 + i / 2 * 8] = widen_half(own.b[i / 2] >> i % 2 * 16);
    }
    for (int lane = 0; lane < 32; ++lane)
        for (int i = 0; i < 4; ++i) {
            float& d = static_cast<Fragments*>(data[lane])->d[i];
            const double *row = rows[lane / 4 + i / 2 * 8], *column = columns[lane % 4 * 2 + i % 2];
            d = add_eight_products(add_eight_products(d, row, column), row + 8, column + 8);
        }
}

}  // namespace emulator

inline void mma_m16n8k16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2], CALLER) {
    emulator::Fragments own{d, a, b};
    emulator::warp_operation(~0u, &own, emulator::multiply_fragments, place);
}

inline void copy_async_16(void* shared, const void* global, CALLER) {
    emulator::check_shared_row(shared, place);
    const uint4* source = emulator::global(static_cast<const uint4*>(global), place);
#if __CUDA_ARCH__ >= 800
    emulator::queue_copy(shared, source);
#else
    *static_cast<uint4*>(shared) = *source;
#endif
}

inline void copy_async_commit() { emulator::commit_copies(); }

template <int N>
void copy_async_wait() {
    emulator::land_copies(N);
}

inline unsigned pack_halves(float low, float high) {
    return emulator::round_to_half(low) | emulator::round_to_half(high) << 16;
}

inline float half_to_float(unsigned short bits) { return emulator::widen_half(bits); }

// One float above or below the rounded root, by a hash of the input, wherever that stays within 2^-23.
inline float sqrt_approx(float value) {
    const double root = sqrt(double(emulator::flushed(value)));
    if (root == 0 || !isfinite(root)) return root;
    const float nearest = root;
    const bool above = __float_as_uint(value) * 2654435761u >> 31;
    const float neighbour = __int_as_float(__float_as_int(nearest) + (above ? 1 : -1));
    return fabs(neighbour - root) <= root * 0x1p-23 ? neighbour : nearest;
}
