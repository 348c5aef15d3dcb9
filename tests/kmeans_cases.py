"""Seeded tables for the k-means primitives: ordinary ones, and ones that strain each filter's bound."""

import numpy as np

from tests.oracles import reference_distances

REALS = [np.float32, np.float64]


def mixture(n, width, k, seed=0):
    """Rows of overlapping groups, and centres near some of the rows."""
    rng = np.random.default_rng([seed, n, width, k])
    X = 1.5 * rng.normal(size=(k, width))[rng.integers(k, size=n)] + rng.normal(size=(n, width))
    return X, X[rng.choice(n, k, replace=k > n)] + 0.1 * rng.normal(size=(k, width))


def near_ties(n, width, k, dtype, seed=0):
    """Rows off the plane between two centres by anything from a tenth of their distance to nothing."""
    rng = np.random.default_rng(seed)
    C = rng.normal(size=(k, width))
    first = rng.integers(k, size=n)
    second = np.argsort(reference_distances(C[first], C), axis=1)[:, 1]
    apart = C[second] - C[first]
    sideways = 0.2 * rng.normal(size=(n, width))
    sideways -= apart * ((sideways * apart).sum(axis=1) / (apart * apart).sum(axis=1))[:, None]
    off = rng.choice([-1, 1], n) * 10 ** rng.uniform(-18, -1, n)
    return (C[first] + (0.5 + off)[:, None] * apart + sideways).astype(dtype), C


def _offset(X, C, dtype):
    far = 1e5 if dtype == np.float32 else 1e13
    return X + far, C + far


def _tiny(X, C, dtype):
    unit = 1e-30 if dtype == np.float32 else 2.0**-199
    return X * unit, C * unit


def _huge(X, C, dtype):
    """In float32, differences overflow too."""
    unit = (3e38 if dtype == np.float32 else 2.0**439) / max(abs(X).max(), abs(C).max())
    return X * unit, C * unit


def _denormal(X, C, dtype):
    return X * 1e-41, C * 1e-41


def _outlier(X, C, dtype):
    X[len(X) // 2, 0] = C[-1, 0] = 1e12
    return X, C


def _far_groups(X, C, dtype):
    far = 1e4 if dtype == np.float32 else 1e10
    X[::2] += far
    C[::2] += far
    return X, C


def _mixed_units(X, C, dtype):
    units = 10.0 ** np.linspace(-8, 4, X.shape[1])
    return X * units, C * units


def _small_integers(X, C, dtype):
    return np.sign(np.round(X)), np.sign(np.round(C))


def _duplicates(X, C, dtype):
    X = X[np.arange(len(X)) % 5].astype(dtype)
    return X, X[np.arange(len(C)) % 3]


def _zeros(X, C, dtype):
    return 0 * X, 0 * C


_KINDS = (_offset, _tiny, _huge, _denormal, _outlier, _far_groups, _mixed_units, _small_integers, _duplicates)
STRAINS = {kind.__name__.lstrip("_"): kind for kind in (*_KINDS, _zeros)}


def strained(name, n, width, k, dtype):
    X, C = STRAINS[name](*mixture(n, width, k), dtype)
    return X.astype(dtype), C.astype(np.float64)


def weights_with_zeros(n, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(size=n) * (rng.random(n) < 0.7)
    weights[0] = 1.0
    return weights


def brute_labels(X, C):
    return reference_distances(X, C).argmin(axis=1)
