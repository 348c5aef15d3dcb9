// Ward's search step where no tree helps: tiles of searchers against all live clusters, in two tiers.
//
// Work. A tile of searchers shares the live list among as many blocks as the grid has to spare, so a few searchers
// still fill the card. Each such *part* leaves a report for each searcher, and the reports are then combined.
//
// The filter. A score is a float32 cost between images (frame.cuh), whose root is w times their distance, with w below
// the root of twice the searcher's size whatever the other's. The distance errs by the relative slack, which also has
// room for w, and by a blur: 2^-21 of the searcher's image length, and 2^-27 a column for the roundings of rows and
// shifts, which the frame keeps below 2^22. So a cluster cannot be nearest if its root, less these, is above the least
// root plus these. Those that remain get the protocol's cost. A part names only its best two, and where a third may
// remain the searcher goes to the second tier: the same tiles in the protocol's own arithmetic.
#include "podium.cuh"
#include "tile.cuh"
#include "ward.cuh"

constexpr int THREADS = 128;
constexpr int FILTER_BLOCKS = __CUDA_ARCH__ >= 900 ? 3 : 2;  // on a multiprocessor; older cards would spill with 3
using FilterTile = Tile<float, 8, 16, 8, 8>;
using ExactTile = Tile<Anchored, 8, 16, 4, 4>;

// Reports are stored part by part, in room for max(count, blocks * X_ROWS).
template <class Shape>
struct Parts {
    int count, n_live, x_tiles, y_tiles, n_parts;

    __device__ __forceinline__ Parts(int count, int n_live, int blocks)
        : count(count), n_live(n_live), x_tiles(pieces(count, Shape::X_ROWS)), y_tiles(pieces(n_live, Shape::Y_ROWS)),
          n_parts(max(1, min(blocks / x_tiles, y_tiles))) {}

    __device__ __forceinline__ long long report(int part, int position) const { return offset(part, count) + position; }

    // Calls action(part, first searcher, first and end of the live list) for each share of this block.
    template <class Action>
    __device__ __forceinline__ void for_each_share(Action action) const {
        const auto start = [&](int part) {
            return (int)min(offset(part, y_tiles) / n_parts * Shape::Y_ROWS, (long long)n_live);
        };
        for (int share = blockIdx.x; share < x_tiles * n_parts; share += gridDim.x) {
            const int part = share / x_tiles;
            action(part, share % x_tiles * Shape::X_ROWS, start(part), start(part + 1));
        }
    }
};

// A thread keeps its leaders in shared memory, since in registers they would cost a resident block. After a barrier one
// thread gathers each searcher's; the tile loop's barriers come before they are written again. The searchers' own
// values are published by that loop's first barrier, and replaced after the gathering one.
__global__ void __launch_bounds__(THREADS, FILTER_BLOCKS)
filter_ward(const float* __restrict__ images, const float* __restrict__ lightness, int width,
            const int* __restrict__ searchers, int count, const int* __restrict__ live, int n_live,
            int* __restrict__ podiums) {
    constexpr int ROWS = FilterTile::X_ROWS;
    __shared__ FilterTile::Shared shared;
    __shared__ Report reports[FilterTile::Y_THREADS][ROWS + 1];
    __shared__ int own_names[ROWS];
    __shared__ float own_lightness[ROWS];

    const Parts<FilterTile> parts(count, n_live, gridDim.x);
    parts.for_each_share([&](int part, int first, int start, int end) {
        const RowSource<float> x{images, first, count, searchers};
        if (threadIdx.x < ROWS) own_lightness[threadIdx.x] = lightness[own_names[threadIdx.x] = x.row(threadIdx.x)];
        const RowSource<float> y{images, start, end, live};
        FilterTile::sweep(shared, Squares<float>(), x, y, width, [&](int group, const auto& sums) {
            int names[FilterTile::Y_EACH];
            float others[FilterTile::Y_EACH];
#pragma unroll
            for (int j = 0; j < FilterTile::Y_EACH; ++j) {
                names[j] = FilterTile::y_slot(j) < end - group ? live[group + FilterTile::y_slot(j)] : -1;
                others[j] = lightness[max(names[j], 0)];
            }
#pragma unroll
            for (int i = 0; i < FilterTile::X_EACH; ++i) {
                const int own_name = own_names[FilterTile::x_slot(i)];
                const float own = own_lightness[FilterTile::x_slot(i)];
                Report& report = reports[FilterTile::y_thread()][FilterTile::x_slot(i)];
                Leaders leaders;
                if (group != start) leaders.best = report.key, leaders.second = report.others;
                leaders.group = -1;
                leaders.template take<FilterTile::Y_EACH>(group, [&](int j) {
                    const float score = __fdividef(sums[i][j], own + others[j]);
                    return names[j] < 0 || names[j] == own_name ? __int_as_float(NO_KEY) : score;
                });
                report.key = leaders.best, report.others = leaders.second;
                if (leaders.group == group) report.label = group + FilterTile::y_slot(leaders.index());
            }
        });
        __syncthreads();
        if (threadIdx.x < min(ROWS, count - first)) {
            Podium podium;
#pragma unroll
            for (int reporter = 0; reporter < FilterTile::Y_THREADS; ++reporter)
                podium.add(reports[reporter][threadIdx.x]);
            reinterpret_cast<Podium*>(podiums)[parts.report(part, first + threadIdx.x)] = podium;
        }
    });
}

