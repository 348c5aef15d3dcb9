// A sweep's first filter, on tensor cores: one bit for each pair of a panel, clear only if the pair's squared distance
// is surely above the query's limit, or if both are in one group.
//
// Bound. Let X and Y be two half-precision copies (halves.cuh). Each is within its `stray` of the exact zoomed image:
// its measured error, plus the image's own (frame.cuh). So a pair within the limit has |X - Y| <= a + b, where a is the
// zoomed root of the limit plus X's stray, and b is Y's stray. That is
//     X.Y - (|Y|^2 - b^2) / 2 + a b >= (|X|^2 - a^2) / 2.
// As in assign_half.cu, truncation and the float32 lengths move such a sum by under g (|X| + |Y|)^2 / 2, which is at most
// g (|X|^2 + |Y|^2), with g = 4 (d + 64) u. Taking 3 g off each squared length covers it. The sum starts from the terms
// in a and b, so they add under g (a b + b^2 / 2) to its error. Raising a and b by the fraction g gains twice that, and
// the rest covers the reference distance's own rounding. An overflow gives an infinity or NaN that lets the pair pass.
// No term involves a third row, so an outlier costs only its own pairs.
//
// Ownership. A block takes a tile of 128 queries through STRIP tiles of 128 rows, and a warp 64 x 64 of each. Rows are
// packed in an order that gives a lane 16 neighbouring bits for each of its eight queries, and queries so that one
// 16-byte load gives a first operand as it is.
//
// Synchronisation. Chunks arrive by asynchronous copies in three stages. One barrier a chunk both publishes the copy
// just awaited and frees the stage about to be refilled. Queries of up to three chunks come with the first tile only,
// chunk c to stage c, and are never overwritten.
#include "cooperate.cuh"
#include "halves.cuh"
#include "keys.cuh"

constexpr int THREADS = 128, TILE = 128, WARP_SIDE = 64, STRIP = 8, STAGES = 3;
constexpr int ROW_PACKS = CHUNK_COLUMNS / LANE_COLUMNS, TILE_PACKS = TILE * ROW_PACKS;
constexpr int LANE_QUERIES = WARP_SIDE / 8, LANE_BITS = WARP_SIDE / 4;

// (|X|^2 - a^2) / 2 and a, or the same for Y and b.
struct alignas(8) Terms {
    float level, reach;
};

