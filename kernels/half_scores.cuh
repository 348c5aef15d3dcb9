// A warp's scores of 32 rows against a tile of 64 centres, on tensor cores: half the squared distance between the
// half-precision copies. Lane l holds those of centres l / 4 + 8 j for rows 8 i + 2 (l % 4) and the next.
#pragma once
#include "center_copies.cuh"

constexpr int OCTETS = WARP / 8, BANDS = TILE_CENTERS / BAND_CENTERS;
constexpr int LANE_ROWS = 2 * OCTETS, LANE_CENTERS = 2 * BANDS;
constexpr int CHUNK_PACKS = TILE_CENTERS * CHUNK_COLUMNS / LANE_COLUMNS;

// A warp's 32 rows, CHUNKS chunks of them at a time.
template <int CHUNKS>
struct HeldRows {
    Halves packs[OCTETS][CHUNKS];

    // Each lane names its own row, or a negative one.
    __device__ __forceinline__ void load(const Halves* all_rows, int row_packs, int own_row, int first_chunk) {
#pragma unroll
        for (int octet = 0; octet < OCTETS; ++octet) {
            const int row = __shfl_sync(ALL_LANES, own_row, 8 * octet + lane_in_warp() / 4);
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                const int pack = 4 * (first_chunk + chunk) + lane_in_warp() % 4;
                packs[octet][chunk] = {};
                if (row >= 0 && pack < row_packs) packs[octet][chunk] = all_rows[offset(row, row_packs) + pack];
            }
        }
    }
};

// One lane's scores in a tile.
struct Scores {
    float sums[BANDS][OCTETS][4];

    static __device__ __forceinline__ int row(int i) { return i / 2 * 8 + lane_in_warp() % 4 * 2 + i % 2; }
    static __device__ __forceinline__ int center(int j) { return 8 * j + lane_in_warp() / 4; }
    __device__ __forceinline__ float& at(int i, int j) { return sums[j / 2][i / 2][j % 2 * 2 + i % 2]; }

    __device__ __forceinline__ void start(const float (&row_terms)[LANE_ROWS], const float* center_terms) {
#pragma unroll
        for (int j = 0; j < LANE_CENTERS; ++j) {
#pragma unroll
            for (int i = 0; i < LANE_ROWS; ++i) at(i, j) = row_terms[i] + center_terms[center(j)];
        }
    }

    // Two bands at a time put eight products between those that depend on each other, and leave the first
    // two ready for ranking while the others multiply.
    template <int CHUNKS>
    __device__ __forceinline__ void multiply(const Halves* tile, const HeldRows<CHUNKS>& rows, int chunks) {
#pragma unroll
        for (int first_band = 0; first_band < BANDS; first_band += 2) {
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                if (chunk >= chunks) continue;
#pragma unroll
                for (int turn = 0; turn < 2 * STEPS; ++turn) {
                    const int step = turn / 2, band = first_band + turn % 2;
                    const Halves centers = tile[chunk * CHUNK_PACKS + (band * STEPS + step) * WARP + lane_in_warp()];
#pragma unroll
                    for (int octet = 0; octet < OCTETS; ++octet)
                        multiply_halves(sums[band][octet], centers, rows.packs[octet][chunk], step);
                }
            }
        }
    }
};
