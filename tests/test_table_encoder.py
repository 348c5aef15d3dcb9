"""`TableEncoder`: the matrix, the report, the overrides and the saved state."""

import cProfile
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import KPrototypes, TableEncoder
from gpuclust.analysis.columns import Request
from gpuclust.analysis.kinds import read_column
from gpuclust.analysis.reading import read_table
from tests.datasets import standardised, subscribers

TABLE = subscribers()


def as_typed(number, date, answers, blank):
    def spelled(column, spell):
        return [blank if pd.isna(cell) else spell(cell) for cell in TABLE[column]]

    return TABLE.assign(
        spend=spelled("spend", number),
        visits=spelled("visits", number),
        joined=spelled("joined", lambda day: day.strftime(date)),
        app=spelled("app", lambda flag: answers[flag]),
        region=spelled("region", lambda name: f" {name}  "),
    )


def wide(n_columns):
    rng = np.random.RandomState(0)
    numbers = rng.randn(300, 3) @ rng.randn(3, n_columns) + 0.1 * rng.randn(300, n_columns)
    return pd.DataFrame(numbers).add_prefix("c").assign(plan=rng.choice(["a", "b"], 300))


def test_reports_each_column_and_builds_the_matrix():
    encoder = TableEncoder()
    matrix, report = encoder.set_output(transform="pandas").fit_transform(TABLE), encoder.report_
    kinds = "id number number date boolean category category category category constant text"
    assert report["kind"].tolist() == kinds.split()
    assert report["features"].sum() == matrix.shape[1] == 13
    assert report.loc["spend", ["low", "missing"]].tolist() == [
        TABLE["spend"].min(),
        TABLE["spend"].isna().sum(),
    ]
    assert report.loc["joined", "high"] == TABLE["joined"].max()
    filled = TABLE["spend"].fillna(TABLE["spend"].median()).to_numpy()
    assert_allclose(matrix["spend"], standardised(filled), atol=1e-12)
    assert_array_equal(matrix["region=(missing)"], TABLE["region"].isna())
    assert_array_equal(encoder.transform(TABLE.iloc[::-1, :0:-1])[::-1], matrix)


@pytest.mark.parametrize(
    "spelling",
    [
        (str, "%Y-%m-%d", ("False", "True"), " "),
        (lambda x: f"{x:,}", "%m/%d/%Y", ("no", "YES"), "N/A"),
        (lambda x: f"{x:,}".translate(str.maketrans(",.", ".,")), "%d.%m.%Y", ("0", "1"), "-"),
        (lambda x: f" ${x:,.2f}", "%d %B %Y 12:00 AM", ("N", "Y"), "null"),
    ],
)
def test_text_gives_the_matrix_of_the_typed_table(spelling):
    encoder, text = TableEncoder(), as_typed(*spelling)
    expected = encoder.fit_transform(TABLE)
    assert_array_equal(encoder.transform(text), expected)
    assert_array_equal(TableEncoder().fit_transform(text.astype(object)), expected)
    assert_array_equal(encoder.fit_transform(text), expected)
    for row in range(12):  # alone, a row may be ambiguous
        assert_array_equal(encoder.transform(text[row : row + 1])[0], expected[row])


def test_new_rows_are_read_in_their_own_spelling_before_the_fitted_one():
    encoder = TableEncoder(scale=False).fit({"a": ["1.5", "2.5"], "b": ["3.5", "9.5"]})
    assert encoder.transform({"a": ["1.234"], "b": ["4"]}).tolist() == [[1.234, 4]]
    assert encoder.transform({"a": ["1.234"], "b": ["4,5"]}).tolist() == [[1234, 4.5]]
    encoder.fit({"a": ["1.5", "2.5"], "b": ["3,5", "9,5"]})
    assert encoder.transform({"a": ["1.234"], "b": ["4,5"]}).tolist() == [[1.234, 4.5]]


def test_polars_and_a_table_already_read_give_the_same_matrix():
    expected = TableEncoder().fit_transform(TABLE)
    assert_array_equal(TableEncoder().fit_transform(read_table(TABLE)), expected)
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(TABLE).cast({"line": polars.Categorical, "joined": polars.Date})
    assert_array_equal(TableEncoder().fit_transform(table), expected)


