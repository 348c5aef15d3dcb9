"""Plots of clusterings and of their analyses, on matplotlib.

Each draws on `ax`, or else on a new figure, and returns the axes.

Examples
--------
>>> from sklearn.datasets import make_blobs
>>> from gpuclust import KMeans, plot
>>> X, _ = make_blobs(300, centers=3, random_state=42)
>>> plot.clusters(X, KMeans(3, random_state=0).fit(X)).get_title()
'3 clusters'
"""

from gpuclust.plot.blades import silhouette
from gpuclust.plot.curves import elbow, gap, k_distance
from gpuclust.plot.icicles import condensed_tree
from gpuclust.plot.merges import dendrogram
from gpuclust.plot.scatter import clusters

__all__ = ["clusters", "condensed_tree", "dendrogram", "elbow", "gap", "k_distance", "silhouette"]