// Copies a tile of listed rows a block, as [chunk][slot][pack], repeating the last to fill it. Queries come with
// `limits`, and two of them eight slots apart interleave their words: the first step's take the earlier slot, and the
// second step's the later. Terms go by slot, and groups in list order.
__global__ void __launch_bounds__(THREADS)
pack_half_tiles(const unsigned short* __restrict__ halves, const float* __restrict__ summaries, int width,
                const double* __restrict__ center_frame, const int* __restrict__ list, int count,
                const double* __restrict__ limits, const int* __restrict__ groups, unsigned short* __restrict__ packed,
                float* __restrict__ terms, int* __restrict__ packed_groups) {
    const int first = blockIdx.x * TILE, packs = pieces(width, LANE_COLUMNS), chunks = pieces(width, CHUNK_COLUMNS);
    const auto listed = [&](int index) { return list[min(first + index, count - 1)]; };
    const auto in_slot = [&](int slot) {
        const int in_warp = slot % WARP_SIDE;
        return listed(limits ? slot : slot - in_warp + in_warp % 8 / 2 * LANE_BITS + in_warp / 8 * 2 + slot % 2);
    };
    Halves* tile = reinterpret_cast<Halves*>(packed) + offset(blockIdx.x, chunks) * TILE_PACKS;
    for (int pair = threadIdx.x / ROW_PACKS; pair < TILE / 2; pair += THREADS / ROW_PACKS) {
        const int slot = pair / 8 * 16 + pair % 8, upper_row = in_slot(slot), lower_row = in_slot(slot + 8);
        for (int pack = threadIdx.x % ROW_PACKS; pack < chunks * ROW_PACKS; pack += ROW_PACKS) {
            const auto read = [&](int row) {
                return pack < packs ? reinterpret_cast<const Halves*>(halves)[offset(row, packs) + pack] : Halves{};
            };
            const Halves upper = read(upper_row), lower = read(lower_row);
            const auto operand = [&](int word) {
                return Halves{{upper.at[word], lower.at[word], upper.at[word + 1], lower.at[word + 1]}};
            };
            Halves* place = tile + pack / ROW_PACKS * TILE_PACKS + slot * ROW_PACKS + pack % ROW_PACKS;
            place[0] = limits ? operand(0) : upper;
            place[8 * ROW_PACKS] = limits ? operand(2) : lower;
        }
    }

    const int row = in_slot(threadIdx.x);
    const Frame<double> frame(center_frame);
    const Slack slack(width);
    const float g = 4 * slack.relative, half_square = summaries[offset(row, 2)], error = summaries[offset(row, 2) + 1];
    float reach = error + 0x1p-22f * (sqrt_approx(2 * half_square) + error) + slack.absolute * frame.zoom;
    if (limits) reach += (float)(KeyRule().greatest_distance(limits[row], width) * frame.scale * frame.zoom);
    reach *= 1 + g;
    reinterpret_cast<Terms*>(terms)[first + threadIdx.x] = {half_square * (1 - 3 * g) - reach * reach / 2, reach};
    if (groups) packed_groups[first + threadIdx.x] = groups[listed(threadIdx.x)];
}

struct Stage {
    Halves queries[TILE_PACKS], rows[TILE_PACKS];
    Terms terms[TILE];
};

extern __shared__ __align__(16) unsigned char dynamic_shared[];

// sums[m][t][2 i + j] belongs to the lane's query 2 m + i and its bit 2 t + j.
using Sums = float[LANE_QUERIES / 2][LANE_BITS / 2][4];

__device__ __forceinline__ void multiply_chunk(Sums& sums, const Halves* queries, const Halves* rows) {
    Halves held[LANE_BITS / 2];
#pragma unroll
    for (int t = 0; t < LANE_BITS / 2; ++t) held[t] = rows[t * WARP + lane_in_warp()];
#pragma unroll
    for (int m = 0; m < LANE_QUERIES / 2; ++m) {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const Halves band = queries[(m * STEPS + step) * WARP + lane_in_warp()];
#pragma unroll
            for (int t = 0; t < LANE_BITS / 2; ++t) multiply_halves(sums[m][t], band, held[t], step);
        }
    }
}

