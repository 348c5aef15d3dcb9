// For each row, the lowest row with equal values, through a hash table with linear probing. A thread takes a row.
//
// A slot never passes from one set of equal rows to another, and only falls within it. So after one launch it holds
// the set's lowest row, whatever the order of the threads, and a second launch reports that.
#include "common.cuh"

constexpr int EMPTY = -1;

template <class Stored>
__global__ void __launch_bounds__(256)
find_equal_rows(const Stored* __restrict__ x, int n, int width, int* slots, int slot_bits, int* __restrict__ firsts) {
    for (long long at = thread_in_grid(); at < n; at += threads_in_grid()) {
        const int row = at;
        const Stored* values = x + offset(row, width);
        unsigned long long hash = 0;
        for (int column = 0; column < width; ++column) {
            const double value = widen(values[column]);
            hash ^= value == 0 ? 0 : __double_as_longlong(value);
            // The high half comes down first: round numbers differ only there.
            hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull + 1;
        }
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull;

        for (long long slot = hash >> (64 - slot_bits);; slot = (slot + 1) & ((1LL << slot_bits) - 1)) {
            const int holder = atomicCAS(slots + slot, EMPTY, row);
            if (holder != EMPTY && holder != row) {
                const Stored* held = x + offset(holder, width);
                int column = 0;
                while (column < width && widen(held[column]) == widen(values[column])) ++column;
                if (column < width) continue;
                if (row < holder) atomicMin(slots + slot, row);
            }
            if (firsts) firsts[row] = holder;
            break;
        }
    }
}
