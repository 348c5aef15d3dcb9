"""What `TableEncoder` learns about one column. Every field is plain enough for JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from gpuclust.analysis.columns import CATEGORIES, MEASURES, MISSING_LABEL, Column

OTHER_LABEL = "(other)"
_MISSING_KEY = ""  # no category has it
_NEUTRAL = -1  # the level of rows about which a column says nothing


@dataclass
class Treatment:
    """The fields' names and meanings are part of the saved format."""

    name: str
    kind: str
    note: str = ""
    n_missing: int = 0
    weight: float = 1.0
    decimal: str | None = None
    dayfirst: bool | None = None
    # A measure becomes (value - center) / scale * sqrt(weight). Dates are in seconds since 1970.
    fill: float = 0.0
    center: float = 0.0
    scale: float = 1.0
    low: float | None = None
    high: float | None = None
    # Each category seen has a level. Rare ones share the last, and repeated facts have -1.
    levels: dict[str, int] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    unseen_level: int = _NEUTRAL

    @classmethod
    def of(cls, column: Column, weight: float = 1.0) -> "Treatment":
        return cls(column.name, column.kind, column.note, column.n_missing, weight, *column.spelling)

    @property
    def is_used(self) -> bool:
        return self.kind in (*MEASURES, *CATEGORIES)

    def add_note(self, note: str) -> None:
        self.note = f"{self.note}; {note}" if self.note else note

    def learn_measure(self, values: np.ndarray, scale: bool) -> None:
        present = values[~np.isnan(values)] if self.n_missing else values
        if not len(present):
            raise ValueError(f"Column {self.name!r} has no {self.kind} in it.")
        self.low, self.high, self.fill = float(present.min()), float(present.max()), float(np.median(present))
        if self.n_missing:
            self.add_note(f"{self.n_missing:,} missing, filled with the median")
        if scale or self.kind == "date":  # seconds would drown every other column
            # Spanning about one, the values neither overflow when squared nor pass for a constant.
            unit = math.ldexp(1, math.frexp(self.high / 4 - self.low / 4)[1])
            scaler = StandardScaler().fit(((self.filled(values) - self.fill) / unit)[:, None])
            self.center, self.scale = (
                self.fill + unit * float(scaler.mean_[0]),
                unit * float(scaler.scale_[0]),
            )

    def filled(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.fill, values)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return (self.filled(values) - self.center) * (math.sqrt(self.weight) / self.scale)

    def learn_categories(self, column: Column, most: int, repeats: Mapping[int, tuple[str, str]]) -> None:
        keys, labels = (*column.keys, _MISSING_KEY), (*column.labels, MISSING_LABEL)  # code -1 is the last
        counts = np.roll(np.bincount(column.values + 1, minlength=len(keys)), -1)
        seen = np.flatnonzero(counts).tolist()
        for code, (other, label) in repeats.items():
            counts[code] = 0
            self.add_note(f"{labels[code]!r} repeats {other} = {label!r}, and counts only there")
        own = np.flatnonzero(counts)
        kept = own if len(own) <= most else np.sort(np.argsort(-counts, kind="stable")[: most - 1])
        self.labels, sizes = [labels[code] for code in kept], counts[kept].tolist()
        level_of = np.full(len(keys), _NEUTRAL)
        if len(kept) < len(own):
            level_of[own] = self.unseen_level = len(kept)
            self.labels.append(OTHER_LABEL)
            sizes.append(counts.sum() - sum(sizes))
            self.add_note(f"the {len(own) - len(kept):,} rarest of {len(own):,} categories count as one")
        level_of[kept] = np.arange(len(kept))
        self.levels = {keys[code]: int(level_of[code]) for code in seen}
        self.shares = (np.array(sizes) / sum(sizes)).tolist()
        if counts[-1]:
            self.add_note(f"{self.n_missing:,} missing, kept as a category")

    def levels_of(self, column: Column) -> np.ndarray:
        known = [self.levels.get(key, self.unseen_level) for key in column.keys]
        return np.array([*known, self.levels.get(_MISSING_KEY, _NEUTRAL)], np.int32)[column.values]

    def unseen(self, column: Column) -> np.ndarray:
        return np.array([*(key not in self.levels for key in column.keys), False])[column.values]

    def vectors(self, as_codes: bool) -> np.ndarray:
        """A row for each level, then one for -1. Two levels lie 2 * weight apart in squared distance.

        That is the mean squared difference between two rows in a standardised measure.
        """
        n_levels = len(self.labels)
        if as_codes:
            return np.append(np.arange(n_levels), np.nan)[:, None]
        corners = np.array([[0], [math.sqrt(2)]]) if n_levels == 2 else np.eye(n_levels)
        return np.vstack([corners, np.array(self.shares) @ corners]) * math.sqrt(self.weight)

    def features(self, as_codes: bool) -> list[str]:
        if self.kind in MEASURES or (as_codes and self.is_used):
            return [self.name]
        return [f"{self.name}={label}" for label in self.labels[len(self.labels) == 2 :]]

    def in_own_unit(self, value: float | None) -> float | pd.Timestamp | None:
        return value if value is None or self.kind != "date" else as_timestamp(value)


def as_timestamp(seconds: float) -> pd.Timestamp:
    return pd.NaT if math.isnan(seconds) else pd.Timestamp(np.datetime64(round(seconds), "s"))
