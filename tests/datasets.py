"""Tables with known answers, shared by the tests of the public interface."""

import numpy as np
import pandas as pd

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


def subscribers(n=240):
    """A typed table with a column of each kind, some holes, and one fact stated in three columns."""
    rng = np.random.RandomState(0)
    line = rng.choice(["DSL", "Fibre", "No line"], n)
    table = pd.DataFrame(
        {
            "ref": [f"{i:05}" for i in rng.permutation(n) * 7],
            "spend": rng.normal(2000, 1500, n).round(2),
            "visits": rng.poisson(900, n) * 2,
            "joined": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.randint(1500, size=n), "D"),
            "app": rng.rand(n) < 0.3,
            "line": line,
            "tv": np.where(line == "No line", "Not offered", rng.choice(["Basic", "Sport"], n)),
            "backup": np.where(line == "No line", "Not offered", rng.choice(["Daily", "Weekly"], n)),
            "region": rng.choice(["North", "South", "Far East"], n),
            "country": "Peru",
            "remark": [f"called about bill number {i} and left a note" for i in range(n)],
        }
    )
    holes = ["spend", "joined", "region"]
    table[holes] = table[holes].mask(rng.rand(n, 3) < 0.1)
    return table
