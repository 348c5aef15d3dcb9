"""`gpuclust run`: read, encode, cluster, assess, profile, and write."""

import argparse
import json
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

import gpuclust
from gpuclust.analysis.profiles import NOISE, Profile
from gpuclust.cli import arrays, clustering, report
from gpuclust.cli.assessment import assess
from gpuclust.cli.clustering import Encoded
from gpuclust.cli.console import Console
from gpuclust.cli.folder import RECORD, results_folder
from gpuclust.cli.model import Model
from gpuclust.cli.reading import Source, read_source
from gpuclust.cli.record import record_of, summary_of
from gpuclust.cli.roles import Roles, assign_roles, labels_table
from gpuclust.cli.writing import write_table


def run(options: argparse.Namespace) -> int:
    console = Console(options.quiet)
    with results_folder(options.out, options.overwrite, options.file) as draft:
        with console.stage("reading"):
            source = read_source(options, [*filter(None, [options.id]), *options.categorical])
        with console.stage("encoding"):
            roles = assign_roles(source, options)
            encoded = _encode(source, roles, options)
        with console.stage("choosing parameters"):
            choice = clustering.choose(encoded, options)
        with console.stage("clustering"):
            found = clustering.cluster(encoded, choice, options)
        labels = found.labels if source.sample is None else found.labels[source.sample]
        with console.stage("scoring"):
            assessment = assess(encoded, labels, found, choice, options)
        with console.stage("profiling"):
            profile = gpuclust.profile(roles.read, labels)
            # That a column outside the clustering explains it is a finding, and no fault.
            inside = replace(profile, explained=profile.explained.drop(roles.profile_only, errors="ignore"))
            for message in (*roles.encoder.warnings_, *inside.warnings):
                console.warn(message)
        with console.stage("plotting"):
            pictures = report.draw(encoded, labels, found, choice, assessment, profile, roles.encoder.scale)
        with console.stage("writing"):
            table = labels_table(source, roles.id_column, cluster=found.labels)
            write_table(table, draft / f"labels.{options.format}")
            write_table(_profile_table(profile), draft / "profile.csv")
            Model(options.algorithm, roles.encoder, roles.id_column, found.rule).save(draft)
        record = record_of(options, source, roles, found, assessment, profile, console)
        (draft / "report.html").write_text(report.page(record, profile, pictures), "utf-8", "replace")
        record["files"] = sorted([RECORD, *(path.name for path in draft.iterdir())])
        (draft / RECORD).write_text(json.dumps(record, indent=1, allow_nan=False), "utf-8")
    console.summarise(summary_of(record, options.out))
    return 0


def _encode(source: Source, roles: Roles, options: argparse.Namespace) -> Encoded:
    encoder = roles.encoder
    in_memory = rows = encoder.fit_transform(roles.read)
    names = encoder.get_feature_names_out().tolist()
    if source.array is not None and source.sample is not None:
        source.notes.append(
            f"All {source.n_rows:,} rows were clustered. The scaling, the starts, the scores, the profile "
            f"and the plots come from {len(source.sample):,} random rows."
        )
        rows = arrays.encoded_rows(
            source.array, encoder, can_stream=options.algorithm in ("kmeans", "minibatch")
        )
    if options.algorithm != "kprototypes":
        return Encoded(rows, in_memory, names)
    encoder.set_params(categories="codes")  # the scores and plots still need the one-hot matrix
    if source.array is None or source.sample is None:
        codes = encoder.transform(source.table)
    else:
        codes = arrays.encoded_rows(source.array, encoder, can_stream=False)
    return Encoded(rows, in_memory, names, codes, encoder.categorical_features_)


def _profile_table(profile: Profile) -> pa.Table:
    columns = {
        level: profile.table.index.get_level_values(level).tolist() for level in ("column", "statistic")
    }
    for cluster, cells in profile.table.items():
        name = "noise" if cluster == NOISE else "all" if cluster == "all" else f"cluster {cluster}"
        columns[name] = [None if pd.isna(cell) else _as_text(cell) for cell in cells]
    return pa.table(columns)


def _as_text(cell: Any) -> str:
    return cell.isoformat() if isinstance(cell, pd.Timestamp) else f"{cell:.12g}"
