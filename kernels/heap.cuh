// One query's k nearest rows so far, with the worst on top. One thread owns it, in shared or global memory.
#pragma once
#include "keys.cuh"

struct Heap {
    double* keys;
    int* rows;
    int k, stride;

    __device__ __forceinline__ Ranked at(int index) const { return {keys[index * stride], rows[index * stride]}; }

    __device__ __forceinline__ void put(int index, Ranked entry) const {
        keys[index * stride] = entry.key;
        rows[index * stride] = entry.row;
    }

    // Drops the top of the first `size` entries for this one.
    __device__ __forceinline__ void replace_top(Ranked entry, int size) const {
        int hole = 0;
        while (hole < size / 2) {
            int child = 2 * hole + 1;
            Ranked worse = at(child);
            if (child + 1 < size) {
                const Ranked right = at(child + 1);
                if (worse < right) worse = right, ++child;
            }
            if (!(entry < worse)) break;
            put(hole, worse);
            hole = child;
        }
        put(hole, entry);
    }

    // Into rising order, after which it is no heap.
    __device__ __forceinline__ void sort() const {
        for (int size = k - 1; size > 0; --size) {
            const Ranked worst = at(0);
            replace_top(at(size), size);
            put(size, worst);
        }
    }
};
