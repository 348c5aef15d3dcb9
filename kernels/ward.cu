// Fills and moves the centroids of ward.cuh and their copies. Threads stride over values, and share nothing.
#include "ward.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS, 4)
start_centroids(int* integers, double* reals, int n, double* centroids, int width, float* images, float* lightness,
                const double* frame, const double* __restrict__ x) {
    const Centroids all{{integers, reals, n}, centroids, width};
    for (long long item = thread_in_grid(); item < offset(n, width); item += threads_in_grid()) {
        const int name = item / width, column = item % width;
        const Anchored value = all.of(name)[column] = {x[item], 0};
        Images{images, lightness, frame}.put(name, column, width, value, all.rounds.sizes()[name]);
    }
}

__global__ void __launch_bounds__(THREADS, 4)
apply_ward(int* integers, double* reals, int n, double* centroids, int width, float* images, float* lightness,
           const double* frame, const int* places, double* points, int* sizes, unsigned long long* largest_shift,
           const int* counts) {
    move_centroids({{integers, reals, n}, centroids, width}, {images, lightness, frame},
                   {places, points, sizes, largest_shift}, n - counts[LIVE], counts[MERGES]);
}

// What a tree is built from, in the order of the live list.
__global__ void __launch_bounds__(THREADS, 4)
live_points(int* integers, double* reals, int n, double* centroids, int width, int n_live,
            double* __restrict__ points) {
    const Centroids all{{integers, reals, n}, centroids, width};
    for (long long item = thread_in_grid(); item < offset(n_live, width); item += threads_in_grid())
        points[item] = all.of(all.rounds.live()[item / width])[item % width].point();
}

// `names` arrives with each place's position in the live list.
__global__ void __launch_bounds__(THREADS, 4)
name_places(int* integers, double* reals, int n, int n_live, int* names, int* places, int* sizes) {
    const Rounds rounds{integers, reals, n};
    for (long long place = thread_in_grid(); place < n_live; place += threads_in_grid()) {
        const int name = names[place] = rounds.live()[names[place]];
        places[name] = place;
        sizes[place] = (int)rounds.sizes()[name];
    }
}
