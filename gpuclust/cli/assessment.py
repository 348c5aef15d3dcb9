"""Scores, and the verdict in plain words."""

import argparse
from typing import Any, NamedTuple

import numpy as np

import gpuclust
from gpuclust.analysis.result import counted
from gpuclust.analysis.sampling import sampled_rows
from gpuclust.analysis.valleys import Landscape
from gpuclust.cli.clustering import Clustering, Encoded

_SAMPLE_ROWS = 10_000
_MOST_CLUSTERS_JUDGED = 50  # the search for valleys visits each pair


class Assessment(NamedTuple):
    verdict: str
    notes: list[str]
    scores: dict[str, float]
    sample: tuple[np.ndarray, np.ndarray] | None  # rows without noise and their labels, as they were scored


def assess(
    encoded: Encoded, labels: np.ndarray, found: Clustering, choice: Any, options: argparse.Namespace
) -> Assessment:
    """`labels` are those of `encoded.in_memory`."""
    n_noise = len(found.labels) - int(found.sizes.sum())
    scores, notes, sample = {"noise_share": n_noise / len(found.labels)}, [], None
    if hasattr(found.fitted, "inertia_"):
        scores["inertia"] = float(found.fitted.inertia_)
    rows, labels = (
        (encoded.in_memory[labels >= 0], labels[labels >= 0]) if n_noise else (encoded.in_memory, labels)
    )
    chosen = sampled_rows(len(rows), _SAMPLE_ROWS, options.seed)
    drawn = (rows, labels) if chosen is None else (rows[chosen], labels[chosen])
    if 1 < len(np.unique(drawn[1])) < len(drawn[1]):
        sample, device = drawn, options.device
        scores["silhouette"] = gpuclust.silhouette_score(*sample, device=device)
        scores["calinski_harabasz"] = gpuclust.calinski_harabasz_score(rows, labels, device=device)
        scores["davies_bouldin"] = gpuclust.davies_bouldin_score(rows, labels, device=device)
        if chosen is not None:
            notes.append(f"The silhouette is that of {_SAMPLE_ROWS:,} random rows.")
    if options.algorithm in ("dbscan", "hdbscan"):
        verdict = _density_verdict(len(found.sizes), scores["noise_share"])
        notes += [] if choice is None else [choice.verdict]
    elif choice is None:
        verdict = _given_k_verdict(len(found.sizes), sample, options.seed)
    else:
        verdict = choice.verdict
        notes += [note.replace("try larger ks", "try a larger --k") for note in choice.notes]
        if choice.best_k == 1:
            pick = choice.picks.get("silhouette")
            verdict += " Every row is in cluster 0. To cut the data into segments anyway, pass --k N"
            verdict += f" (the silhouette is highest at {pick})." if pick else "."
    return Assessment(verdict, notes, scores, sample)


def _density_verdict(n_clusters: int, noise_share: float) -> str:
    if n_clusters == 0:
        return "The data shows no clusters at these settings: every row is noise."
    noise = f"{noise_share:.1%} of the rows are noise"
    if n_clusters == 1:
        return f"The data shows no separate clusters at these settings: it is one dense group, and {noise}."
    if noise_share > 0.5:
        return f"Most rows are in no cluster: there are {n_clusters:,} dense groups, but {noise}."
    return f"The data has {n_clusters:,} dense groups at these settings, and {noise}."


def _given_k_verdict(k: int, sample: tuple[np.ndarray, np.ndarray] | None, seed: int) -> str:
    made = f"The rows were cut into {counted(k, 'cluster')}"
    if sample is None or k > _MOST_CLUSTERS_JUDGED:
        return f"{made}. Whether the data supports that number was not tested."
    n_groups = Landscape(sample[0], seed).count_groups(sample[1])
    if n_groups == k:
        return f"{made}, and the data supports them: its density clearly falls between them."
    if n_groups == 1:
        return (
            f"{made}, but the data shows no separate clusters: its density does not clearly fall between "
            "them, so they are convenient segments and not natural groups."
        )
    return f"{made}, but they make only {n_groups} separate groups. Some are pieces of one group."
