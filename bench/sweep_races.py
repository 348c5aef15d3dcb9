"""The sweep over every call of the engine."""

from collections.abc import Iterator
from functools import partial

from bench import density_contestants as density
from bench import engine_contestants as engine
from bench import linkage_contestants as trees
from bench.density_races import clustering_target, neighbours_target
from bench.engine_races import matrix_target, silhouette_target
from bench.linkage_races import linkage_target
from bench.race import Race
from bench.sweep import Job, sweep

_SUMS = "sqeuclidean", "cosine", "manhattan", "chebyshev", "minkowski"
_TRUE_METRICS = "cosine", "manhattan", "chebyshev", "minkowski", "precomputed"


_TINY = [(60, 1, 2), (400, 13, 6)]
_KMEANS = [
    *_TINY,
    *((300, 1536, 5), (5_000, 1, 4), (6_000, 27, 2), (9_000, 5, 700), (8_000, 1536, 30), (20_000, 384, 3)),
    *((30_000, 70, 500), (25_000, 6, 10_000), (300_000, 1, 12), (250_000, 11, 2), (400_000, 24, 17)),
]
_SEEDED = [*_TINY, (5_000, 2, 3), (7_000, 1536, 12), (12_000, 9, 2_000), (40_000, 90, 50), (500_000, 5, 9)]
_FITTED = [
    *_TINY,
    (2_000, 1536, 40),
    (10_000, 20, 3_000),
    (30_000, 200, 2),
    (600_000, 1, 5),
    (300_000, 14, 33),
]
_PAIRS = [*_TINY, (5_000, 1, 3), (4_500, 30, 7), (2_500, 200, 900), (1_500, 1536, 12)]
_DENSE = [
    *_TINY,
    (500, 600, 3),
    (60_000, 1, 4),
    (90_000, 2, 40),
    (40_000, 5, 9),
    (9_000, 14, 6),
    (6_000, 33, 20),
]
_DENSE += [(4_000, 130, 5), (2_500, 1536, 8)]
_MERGED = [*_TINY, (4_500, 1, 3), (4_000, 21, 9), (900, 1536, 4)]
_QUERIED = [(400, 13, 6), (20_000, 3, 9), (4_000, 40, 5)]
_METHODS = "single", "ward", "average", "complete", "weighted", "centroid", "median"