@pytest.mark.parametrize("n_categories", [2, 3, 25])
def test_a_mismatch_weighs_as_much_as_the_usual_difference_in_a_number(n_categories):
    table = pd.DataFrame({"x": [f"c{i % n_categories}" for i in range(100)], "y": np.linspace(0, 1, 100)})
    matrix = TableEncoder(weights={"x": 3, "y": 5}).fit_transform(table)
    assert set(pdist(matrix[:, 1:], "sqeuclidean").round(9)) == {0, 2 * 3}
    assert ((matrix[:, :1] - matrix[:, 0]) ** 2).mean() == pytest.approx(2 * 5)


def test_a_repeated_fact_counts_once():
    def gap(**options):
        encoder = TableEncoder(**options)
        matrix, has_none = encoder.fit_transform(TABLE[["line", "tv", "backup"]]), TABLE["line"] == "No line"
        return (
            (matrix[has_none].mean(axis=0) - matrix[~has_none].mean(axis=0)) ** 2
        ).sum(), encoder.warnings_

    alone = gap(columns=["line"])[0]
    assert gap() == (
        pytest.approx(alone),
        ["One fact, line = 'No line', is stated again in tv, backup. It counts once."],
    )
    assert gap(drop_repeats=False)[0] > 2.9 * alone


def test_duplicated_columns_are_left_out_unless_asked_for():
    table = TABLE.assign(
        euros=(3 - TABLE["spend"] * 0.92).round(2),
        no_app=~TABLE["app"],
        has_line=TABLE["line"] != "No line",
        years=np.arange(240) % 3 * 4,
        school=["none", "primary", "secondary"] * 80,
        alike=TABLE["visits"] + np.arange(240) % 20,
    )
    report = TableEncoder().fit(table).report_
    repeated = report.loc[report["kind"] == "duplicate", "note"].str.removeprefix("repeats ").to_dict()
    assert repeated == {"euros": "spend", "no_app": "app", "has_line": "line", "school": "years"}
    kinds = {"euros": "number", "ref": "number", "years": "category", "app": "ignore", "country": "category"}
    assert TableEncoder(kinds=kinds).fit(table).report_["kind"][list(kinds)].to_dict() == kinds


def test_rare_and_unseen_categories():
    table = pd.DataFrame({"x": list("aaaabbbccd"), "y": list("ppqqrrppqq")})
    encoder = TableEncoder(max_categories=3).fit(table)
    assert encoder.get_feature_names_out().tolist() == ["x=a", "x=b", "x=(other)", "y=p", "y=q", "y=r"]
    new = pd.DataFrame({"x": ["z", "d", None], "y": ["z", "r", "r"]})
    assert_allclose(
        encoder.transform(new), [[0, 0, 1, 0.4, 0.4, 0.2], [0, 0, 1, 0, 0, 1], [0.4, 0.3, 0.3, 0, 0, 1]]
    )
    assert encoder.unusual(new).to_numpy().tolist() == [[True, True], [False, False], [False, False]]


def test_values_far_outside_the_fitted_range_are_unusual():
    encoder = TableEncoder().fit({"x": [10, 20]})
    assert encoder.unusual({"x": [4, 6, 24, 26, None]})["x"].tolist() == [True, False, False, True, False]


@pytest.mark.parametrize(("offset", "unit"), [(1e15, 1), (0, 1e-200), (0, 1e300)])
def test_offset_and_unit_do_not_matter(offset, unit):
    x = np.array([0, 1, 1, 5, 9.0])
    matrix = TableEncoder().fit_transform({"x": offset + unit * x})
    assert_allclose(np.diff(matrix[:, 0]), np.diff(standardised(x)), rtol=1e-12)


def test_pca_above_twenty_numbers_or_on_request():
    def width(n_columns, **options):
        return TableEncoder(**options).fit_transform(wide(n_columns)).shape[1] - 1

    assert [width(20), width(21), width(21, pca=False), width(9, pca=2), width(9, pca=True)] == [
        20,
        3,
        21,
        2,
        3,
    ]
    assert_allclose(*(pdist(TableEncoder(pca=pca).fit_transform(wide(9))) for pca in (9, False)))


