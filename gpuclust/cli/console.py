"""What the command says while it works, and how long each stage takes."""

import sys
import time
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


class Console:
    """Names each stage on a terminal, and says nothing in a pipe. A long fit draws its own bar."""

    def __init__(self, is_quiet: bool) -> None:
        self.seconds: dict[str, float] = {}
        self.warnings: list[str] = []
        self._is_quiet = is_quiet

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and keep the library's warnings for the summary and the report."""
        if not self._is_quiet and sys.stderr.isatty():
            print(f"{name.capitalize()}...", file=sys.stderr, flush=True)
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        self.seconds[name] = round(time.perf_counter() - start, 3)
        for warning in caught:
            if issubclass(warning.category, UserWarning | RuntimeWarning):
                self.warn(str(warning.message))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def summarise(self, lines: list[str]) -> None:
        for message in self.warnings:
            say(f"warning: {message}", sys.stderr)
        if not self._is_quiet:
            for line in lines:
                say(line, sys.stdout)


def say(line: str, stream: TextIO) -> None:
    """Print one line. A cell's text can neither break it, steer the terminal nor fail to encode."""
    line = "".join(" " if unicodedata.category(character) == "Cc" else character for character in line)
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
