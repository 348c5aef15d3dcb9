// Makes the lists of rows that a sweep takes, and finishes the lists of neighbours that any search leaves.
#include "cooperate.cuh"
#include "either_table.cuh"
#include "heap.cuh"

constexpr int THREADS = 256;

// The rows of a list (or all) whose mark is not negative, or else is. Their order varies between runs.
template <class Mark>
__global__ void __launch_bounds__(THREADS)
select_rows(const int* __restrict__ among, int count, const Mark* __restrict__ marks, bool negative,
            int* __restrict__ selected, int* length) {
    const int row = thread_in_grid() >= count ? -1 : among ? among[thread_in_grid()] : (int)thread_in_grid();
    const bool wanted = row >= 0 && (marks[row] < 0) == negative;
    const int place = claim_place(length, wanted);
    if (wanted) selected[place] = row;
}

// A warp a row. Sorting by the hash both shuffles the rows and brings equal ones together.
__global__ void __launch_bounds__(THREADS)
hash_rows(const unsigned* __restrict__ x, int n, int width, bool is_wide, unsigned long long* __restrict__ hashes) {
    if (warp_in_grid() >= n) return;
    unsigned long long sum = 0;
    for (int column = lane_in_warp(); column < width; column += WARP) {
        const double value = EitherTable{x, width, is_wide}.at((int)warp_in_grid(), column) + 0.0;
        unsigned long long mixed = __double_as_longlong(value) + (column + 1) * 0x9e3779b97f4a7c15ull;
        for (int round = 0; round < 2; ++round) mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ull;
        sum += mixed ^ mixed >> 32;
    }
    sum = warp_sum(sum);
    if (lane_in_warp() == 0) hashes[warp_in_grid()] = sum;
}

// Whether each row of `order` differs from the one before: in its values, or in its floor or group where given.
__global__ void __launch_bounds__(THREADS)
mark_changes(const unsigned* __restrict__ x, int n, int width, bool is_wide, const long long* __restrict__ order,
             const double* __restrict__ floors, const int* __restrict__ groups, bool* __restrict__ changes) {
    const long long place = thread_in_grid();
    if (place >= n) return;
    const EitherTable table{x, width, is_wide};
    const int row = (int)order[place], before = (int)order[max(place - 1, 0LL)];
    bool same = place > 0 && (!floors || floors[row] == floors[before]) && (!groups || groups[row] == groups[before]);
    for (int column = 0; same && column < width; ++column) same = table.at(row, column) == table.at(before, column);
    changes[place] = !same;
}

// `runs` is the running count of those changes. Lists the first `copies` rows of each run, in about the order given.
// If asked, also names each row's leader, which is the first of its run, adds the row's weight to the leader's total,
// and says in which slot each leader was listed.
__global__ void __launch_bounds__(THREADS)
thin_runs(const long long* __restrict__ order, const int* __restrict__ runs, int n, int copies, int* __restrict__ kept,
          int* length, const long long* __restrict__ weights, int* __restrict__ leaders, unsigned long long* totals,
          int* __restrict__ slots) {
    const int place = (int)min(thread_in_grid(), n - 1LL), row = (int)order[place], run = runs[place];
    int first = place;
    if (place > 0 && runs[place - 1] == run) {
        for (int low = 0; low < first;) {
            const int middle = low + (first - low) / 2;
            if (runs[middle] == run) first = middle;
            else low = middle + 1;
        }
    }
    const bool wanted = thread_in_grid() < n && place - first < copies;
    const int slot = claim_place(length, wanted);
    if (wanted) kept[slot] = row;
    if (!leaders || thread_in_grid() >= n) return;
    leaders[row] = (int)order[first];
    slots[row] = slot;
    atomicAdd(totals + order[first], weights ? (unsigned long long)weights[row] : 1ull);
}

// A thread a listed query.
__global__ void __launch_bounds__(THREADS)
sort_heaps(const int* __restrict__ queries, int count, int k, double* keys, int* rows) {
    if (thread_in_grid() >= count) return;
    const long long start = offset(queries[thread_in_grid()], k);
    Heap{keys + start, rows + start, k, 1}.sort();
}

// As in backends/cuda/search/keys.py.
enum Finish { ROOT, KEY, HALF_KEY, ANGLE };

// A thread an entry. One of `wide` and `single` is null. An angle also takes the length of the two vectors' sum, as
// the chord alone says little near opposite points.
__global__ void __launch_bounds__(THREADS)
finish_neighbors(const double* __restrict__ keys, const int* __restrict__ rows, long long size, int k, int kind,
                 double power, int finish, const double* __restrict__ query_vectors, const double* __restrict__ vectors,
                 double* __restrict__ wide, float* __restrict__ single, long long* __restrict__ neighbors) {
    const long long entry = thread_in_grid();
    if (entry >= size) return;
    const double key = keys[entry];
    double distance = finish == KEY ? key : finish == HALF_KEY ? key / 2 : KeyRule{kind, power}.distance(key);
    if (finish == ANGLE) {
        double together = 0;
        for (int axis = 0; axis < 3; ++axis)
            together = reference_step(together, query_vectors[entry / k * 3 + axis], -vectors[offset(rows[entry], 3) + axis]);
        distance = 2 * atan2(distance, sqrt(together));
    }
    if (wide) wide[entry] = distance;
    else single[entry] = narrow(distance);
    neighbors[entry] = rows[entry];
}