// A warp takes a searcher at a time, and its lanes the parts. `unsure` holds a length and then a list.
__global__ void __launch_bounds__(THREADS)
settle_ward(int* integers, double* reals, int n, double* centroids, int width, const float* __restrict__ images,
            const int* __restrict__ searchers, int count, int n_live, int filter_blocks,
            const int* __restrict__ podiums, int* unsure) {
    const Centroids all{{integers, reals, n}, centroids, width};
    const Parts<FilterTile> parts(count, n_live, filter_blocks);
    const Slack slack(width);
    for (long long position = warp_in_grid(); position < count; position += warps_in_grid()) {
        const auto podium_of = [&](int part) {
            return reinterpret_cast<const Podium*>(podiums)[parts.report(part, position)];
        };
        const int searcher = searchers[position];
        int least = NO_KEY;
        for (int part = lane_in_warp(); part < parts.n_parts; part += WARP) least = min(least, podium_of(part).first);
        float squares = 0;
        for (int column = lane_in_warp(); column < width; column += WARP)
            Squares<float>().step(squares, images[offset(searcher, width) + column], 0);
        const float blur = 0x1p-21f * slack.up(sqrt_approx(warp_sum(squares))) + 0x1p-27f * sqrt_approx(width);
        const float reach = slack.up(sqrt_approx(key_score(warp_min(least))) +
                                     2 * blur * sqrt_approx(2 * (float)all.rounds.sizes()[searcher]));
        const auto remains = [&](int key) { return key < NO_KEY && slack.down(sqrt_approx(key_score(key))) <= reach; };

        Ranked best = unranked();
        bool is_unsure = false;
        for (int part = lane_in_warp(); part < parts.n_parts && !is_unsure; part += WARP) {
            const Podium podium = podium_of(part);
            is_unsure = remains(podium.rest);
            const int n_left = is_unsure ? 0 : remains(podium.first) + remains(podium.second);
#pragma unroll 1
            for (int i = 0; i < n_left; ++i)
                keep_least(best, all.rank(searcher, all.rounds.live()[i ? podium.rival : podium.winner]));
        }
        best = warp_least(best);
        is_unsure = __any_sync(ALL_LANES, is_unsure);
        if (lane_in_warp() != 0) continue;
        if (is_unsure) unsure[1 + atomicAdd(unsure, 1)] = searcher;
        else all.rounds.note(searcher, best);
    }
}

// The last block to finish combines the parts.
__global__ void __launch_bounds__(THREADS)
exact_ward(int* integers, double* reals, int n, double* centroids, int width, int n_live, const int* unsure,
           double* costs, int* names, int* ticket) {
    __shared__ ExactTile::Shared shared;
    const Centroids all{{integers, reals, n}, centroids, width};
    const int count = unsure[0];
    if (count == 0) return;

    const Parts<ExactTile> parts(count, n_live, gridDim.x);
    parts.for_each_share([&](int part, int first, int start, int end) {
        const RowSource<Anchored> x{all.of(0), first, count, unsure + 1}, y{all.of(0), start, end, all.rounds.live()};
        Ranked best[ExactTile::X_EACH];
#pragma unroll
        for (int i = 0; i < ExactTile::X_EACH; ++i) best[i] = unranked();
        ExactTile::sweep(shared, CentroidSquares(), x, y, width, [&](int group, const auto& sums) {
            // Slots past the end repeat the last cluster, which does no harm.
            ExactTile::for_each_pair([&](int i, int j) {
                const int own = x.row(ExactTile::x_slot(i));
                const int other = all.rounds.live()[group + min(ExactTile::y_slot(j), end - 1 - group)];
                if (other == own) return;
                keep_least(best[i], {ward_cost(sums[i][j], all.rounds.sizes()[own], all.rounds.sizes()[other]), other});
            });
        });
#pragma unroll
        for (int i = 0; i < ExactTile::X_EACH; ++i) {
            const Ranked least = warp_least<ExactTile::Y_THREADS>(best[i]);
            if (ExactTile::y_thread() != 0 || ExactTile::x_slot(i) >= count - first) continue;
            const long long report = parts.report(part, first + ExactTile::x_slot(i));
            costs[report] = least.key, names[report] = least.row;
        }
    });

    if (!is_last_block(ticket, gridDim.x)) return;
    for (int position = threadIdx.x; position < count; position += THREADS) {
        Ranked best = unranked();
        for (int part = 0; part < parts.n_parts; ++part) {
            const long long report = parts.report(part, position);
            keep_least(best, {__ldcg(costs + report), __ldcg(names + report)});
        }
        all.rounds.note(unsure[1 + position], best);
    }
}
