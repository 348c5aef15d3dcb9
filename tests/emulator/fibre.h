// Stacks to switch between. swapcontext makes a system call each time, so x86-64 has a switch of its own.
#pragma once

#if defined(__x86_64__) && !defined(PORTABLE_FIBRES)

extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** save, void* resume);
asm(R"(
    .pushsection .text
    .hidden switch_stack
    .globl switch_stack
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

struct Fibre {
    void* top;

    // From the 16-byte aligned end: a return address that `start` never uses, `start`, six saved registers.
    void prepare(char* stack, unsigned long bytes, void (*start)()) {
        void** end = reinterpret_cast<void**>(stack + bytes);
        end[-1] = nullptr;
        end[-2] = reinterpret_cast<void*>(start);
        top = end - 8;
    }
    void switch_to(Fibre& next) { switch_stack(&top, next.top); }
};

#else

#include <ucontext.h>

struct Fibre {
    ucontext_t context;

    void prepare(char* stack, unsigned long bytes, void (*start)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = bytes;
        context.uc_link = nullptr;
        makecontext(&context, start, 0);
    }
    void switch_to(Fibre& next) { swapcontext(&context, &next.context); }
};

#endif
