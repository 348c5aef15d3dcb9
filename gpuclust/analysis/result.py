"""What every analysis returns: a table, a plot, and a few sentences."""

import html
import textwrap
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_WIDTH = 100
_MOST_ROWS_SHOWN = 60


class Result(ABC):
    """A subclass sets `table`, and writes `plot` and `sentences`. As a dataclass it needs `repr=False`."""

    table: pd.DataFrame

    @abstractmethod
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw on `ax`, or else on a new figure."""

    @abstractmethod
    def sentences(self) -> list[str]:
        """The finding, and then whatever qualifies it, as plain text."""

    def _shown(self) -> pd.DataFrame:
        """The table as it is displayed."""
        return self.table

    def __repr__(self) -> str:
        lines = [textwrap.fill(sentence, _LINE_WIDTH) for sentence in self.sentences()]
        return "\n".join([*lines, "", self._shown().to_string(**_FORMAT)])

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in self.sentences())
        table = self._shown().to_html(**_FORMAT)
        # The classes keep a notebook from typesetting what stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_number(value: float) -> str:
    """Four digits, or all of those before the point while they are few."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


_FORMAT: dict[str, Any] = {"float_format": short_number, "na_rep": "", "max_rows": _MOST_ROWS_SHOWN}
