"""What a fit tells its user while it runs."""

import math
import sys
import time
from typing import Any

_QUIET_SECONDS = 2.0


class Progress:
    """Lines for `verbose`, or else a bar once the fit has run for a while where someone is watching."""

    def __init__(self, title: str, verbose: bool = False) -> None:
        self.verbose = verbose
        self._title, self._stage, self._total = title, "", 0
        self._due = math.inf if verbose else time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def say(self, line: str) -> None:
        if self.verbose:
            print(line)

    def begin(self, stage: str, total: int) -> None:
        self._close_bar()
        self._stage, self._total = stage, total

    def reach(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due:
            self._open_bar(done)

    def _open_bar(self, done: int) -> None:
        if not _is_watched():
            self._due = math.inf
            return
        from tqdm import tqdm

        self._bar = tqdm(desc=f"{self._title}: {self._stage}", total=self._total, initial=done, leave=False)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _is_watched() -> bool:
    """Whether the error stream is a terminal or a notebook's cell."""
    try:
        return type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, it is a logger's adapter, or it is closed
        return False
