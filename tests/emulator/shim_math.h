// CUDA's arithmetic for g++: bit operations, explicitly rounded operations and the maths library.
#pragma once

#include "runtime.h"

namespace emulator {

// Hides a value from the optimiser, so that the operations on either side of it cannot be fused or moved.
template <typename T>
inline T pinned(T value) {
#if defined(__x86_64__)
    asm volatile("" : "+x"(value));
#else
    asm volatile("" : "+m"(value));
#endif
    return value;
}

template <Rounding rounding, typename Operation, typename... T>
inline auto rounded(Operation operation, T... operands) {
    if (rounding != Rounding::nearest) set_rounding(rounding);
    const auto result = pinned(operation(pinned(operands)...));
    if (rounding != Rounding::nearest) set_rounding(Rounding::nearest);
    return result;
}

// For what the host does without arithmetic, and so without the trap that flushes (see traps.h).
inline float flushed(float value) {
    const unsigned bits = __builtin_bit_cast(unsigned, value);
    return __builtin_bit_cast(float, bits & 0x7f800000 ? bits : bits & 0x80000000);
}
inline double flushed(double value) { return value; }

// Conversions to integers saturate. NaN gives 0 from float32 to 32 bits, and otherwise only the top bit.
template <typename Integer, typename Real>
inline Integer saturated(Real whole) {
    constexpr int BITS = 8 * sizeof(Integer);
    constexpr Integer TOP = Integer(1ull << (BITS - 1)), LOW = TOP < 0 ? TOP : 0, HIGH = ~LOW;
    if (whole != whole) return sizeof(Real) == 4 && BITS == 32 ? 0 : TOP;
    return whole <= Real(LOW) ? LOW : whole >= Real(HIGH) ? HIGH : Integer(whole);
}

}  // namespace emulator

