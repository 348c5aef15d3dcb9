"""Reads text as categories, however each is spelled, unless its cells hardly repeat."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.analysis.cells import Text, matches, sample_of
from gpuclust.analysis.columns import FEW, Column

_VERY_FEW = 5  # distinct words that are categories even if none repeats
_ANSWERS = {
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "0,0"), "no"),
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "1,0"), "yes"),
}


def read_categories(name: str, text: Text, kind: str | None) -> Column:
    encoded = text.cells.dictionary_encode()
    spelled, codes = encoded.dictionary, text.by_row(encoded.indices.fill_null(-1).to_numpy())
    counts = np.bincount(codes + 1, minlength=len(spelled) + 1)[1:]
    if kind is None and (unlike := _unlike_categories(name, spelled, int(counts.sum()))):
        return unlike
    tidy = [" ".join(unicodedata.normalize("NFKC", word).split()) for word in spelled.to_pylist()]
    bare = [word[:-1] if word[-2:-1].isalpha() and word[-1] == "." else word for word in tidy]
    keys = [word.casefold() if len(word) > 2 else word for word in bare]  # the grade "a" need not be "A"
    if kind == "boolean" or (kind is None and all(key.lower() in _ANSWERS for key in keys)):
        kind = "boolean"
        keys = [_ANSWERS.get(key.lower(), key) for key in keys]
    numbers, distinct = pd.factorize(np.array(keys, object), sort=True)
    commonest = np.empty(len(distinct), np.int64)
    rising = np.argsort(counts, kind="stable")
    commonest[numbers[rising]] = rising
    values = np.append(numbers, -1).astype(np.int32)[codes]
    return Column(
        name, kind or "category", values, tuple(distinct), tuple(spelled.take(commonest).to_pylist())
    )


def _unlike_categories(name: str, spelled: pa.Array, n_present: int) -> Column | None:
    n_distinct = len(spelled)
    if n_distinct <= FEW and (n_distinct < n_present or n_present < 3):
        return None
    if n_distinct <= _VERY_FEW and not matches(spelled, r".*\d.*").all():
        return None
    n_words = 1 + pc.mean(pc.count_substring(sample_of(spelled), " ")).as_py()
    if 2 * n_distinct <= n_present and (n_words < 6 or 20 * n_distinct <= n_present):
        return None
    kind = "text" if n_words >= 2 else "id"
    return Column(name, kind, note=f"{n_distinct:,} different values in {n_present:,} cells")
