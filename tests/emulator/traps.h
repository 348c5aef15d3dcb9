// Turns a kernel's faults into failures, and flushes float32 denormals as CuPy's -ftz=true does.
//
// The processor's flush-to-zero mode would flush float64 too, which no GPU does. So denormals trap instead:
// the handler sees which precision the instruction has, and lets it run once in the mode that suits it.
// That needs x86-64 code compiled for AVX; elsewhere denormals are kept.
#pragma once

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "runtime.h"

namespace emulator::traps {

#ifdef __AVX__

constexpr unsigned FLUSH = 0x8040, DENORMAL_MASKS = 0x900, STATUS_FLAGS = 0x3f;  // in MXCSR
constexpr long SINGLE_STEP = 0x100;                                              // in RFLAGS

inline unsigned trapping(unsigned mxcsr) { return mxcsr & ~(FLUSH | DENORMAL_MASKS | STATUS_FLAGS); }

inline bool handles_float32(const unsigned char* code) {
    const bool short_vex = code[0] == 0xc5;
    if (!short_vex && code[0] != 0xc4) return false;
    const int map = short_vex ? 1 : code[1] & 31;
    const int details = code[short_vex ? 1 : 2], opcode = code[short_vex ? 2 : 3];
    if (map == 1) return opcode == 0x5a || !(details & 1);  // a conversion between the two, or ss and ps
    return map == 2 && !(details & 0x80);                   // fused multiply-add with W = 0
}

inline bool step_over_denormal(int number, const siginfo_t& info, ucontext_t& context) {
    greg_t* registers = context.uc_mcontext.gregs;
    unsigned& mxcsr = context.uc_mcontext.fpregs->mxcsr;
    if (number == SIGTRAP && (registers[REG_EFL] & SINGLE_STEP)) {
        mxcsr = trapping(mxcsr);
        registers[REG_EFL] &= ~SINGLE_STEP;
        return true;
    }
    if (number != SIGFPE || info.si_code == FPE_INTDIV || (mxcsr & DENORMAL_MASKS)) return false;
    const bool flush = handles_float32(reinterpret_cast<const unsigned char*>(registers[REG_RIP]));
    mxcsr |= DENORMAL_MASKS | (flush ? FLUSH : 0);
    registers[REG_EFL] |= SINGLE_STEP;
    return true;
}

inline void trap_denormals() { __builtin_ia32_ldmxcsr(trapping(__builtin_ia32_stmxcsr())); }

#else

inline bool step_over_denormal(int, const siginfo_t&, ucontext_t&) { return false; }
inline void trap_denormals() {}

#endif

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGTRAP, SIGILL};
constexpr int SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS;

inline struct sigaction host_actions[SIGNAL_COUNT];
inline stack_t host_stack;
inline fenv_t host_environment;
inline pthread_t launching_thread;
inline void* fault_address;

inline void restore_actions() {
    for (int i = 0; i < SIGNAL_COUNT; ++i) sigaction(SIGNALS[i], &host_actions[i], nullptr);
}

inline void on_signal(int number, siginfo_t* info, void* context) {
    // Another thread's fault happens again on return, for the host to deal with.
    if (!pthread_equal(pthread_self(), launching_thread)) return restore_actions();
    if (step_over_denormal(number, *info, *static_cast<ucontext_t*>(context))) return;
    if (number == SIGFPE) fail("integer division by zero");
    if (number == SIGTRAP || number == SIGILL) fail("reached code that must never run");
    fault_address = info->si_addr;
    fail("out-of-range access to address %p", info->si_addr);
}

inline void install() {
    static char handler_stack[1 << 17];
    const stack_t stack{handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, &host_stack);
    struct sigaction action{};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // `fail` leaves without unblocking anything
    launching_thread = pthread_self();
    fault_address = nullptr;
    for (int i = 0; i < SIGNAL_COUNT; ++i) sigaction(SIGNALS[i], &action, &host_actions[i]);
    fegetenv(&host_environment);
    trap_denormals();
}

inline void remove() {
    fesetenv(&host_environment);
    restore_actions();
    sigaltstack(&host_stack, nullptr);
}

struct Report {  // how each of g++'s sanitizer reports begins
    const char* file;
    unsigned line;
};

}  // namespace emulator::traps

// Kernels are compiled with -fsanitize but without its library, so that its findings arrive here.
#define ON_FINDING(check, message)                                                                   \
    extern "C" EMULATOR_API void __ubsan_handle_##check##_abort(emulator::traps::Report* report) { \
        emulator::fail(message " at %s:%u", report->file, report->line);                             \
    }
ON_FINDING(type_mismatch_v1, "misaligned access")
ON_FINDING(out_of_bounds, "out-of-range array index")
ON_FINDING(shift_out_of_bounds, "shift by a negative amount or by the whole width")
ON_FINDING(float_cast_overflow, "cast of NaN or an out-of-range value to an integer")
