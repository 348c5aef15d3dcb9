"""Runs a subcommand, and turns each way of failing into one line and an exit code.

Importing this module loads only the standard library: Ctrl-C is not answered until `main` runs.
"""

import errno
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuclust.backends.errors import DeviceUnavailableError
from gpuclust.cli.console import say
from gpuclust.cli.errors import CommandError
from gpuclust.cli.options import parse

_OBJECTS_PER_COLLECTION = 100_000
_SIGNALLED = 128  # plus the signal's number, as shells report it
_BROKEN_PIPE = _SIGNALLED + 13


def script() -> int:
    """`main` as a whole process, which need not collect the libraries' objects as they load or as it ends."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> int:
    try:
        with _tidy_signals():
            options = parse(arguments)
            module = importlib.import_module(f"gpuclust.cli.{options.command}")  # only what it needs
            return getattr(module, options.command)(options)
    except KeyboardInterrupt:
        say("gpuclust: interrupted", sys.stderr)
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
        return _BROKEN_PIPE
    except (CommandError, DeviceUnavailableError, MemoryError, OSError, ValueError) as error:
        if os.environ.get("GPUCLUST_TRACEBACK"):
            raise
        say(f"gpuclust: error: {_describe(error)}", sys.stderr)
        return getattr(error, "exit_code", 1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        cure = ". Free some space, or choose another --out" if error.errno == errno.ENOSPC else ""
        return f"{f'{error.filename}: ' if error.filename else ''}{os.strerror(error.errno)}{cure}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip()
    return str(error).replace("device='cpu'", "--device cpu")


@contextmanager
def _tidy_signals() -> Iterator[None]:
    """Let SIGTERM unwind the stack, so that drafts are removed, and let no library disguise Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    is_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    previous = {
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))
    }
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        previous[signal.SIGINT] = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception as error:
        if is_interrupted:  # a compiled module that was loading reports an ImportError
            raise KeyboardInterrupt from error
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
