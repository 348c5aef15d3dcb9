"""The races of k-means, distances and silhouette on a GPU: float32 rows that are already on the device."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gpuclust
from bench import checks, gpu, limits
from bench.data import Shape, distinct_rows, load, mixture
from bench.engine_contestants import ITERATIONS
from bench.race import OURS, Contestant, Race, Verdict, Work

_KMEANS = [mixture(1_000_000, 64, 64), mixture(10_000_000, 8, 100), mixture(1_000_000, 128, 1024)]
_SILHOUETTE = [mixture(100_000, 16, 10), mixture(100_000, 128, 100)]
_PAIRWISE = [mixture(30_000, 4, 10), mixture(30_000, 128, 10)]

_LEAST_SHARE_OF_LIMIT = 0.7
_CHECKED_ROWS = 20_000  # enough to show a peer that errs once in a few thousand
_CHUNK_BYTES = 2**30


def gpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    def race(job: str, shape: Shape, target: float | None, build: Any, **more: Any) -> Race:
        return Race(job, f"{shape} float32", target, partial(build, shape, seed), **more)

    tables, silhouettes, matrices = (
        [shape.shrunk(most_rows) for shape in shapes] for shapes in (_KMEANS, _SILHOUETTE, _PAIRWISE)
    )
    for shape in tables:
        yield race("KMeans, given start", shape, 2, _kmeans, kernels=_single_passes(shape))
    for shape in silhouettes:
        pairs = shape.rows**2 / 2
        work = Work(4 * shape.rows * shape.columns, 4 * pairs * shape.columns)
        yield race("silhouette", shape, 3, _silhouette, kernels={"summarise_distances": work})
    for shape in matrices:
        # Differences keep the promised accuracy, and take two instructions a column.
        work = Work(4 * shape.rows * (shape.rows + 2 * shape.columns), 4 * shape.rows**2 * shape.columns)
        seconds = limits.least_seconds(work) / _LEAST_SHARE_OF_LIMIT
        yield race(
            "pairwise euclidean",
            shape,
            None,
            _pairwise,
            most_seconds=seconds,
            kernels={"pairwise_tile": work},
        )
    for shape in tables:
        yield race("predict", shape, None, _predict, kernels=_single_passes(shape) | _assignment(shape))
    for shape in tables:
        yield race("kmeans_plusplus", shape, None, _plusplus, kernels=_seeding(shape))


def _single_passes(shape: Shape) -> dict[str, Work]:
    values = shape.rows * shape.columns
    return {
        "magnitude_range": Work(4 * values),
        "halve_rows": Work(6 * values + 8 * shape.rows),
        "center_distances": Work(4 * values + 12 * shape.rows),
    }


def _assignment(shape: Shape) -> dict[str, Work]:
    """Only for a single pass: how many rows a fit looks at again depends on its bounds."""
    values = shape.rows * shape.columns
    return {"assign_half": Work(2 * values + 12 * shape.rows, tensor_operations=2 * values * shape.k)}


def _seeding(shape: Shape) -> dict[str, Work]:
    return {"try_candidates": Work((shape.k - 1) * shape.rows * (4 * shape.columns + 9))}


def _table(shape: Shape, seed: int) -> tuple[np.ndarray, Any]:
    X = load(shape, "float32", seed)
    return X, gpu.on_device(X)


def _check_labels(X: np.ndarray, centers: Any, labels: Any, remark: str = "") -> Verdict:
    centers, rows = gpu.on_host(centers), min(len(X), _CHECKED_ROWS)
    n_wrong = checks.wrong_labels(X, centers, gpu.on_host(labels), rows)
    return Verdict(n_wrong, f"of {rows:,} ({remark}cost {checks.sample_inertia(X, centers):.4g})")


def _model(X: np.ndarray, shape: Shape, seed: int, iterations: int) -> gpuclust.KMeans:
    start = distinct_rows(X, shape.k, seed)
    return gpuclust.KMeans(shape.k, init=start, n_init=1, max_iter=iterations, tol=0, device=gpu.DEVICE)


def _kmeans(shape: Shape, seed: int) -> dict[str, Contestant]:
    X, rows = _table(shape, seed)
    model = _model(X, shape, seed, ITERATIONS)
    found = {
        OURS: gpu.contestant(
            partial(model.fit, rows),
            lambda fit: _check_labels(X, fit.cluster_centers_, fit.labels_, f"{fit.n_iter_} it, "),
        )
    }
    if flashlib := gpu.peer("flashlib"):
        tensor, start = (gpu.peer().from_dlpack(array) for array in (rows, gpu.on_device(model.init)))

        def fit_flashlib(centers: Any, iterations: int) -> tuple[Any, Any, int]:
            return flashlib.flash_kmeans(
                tensor, shape.k, max_iters=iterations, tol=0.0, init_centroids=centers.clone()
            )

        def check_flashlib(fit: tuple[Any, Any, int]) -> Verdict:
            """Its labels are from before its last update, so it assigns once more, untimed."""
            _, centers, n_iter = fit
            return _check_labels(X, centers, fit_flashlib(centers, 1)[0], f"{n_iter} it, ")

        found["FlashLib"] = gpu.contestant(partial(fit_flashlib, start, ITERATIONS), check_flashlib)
    return found


def _predict(shape: Shape, seed: int) -> dict[str, Contestant]:
    X, rows = _table(shape, seed)
    model = _model(X, shape, seed, 5).fit(rows)
    check = partial(_check_labels, X, model.cluster_centers_)
    return {OURS: gpu.contestant(partial(model.predict, rows), check)}


def _plusplus(shape: Shape, seed: int) -> dict[str, Contestant]:
    X, rows = _table(shape, seed)

    def check(found: tuple[Any, Any]) -> Verdict:
        """Checks the first steps, whose draws do not depend on the number of seeds, against the CPU."""
        trials, steps = 2 + int(np.log(shape.k)), min(shape.k, 4)
        expected = gpuclust.kmeans_plusplus(X, steps, random_state=seed, n_local_trials=trials, device="cpu")
        return Verdict(int(np.sum(gpu.on_host(found[1])[:steps] != expected[1])), f"of {steps}")

    call = partial(gpuclust.kmeans_plusplus, rows, shape.k, random_state=seed, device=gpu.DEVICE)
    return {OURS: gpu.contestant(call, check)}


def _silhouette(shape: Shape, seed: int) -> dict[str, Contestant]:
    X, rows = _table(shape, seed)
    labels = _model(X, shape, seed, 5).fit_predict(rows)

    def check(scores: Any) -> Verdict:
        return Verdict(checks.wrong_silhouettes(X, gpu.on_host(labels), gpu.on_host(scores)))

    ours = partial(gpuclust.silhouette_samples, rows, labels, device=gpu.DEVICE)
    found = {OURS: gpu.contestant(ours, check)}
    if torch := gpu.peer():
        theirs = partial(_torch_silhouettes, torch, torch.from_dlpack(rows), torch.from_dlpack(labels))
        found["torch.cdist"] = gpu.contestant(theirs, check)
    return found


def _torch_silhouettes(torch: Any, rows: Any, labels: Any) -> Any:
    own = labels.long()[:, None]
    members = torch.nn.functional.one_hot(own[:, 0]).float()
    chunks = rows.split(max(1, _CHUNK_BYTES // (4 * len(rows))))
    sums, sizes = torch.cat([torch.cdist(chunk, rows) @ members for chunk in chunks]), members.sum(0)
    inside = (sums.gather(1, own) / (sizes[own] - 1))[:, 0]
    outside = (sums / sizes).nan_to_num(torch.inf).scatter(1, own, torch.inf).amin(1)
    return ((outside - inside) / torch.maximum(inside, outside)).nan_to_num(0)


def _pairwise(shape: Shape, seed: int) -> dict[str, Contestant]:
    """Two different tables, so that nobody can halve the work."""
    X, rows = _table(shape, seed)
    Y = X[::-1].copy()
    others = gpu.on_device(Y)

    def check(matrix: Any) -> Verdict:
        sampled = np.array([gpu.on_host(matrix[int(row)]) for row in checks.sample_of(len(X), len(Y))])
        return Verdict(checks.wrong_distances(X, Y, sampled, "euclidean"))

    ours = partial(gpuclust.pairwise_distances, rows, others, device=gpu.DEVICE)
    found = {OURS: gpu.contestant(ours, check)}
    if torch := gpu.peer():
        theirs = partial(torch.cdist, torch.from_dlpack(rows), torch.from_dlpack(others))
        found["torch.cdist"] = gpu.contestant(theirs, check)
    return found
