// Writes the copies of center_copies.cuh, padding included. A warp takes a centre.
#include "center_copies.cuh"

__global__ void copy_centers(const double* centers, int k, int width, const double* center_frame, double* transposed,
                             float* images, int pitch, unsigned short* halves, float* summaries) {
    const CenterCopies copies{k, width, center_frame, transposed, images, pitch, halves, summaries};
    for (long long center = warp_in_grid(); center < pieces(k, TILE_CENTERS) * TILE_CENTERS; center += warps_in_grid())
        copies.write(center, center < k ? centers + center * width : nullptr);
}
