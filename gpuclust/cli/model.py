"""The saved model: `model.json` and `model.npz`. Loading it runs no code, and needs no GPU."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import gpuclust
from gpuclust.analysis.table_encoder import TableEncoder
from gpuclust.cli.errors import CommandError, quoted
from gpuclust.cli.rules import RULES, Arrays, renumbered

FORMAT = 1

_ENCODER = "encoder_"  # before the names of its arrays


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
        return renumbered(RULES[self.algorithm](self.arrays, matrix, device), self.arrays["numbers"])
