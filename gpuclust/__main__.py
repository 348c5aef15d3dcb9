"""`python -m gpuclust` is the `gpuclust` command."""

import sys

from gpuclust.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
