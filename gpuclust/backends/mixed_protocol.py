"""Primitives for rows that hold categories beside their numbers.

Codes are an int32 table with a row for each row of numbers. Each column counts its categories from 0, and -1
is a missing one. A prototype is a float64 row: a centre, then a code for each column of codes. A row's cost
at a prototype is its reference distance from the centre, plus gamma times the number of its codes that
neither are missing nor equal the prototype's. The product and the sum each round to float64.
"""

from typing import Any, Protocol

import numpy as np


class Ballot(Protocol):
    """For some clusters, the whole-number votes that their rows give to each category."""

    def modes(self, labels: Any) -> np.ndarray:
        """For each cluster and column, the lowest code with the most votes, or -1 if there are none.

        Only rows whose label differs from the last call's are counted again.
        """
