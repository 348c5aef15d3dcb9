"""Tables with known answers, shared by the tests of the public interface."""

import numpy as np

_SHOPPER_GROUPS = 1500, 2000, 1500
_SHOPPER_COLUMNS = {  # each group's mean and deviation
    "yearly spend": [(2500, 400), (800, 200), (150, 80)],
    "visits a month": [(12, 3), (18, 4), (25, 5)],
    "discount": [(5, 2), (35, 8), (10, 4)],
    "items an order": [(4.5, 1.2), (2.8, 0.8), (1.2, 0.4)],
}


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def shoppers():
    """5,000 generated customers in three groups, in four standardised columns."""
    rng = np.random.RandomState(42)
    columns = [
        np.concatenate([rng.normal(*law, size) for law, size in zip(laws, _SHOPPER_GROUPS, strict=True)])
        for laws in _SHOPPER_COLUMNS.values()
    ]
    return standardised(np.column_stack(columns))


def faithful(real_data):
    """Old Faithful's 272 eruptions (Azzalini and Bowman 1990): length and wait in minutes, unscaled."""
    table = np.genfromtxt(real_data / "faithful.csv", delimiter=",", names=True)
    return np.column_stack([table["eruptions"], table["waiting"]])


def boxes(centres, per, spread, seed=0):
    """`per` rows within `spread` of each centre in every column, and the number of each row's centre."""
    centres = np.asarray(centres, np.float64)
    labels = np.arange(len(centres)).repeat(per)
    noise = np.random.RandomState(seed).uniform(-spread, spread, (len(labels), centres.shape[1]))
    return centres[labels] + noise, labels