#define BIT_CAST(name, To, From) inline To name(From value) { return __builtin_bit_cast(To, value); }
BIT_CAST(__float_as_int, int, float)
BIT_CAST(__float_as_uint, unsigned, float)
BIT_CAST(__int_as_float, float, int)
BIT_CAST(__uint_as_float, float, unsigned)
BIT_CAST(__double_as_longlong, long long, double)
BIT_CAST(__longlong_as_double, double, long long)
inline int __double2hiint(double value) { return __double_as_longlong(value) >> 32; }
inline int __double2loint(double value) { return __double_as_longlong(value); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double(static_cast<unsigned long long>(high) << 32 | unsigned(low));
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

#define MIN_AND_MAX(Result, A, B)                          \
    inline Result min(A a, B b) { return a < b ? a : b; }  \
    inline Result max(A a, B b) { return a > b ? a : b; }
#define INTEGER_FUNCTIONS(T)                        \
    MIN_AND_MAX(T, T, T)                            \
    MIN_AND_MAX(unsigned T, unsigned T, unsigned T) \
    MIN_AND_MAX(unsigned T, T, unsigned T)          \
    MIN_AND_MAX(unsigned T, unsigned T, T)          \
    inline T abs(T value) { return value < 0 ? -value : value; }
INTEGER_FUNCTIONS(int)
INTEGER_FUNCTIONS(long)
INTEGER_FUNCTIONS(long long)
inline long long llabs(long long value) { return abs(value); }

// `f` is the suffix of the C names: f for float, nothing for double.
#define UNARY(T, f, name) \
    inline T name(T x) { return emulator::flushed(__builtin_##name##f(emulator::flushed(x))); }
#define BINARY(T, f, name, Second) \
    inline T name(T x, Second y) { return emulator::flushed(__builtin_##name##f(emulator::flushed(x), y)); }
#define REAL_FUNCTIONS(T, f)                                                                           \
    UNARY(T, f, sqrt) UNARY(T, f, fabs) UNARY(T, f, floor) UNARY(T, f, ceil) UNARY(T, f, trunc)        \
    UNARY(T, f, rint) UNARY(T, f, round) UNARY(T, f, exp) UNARY(T, f, exp2) UNARY(T, f, expm1)         \
    UNARY(T, f, log) UNARY(T, f, log2) UNARY(T, f, log1p) UNARY(T, f, sin) UNARY(T, f, cos)            \
    UNARY(T, f, asin) UNARY(T, f, acos) UNARY(T, f, atan) UNARY(T, f, cbrt)                            \
    BINARY(T, f, pow, T) BINARY(T, f, atan2, T) BINARY(T, f, hypot, T) BINARY(T, f, fmod, T)           \
    BINARY(T, f, copysign, T) BINARY(T, f, nextafter, T) BINARY(T, f, ldexp, int)                      \
    BINARY(T, f, scalbn, int) BINARY(T, f, frexp, int*)                                                \
    inline T fma(T a, T b, T c) { return __builtin_fma##f(a, b, c); }                                  \
    inline T fmin(T a, T b) { return emulator::flushed(b < a || a != a ? b : a); }                     \
    inline T fmax(T a, T b) { return emulator::flushed(b > a || a != a ? b : a); }                     \
    inline T min(T a, T b) { return fmin(a, b); }                                                      \
    inline T max(T a, T b) { return fmax(a, b); }                                                      \
    inline T abs(T x) { return fabs(x); }                                                              \
    inline T rsqrt(T x) { return 1 / sqrt(x); }                                                        \
    inline int ilogb(T x) { return x == 0 ? -0x7fffffff - 1 : __builtin_ilogb##f(x); }                 \
    inline long long llrint(T x) { return emulator::saturated<long long>(rint(x)); }                   \
    inline bool isnan(T x) { return x != x; }                                                          \
    inline bool isinf(T x) { return __builtin_isinf(x); }                                              \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }                                        \
    inline bool signbit(T x) { return __builtin_signbit(x); }                                          \
    inline void sincos(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
REAL_FUNCTIONS(float, f)
REAL_FUNCTIONS(double, )

#define FLOAT_UNARY(name) inline float name##f(float x) { return name(x); }
#define FLOAT_BINARY(name, Second) inline float name##f(float x, Second y) { return name(x, y); }
FLOAT_UNARY(sqrt) FLOAT_UNARY(rsqrt) FLOAT_UNARY(fabs) FLOAT_UNARY(floor) FLOAT_UNARY(ceil) FLOAT_UNARY(trunc)
FLOAT_UNARY(rint) FLOAT_UNARY(round) FLOAT_UNARY(exp) FLOAT_UNARY(exp2) FLOAT_UNARY(log) FLOAT_UNARY(log2)
FLOAT_UNARY(sin) FLOAT_UNARY(cos) FLOAT_UNARY(asin) FLOAT_UNARY(acos) FLOAT_UNARY(atan) FLOAT_UNARY(cbrt)
FLOAT_BINARY(fmin, float) FLOAT_BINARY(fmax, float) FLOAT_BINARY(pow, float) FLOAT_BINARY(atan2, float)
FLOAT_BINARY(copysign, float) FLOAT_BINARY(nextafter, float) FLOAT_BINARY(ldexp, int) FLOAT_BINARY(scalbn, int)
FLOAT_BINARY(frexp, int*)
inline float fmaf(float a, float b, float c) { return fma(a, b, c); }
inline int ilogbf(float x) { return ilogb(x); }
inline float __fdividef(float a, float b) { return a * emulator::pinned(1 / b); }  // two roundings

// At the edge of its documented error: 2^-22 absolute between 0.5 and 2, and two units in the last place beyond.
inline float __log2f(float x) {
    const double exact = log2(double(x));
    if (!isfinite(exact)) return exact;
    const double error = fabs(exact) <= 1 ? 0x1.cp-23 : ldexp(1.5, ilogb(exact) - 23);
    return __float_as_uint(x) * 2654435761u >> 31 ? exact + error : exact - error;
}

#define ROUNDED(mode, result, ...) \
    { return emulator::rounded<emulator::Rounding::mode>([](auto... operands) { return result; }, __VA_ARGS__); }
#define ROUNDED_ARITHMETIC(T, prefix, fused, suffix, mode)                                  \
    inline T prefix##add##suffix(T a, T b) ROUNDED(mode, (operands + ...), a, b)            \
    inline T prefix##sub##suffix(T a, T b) ROUNDED(mode, (operands - ...), a, b)            \
    inline T prefix##mul##suffix(T a, T b) ROUNDED(mode, (operands * ...), a, b)            \
    inline T prefix##div##suffix(T a, T b) ROUNDED(mode, (operands / ...), a, b)            \
    inline T prefix##rcp##suffix(T a) { return prefix##div##suffix(1, a); }                 \
    inline T prefix##sqrt##suffix(T a) ROUNDED(mode, sqrt(operands...), a)                  \
    inline T fused##suffix(T a, T b, T c) ROUNDED(mode, fma(operands...), a, b, c)
#define TO_INTEGERS(T, prefix, suffix, whole)                                                            \
    inline int prefix##2int##suffix(T x) { return emulator::saturated<int>(whole(x)); }                  \
    inline unsigned prefix##2uint##suffix(T x) { return emulator::saturated<unsigned>(whole(x)); }       \
    inline long long prefix##2ll##suffix(T x) { return emulator::saturated<long long>(whole(x)); }       \
    inline unsigned long long prefix##2ull##suffix(T x) { return emulator::saturated<unsigned long long>(whole(x)); }
#define ROUNDED_FUNCTIONS(suffix, mode, whole)                                              \
    ROUNDED_ARITHMETIC(float, __f, __fmaf, suffix, mode)                                    \
    ROUNDED_ARITHMETIC(double, __d, __fma, suffix, mode)                                    \
    TO_INTEGERS(float, __float, suffix, whole)                                              \
    TO_INTEGERS(double, __double, suffix, whole)                                            \
    inline float __double2float##suffix(double x) ROUNDED(mode, (float(operands), ...), x)
ROUNDED_FUNCTIONS(_rn, nearest, rint)
ROUNDED_FUNCTIONS(_ru, up, ceil)
ROUNDED_FUNCTIONS(_rd, down, floor)
ROUNDED_FUNCTIONS(_rz, toward_zero, trunc)
inline float __int2float_rn(int value) { return value; }
inline double __int2double_rn(int value) { return value; }
inline double __ll2double_rn(long long value) { return value; }
inline double __ull2double_rn(unsigned long long value) { return value; }
