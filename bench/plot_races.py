"""Each plot, drawn to a PNG. Those with no peer must be quick enough to work with."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.cluster import hierarchy

import gpuclust
from bench.data import Shape, load, mixture
from bench.race import NOTICEABLE_SECONDS, OURS, Contestant, Field, Race, Verdict
from gpuclust import plot

_PATIENCE_SECONDS = 2


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    for build, shape in ((_clusters, mixture(400_000, 2, 7)), (_dendrogram, mixture(50_000, 3, 7))):
        shape, job = shape.shrunk(most_rows), f"sweep: plot.{build.__name__[1:]}"
        yield Race(job, str(shape), 1, partial(build, shape, seed), grace_seconds=NOTICEABLE_SECONDS)
    shape = mixture(5_000, 4, 5).shrunk(most_rows)
    for name, arguments in _ARGUMENTS.items():
        build = partial(_alone, getattr(plot, name), arguments, shape, seed)
        yield Race(f"sweep: plot.{name}", str(shape), None, build, _PATIENCE_SECONDS)
    build = partial(
        _alone, lambda result, ax: result.plot(ax), lambda X: [gpuclust.profile(X, _labels(X))], shape, seed
    )
    yield Race("sweep: profile.plot", str(shape), None, build, _PATIENCE_SECONDS)


def _drawing(draw: Callable[..., Any]) -> Contestant:
    def call() -> io.BytesIO:
        figure = Figure()
        draw(ax=figure.add_subplot())
        figure.savefig(picture := io.BytesIO(), format="png")
        return picture

    def check(picture: io.BytesIO) -> Verdict:
        """The middle of the picture is not blank."""
        return Verdict(int(np.ptp(imread(io.BytesIO(picture.getvalue()))[80:-80, 100:-100]) == 0))

    return Contestant(call, check)


def _labels(X: np.ndarray) -> np.ndarray:
    return gpuclust.KMeans(5, random_state=0, device="cpu").fit_predict(X)


def _clusters(shape: Shape, seed: int) -> Field:
    X = load(shape, "float64", seed)
    labels = _labels(X)

    def by_hand(ax: Any) -> None:
        for label in range(5):
            ax.plot(*X[labels == label].T, ".", markersize=1, label=label)
        ax.legend(loc="upper right")

    return {OURS: _drawing(partial(plot.clusters, X, labels)), "matplotlib": _drawing(by_hand)}


def _dendrogram(shape: Shape, seed: int) -> Field:
    Z = gpuclust.linkage(load(shape, "float64", seed), "ward", device="cpu")
    theirs = partial(hierarchy.dendrogram, Z, 30, "lastp")
    return {OURS: _drawing(partial(plot.dendrogram, Z)), "SciPy": _drawing(theirs)}


def _alone(draw: Callable[..., Any], arguments: Callable, shape: Shape, seed: int) -> Field:
    return {OURS: _drawing(partial(draw, *arguments(load(shape, "float64", seed))))}


_ARGUMENTS: dict[str, Callable[[np.ndarray], list]] = {
    "elbow": lambda X: [gpuclust.choose_k(X, n_init=1, n_refs=2, device="cpu")],
    "gap": lambda X: [gpuclust.gap_statistic(X, n_init=1, n_refs=2, device="cpu")],
    "silhouette": lambda X: [X, _labels(X)],
    "k_distance": lambda X: [gpuclust.suggest_eps(X, device="cpu")],
    "condensed_tree": lambda X: [gpuclust.HDBSCAN(device="cpu").fit(X)],
}
