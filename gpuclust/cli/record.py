"""What a run did and found: the contents of `run.json`, and the lines that sum it up."""

import argparse
import math
from pathlib import Path
from typing import Any

import pandas as pd

from gpuclust.analysis.plain import plain
from gpuclust.analysis.profiles import Profile
from gpuclust.analysis.result import counted
from gpuclust.cli.assessment import Assessment
from gpuclust.cli.clustering import Clustering
from gpuclust.cli.console import Console
from gpuclust.cli.errors import listed
from gpuclust.cli.info import versions
from gpuclust.cli.reading import Source
from gpuclust.cli.roles import Roles

_MOST_CLUSTERS_SUMMARISED = 10


def record_of(
    options: argparse.Namespace,
    source: Source,
    roles: Roles,
    found: Clustering,
    assessment: Assessment,
    profile: Profile,
    console: Console,
) -> dict[str, Any]:
    names = profile.names
    clusters = [
        {"cluster": number, "size": size, "name": names.get(number, "")}
        for number, size in enumerate(found.sizes.tolist())
    ]
    record = {
        "program": "gpuclust",
        "input": {"name": source.name, "rows": source.n_rows, **source.details},
        "options": {name: value for name, value in vars(options).items() if name != "command"},
        "algorithm": options.algorithm,
        "parameters": found.parameters,
        "verdict": assessment.verdict,
        "clusters": clusters,
        "noise": source.n_rows - found.sizes.sum(),
        "scores": assessment.scores,
        "id_column": roles.id_column,
        "columns": _treatments(roles),
        "warnings": console.warnings,
        "notes": source.notes + assessment.notes,
        "device": found.fitted.device_,
        "versions": versions(),
        "seconds": console.seconds,
    }
    return plain(record, _for_json)


def _treatments(roles: Roles) -> list[dict[str, Any]]:
    treatments = roles.encoder.report_.reset_index().to_dict("records")
    for treatment, column in zip(treatments, roles.read.columns, strict=True):
        treatment["role"] = "clustered" if treatment["used"] else "left out"
        if column.name in roles.profile_only:
            treatment.update(role="profiled only", kind=column.kind, missing=column.n_missing, note="")
        elif column.name == roles.id_column:
            treatment["role"] = "names the rows"
    return treatments


def _for_json(value: Any) -> Any:
    if value is pd.NaT or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return str(value) if isinstance(value, Path | pd.Timestamp) else value


def summary_of(record: dict[str, Any], folder: Path) -> list[str]:
    n_rows, clusters = record["input"]["rows"], record["clusters"]
    used = [column for column in record["columns"] if column["used"]]
    unasked = [c["column"] for c in record["columns"] if c["role"] == "left out" and c["note"] != "as asked"]
    lines = [
        f"{record['input']['name']}: {counted(n_rows, 'row')}, {record['algorithm']} on "
        f"{counted(len(used), 'column')} ({record['device']}).",
        record["verdict"],
    ]
    for cluster in clusters[:_MOST_CLUSTERS_SUMMARISED] if len(clusters) > 1 else ():
        size = cluster["size"]
        lines.append(
            f"  cluster {cluster['cluster']}: {counted(size, 'row')} ({size / n_rows:.0%}), {cluster['name']}"
        )
    if len(clusters) > _MOST_CLUSTERS_SUMMARISED:
        lines.append(f"  and {len(clusters) - _MOST_CLUSTERS_SUMMARISED:,} smaller")
    if unasked:
        lines.append(f"Left out as ids, text, constants or repeats: {listed(unasked)}.")
    return [
        *lines,
        *record["notes"],
        f"Open {folder / 'report.html'}. The labels and the model are beside it.",
    ]
