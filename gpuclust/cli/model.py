"""The saved model: `model.json` and `model.npz`. Loading it runs no code, and needs no GPU."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import gpuclust
from gpuclust.algorithms.attachment import Density, attached_labels
from gpuclust.analysis.table_encoder import TableEncoder
from gpuclust.backends.search_protocol import Neighbors
from gpuclust.cli.errors import CommandError, quoted

FORMAT = 1
CATEGORY_COST = 2.0  # for k-prototypes: what the encoder makes a mismatch cost k-means

_ENCODER = "encoder_"  # before the names of its arrays

Arrays = dict[str, np.ndarray]


@dataclass
class Model:
    algorithm: str
    encoder: TableEncoder
    id_column: str | None
    arrays: Arrays  # those of `rule_of`, and `numbers`, which renumbers the algorithm's clusters by size

    def save(self, folder: Path) -> None:
        state, arrays = self.encoder.to_state()
        description = {
            "format": FORMAT,
            "gpuclust": gpuclust.__version__,
            "algorithm": self.algorithm,
            "id_column": self.id_column,
            "encoder": state,
        }
        (folder / "model.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
        named: dict[str, Any] = self.arrays | {_ENCODER + name: array for name, array in arrays.items()}
        np.savez(folder / "model.npz", **named)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / "model.json").is_file():
            raise CommandError(f"{folder} holds no model.json. Name the folder that 'gpuclust run' wrote.")
        try:
            description = json.loads((folder / "model.json").read_bytes())
            if description["format"] != FORMAT:
                raise CommandError(
                    f"The model has format {quoted(description['format'])}, and this version of gpuclust "
                    f"reads format {FORMAT}. Upgrade gpuclust."
                )
            if description["algorithm"] == "agglomerative":
                raise CommandError(
                    "Agglomerative clustering has no rule for new rows. Run it again on the old and new rows "
                    "together, or use --algorithm kmeans."
                )
            with (folder / "model.npz").open("rb") as file, np.load(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            own = {name.removeprefix(_ENCODER): array for name, array in arrays.items()}
            encoder = TableEncoder.from_state(description["encoder"], own)
            model = cls(description["algorithm"], encoder, description["id_column"], arrays)
            model.label(np.zeros((1, len(encoder.get_feature_names_out()))), "cpu")  # do the parts fit?
        except (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
            raise CommandError(f"The model in {folder} is damaged ({error!r}). Fit it again.") from error
        return model

    def label(self, matrix: np.ndarray, device: str) -> np.ndarray:
        """The cluster of each encoded row, or -1 for noise."""
        return renumbered(_RULES[self.algorithm](self.arrays, matrix, device), self.arrays["numbers"])


def renumbered(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.append(numbers, -1).astype(np.int32)[labels]


def rule_of(algorithm: str, fitted: Any) -> Arrays:
    """What an algorithm needs to label new rows. The names are part of the format."""
    if algorithm == "dbscan":
        labels = fitted.labels_[fitted.core_sample_indices_]
        return {"core_rows": fitted.components_, "core_labels": labels, "eps": np.array(fitted.eps)}
    if algorithm == "hdbscan":
        reaches, reach_is_inside = fitted._reaches
        return {
            "rows": fitted._rows,
            "labels": fitted.labels_,
            "core_distances": fitted._density.core_distances,
            "min_samples": np.array(fitted._density.min_samples),
            "reaches": reaches,
            "reach_is_inside": np.array(reach_is_inside),
        }
    if algorithm == "kprototypes":
        prototypes = fitted.cluster_centers_.astype(np.float64)
        return {
            "centers": prototypes,
            "is_category": fitted.is_categorical_,
            "gamma": np.array(fitted.gamma_),
        }
    return {} if algorithm == "agglomerative" else {"centers": fitted.cluster_centers_}


def _nearest_center(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    model = gpuclust.KMeans(len(arrays["centers"]), device=device)
    model.cluster_centers_ = arrays["centers"]
    return model.predict(matrix)


def _nearest_prototype(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    centers, is_category = arrays["centers"], arrays["is_category"]
    model = gpuclust.KPrototypes(len(centers), device=device)
    model.cluster_centers_, model.is_categorical_, model.gamma_ = centers, is_category, float(arrays["gamma"])
    model.categories_ = [np.unique(codes[~np.isnan(codes)]) for codes in centers.T[is_category]]
    return model.predict(matrix)


def _near_core_row(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    model = gpuclust.DBSCAN(float(arrays["eps"]), device=device).fit(matrix[:1])
    model.components_, model.labels_ = arrays["core_rows"], arrays["core_labels"]
    model.core_sample_indices_ = np.arange(len(model.labels_))
    return model.predict(matrix)


def _attached_to_tree(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    def nearest(queries: np.ndarray, k: int) -> Neighbors:
        rows = matrix[queries].astype(np.float64, copy=False)
        return Neighbors(*gpuclust.nearest_neighbors(arrays["rows"], k, rows, device=device))

    density = Density(arrays["core_distances"], int(arrays["min_samples"]), alpha=1.0)
    reaches = arrays["reaches"], bool(arrays["reach_is_inside"])
    return attached_labels(nearest, len(matrix), density, arrays["labels"], *reaches)


_RULES: dict[str, Callable[[Arrays, np.ndarray, str], np.ndarray]] = {
    "kmeans": _nearest_center,
    "minibatch": _nearest_center,
    "kprototypes": _nearest_prototype,
    "dbscan": _near_core_row,
    "hdbscan": _attached_to_tree,
}