def test_unscaled_numbers_and_codes_feed_k_prototypes():
    encoder = TableEncoder(categories="codes", scale=False, dtype="float32").fit(TABLE)
    matrix = encoder.transform(TABLE)
    assert (matrix.dtype, encoder.categorical_features_) == (np.float32, [3, 4, 5, 6, 7])
    assert_array_equal(matrix[:, 1], TABLE["visits"])
    assert_array_equal(np.isnan(matrix[:, 5]), TABLE["tv"] == "Not offered")
    model = KPrototypes(2, categorical_features=encoder.categorical_features_, n_init=1, random_state=0)
    assert_array_equal(make_pipeline(encoder, model).fit(TABLE).predict(TABLE), model.labels_)


@pytest.mark.parametrize("table", [TABLE, wide(25)])
def test_the_state_survives_json_and_npz(table):
    encoder, file = TableEncoder(columns=table.columns[1:], missing=np.array([-9])).fit(table), io.BytesIO()
    state, arrays = encoder.to_state()
    np.savez(file, **arrays)
    file.seek(0)
    loaded = TableEncoder.from_state(json.loads(json.dumps(state, allow_nan=False)), np.load(file))
    for copy in (loaded, pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(copy.transform(table), encoder.transform(table))
        pd.testing.assert_frame_equal(copy.report_, encoder.report_)
    for change, message in (({"format": 2}, "Upgrade"), ({"columns": [{}]}, "damaged")):
        with pytest.raises(ValueError, match=message):
            TableEncoder.from_state(state | change, arrays)


def test_reads_format_one():
    columns = [
        {"name": "x", "kind": "number", "decimal": ",", "fill": 3, "center": 1, "scale": 2, "weight": 4},
        {
            "name": "y",
            "kind": "boolean",
            "levels": {"no": 0, "yes": 1},
            "labels": ["N", "Y"],
            "shares": [0.5, 0.5],
        },
    ]
    encoder = TableEncoder.from_state({"format": 1, "parameters": {}, "columns": columns, "warnings": []}, {})
    assert_allclose(encoder.transform({"x": ["1,500", ""], "y": [True, False]}), [[0.5, 2**0.5], [2, 0]])


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"kinds": {"spent": "number"}}, TABLE, "Is it 'spend'"),
        ({"kinds": {"spend": "money"}}, TABLE, "must be one of"),
        ({"kinds": {"remark": "number"}}, TABLE, "cannot be read"),
        ({"weights": {"spend": -1}}, TABLE, "weight of column 'spend'"),
        ({"pca": 4}, TABLE, "pca=4"),
        ({}, TABLE[["ref", "country"]], "No column is left"),
        ({}, TABLE[["app", "app"]], "Several columns are called 'app'"),
        ({}, TABLE[:0], "0 sample"),
        ({}, "customers.csv", "Expected a DataFrame"),
    ],
)
def test_bad_input_is_named(options, table, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder(**options).fit(table)


def test_new_rows_must_have_the_columns_in_use_and_say_what_is_unread():
    encoder = TableEncoder().fit(TABLE)
    with pytest.raises(ValueError, match=r"lacks columns .* 'spend'"):
        encoder.transform(TABLE.drop(columns="spend"))
    with pytest.warns(UserWarning, match="'pending' counts as missing"):
        encoder.transform(TABLE.assign(spend="pending"))


@pytest.mark.filterwarnings("ignore")
def test_passes_the_checks_of_scikit_learn():
    check_estimator(TableEncoder())


def test_python_does_no_work_for_each_row():
    def calls(n_rows):
        table, profiler = subscribers(n_rows).astype(str), cProfile.Profile()
        with profiler:
            for name, column in table.items():  # one by one, since the profiler sees only this thread
                read_column(name, column, Request())
            TableEncoder().fit_transform(table)
        return sum(entry.callcount for entry in profiler.getstats())

    assert calls(40_000) < 1.5 * calls(4_000)