_JOBS = [
    Job("KMeans, given start", engine.kmeans, _KMEANS, 2, takes_weights=True),
    Job("KMeans, defaults", partial(engine.with_defaults, "KMeans"), _SEEDED, 2, takes_weights=True),
    Job("KMeans, ten starts", partial(engine.with_defaults, "KMeans", n_init=10), _QUERIED, 2),
    Job("KMeans, random", partial(engine.kmeans, init="random"), [*_TINY, (150_000, 7, 25)], 2),
    Job("KMeans, k-means||", partial(engine.kmeans, init="k-means||"), [(400, 13, 6), (40_000, 18, 1_000)]),
    Job("MiniBatchKMeans", partial(engine.with_defaults, "MiniBatchKMeans"), _SEEDED, 2, takes_weights=True),
    Job(
        "partial_fit", engine.partial_fit, [*_TINY, (1_024, 768, 100), (4_096, 10, 1_500)], takes_weights=True
    ),
    Job("kmeans_plusplus", engine.plusplus, _SEEDED, takes_weights=True),
    Job("predict", engine.predict, [*_FITTED, (20_000, 64, 10_000)]),
    Job("transform", engine.transform, _FITTED, matrix_target),
    Job("score", engine.score, _FITTED),
    Job("pairwise_distances", engine.pairwise, _PAIRS, matrix_target),
    Job(
        "pairwise_distances",
        engine.pairwise,
        [(150, 7, 3), (2_000, 3, 4), (900, 300, 4)],
        matrix_target,
        _SUMS,
    ),
    Job("pairwise_distances", engine.pairwise, [(90, 2, 3), (2_000, 2, 4)], matrix_target, ["haversine"]),
    Job("pairwise, itself", partial(engine.pairwise, others="itself"), _PAIRS[2:], matrix_target),
    Job(
        "pairwise, k rows",
        partial(engine.pairwise, others="k"),
        [(50_000, 384, 1), (300_000, 8, 3)],
        1,
        ["euclidean", "cosine"],
    ),
    Job("silhouette", engine.silhouette, _PAIRS, silhouette_target),
    Job("silhouette", engine.silhouette, [(200, 5, 3), (2_500, 17, 8)], 1, [*_SUMS, "precomputed"]),
    Job("silhouette", engine.silhouette, [(3_000, 2, 6)], 1, ["haversine"]),
    Job("silhouette", engine.silhouette, [(3_000, 768, 15)], 1, ["cosine"]),
    Job("silhouette, sampled", engine.sampled_silhouette, [(400, 13, 6), (300_000, 20, 10)]),
    Job("calinski_harabasz", partial(engine.centroid_score, "calinski_harabasz_score"), _FITTED),
    Job("davies_bouldin", partial(engine.centroid_score, "davies_bouldin_score"), _FITTED),
    Job("DBSCAN", density.dbscan, _DENSE, clustering_target, takes_weights=True),
    Job("DBSCAN", density.dbscan, [(200, 4, 3), (4_000, 4, 7), (2_000, 60, 5)], 1, _TRUE_METRICS, True),
    Job("DBSCAN", density.dbscan, [(200, 2, 3), (20_000, 2, 7)], 2, ["haversine"], True),
    Job("DBSCAN.predict", density.dbscan_predict, _QUERIED),
    Job("HDBSCAN", density.hdbscan, _DENSE, clustering_target),
    Job("HDBSCAN", density.hdbscan, [(200, 4, 3), (4_000, 4, 7), (1_500, 60, 5)], 1, _TRUE_METRICS),
    Job("HDBSCAN", density.hdbscan, [(8_000, 2, 7)], 2, ["haversine"]),
    Job("HDBSCAN.predict", density.hdbscan_predict, _QUERIED),
    Job("dbscan_clustering", density.hdbscan_cut, [(400, 13, 6), (12_000, 2, 9)]),
    Job("nearest_neighbors", density.neighbours, _DENSE, neighbours_target),
    Job(
        "nearest_neighbors, k",
        partial(density.neighbours, k=None),
        [(50_000, 3, 1), (9_000, 4, 400), (4_000, 90, 700)],
    ),
    Job(
        "nearest_neighbors",
        density.neighbours,
        [(200, 4, 3), (5_000, 4, 7), (2_000, 200, 5)],
        1,
        _TRUE_METRICS,
    ),
    Job("nearest_neighbors", density.neighbours, [(20_000, 2, 7)], 2, ["haversine"]),
    *(Job(f"linkage {m}", partial(trees.linkage, m), _MERGED, partial(linkage_target, m)) for m in _METHODS),
    *(Job(f"linkage {m}", partial(trees.linkage, m), [(2_500, 9, 5)], 1, ["precomputed"]) for m in _METHODS),
    *(
        Job(f"linkage {m}", partial(trees.linkage, m), [(2_000, 40, 5)], 1, _SUMS[1:])
        for m in ("single", "average")
    ),
    Job("linkage ward", partial(trees.linkage, "ward"), [(21_000, 4, 30)], 5),
    Job("linkage single", partial(trees.linkage, "single"), [(150_000, 3, 30), (20_000, 8, 12)]),
    *(
        Job(f"Agglomerative, {m}", partial(trees.estimator, m), [*_TINY, (4_000, 6, 40)], 2)
        for m in _METHODS[:3]
    ),
    Job("cut_tree", trees.cut, [*_TINY, (100_000, 2, 300)]),
]


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    return sweep(_JOBS, seed, most_rows)
