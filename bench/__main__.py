"""Race gpuclust against its fastest peers. Exits with 1 if one of our answers is wrong."""

import argparse
import re
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

import gpuclust
from bench import cpu_races, race
from bench.report import Report


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="race only where 'job input' matches")
    parser.add_argument("--seed", type=int, default=0, help="of the generated data and the starts")
    parser.add_argument(
        "--most-rows", type=int, default=sys.maxsize, help="shrink the inputs, for a rehearsal"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contestant takes")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="also save the results here as they come")
    options = parser.parse_args()

    report = Report(options.out)
    blas = {
        library.get("architecture", library["internal_api"])
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    report.line(
        f"gpuclust {gpuclust.__version__} on {gpuclust.devices()[0].name}; BLAS kernels: {', '.join(blas)}"
    )
    report.header()
    for entry in cpu_races.races(options.seed, options.most_rows):
        if re.search(options.only, f"{entry.job} {entry.input}"):
            report.add(entry, race.run(entry, options.rounds))
    report.summarise()
    return int(report.n_wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
