"""The door: callers' tables are checked, placed on a backend, and brought into a safe range of magnitudes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpuclust.backends.device_arrays import as_device_table, cuda_ordinal, to_device, to_host
from gpuclust.backends.errors import DeviceUnavailableError
from gpuclust.backends.host_memory import is_mapped
from gpuclust.backends.partitioned.arrays import Blocked
from gpuclust.backends.partitioned.backend import PartitionedBackend
from gpuclust.backends.partitioned.dask_rows import DaskRows, is_dask
from gpuclust.backends.partitioned.sources import HostRows, Source, placed_whole
from gpuclust.backends.protocol import SAFE_MAGNITUDES, Array, Backend, Extent, Rows
from gpuclust.backends.select import Streaming, run_on_device
from gpuclust.estimators import dask_input
from gpuclust.estimators.host_tables import host_table

_PLAIN = np.ndarray, np.memmap
_MOST_ROWS = 2**31 - 1
_TOP_EXPONENT = 400  # leaves centres room above the rows
_SMALLEST_SAFE = 2.0**-440  # the last bit of such a value can still be squared


class NonFiniteError(ValueError):
    """A table holds NaN or infinity."""


class Table(NamedTuple):
    """A two-dimensional float array where the caller keeps it. `place` checks its values."""

    values: Array
    ordinal: int | None  # of the GPU that holds it
    name: str

    @classmethod
    def of(
        cls, X: Any, name: str = "X", estimator: BaseEstimator | None = None, reset: bool = True
    ) -> "Table":
        """With an estimator, also record its columns (`reset`) or compare them with those recorded."""
        if is_dask(X):
            raise dask_input.refusal(name)
        ordinal = cuda_ordinal(X)
        _check_row_count(X, name)  # before any copy
        try:
            values = host_table(X, name, estimator) if ordinal is None else _device_table(X, name)
        except DeviceUnavailableError:  # another library's device array, and no CuPy to read it with
            return cls.of(to_host(X), name, estimator, reset)
        _check_row_count(values, name)
        if estimator is not None:
            named = X if ordinal is None and type(X) is not np.ndarray else np.empty((0, values.shape[1]))
            _check_columns(estimator, named, values.shape[1], reset)
        return cls(values, ordinal, name)

    @classmethod
    def of_any_size(cls, X: Any, estimator: BaseEstimator | None = None, reset: bool = True) -> "Table":
        """As `of`, but a memory map or a Dask collection becomes a `Source`, for `compute_spread`."""
        values: Source
        if is_dask(X):
            values = dask_input.open_rows(X, "X", *checked_dask_columns(X, estimator, reset))
        elif isinstance(X, HostRows) or (
            type(X) in _PLAIN and is_mapped(X) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        ):
            _check_row_count(X, "X")
            values = X if isinstance(X, HostRows) else HostRows(X)
            if estimator is not None:
                _check_columns(estimator, np.empty((0, X.shape[1])), X.shape[1], reset)
        else:
            return cls.of(X, "X", estimator, reset)
        return cls(values, None, "X")

    def bytes_to_place(self) -> int:
        return self.values.nbytes if self.ordinal is None else 0

    def place(self, backend: Backend) -> Rows:
        if isinstance(backend, PartitionedBackend):
            values = backend.table
        elif isinstance(self.values, Source):
            values = placed_whole(backend, self.values)
        elif self.ordinal is None or backend.name == "cpu":
            values = backend.upload(self.values if self.ordinal is None else to_host(self.values))
        else:
            values = to_device(self.values, int(backend.name.removeprefix("cuda:")))
        return Rows(backend, values, self.checked(backend.extent(values), backend))

    def checked(self, extent: Extent, backend: Backend | None = None) -> Extent:
        if not math.isfinite(extent.largest):
            raise NonFiniteError(self._describe_non_finite(math.isnan(extent.largest), backend))
        return extent

    def hand_back(self, result: Array) -> Array:
        """A result as the kind of array that the caller passed."""
        if isinstance(result, Blocked):
            return result.crew.hand_back(result)
        return to_host(result) if self.ordinal is None else to_device(result, self.ordinal)

    def _describe_non_finite(self, has_nan: bool, backend: Any) -> str:
        where, test = "", np.isnan if has_nan else np.isinf
        if self.ordinal is None:
            if isinstance(self.values, DaskRows) and backend is not None:
                place = backend.first_flagged(test)
            else:
                place = (
                    self.values if isinstance(self.values, Source) else HostRows(self.values)
                ).first_flagged(test)
            row, column = divmod(place, self.values.shape[1])
            where = f", first in row {row}, column {column}"
        if has_nan:
            return f"Input {self.name} contains NaN{where}. Drop those rows, or fill them in with an imputer."
        return f"Input {self.name} contains infinity or a value too large for {self.values.dtype!r}{where}."


def compute[T](
    job: Callable[[Backend], T],
    device: str,
    *tables: Table,
    operations: float,
    extra_bytes: int,
    streaming: Streaming | None = None,
) -> T:
    """Run a job over some tables on the device that suits it. It may run twice: see `run_on_device`."""
    resident = next((table.ordinal for table in tables if table.ordinal is not None), None)
    needed = extra_bytes + sum(table.bytes_to_place() for table in tables)
    return run_on_device(
        job,
        device,
        operations=operations,
        needed_bytes=needed,
        resident=resident,
        streaming=streaming if resident is None else None,
    )


def safe_exponent(*extents: Extent) -> int:
    """The power of two by which to multiply tables so that their squares neither overflow nor vanish."""
    largest, smallest = max(extent.largest for extent in extents), min(extent.smallest for extent in extents)
    if largest == 0 or (SAFE_MAGNITUDES[0] <= largest < 2.0**_TOP_EXPONENT and smallest >= _SMALLEST_SAFE):
        return 0
    exponent = _TOP_EXPONENT - math.frexp(largest)[1]
    if exponent < 0 and math.ldexp(smallest, exponent) < _SMALLEST_SAFE:
        raise ValueError(
            f"The input holds magnitudes from {smallest:.3g} to {largest:.3g}, too far apart for float64 to "
            "hold their squares. Is the largest a placeholder for a missing value?"
        )
    return exponent


def rescaled(x: Rows, exponent: int, widen: bool = False) -> Rows:
    """The rows times 2**exponent; in float64 if anything changes or if asked to `widen`."""
    if not exponent and not (widen and x.values.dtype == np.float32):
        return x
    extent = Extent(*(math.ldexp(bound, exponent) for bound in x.extent))
    return Rows(x.backend, x.backend.scaled(x.values, exponent), extent)


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Float64 weights on the host, or None if they are all one."""
    if sample_weight is None:
        return None
    given = sample_weight if cuda_ordinal(sample_weight) is None else to_host(sample_weight)
    if is_dask(sample_weight):
        given = sample_weight.compute()
    if np.isscalar(given):
        given = np.full(n_rows, given)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    lightest, heaviest = weights.min(), weights.max()
    if lightest < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if heaviest == 0:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return None if lightest == heaviest == 1 else weights


