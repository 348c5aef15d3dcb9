"""`profile` against pandas, and from real raw tables."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from gpuclust import KMeans, TableEncoder, profile
from tests.datasets import subscribers

TABLE = subscribers()
LABELS = np.random.RandomState(1).randint(-1, 3, len(TABLE))


def test_statistics_are_in_the_original_units():
    result, groups = profile(TABLE.astype(str), LABELS), TABLE.groupby(LABELS)
    table = result.table[[-1, 0, 1, 2]]
    assert result.table.columns.tolist() == [0, 1, 2, -1, "all"]
    assert table.loc["(rows)", "size"].tolist() == groups.size().tolist()
    assert_allclose(table.loc["spend"][:3].astype(float), groups["spend"].agg(["mean", "median", "std"]).T)
    assert table.loc["joined", "median"].tolist() == groups["joined"].median().tolist()
    shares = pd.crosstab(TABLE["region"].fillna("(missing)"), LABELS, normalize="columns")
    assert_allclose(table.loc["region"].loc[shares.index].astype(float), shares)
    assert result.table.loc[("visits", "mean"), "all"] == pytest.approx(TABLE["visits"].mean())
    assert result.left_out == {"ref": "id", "country": "constant", "remark": "text"}


def test_random_labels_are_explained_by_nothing():
    table = subscribers(3000).assign(town=[f"t{i % 190}" for i in range(3000)])
    result = profile(table, np.random.RandomState(1).randint(3, size=3000))
    assert (result.explained_by, result.warnings, set(result.names.values())) == (None, [], {"typical"})
    assert result.explained.max() < 0.4


def test_traits_leave_out_noise_and_repeated_facts():
    labels = np.where(np.arange(240) < 24, -1 - np.arange(240) % 3, TABLE["line"] == "No line")
    result = profile(TABLE.assign(visits=np.where(labels < 0, 1e6, TABLE["visits"])), labels)
    first = result.traits[result.traits["cluster"] == 1].iloc[0]
    assert (first["trait"], first["evidence"]) == ("line = No line", "100% against 0% elsewhere")
    assert "Not offered" not in result.names[1]
    assert "visits" not in result.traits["column"].tolist()
    assert result.explained_by == "line"
    assert "The same holds for tv, backup." in result.warnings[0]
    assert result.warnings[1] == "24 rows (10%) are noise, in no cluster."


def test_says_when_a_number_alone_explains_the_clusters():
    labels = pd.qcut(TABLE["visits"], [0, 0.05, 0.5, 1], ["b", "c", "a"])
    result = profile(TABLE, labels)
    assert (result.explained_by, result.explained["visits"]) == ("visits", 1)
    assert result.names["a"].startswith("high visits")
    assert "One column alone explains the clusters" in repr(result)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[0] * 240, [-1] * 240, np.arange(240), np.arange(240) < 1])
@pytest.mark.parametrize("columns", [TABLE.columns, ["ref"]])
def test_any_labelling_can_be_shown(labels, columns):
    result = profile(TABLE[columns], labels)
    assert result.sizes.sum() == 240
    assert "in 240 rows" in repr(result)
    assert 1 <= len(result.plot(Figure().subplots()).get_xticks()) <= 12


def test_cell_text_stays_text():
    result = profile({"$a^$": ["<b>$\\x$", "c"] * 20}, ["$\\y$", "z"] * 20)
    assert "<b>" not in result._repr_html_()
    axes = result.plot(Figure().subplots())
    axes.figure.savefig(io.BytesIO())  # mathtext would fail to parse
    assert [label.get_text() for label in axes.get_yticklabels()] == [r"\$a^\$ = c"]
    assert [text.get_text() for text in axes.texts] == ["0%", "100%"]


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 1], "inconsistent"), (["a", None] * 120, "missing values")]
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        profile(TABLE, labels)


def test_telco_needs_no_repair_and_its_traps_are_named(real_data):
    table, encoder = (
        pd.read_csv(real_data / "Telco-Customer-Churn.csv"),
        TableEncoder(kinds={"Churn": "ignore"}),
    )
    matrix = encoder.fit_transform(table)
    assert matrix.shape == (7043, 26)
    assert encoder.report_.loc["TotalCharges", ["kind", "missing"]].tolist() == ["number", 11]
    assert encoder.warnings_[1].startswith(
        "One fact, InternetService = 'No', is stated again in OnlineSecurity"
    )
    result = profile(table, KMeans(2, n_init=3, random_state=0).fit_predict(matrix))
    assert result.explained["InternetService"] < 0.8
    assert result.table.loc[("Churn", "Yes"), "all"] == 1869 / 7043
    dummies = pd.get_dummies(table.drop(columns=["customerID", "tenure", "MonthlyCharges", "TotalCharges"]))
    naive = KMeans(2, n_init=10, random_state=0).fit_predict(dummies)
    assert profile(table, naive).explained_by == "InternetService"


def test_bank_needs_no_repair(real_data):
    table = pd.read_csv(real_data / "bank.csv", sep=";", dtype=str)
    result = profile(
        table, KMeans(2, n_init=3, random_state=0).fit_predict(TableEncoder().fit_transform(table))
    )
    assert (result.left_out, result.explained_by) == ({}, "poutcome")
    assert result.table.loc[("job", "unknown"), "all"] == 38 / 4521
