"""Failures that the user can mend. Each is printed as one line that names the cause and the cure."""

from collections.abc import Iterable

_MOST_NAMES = 12
_LONGEST_QUOTE = 60


class CommandError(Exception):
    """A file cannot be read, clustered or written."""

    exit_code = 1


class UsageError(CommandError):
    """The options are wrong."""

    exit_code = 2


def quoted(text: object) -> str:
    """A user's text, short and with its control characters spelled out."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def listed(names: Iterable[object]) -> str:
    names = list(names)
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(quoted, names[:_MOST_NAMES])) + rest
