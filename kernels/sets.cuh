// Disjoint sets that many threads join at once, with no lock.
//
// A parent is only ever replaced by another ancestor, so a stale read still leads to a member of the right set, and
// plain cached loads will do. Only a compare-and-swap gives a root a parent, always a lower one, so there is no cycle.
// The sets that result do not depend on the order of the joins.
#pragma once

// Halves the path on the way.
__device__ __forceinline__ int find_root(int* parents, int item) {
    for (int parent = parents[item]; parent != item; parent = parents[item]) {
        const int grandparent = parents[parent];
        if (grandparent == parent) return parent;
        parents[item] = grandparent;
        item = grandparent;
    }
    return item;
}

// Takes what were lately the roots of two sets, and returns what was lately the root of both.
__device__ __forceinline__ int join_roots(int* parents, int a, int b) {
    while (a != b) {
        const int low = min(a, b), high = max(a, b), parent = atomicCAS(parents + high, high, low);
        if (parent == high) return low;
        a = low;
        b = find_root(parents, parent);
    }
    return a;
}
