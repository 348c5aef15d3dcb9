"""The metrics that the backends compute, by the names that callers use."""

import math
from numbers import Real
from typing import Any

from gpuclust.backends.protocol import Extent, Metric, Rows
from gpuclust.estimators.tables import Table, rescaled, safe_exponent

_BY_NAME = {
    "euclidean": Metric("euclidean"),
    "l2": Metric("euclidean"),
    "sqeuclidean": Metric("sqeuclidean"),
    "cosine": Metric("cosine"),
    "manhattan": Metric("manhattan"),
    "cityblock": Metric("manhattan"),
    "l1": Metric("manhattan"),
    "chebyshev": Metric("chebyshev"),
    "haversine": Metric("haversine"),
}
_BY_POWER = {1: Metric("manhattan"), 2: Metric("euclidean"), math.inf: Metric("chebyshev")}
_UNIT = Extent(1.0, math.ulp(0.0))


def known_metric(metric: Any, options: dict[str, Any]) -> Metric | None:
    """None if only scikit-learn has this metric, or these options for it."""
    if not isinstance(metric, str):
        return None
    if metric == "minkowski" and set(options) <= {"p"}:
        p = options.get("p", 2)
        if not isinstance(p, Real) or not float(p) > 0:
            raise ValueError(f"The Minkowski metric's p must be a number above 0, not {p!r}.")
        return _BY_POWER.get(float(p), Metric("minkowski", float(p)))
    if metric in ("euclidean", "l2") and set(options) == {"squared"}:
        return Metric("sqeuclidean" if options["squared"] else "euclidean")
    return None if options else _BY_NAME.get(metric)


def check_columns(table: Table, metric: Metric) -> None:
    if metric.name == "haversine" and table.values.shape[1] != 2:
        raise ValueError(
            "Haversine distance only valid in 2 dimensions: latitude and longitude in radians, "
            f"but {table.name} has {table.values.shape[1]} columns."
        )


def bytes_to_prepare(table: Table, metric: Metric) -> int:
    n_rows, width = table.values.shape
    return 8 * n_rows * (width + 1) if metric.name in ("cosine", "haversine") else 0


def prepared(metric: Metric | None, *tables: Rows) -> tuple[list[Rows], int]:
    """The tables as a metric takes them, in one dtype, and the power of two that it adds to distances."""
    backend = tables[0].backend
    if metric is not None and metric.name in ("cosine", "haversine"):
        convert = backend.unit_rows if metric.name == "cosine" else backend.sphere_points
        return [Rows(backend, convert(x.values), _UNIT) for x in tables], 0
    exponent = safe_exponent(*(x.extent for x in tables))
    is_mixed = len({x.values.dtype for x in tables}) > 1
    power = 2 if metric is not None and metric.name == "sqeuclidean" else 1
    return [rescaled(x, exponent, widen=is_mixed) for x in tables], power * exponent
