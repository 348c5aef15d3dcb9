"""HDBSCAN by its definition: the components of the whole reachability graph, one height after another."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components


@dataclass
class Cluster:
    rows: np.ndarray
    birth: float
    end: float = 0.0
    stability: float = 0.0
    children: list = field(default_factory=list)

    def depth(self):
        return min([self.end, *(child.depth() for child in self.children)])


def mutual_reachability(D, min_samples, alpha=1.0):
    cores = np.sort(D, axis=1)[:, min_samples - 1]
    return np.maximum(np.maximum(D / alpha, cores), cores[:, None])


class Definition:
    """For a few dozen rows."""

    def __init__(self, reach, min_cluster_size):
        self.reach, self.least = reach, min_cluster_size
        self.heights, self.outlier_scores = np.empty((2, len(reach)))
        self.root = self._follow(Cluster(np.arange(len(reach)), np.inf))

    def _follow(self, cluster):
        rows, own, density = cluster.rows, [], 1 / cluster.birth
        for height in np.unique(self.reach[np.ix_(rows, rows)])[::-1].tolist():
            count, parts = connected_components(self.reach[np.ix_(rows, rows)] < height, directed=False)
            if count == 1:
                continue
            large = [rows[parts == part] for part in np.flatnonzero(np.bincount(parts) >= self.least)]
            previous, density = density, 1 / height if height else np.inf
            cluster.stability += len(rows) * (density - previous)
            leaving = np.setdiff1d(rows, np.concatenate([rows[:0], *large]))
            self.heights[leaving], cluster.end = height, height
            own.extend(leaving)
            if len(large) != 1:
                cluster.children = [self._follow(Cluster(part, height)) for part in large]
                break
            rows = large[0]
        self.outlier_scores[own] = 1 - _ratio(cluster.depth(), self.heights[own])
        return cluster

    def flat(self, method):
        """Labels, in any numbering, and probabilities."""
        labels, probabilities = np.full(len(self.reach), -1), np.zeros(len(self.reach))
        chosen = [cluster for child in self.root.children for cluster in _best(child, method)[0]]
        for label, cluster in enumerate(chosen):
            labels[cluster.rows] = label
            probabilities[cluster.rows] = _ratio(cluster.end, self.heights[cluster.rows])
        return labels, probabilities


def _ratio(lowest, heights):
    return np.array([1.0 if height <= lowest else lowest / height for height in heights])


def _best(cluster, method):
    below = [_best(child, method) for child in cluster.children]
    mass = sum(mass for _, mass in below)
    if below and (method == "leaf" or mass > cluster.stability):
        return [each for chosen, _ in below for each in chosen], mass
    return [cluster], cluster.stability
