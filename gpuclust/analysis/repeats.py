"""Finds columns, and categories within columns, that only say again what an earlier column says."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpuclust.analysis.columns import CATEGORIES, MEASURES, MISSING_LABEL, Column

_LEAST_ROWS = 10  # fewer can agree by chance
_SAME_MEASURE = 0.9999  # the correlation that is left after a change of unit and rounding
_SAMPLE_ROWS = 2000
_LIKELY, _MOST_CANDIDATES = 0.9995, 3  # of the correlations in the sample, those checked on all rows
_BLOCK = 256


# For a column's name and a code in it, the earlier column and the category there that marks the same rows.
Facts = dict[str, dict[int, tuple[str, str]]]


def find(columns: Sequence[Column], exempt: set[str]) -> tuple[dict[str, str], Facts]:
    """What each duplicated column repeats, and the repeated categories of the other columns."""
    measures = [column for column in columns if column.kind in MEASURES]
    categories = [column for column in columns if column.kind in CATEGORIES]
    originals = _repeated_measures(measures) | _numbered_categories(categories, measures)
    originals = {name: original for name, original in originals.items() if name not in exempt}
    categories = [column for column in categories if column.name not in originals]
    facts = {name: told for name, told in _repeated_categories(categories).items() if name not in exempt}
    for column in categories:
        if column.name in facts and len(column.keys) + bool(column.n_missing) - len(facts[column.name]) < 2:
            originals[column.name] = " and ".join(
                dict.fromkeys(name for name, _ in facts.pop(column.name).values())
            )
    return originals, facts


def describe(originals: dict[str, str], facts: Facts) -> list[str]:
    echoes = defaultdict(list)
    for name, told in facts.items():
        for fact in told.values():
            echoes[fact].append(name)
    return [
        f"Column {name!r} repeats {original}, and is left out." for name, original in originals.items()
    ] + [
        f"One fact, {name} = {label!r}, is stated again in {', '.join(others)}. It counts once."
        for (name, label), others in echoes.items()
    ]


def _repeated_measures(columns: Sequence[Column]) -> dict[str, str]:
    """For each measure that is an earlier one in some unit, the name of that one."""
    if len(columns) < 2 or len(columns[0].values) < _LEAST_ROWS:
        return {}
    step = -(-len(columns[0].values) // _SAMPLE_ROWS)
    samples = np.array([_direction(column.values[::step]) for column in columns])
    is_flat = np.count_nonzero(samples, axis=1) == 0  # the sample says nothing of these
    originals, is_original = {}, np.ones(len(columns), bool)
    for start in range(0, len(columns), _BLOCK):
        correlations = abs(samples[start : start + _BLOCK] @ samples[: start + _BLOCK].T)
        for i, row in enumerate(correlations, start):
            likely = np.flatnonzero(is_original[:i] & ((row[:i] > _LIKELY) | (is_flat[i] & is_flat[:i])))
            for j in likely[np.argsort(-row[likely], kind="stable")[:_MOST_CANDIDATES]]:
                if _is_same_measure(columns[i].values, columns[j].values):
                    originals[columns[i].name], is_original[i] = columns[j].name, False
                    break
    return originals


def _direction(values: np.ndarray) -> np.ndarray:
    """Centred and of length one, with zeros where values are missing."""
    is_present = ~np.isnan(values)
    direction, present = np.zeros(len(values)), values[is_present]
    if len(present) and present.min() < present.max():
        present = present / abs(present).max()
        present -= present.mean()
        direction[is_present] = present / np.linalg.norm(present)
    return direction


def _is_same_measure(a: np.ndarray, b: np.ndarray) -> bool:
    return np.array_equal(np.isnan(a), np.isnan(b)) and abs(_direction(a) @ _direction(b)) > _SAME_MEASURE


def _repeated_categories(columns: Sequence[Column]) -> Facts:
    if len(columns) < 2 or len(columns[0].values) < _LEAST_ROWS:
        return {}
    marks = np.random.default_rng(0).random(len(columns[0].values))
    first: dict[tuple[int, float], tuple[str, str]] = {}
    repeats = {}
    for column in columns:
        # Equal sets of rows add the same marks in the same order. Other sets agree once in about 2**40.
        slots, labels = column.values + 1, (MISSING_LABEL, *column.labels)
        counts, sums = np.bincount(slots), np.bincount(slots, marks)
        prints = {slot: (int(counts[slot]), float(sums[slot])) for slot in np.flatnonzero(counts).tolist()}
        told = {slot - 1: first[print_] for slot, print_ in prints.items() if print_ in first}
        if len(told) < len(prints):
            told = {code: fact for code, fact in told.items() if counts[code + 1] >= _LEAST_ROWS}
        if told:
            repeats[column.name] = told
        for slot, print_ in prints.items():
            first.setdefault(print_, (column.name, labels[slot]))
    return repeats


def _numbered_categories(categories: Sequence[Column], measures: Sequence[Column]) -> dict[str, str]:
    """For each column of categories that only puts names to a measure's values, the name of the measure."""
    if not categories or len(categories[0].values) < _LEAST_ROWS:
        return {}
    by_start = {_pattern(measure.values[:_SAMPLE_ROWS]).tobytes(): measure for measure in reversed(measures)}
    originals = {}
    for column in categories:
        measure = by_start.get(_pattern(column.values[:_SAMPLE_ROWS]).tobytes())
        do_repeat = 2 * len(column.keys) <= len(column.values)
        if measure and do_repeat and np.array_equal(_pattern(column.values), _pattern(measure.values)):
            originals[column.name] = measure.name
    return originals


def _pattern(values: np.ndarray) -> np.ndarray:
    """The values, numbered as they first appear."""
    return pd.factorize(values, use_na_sentinel=False)[0]