// `mask` has `pitch` halfwords a query, and room for whole tiles.
__global__ void __launch_bounds__(THREADS, 2)
filter_half(const unsigned short* __restrict__ queries, const float* __restrict__ query_terms,
            const int* __restrict__ query_groups, int query_count, const unsigned short* __restrict__ rows,
            const float* __restrict__ row_terms, const int* __restrict__ row_groups, int row_count, int width,
            unsigned short* __restrict__ mask, int pitch) {
    Stage* stages = reinterpret_cast<Stage*>(dynamic_shared);
    const int chunks = pieces(width, CHUNK_COLUMNS), first_tile = blockIdx.x * STRIP;
    const int end_tile = min(first_tile + STRIP, pieces(row_count, TILE));
    const int query_side = warp_in_block() / 2 * WARP_SIDE, row_side = warp_in_block() % 2 * WARP_SIDE;
    const int first_query = blockIdx.y * TILE + query_side + lane_in_warp() / 4;
    const int first_bit = row_side + lane_in_warp() % 4 * LANE_BITS;
    const auto slot = [&](int bit) { return row_side + bit / 2 * 8 + lane_in_warp() % 4 * 2 + bit % 2; };

    const bool queries_stay = chunks <= STAGES;
    int next_tile = first_tile, next_chunk = 0;
    const auto request = [&](Stage& stage) {
        if (next_tile < end_tile) {
            const auto source = [&](const unsigned short* table, int tile) {
                return reinterpret_cast<const Halves*>(table) + (offset(tile, chunks) + next_chunk) * TILE_PACKS + threadIdx.x;
            };
#pragma unroll
            for (int pack = 0; pack < TILE_PACKS; pack += THREADS) {
                if (!queries_stay || next_tile == first_tile)
                    copy_async_16(stage.queries + pack + threadIdx.x, source(queries, blockIdx.y) + pack);
                copy_async_16(stage.rows + pack + threadIdx.x, source(rows, next_tile) + pack);
            }
            if (next_chunk == 0 && threadIdx.x < TILE / 2)
                copy_async_16(stage.terms + 2 * threadIdx.x, row_terms + 2 * offset(next_tile, TILE) + 4 * threadIdx.x);
            if (++next_chunk == chunks) next_chunk = 0, ++next_tile;
        }
        copy_async_commit();
    };
    int stage = STAGES - 1;
    const auto next_stage = [&] {
        copy_async_wait<STAGES - 2>();
        __syncthreads();
        request(stages[stage]);
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    };
#pragma unroll 1
    for (int early = 0; early < STAGES - 1; ++early) request(stages[early]);

    Terms own[LANE_QUERIES];
#pragma unroll
    for (int i = 0; i < LANE_QUERIES; ++i) own[i] = reinterpret_cast<const Terms*>(query_terms)[first_query + 8 * i];

#pragma unroll 1
    for (int tile = first_tile; tile < end_tile; ++tile) {
        const bool has_pairs = blockIdx.y * TILE + query_side < query_count && tile * TILE + row_side < row_count;
        Sums sums;
        const auto sum = [&](int i, int bit) -> float& { return sums[i / 2][bit / 2][i % 2 * 2 + bit % 2]; };
        next_stage();
#pragma unroll
        for (int bit = 0; bit < LANE_BITS; ++bit) {
            const Terms terms = stages[stage].terms[slot(bit)];
#pragma unroll
            for (int i = 0; i < LANE_QUERIES; ++i) sum(i, bit) = fmaf(own[i].reach, terms.reach, -terms.level);
        }
#pragma unroll 1
        for (int chunk = 0; chunk < chunks; ++chunk) {
            if (chunk > 0) next_stage();
            if (has_pairs)
                multiply_chunk(sums, stages[queries_stay ? chunk : stage].queries + query_side * ROW_PACKS,
                               stages[stage].rows + row_side * ROW_PACKS);
        }
        if (!has_pairs) continue;

        unsigned bits[LANE_QUERIES] = {};
#pragma unroll
        for (int bit = 0; bit < LANE_BITS; ++bit) {
#pragma unroll
            for (int i = 0; i < LANE_QUERIES; ++i)
                if (!(sum(i, bit) < own[i].level)) bits[i] |= 1u << bit;
        }
        if (row_groups) {
            Pack<int, 4> groups[LANE_BITS / 4];
#pragma unroll
            for (int bit = 0; bit < LANE_BITS; bit += 4) groups[bit / 4] = load_pack<4>(row_groups + tile * TILE + first_bit + bit);
#pragma unroll
            for (int i = 0; i < LANE_QUERIES; ++i) {
                if (bits[i] == 0) continue;
                const int group = query_groups[first_query + 8 * i];
#pragma unroll
                for (int bit = 0; bit < LANE_BITS; ++bit)
                    if (groups[bit / 4].at[bit % 4] == group) bits[i] &= ~(1u << bit);
            }
        }
#pragma unroll
        for (int i = 0; i < LANE_QUERIES; ++i)
            mask[offset(first_query + 8 * i, pitch) + (tile * TILE + first_bit) / LANE_BITS] = (unsigned short)bits[i];
    }
}
