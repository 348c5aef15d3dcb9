"""`python -m gpuclust` is the `gpuclust` command."""

import sys

from gpuclust.cli.main import script

if __name__ == "__main__":
    sys.exit(script())
