"""The protocol's tree sum and draws, with the same bits wherever the blocks end.

A block's rows fall into a few whole subtrees, its *pieces*. The block adds those up, and `Crown` joins them.
"""

from collections.abc import Iterator

import numpy as np

Node = tuple[int, int]  # (height, index): the 2**height rows from index * 2**height


def pieces(start: int, stop: int) -> Iterator[Node]:
    while start < stop:
        fitting = (stop - start).bit_length() - 1
        height = min(fitting, (start & -start).bit_length() - 1) if start else fitting
        yield height, start >> height
        start += 1 << height


def first_row(node: Node) -> int:
    return node[1] << node[0]


def piece_sums(masses: np.ndarray, start: int) -> dict[Node, float]:
    return {node: _levels(masses, start, node)[-1][0] for node in pieces(start, start + len(masses))}


def descend(masses: np.ndarray, start: int, node: Node, targets: np.ndarray) -> np.ndarray:
    """The rows that targets within one piece pick."""
    places = np.zeros(len(targets), np.int64)
    for level in _levels(masses, start, node)[-2::-1]:
        left, right = level[2 * places], level[2 * places + 1]
        goes_right = (targets > left) & (right != 0)
        places, targets = 2 * places + goes_right, np.where(goes_right, targets - left, targets)
    return first_row(node) + places


def _levels(masses: np.ndarray, start: int, node: Node) -> list[np.ndarray]:
    levels = [masses[first_row(node) - start :][: 1 << node[0]]]
    while len(levels[-1]) > 1:
        levels.append(levels[-1][::2] + levels[-1][1::2])
    return levels


class Crown:
    """The tree above the pieces of all blocks."""

    def __init__(self, blocks: list[dict[Node, float]], n_rows: int) -> None:
        self._pieces = {node: float(mass) for block in blocks for node, mass in block.items()}
        self._sums, self._n_rows = dict(self._pieces), n_rows
        self._root = (n_rows - 1).bit_length(), 0
        self.total = self._sum(self._root)

    def locate(self, uniform: float) -> tuple[Node, float]:
        """The piece that a draw falls into, and what is left of its target there."""
        node, target = self._root, uniform * self.total
        while node not in self._pieces:
            node, right = _children(node)
            if target > self._sum(node) and self._sum(right) != 0:
                node, target = right, target - self._sum(node)
        return node, target

    def _sum(self, node: Node) -> float:
        if first_row(node) >= self._n_rows:
            return 0.0
        if node not in self._sums:
            left, right = _children(node)
            self._sums[node] = self._sum(left) + self._sum(right)
        return self._sums[node]


def _children(node: Node) -> tuple[Node, Node]:
    height, index = node
    return (height - 1, 2 * index), (height - 1, 2 * index + 1)
