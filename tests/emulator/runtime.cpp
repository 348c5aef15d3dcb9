// Runs a grid on one host thread: a block at a time, with a fibre for each CUDA thread.
//
// A thread runs until it has to wait, and a warp until it reaches a block barrier. That is as far apart as
// threads can drift, so a missing barrier shows. The seed picks the order of blocks, warps and lanes.

#include "runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "fibre.h"
#include "traps.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;
unsigned char* dynamic_shared;

extern "C" void* __tls_get_addr(const unsigned long* module_and_offset);

namespace emulator {
namespace {

constexpr int MAX_THREADS = 1024, MAX_COPIES = 128;
constexpr unsigned long STACK_BYTES = 1 << 17, GUARD_BYTES = 1 << 16, SHARED_BYTES = 1 << 18;

using Entry = void (*)(const Argument*, int);

struct Span {
    unsigned char* start;
    unsigned long bytes;

    bool holds(const void* first, unsigned long count) const {
        const auto* byte = static_cast<const unsigned char*>(first);
        return byte >= start && byte + count <= start + bytes;
    }
};

struct Thread {
    Fibre fibre;
    uint3 index;
    Place place;  // where it last waited
    unsigned mask;
    Combine combine;
    int copy_count, committed_groups;
};

struct Warp {
    unsigned alive, waiting;
    void* data[32];
};

struct Copy {
    void* shared;
    int group;
    unsigned char bytes[16];
};

struct Barrier {
    int arrived, votes, result;
    Place place;
};

class ReadyQueue {
    int items[MAX_THREADS];
    unsigned head = 0, tail = 0;

public:
    void clear() { head = tail; }
    bool empty() const { return head == tail; }
    void push_front(int thread) { items[--head % MAX_THREADS] = thread; }
    void push_back(int thread) { items[tail++ % MAX_THREADS] = thread; }
    int pop() { return items[head++ % MAX_THREADS]; }
};

Entry entry;
const Argument* arguments;
int argument_count;
Span static_span, dynamic_span;
unsigned long long random_state;

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
Copy copies[MAX_THREADS][MAX_COPIES];
Barrier barrier;
ReadyQueue ready;
Fibre host;
int thread_count, alive_count, current;

sigjmp_buf on_failure;
char failure[1024];

unsigned random_bits() {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return random_state >> 32;
}

unsigned char* guarded(unsigned long bytes) {
    void* mapping = mmap(nullptr, bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    auto* start = static_cast<unsigned char*>(mapping) + GUARD_BYTES;
    if (mapping == MAP_FAILED || mprotect(start, bytes, PROT_READ | PROT_WRITE)) fail("the host is out of memory");
    return start;
}

void release_lanes(int warp, unsigned lanes) {
    const unsigned bits = random_bits(), stride = bits | 1, first = bits >> 8;
    for (unsigned i = 0; i < 32; ++i)
        if (const int lane = (first + i * stride) % 32; lanes >> lane & 1) ready.push_front(32 * warp + lane);
}

void release_block() {
    int order[MAX_THREADS / 32];
    const int count = (thread_count + 31) / 32;
    for (int i = 0; i < count; ++i) {
        const int j = random_bits() % (i + 1);
        order[i] = j < i ? order[j] : i;
        order[j] = i;
    }
    for (int i = 0; i < count; ++i) release_lanes(order[i], warps[order[i]].alive);
}

[[noreturn]] void fail_stuck() {
    for (int i = 0; i < thread_count; ++i)
        if (const Thread& thread = threads[i]; warps[i / 32].waiting >> i % 32 & 1) {
            threadIdx = thread.index;
            fail("divergent warp operation at %s:%d: not all of the lanes %08x reach it", thread.place.file,
                 thread.place.line, thread.mask);
        }
    fail("divergent barrier at %s:%d: only %d of %d threads reach it", barrier.place.file, barrier.place.line,
         barrier.arrived, thread_count);
}

void run_next(Fibre& running) {
    if (ready.empty()) return alive_count ? fail_stuck() : running.switch_to(host);
    current = ready.pop();
    threadIdx = threads[current].index;
    if (&running != &threads[current].fibre) running.switch_to(threads[current].fibre);
}

// Completes the warp operation that a thread waits in, if everyone it names has arrived.
void try_to_complete(int waiter) {
    const int first = waiter & ~31;
    Warp& warp = warps[first / 32];
    const Thread& thread = threads[waiter];
    const unsigned lanes = thread.mask & warp.alive;
    if (lanes & ~warp.waiting) return;
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        const Thread& other = threads[first + __builtin_ctz(rest)];
        if (other.mask != thread.mask || other.combine != thread.combine) return;
    }
    thread.combine(warp.data, lanes);
    warp.waiting &= ~lanes;
    release_lanes(first / 32, lanes);
}

void run_thread() {
    entry(arguments, argument_count);
    Warp& warp = warps[current / 32];
    warp.alive &= ~(1u << current % 32);
    --alive_count;
    for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting)
        try_to_complete((current & ~31) + __builtin_ctz(rest));
    run_next(threads[current].fibre);
}

uint3 unflatten(unsigned long long index, uint3 sizes) {
    return {unsigned(index % sizes.x), unsigned(index / sizes.x % sizes.y), unsigned(index / sizes.x / sizes.y)};
}

void check_poisoned(const unsigned char* start, const unsigned char* end) {
    for (; start < end; ++start)
        if (*start != (POISON >> reinterpret_cast<unsigned long>(start) % 2 * 8 & 0xff))
            fail("out-of-range write next to the dynamic shared memory");
}

void run_block() {
    static unsigned char* stacks[MAX_THREADS];
    constexpr int MARGIN = 64;
    const unsigned long padded = (dynamic_span.bytes + 15) & ~15ul;
    poison(static_span.start, static_span.bytes);
    poison(dynamic_span.start - MARGIN, MARGIN + padded);
    for (int i = 0; i < thread_count; ++i) {
        if (!stacks[i]) stacks[i] = guarded(STACK_BYTES);
        // Staggered ends keep the stacks from competing for the same cache sets.
        threads[i].fibre.prepare(reinterpret_cast<char*>(stacks[i]), STACK_BYTES - i % 128 * 320, run_thread);
        threads[i].copy_count = threads[i].committed_groups = 0;
    }
    for (int first = 0; first < thread_count; first += 32) {
        warps[first / 32].alive = thread_count - first >= 32 ? ~0u : (1u << (thread_count - first)) - 1;
        warps[first / 32].waiting = 0;
    }
    alive_count = thread_count;
    barrier = {};
    ready.clear();
    release_block();
    run_next(host);
    check_poisoned(dynamic_span.start - MARGIN, dynamic_span.start);
    check_poisoned(dynamic_span.start + dynamic_span.bytes, dynamic_span.start + padded);
}

unsigned long long common_divisor(unsigned long long a, unsigned long long b) {
    return b ? common_divisor(b, a % b) : a;
}

void run_grid() {
    static unsigned char* shared_end = guarded(SHARED_BYTES) + SHARED_BYTES;
    dynamic_shared = dynamic_span.start = shared_end - ((dynamic_span.bytes + 15) & ~15ul);
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    for (int i = 0; i < thread_count; ++i) threads[i].index = unflatten(i, blockDim);
    // Steps of a stride that shares no factor with the count visit every block once.
    const unsigned long long count = 1ull * gridDim.x * gridDim.y * gridDim.z;
    unsigned long long stride = random_bits() % count, block = random_bits() % count;
    while (common_divisor(count, stride) != 1) ++stride;
    for (unsigned long long i = 0; i < count; ++i, block = (block + stride) % count) {
        blockIdx = unflatten(block, gridDim);
        run_block();
    }
}

// `__shared__` means `thread_local`, which gathers a library's static shared arrays in one segment.
Span static_shared(void* library) {
    struct Search {
        unsigned long module, bytes;
    } search{};
    dlinfo(library, RTLD_DI_TLS_MODID, &search.module);
    if (!search.module) return {};
    const auto visit = [](dl_phdr_info* info, size_t, void* data) {
        Search& search = *static_cast<Search*>(data);
        if (info->dlpi_tls_modid != search.module) return 0;
        for (int i = 0; i < info->dlpi_phnum; ++i)
            if (info->dlpi_phdr[i].p_type == PT_TLS) search.bytes = info->dlpi_phdr[i].p_memsz;
        return 1;
    };
    dl_iterate_phdr(visit, &search);
    const unsigned long module_and_offset[] = {search.module, 0};
    return {static_cast<unsigned char*>(__tls_get_addr(module_and_offset)), search.bytes};
}

}  // namespace

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(failure, sizeof failure, format, values);
    va_end(values);
    if (length < int(sizeof failure))
        snprintf(failure + length, sizeof failure - length, ", in thread (%u, %u, %u) of block (%u, %u, %u)",
                 threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z);
    siglongjmp(on_failure, 1);
}

