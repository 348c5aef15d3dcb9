"""Runs a Python program on the emulator: python -m tests.emulator (script | -m module) [argument ...]"""

import runpy
import sys
from pathlib import Path

from tests.emulator import emulate
from tests.emulator.build import why_unavailable


def main(arguments: list[str]) -> None:
    if arguments in ([], ["-m"], ["-h"], ["--help"]):
        sys.exit(__doc__)
    if reason := why_unavailable():
        sys.exit(reason)
    with emulate():
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
            runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
