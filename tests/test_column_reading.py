"""What a column is taken to be, and what its cells are read as."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuclust.analysis.columns import AmbiguousColumnError, UnreadableCellError
from gpuclust.analysis.reading import read_table

nan = np.nan
MEASURED = [f"{value:.1f}" for value in np.linspace(1, 99, 60)]


def read(cells, name="x", **options):
    return read_table({name: cells}, **options).columns[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 1.5", "2\u00a0", "", " ", "NA", "n/a", "#N/A", "null", "?", "-", None], [1.5, 2, *[nan] * 9]),
        (["1,5", "-2,250", "3e2"], [1.5, -2.25, 300]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,234.5", "1,234", ".5"], [1234.5, 1234, 0.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["1 234,5", "1\u202f000", "1'234.25"], [1234.5, 1000, 1234.25]),
        (["12,34,567", "5"], [1234567, 5]),
        (["$1,200.00", "-$3", "($4.50)", "5-", "\u22126", "+7"], [1200, -3, -4.5, -5, -6, 7]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["1.5", "2.5", "\uff17\uff0e\uff15"], [1.5, 2.5, 7.5]),
        (["01", "12", "07"], [1, 12, 7]),
        ([Decimal("1.234"), None, Decimal("2.5")], [1.234, nan, 2.5]),
        ([1.234, "NA", 2, "3.125"], [1.234, nan, 2, 3.125]),
        (pd.array([3, None, 8], "Int64"), [3, nan, 8]),
        (pd.to_timedelta([1, 2], "h"), [3600, 7200]),
        (["1:30:00", "0:00:05", "2:15 PM"], [5400, 5, 51300]),
    ],
)
def test_numbers(cells, values):
    column = read(cells)
    assert column.kind == "number"
    assert_array_equal(column.values, values)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2023-09-25"],
        ["2024/2/1", "2023.09.25"],
        ["01/02/2024", "25/09/2023"],
        ["2/1/24", "9/25/23"],
        ["1.2.2024", "25.09.23"],
        ["1 Feb 2024", "25-SEP-23"],
        ["February 1st, 2024", "Monday, Sept. 25, 2023"],
        ["01Feb2024", "25th of September 2023"],
        ["2024-02-01T01:30:00+01:30", "2023-09-25T00:00:00Z"],
        ["1/31/2024 7:00 PM -0500", "9/25/2023 12:00:00.000 am"],
        ["20240201", "20230925"],
        [20240201, 20230925],
        [datetime.date(2024, 2, 1), datetime.date(2023, 9, 25)],
        pd.to_datetime(["2024-02-01 09:00", "2023-09-25 09:00"]).tz_localize("Asia/Tokyo"),
    ],
)
def test_dates(cells):
    column = read(cells)
    assert column.kind == "date"
    assert_array_equal(column.values, np.array(["2024-02-01", "2023-09-25"], "M8[s]").astype(float))


@pytest.mark.parametrize(
    ("cells", "option", "readings"),
    [
        (["7", "1,234"], "decimal", {".": 1234, ",": 1.234}),
        (["7", "1.234"], "decimal", {".": 1.234, ",": 1234}),
        (["1/1/1970", "01/02/1970"], "dayfirst", {False: 86_400, True: 31 * 86_400}),
    ],
)
def test_two_readings_are_an_error_until_an_option_settles_them(cells, option, readings):
    with pytest.raises(AmbiguousColumnError, match=rf"'x' holds '{cells[1]}'.*row 1.*{option}="):
        read(cells)
    assert {choice: read(cells, **{option: choice}).values[1] for choice in readings} == readings


def test_other_columns_settle_a_spelling_only_if_they_agree():
    table = {
        "a": ["1.234", "2.500"],
        "b": ["0,5", "1,25"],
        "c": ["2/1/1970", "3/1/1970"],
        "d": ["13/1/1970"] * 2,
    }
    a, _, c, _ = read_table(table).columns
    assert (a.values[0], c.values[0]) == (1234, 86_400)
    with pytest.raises(AmbiguousColumnError):
        read_table({**table, "e": ["0.5", "1.5"]})


@pytest.mark.parametrize("row", [0, 2345, 4999])
def test_one_cell_anywhere_settles_or_spoils_a_long_column(row):
    cells = [f"{1 + i / 1000:.3f}" for i in range(5000)]
    cells[row] = "2.5"
    assert read(cells).values[1] == 1.001
    cells[row] = "2,5"
    assert read(cells).values[1] == 1001
    cells[row] = "12 kg"
    with pytest.raises(UnreadableCellError, match=rf"'12 kg'.*row {row}\)"):
        read(cells)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["007", "012", "100"], "id"),
        ("x", [f"C-{i}" for i in range(50)], "id"),
        ("x", list(range(1, 51)), "id"),
        ("x", np.random.RandomState(0).permutation(900) * 3 + 5000, "id"),
        ("x", [10**18 + 3 * i for i in range(50)], "id"),
        ("CustomerID", [904, 17, 655], "id"),
        ("Unnamed: 0", [0, 4, 9], "id"),
        ("store_id", [904, 17, 655] * 9, "category"),
        ("x", ["02134", "10001"] * 9, "category"),
        ("paid", [904, 17, 655], "number"),
        ("lines of code", [904, 17, 655], "number"),
        ("x", np.random.RandomState(0).choice(10**6, 300, replace=False), "number"),
        ("x", [f"a long remark, number {i}" for i in range(50)], "text"),
        ("x", ["0", "1", "2", "3+"] * 9, "category"),
        ("x", ["1-5", "6-10", "11-20"] * 9, "category"),
        ("x", ["1.2.10", "2.0.11"] * 9, "category"),
        ("x", ["may", "oct"] * 9, "category"),
        ("x", ["red", "green", "blue"], "category"),
        ("x", pd.Categorical([10, 20, 30] * 9), "category"),
        ("x", ["Yes", " no", "TRUE", "n", ""], "boolean"),
        ("x", [0, 1, None], "boolean"),
        ("x", ["1", "", "1"], "boolean"),
        ("x", pd.cut([1, 5, 9] * 9, 3), "category"),
        ("x", ["a", "a "], "constant"),
        ("x", [5, 5, None], "constant"),
        ("x", ["", "NA"], "empty"),
        ("x", [None, None], "empty"),
    ],
)
def test_kinds(name, cells, kind):
    assert read(cells, name).kind == kind


def test_categories_ignore_case_and_spaces_and_keep_real_answers():
    column = read(["New York", "new  york ", "New York", "None", "unknown", "N/A", "a", "A"])
    assert column.labels == ("A", "a", "New York", "None", "unknown")
    assert column.values.tolist() == [2, 2, 2, 3, 4, -1, 1, 0]
    assert read(["NA", "EU", "EU", ""]).labels == ("EU", "NA")
    assert read(["Per\u00fa", "Peru\u0301", "Chile"]).values.tolist() == [1, 1, 0]


def test_words_and_infinity_among_numbers_are_missing_and_reported():
    column = read([*MEASURED, "not given", "inf"])
    assert (column.kind, column.n_missing) == ("number", 2)
    assert "'not given', 'inf' counts as missing" in column.warning
    assert "infinity" in read([1.5, 2, np.inf]).warning
    assert read(["1", "2", "3"] * 9 + ["No data"]).kind == "number"
    assert "but also '3x'" in read(["1", "2", "3"] * 9 + ["3x"]).warning
    told = read([*MEASURED, "Not given", "-999.0", "<5"], missing=["not given", -999, "<5"])
    assert (told.n_missing, told.warning) == (3, "")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*MEASURED, "<5"], "'<5' cannot be read"),
        ([*MEASURED, "1,23,4"], "'1,23,4' cannot be read"),
        (["2024-01-05", "2024-01-06", "2024-02-30"], "'2024-02-30' cannot be read"),
        ([*MEASURED, "10\u00b2"], "cannot be read"),
        (["$5", "€6"], "mixes amounts"),
    ],
)
def test_cells_that_would_be_misread_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells)
