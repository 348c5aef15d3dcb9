// The steps of a large round that need no costs; see rounds.cuh. A thread takes one cluster at a time.
#include "rounds.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS)
pair_searchers(int* integers, double* reals, int n, int* counts) {
    const Rounds rounds{integers, reals, n};
    const int round = n - counts[LIVE];
    if (thread_in_grid() == 0) counts[PAIRED_ROUND] = round;
    rounds.pair(rounds.searchers(), counts[SEARCHERS], round, counts + MERGES, [](int) {});
}

// Marks the clusters that must give up their partner to open a ring. The lists of followers cannot drop one member,
// so they are emptied for `list_clusters` to fill again.
__global__ void __launch_bounds__(THREADS) mark_rings(int* integers, double* reals, int n) {
    const Rounds rounds{integers, reals, n};
    for (long long at = thread_in_grid(); at < n; at += threads_in_grid()) {
        const int name = at, partner = rounds.partners()[name];
        rounds.first_followers()[name] = END_OF_LIST;
        if (partner < 0) continue;
        const Ranked held{rounds.noted_costs()[partner], rounds.partners()[partner]};
        if (Ranked{rounds.noted_costs()[name], name} < held) rounds.standings()[partner] = IN_RING;
    }
}

// With `after_pairs`, releases the round's merges by a pass over all names: a list of followers may be too long
// for one thread. Then lists the live clusters and the next searchers, whose counts must start at zero. Both
// lists follow `order`, which holds every live name, in runs of a warp. Without one they follow the names.
__global__ void __launch_bounds__(THREADS)
list_clusters(int* integers, double* reals, int n, int* counts, const int* __restrict__ order, int n_names,
              bool after_pairs, bool after_rings, int free_searches) {
    const Rounds rounds{integers, reals, n};
    const int round = after_pairs ? counts[PAIRED_ROUND] : n;  // no round has that number
    const bool is_finished = counts[MERGES] == n - 1;
    for (long long first = warp_in_grid() * WARP; first < n_names; first += threads_in_grid()) {
        const long long at = first + lane_in_warp();
        const int name = at >= n_names ? -1 : order ? order[at] : (int)at;
        int partner = name < 0 ? GONE : rounds.partners()[name];
        if (partner >= 0) {
            if (rounds.merged_in()[name] == round) {
                rounds.retire(name, partner);
            } else if (rounds.merged_in()[partner] == round) {
                rounds.partners()[name] = NO_PARTNER;
            } else if (after_rings && rounds.standings()[name] == IN_RING) {
                rounds.standings()[name] = CHOSEN;
                rounds.partners()[name] = NO_PARTNER;
            } else if (after_rings) {
                rounds.follow(name, partner);
            }
            partner = rounds.partners()[name];
        }
        const bool is_live = partner != GONE;
        const bool searches = !is_finished && partner == NO_PARTNER && rounds.may_search(name, free_searches);
        const int live_place = claim_place(counts + LIVE, is_live), place = claim_place(counts + SEARCHERS, searches);
        if (is_live) rounds.live()[live_place] = name;
        if (searches) rounds.searchers()[place] = name;
    }
}