void poison(void* start, unsigned long bytes) {
    for (unsigned long i = 0; i < bytes / 2; ++i) static_cast<unsigned short*>(start)[i] = POISON;
    if (bytes % 2) static_cast<unsigned char*>(start)[bytes - 1] = POISON & 0xff;
}

bool is_shared(const void* start, unsigned long bytes) {
    return static_span.holds(start, bytes) || dynamic_span.holds(start, bytes);
}

void set_rounding(Rounding rounding) {
    constexpr int MODES[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    fesetround(MODES[int(rounding)]);
}

int block_barrier(bool predicate, Place place) {
    if (barrier.arrived && (place.line != barrier.place.line || place.file != barrier.place.file))
        fail("divergent barriers: threads wait at both %s:%d and %s:%d", barrier.place.file, barrier.place.line,
             place.file, place.line);
    barrier.place = place;
    barrier.votes += predicate;
    if (++barrier.arrived == thread_count) {
        barrier = {0, 0, barrier.votes, place};
        release_block();
    }
    run_next(threads[current].fibre);
    return barrier.result;
}

void warp_operation(unsigned mask, void* data, Combine combine, Place place) {
    Thread& thread = threads[current];
    Warp& warp = warps[current / 32];
    const int lane = current % 32;
    if (!(mask >> lane & 1)) fail("lane %d is not in its own mask %08x at %s:%d", lane, mask, place.file, place.line);
    thread.mask = mask;
    thread.combine = combine;
    thread.place = place;
    warp.data[lane] = data;
    warp.waiting |= 1u << lane;
    try_to_complete(current);
    run_next(thread.fibre);
}

void yield() {
    ready.push_back(current);
    run_next(threads[current].fibre);
}

void queue_copy(void* shared, const void* global) {
    Thread& thread = threads[current];
    if (thread.copy_count == MAX_COPIES) fail("more than %d asynchronous copies are pending", MAX_COPIES);
    Copy& copy = copies[current][thread.copy_count++];
    copy.shared = shared;
    copy.group = thread.committed_groups;
    memcpy(copy.bytes, global, 16);
    poison(shared, 16);  // from now on the old bytes cannot be relied on either
}

void commit_copies() { ++threads[current].committed_groups; }

void land_copies(int groups_left) {
    Thread& thread = threads[current];
    int kept = 0;
    for (int i = 0; i < thread.copy_count; ++i) {
        const Copy copy = copies[current][i];
        if (copy.group < thread.committed_groups - groups_left)
            memcpy(copy.shared, copy.bytes, 16);
        else
            copies[current][kept++] = copy;
    }
    thread.copy_count = kept;
}

extern "C" {

EMULATOR_API unsigned long static_shared_bytes(void* library) { return static_shared(library).bytes; }

EMULATOR_API void* last_fault_address() { return traps::fault_address; }

// Returns null, or what went wrong.
EMULATOR_API const char* launch(void* library, const uint3* grid_and_block, unsigned long shared_bytes,
                                const Argument* given, int given_count, unsigned long long seed) {
    entry = reinterpret_cast<Entry>(dlsym(library, "kernel_entry"));
    gridDim = grid_and_block[0];
    blockDim = grid_and_block[1];
    static_span = static_shared(library);
    dynamic_span.bytes = shared_bytes;
    arguments = given;
    argument_count = given_count;
    random_state = seed;
    failure[0] = 0;
    traps::install();
    if (!sigsetjmp(on_failure, 0)) run_grid();
    traps::remove();
    return failure[0] ? failure : nullptr;
}
}

}  // namespace emulator
