"""Chooses between a tree and sweeps of all pairs, by trying the tree on a few rows."""

from gpuclust.backends.cuda.search.filters import HalfFilter, first_tile_policy, uses_halves
from gpuclust.backends.cuda.search.keys import KeyRule
from gpuclust.backends.cuda.search.sweep_search import SweepSearch
from gpuclust.backends.cuda.search.tree_search import TreeSearch
from gpuclust.backends.protocol import Metric, Rows
from gpuclust.backends.search_protocol import Search

_WIDEST_SURE_TREE, _WIDEST_TRIED_TREE = 4, 128
# Where a sweep costs fewer steps than this for each column, a tree would not repay its trial.
_FEWEST_STEPS_A_COLUMN = 12

# Estimates in float32 instructions: a column of a walk's step, in float64 and with its warp's threads apart,
# and what a filter spends on a pair besides its columns.
_STEP_COLUMN_COST = 30
_PAIR_COST = 5


def open_search(x: Rows, metric: Metric | None) -> Search:
    if metric is None:
        return SweepSearch(x, metric)
    if x.width <= _WIDEST_SURE_TREE:
        return TreeSearch(x, metric)
    affordable = _steps_for_a_sweep(x, KeyRule.of(metric))
    if x.width <= _WIDEST_TRIED_TREE and affordable > _FEWEST_STEPS_A_COLUMN * x.width:
        search = TreeSearch(x, metric)
        if search.typical_steps() < affordable:
            return search
    return SweepSearch(x, metric)


def _steps_for_a_sweep(x: Rows, rule: KeyRule) -> int:
    """How long a walk costs as much as taking its query through all rows."""
    column_cost = HalfFilter.cost if uses_halves(rule, x.width) else first_tile_policy(rule, x.width).cost
    return int(x.count * (_PAIR_COST + column_cost * x.width) / (_STEP_COLUMN_COST * x.width))
