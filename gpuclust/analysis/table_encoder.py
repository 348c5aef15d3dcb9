"""`TableEncoder`: from a raw table to a matrix in which every source column has one weight."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, _fit_context
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.validation import check_is_fitted

from gpuclust.analysis import repeats
from gpuclust.analysis.cells import columns_of, has_names
from gpuclust.analysis.columns import CATEGORIES, MEASURES, Column, Request, Spelling
from gpuclust.analysis.encoding import Projection, encode, fit_projection
from gpuclust.analysis.plain import plain
from gpuclust.analysis.reading import READING_OPTIONS, check_names, read_columns, read_table
from gpuclust.analysis.treatments import Treatment
from gpuclust.backends.threads import map_over_table

_FORMAT = 1
_MOST_MEASURES_WITHOUT_PCA = 20
_VARIANCE_KEPT = 0.95


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a raw table into a matrix to cluster.

    Decides what each column is, also when its cells are text. Numbers and dates are standardised, and
    categories encoded so that a mismatch weighs as much as the usual difference in a number. Ids, free text,
    constants and repeated columns are left out. `report_` says what became of each column.

    Parameters
    ----------
    columns : list of str, default=None
        The only columns to consider.
    kinds : dict, default=None
        For a column's name, "number", "date", "category" or "boolean" to use it as that whatever it holds
        or repeats, or "id", "text" or "ignore" to leave it out.
    weights : dict, default=None
        For a column's name, the factor on its part of the squared distance.
    scale : bool, default=True
        Whether to standardise numbers. Dates always are.
    pca : "auto", bool, int or float, default="auto"
        Replace the numbers and dates by so many principal components, or by enough for this share of their
        variance. True is 0.95, as is "auto" if there are more than 20 of them.
    max_categories : int, default=30
        A column with more has its rarest categories counted as one.
    drop_repeats : bool, default=True
        Whether a fact that several columns state counts only in the first.
    categories : {"onehot", "codes"}, default="onehot"
        "codes" gives one column of category numbers for each, for `KPrototypes` or `gower_distances`.
    decimal : {".", ","}, default=None
        The decimal mark in text such as "1,234", needed only if no other cell shows it.
    dayfirst : bool, default=None
        Whether "01/02/2024" is in February, needed only if no other cell shows it.
    missing : list of str or float, default=None
        What stands for a missing value besides blanks, "NA", "null", "?" and the like.
    dtype : {"float64", "float32"}, default="float64"

    Attributes
    ----------
    report_ : DataFrame
        For each column: its kind, whether it is used, how many features it gives, its weight, how many of
        its cells are missing, its lowest and highest value, and a note.
    warnings_ : list of str
        What a reader of the results should know about the table.
    categorical_features_ : list of int
        The columns of the matrix that come from categories.
    components_ : array of shape (n_components, n_numbers) or None
    n_features_in_ : int
    feature_names_in_ : array of str

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import TableEncoder
    >>> table = pd.DataFrame({"id": ["007", "008", "009"], "spend": ["1,5", " ", "4,5"], "app": list("yny")})
    >>> encoder = TableEncoder()
    >>> encoder.fit_transform(table).round(2)
    array([[-1.22,  1.41],
           [ 0.  ,  0.  ],
           [ 1.22,  1.41]])
    >>> encoder.report_["kind"].to_dict()
    {'id': 'id', 'spend': 'number', 'app': 'boolean'}
    """

    _parameter_constraints: ClassVar[dict] = {
        **READING_OPTIONS,
        "columns": ["array-like", None],
        "weights": [dict, None],
        "scale": ["boolean"],
        "pca": [
            StrOptions({"auto"}),
            "boolean",
            Interval(Integral, 1, None, closed="left"),
            Interval(Real, 0, 1, closed="neither"),
        ],
        "drop_repeats": ["boolean"],
        "categories": [StrOptions({"onehot", "codes"})],
        "dtype": [StrOptions({"float64", "float32"}), Options(type, {np.float64, np.float32})],
    }

    def __init__(
        self,
        *,
        columns: Iterable[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        weights: Mapping[str, float] | None = None,
        scale: bool = True,
        pca: str | float = "auto",
        max_categories: int = 30,
        drop_repeats: bool = True,
        categories: str = "onehot",
        decimal: str | None = None,
        dayfirst: bool | None = None,
        missing: Iterable[str | float] | None = None,
        dtype: Any = "float64",
    ) -> None:
        self.columns = columns
        self.kinds = kinds
        self.weights = weights
        self.scale = scale
        self.pca = pca
        self.max_categories = max_categories
        self.drop_repeats = drop_repeats
        self.categories = categories
        self.decimal = decimal
        self.dayfirst = dayfirst
        self.missing = missing
        self.dtype = dtype

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide what each column of `X` is, and learn its scale or its categories. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the matrix, reading the table only once."""
        return self._encode(self._fit(X))

    def transform(self, X: Any) -> np.ndarray:
        """Encode new rows. Columns are found by name, and only those in use are needed."""
        return self._encode(self._read_again(X))

    def unusual(self, X: Any, margin: float = 0.5) -> pd.DataFrame:
        """Mark new categories, and values beyond the fitted range by `margin` times its width."""
        columns, marks = self._read_again(X), {}
        for treatment in self._used(*MEASURES, *CATEGORIES):
            column, low, high = columns[treatment.name], treatment.low, treatment.high
            if low is None or high is None:
                marks[column.name] = treatment.unseen(column)
            else:
                reach = margin * (high - low)
                marks[column.name] = (column.values < low - reach) | (column.values > high + reach)
        return pd.DataFrame(marks)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the matrix's columns: the numbers and dates or their components, then the categories."""
        names = [treatment.name for treatment in self._used(*MEASURES)]
        if self.components_ is not None:
            names = [f"pca{i}" for i in range(len(self.components_))]
        for treatment in self._used(*CATEGORIES):
            names += treatment.features(self._as_codes)
        return np.array(names, object)

    @property
    def components_(self) -> np.ndarray | None:
        check_is_fitted(self)
        return None if self._projection is None else self._projection.components

    @property
    def categorical_features_(self) -> list[int]:
        start = len(self._used(*MEASURES)) if self.components_ is None else len(self.components_)
        return list(range(start, len(self.get_feature_names_out())))

    @property
    def report_(self) -> pd.DataFrame:
        check_is_fitted(self)
        rows = [
            {
                "column": treatment.name,
                "kind": treatment.kind,
                "used": treatment.is_used,
                "features": len(treatment.features(self._as_codes)),
                "weight": treatment.weight if treatment.is_used else 0.0,
                "missing": treatment.n_missing,
                "low": treatment.in_own_unit(treatment.low),
                "high": treatment.in_own_unit(treatment.high),
                "note": treatment.note,
            }
            for treatment in self._treatments
        ]
        return pd.DataFrame(rows).set_index("column")

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return all that was fitted, as a dict for `json.dump` and arrays for `numpy.savez`."""
        check_is_fitted(self)
        parameters = {**self.get_params(), "dtype": np.dtype(self.dtype).name}
        state = {
            "format": _FORMAT,
            "parameters": plain(parameters),
            "columns": [asdict(treatment) for treatment in self._treatments],
            "warnings": list(self.warnings_),
        }
        if self._projection is None:
            return state, {}
        return state, {"pca_components": self._projection.components, "pca_mean": self._projection.mean}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuild the encoder whose `to_state` gave these, in this version or an earlier one."""
        if state.get("format") != _FORMAT:
            raise ValueError(
                f"The saved encoder has format {state.get('format')!r}, and this version of gpuclust reads "
                f"format {_FORMAT}. Upgrade gpuclust."
            )
        try:
            encoder = cls(**state["parameters"])
            encoder._validate_params()
            encoder._keep([Treatment(**fields) for fields in state["columns"]])
            encoder.warnings_ = list(state["warnings"])
            if encoder._wants_pca():
                encoder._projection = Projection(arrays["pca_mean"], arrays["pca_components"])
        except (KeyError, TypeError) as error:
            raise ValueError(f"The saved encoder is damaged: {error!r}") from error
        return encoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_treatments")

    @property
    def _as_codes(self) -> bool:
        return self.categories == "codes"

    def _used(self, *kinds: str) -> list[Treatment]:
        check_is_fitted(self)
        return [treatment for treatment in self._treatments if treatment.kind in kinds]

    def _keep(self, treatments: list[Treatment]) -> None:
        self._treatments = treatments
        self.feature_names_in_ = np.array([treatment.name for treatment in treatments], object)
        self.n_features_in_ = len(treatments)
        self._projection: Projection | None = None

    @_fit_context(prefer_skip_nested_validation=True)
    def _fit(self, X: Any) -> dict[str, Column]:
        spelling: dict[str, Any] = {
            "decimal": self.decimal,
            "dayfirst": self.dayfirst,
            "missing": self.missing,
        }
        read = read_table(X, only=self.columns, kinds=self.kinds, **spelling)
        columns = {column.name: column for column in read.columns}
        weights, asked = self._checked_weights(columns), {str(name) for name in self.kinds or ()}
        self.warnings_ = _announce(columns.values())
        facts = self._drop_repeats(columns, asked) if self.drop_repeats else {}
        treatments = [Treatment.of(column, weights.get(name, 1.0)) for name, column in columns.items()]

        def learn(treatment: Treatment) -> None:
            column = columns[treatment.name]
            if column.kind in MEASURES:
                treatment.learn_measure(column.values, self.scale)
            elif column.kind in CATEGORIES:
                treatment.learn_categories(column, int(self.max_categories), facts.get(column.name, {}))

        map_over_table(learn, treatments, read.n_rows)
        if not any(treatment.is_used for treatment in treatments):
            found = ", ".join(f"{column.name!r}: {column.kind}" for column in list(columns.values())[:10])
            raise ValueError(
                f"No column is left to cluster on, with n_samples={read.n_rows} ({found}). To use one all "
                "the same, name it in `kinds`."
            )
        self._keep(treatments)
        if self._wants_pca():
            self._fit_pca(columns)
        return columns

    def _checked_weights(self, columns: Mapping[str, Column]) -> dict[str, float]:
        weights = {str(name): weight for name, weight in (self.weights or {}).items()}
        check_names(weights, columns, "weights")
        for name, weight in weights.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
                raise ValueError(f"The weight of column {name!r} must be a number from 0 up, not {weight!r}.")
        return {name: float(weight) for name, weight in weights.items()}

    def _drop_repeats(self, columns: dict[str, Column], asked: set[str]) -> repeats.Facts:
        """Marks whole columns as duplicates, and returns the single categories that repeat others."""
        originals, facts = repeats.find(list(columns.values()), asked)
        for name, original in originals.items():
            columns[name] = replace(columns[name], kind="duplicate", note=f"repeats {original}")
        self.warnings_ += repeats.describe(originals, facts)
        return facts

    def _wants_pca(self) -> bool:
        n_measures = len(self._used(*MEASURES))
        return (
            n_measures > _MOST_MEASURES_WITHOUT_PCA if self.pca == "auto" else bool(self.pca and n_measures)
        )

    def _fit_pca(self, columns: Mapping[str, Column]) -> None:
        wanted = _VARIANCE_KEPT if isinstance(self.pca, str | bool | np.bool_) else self.pca
        self._projection, share = fit_projection(self._used(*MEASURES), columns, wanted)
        count = len(self._projection.components)
        for treatment in self._used(*MEASURES):
            treatment.add_note(f"in {count} principal components that keep {share:.0%} of the variance")

    def _read_again(self, X: Any) -> dict[str, Column]:
        used, stored = self._used(*MEASURES, *CATEGORIES), columns_of(X)
        if not has_names(X):
            if len(stored) != self.n_features_in_:
                raise ValueError(
                    f"X has {len(stored)} features, but TableEncoder is expecting {self.n_features_in_} "
                    "features as input."
                )
            stored = dict(zip(self.feature_names_in_, stored.values(), strict=True))
        absent = [repr(treatment.name) for treatment in used if treatment.name not in stored]
        if absent:
            raise ValueError(f"The table lacks columns that the encoder was fitted on: {', '.join(absent)}.")
        told = Spelling(self.decimal, self.dayfirst)
        requests = {
            t.name: Request.of(t.kind, told, self.missing, Spelling(t.decimal, t.dayfirst)) for t in used
        }
        columns = read_columns(stored, requests)
        _announce(columns)
        return {column.name: column for column in columns}

    def _encode(self, columns: Mapping[str, Column]) -> np.ndarray:
        return encode(
            self._used(*MEASURES, *CATEGORIES), columns, self._projection, self._as_codes, self.dtype
        )


def _announce(columns: Iterable[Column]) -> list[str]:
    messages = [column.warning for column in columns if column.warning]
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=5)
    return messages