def checked_dask_columns(X: Any, estimator: BaseEstimator | None, reset: bool) -> tuple[int, np.dtype]:
    """The width and float type of a Dask collection, of which nothing is computed."""
    blank, dtype = dask_input.blank_table(X, "X")
    if estimator is not None:
        _check_columns(estimator, blank, blank.shape[1], reset)
    return blank.shape[1], dtype


def _check_row_count(X: Any, name: str) -> None:
    shape = getattr(X, "shape", None)
    if isinstance(shape, tuple) and shape and isinstance(shape[0], int) and shape[0] > _MOST_ROWS:
        raise ValueError(f"{name} has {shape[0]:,} rows, but the limit is {_MOST_ROWS:,}.")


def _device_table(X: Any, name: str) -> Array:
    values = as_device_table(X)
    if values.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {values.ndim}D array instead. Reshape {name} to (rows, columns)."
        )
    if not values.size:
        kind = "feature(s)" if values.shape[0] else "sample(s)"
        raise ValueError(
            f"Found array with 0 {kind} (shape={values.shape}) while a minimum of 1 is required."
        )
    return values


def _check_columns(estimator: BaseEstimator, X: Any, width: int, reset: bool) -> None:
    is_plain = type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_")
    if is_plain and reset:
        estimator.n_features_in_ = width
    elif not is_plain or getattr(estimator, "n_features_in_", width) != width:
        validate_data(estimator, X, reset=reset, skip_check_array=True)  # slow beside a small job
