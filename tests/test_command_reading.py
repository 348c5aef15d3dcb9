"""Tables as people save them give the clean table's model, or a message that names the cause and the cure."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import command_cases
from tests.command_cases import GROUPS, cells, command, labels, record, shop, succeed

workplace, no_pictures = command_cases.workplace, command_cases.no_pictures
pytestmark = pytest.mark.usefixtures("workplace", "no_pictures")

RUN = "run --k 3 --out out"
CLEAN = shop().to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)


def saved(table=None, **options):
    return (shop() if table is None else table).to_csv(index=False, lineterminator="\n", **options)


def with_dates(form):
    return saved(shop().assign(joined=pd.to_datetime(shop()["joined"]).dt.strftime(form)))


def assert_is_the_shop():
    run, table = record(), shop()
    assert cells("out/labels.csv")[1:] == [
        [i, str(group)] for i, group in zip(table["id"], GROUPS, strict=True)
    ]
    assert sum(row[0] == "city" for row in cells("out/profile.csv")) == 3
    found = {c["column"]: (c["kind"], c["missing"], c["low"], c["high"]) for c in run["columns"] if c["used"]}
    assert found == {
        "joined": ("date", 0, f"{table['joined'].min()} 00:00:00", f"{table['joined'].max()} 00:00:00"),
        "income": ("number", 1, table["income"].min(), table["income"].max()),
        "visits": ("number", 0, table["visits"].min(), table["visits"].max()),
        "city": ("category", 0, None, None),
    }


SAME = {
    "clean": CLEAN,
    "decimal commas": saved(sep=";", decimal=","),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "all quoted": saved(quoting=1),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 9).replace("\n", "\r\n", 9),
    "empty rows": HEADER + "\n  \n,,,,\n".join(LINES) + ",,,,\n\n",
    "title": "Customers, 2024\n\n" + CLEAN,
    "padded title": "Customers,,,,\n,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + saved(sep=";"),
    "stray spaces": CLEAN.replace(",", " , ").replace(" , 20", ", 20").replace(" , ", ",", 1),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "n/a": saved(na_rep="n/a"),
    "full width": CLEAN.replace(",1", ",\N{FULLWIDTH DIGIT ONE}", 2),
    "full stop": CLEAN.replace("York", "York.", 1),
    "thousands": saved(float_format="{:,.2f}".format),
    "day first": with_dates("%d.%m.%Y"),
    "month names": with_dates("%b %d, %Y"),
    "all at once": "\ufeffKunden;;;;\r\n\r\n" + saved(sep=";", decimal=",", na_rep="-").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("name", SAME)
def test_another_way_of_saving_changes_nothing(name):
    Path("table.csv").write_bytes(SAME[name].encode())
    succeed(RUN, "table.csv")
    assert_is_the_shop()


SETTLED = {
    "cp1252": (CLEAN.encode("cp1252"), "--encoding cp1252"),
    "units": (HEADER + ",,EUR,a year,\n" + BODY, "--drop-first 1"),
    "totals": (CLEAN + "Total,,1,2,\n", "--drop-last 1"),
    "bare sums": (CLEAN + f",,{shop()['income'].sum():.2f},{shop()['visits'].sum()},\n", "--drop-last 1"),
    "two headers": ("who,when,money,use,where\n" + CLEAN, "--header-row 2"),
    "colons": (saved(sep=":"), "--delimiter :"),
    "dirty cell": (saved(na_rep="about 9"), "--missing"),
}


@pytest.mark.parametrize("name", SETTLED)
def test_a_doubt_names_the_option_that_settles_it(name):
    text, option = SETTLED[name]
    Path("table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert command(RUN, "table.csv").is_refusal(option.split()[0])
    succeed(RUN, "table.csv", *option.split(), *["about 9"] * (name == "dirty cell"))
    assert_is_the_shop()


@pytest.mark.parametrize(
    ("text", "option", "highest"),
    [
        ("a;b\n1,5;2,5\n3,25;4,1\n7,5;0,5\n", "", 7.5),
        ("a;b\n1,500;2\n3,250;4\n7,125;3\n", "", 7.125),
        ("a,b\n1.500,2\n3.250,4\n7.125,3\n", "", 7.125),
        ("a;b\n1.500;2,5\n3.250;4\n7.125;3\n", "", 7125),
        ("a;b\n1.500;2\n3.250;4\n7.125;3\n", "--decimal ,", 7125),
        ("a;b\n1,500;2\n325;4\n7,125;3\n", "--decimal .", 7125),
        ("a\n1,5\n3,25\n7,5\n", "--delimiter ;", 7.5),
        ("a,b\n01/02/2024,2\n03/04/2024,4\n02/05/2024,3\n", "--date-order day-first", "2024-05-02 00:00:00"),
        ("9.5,2\n3.5,4\n7.5,3\n", "", 9.5),
        ("0,1\n9.5,2\n3.5,4\n7.5,3\n", "", 9.5),
        ("2020,2021\n9.5,2\n3.5,4\n7.5,3\n", "--header-row 1", 9.5),
        ("20,21\n9.5,2\n3.5,4\n", "--header-row 0", 20),
    ],
)
def test_what_has_two_readings_is_never_guessed(text, option, highest):
    Path("table.csv").write_text(text)
    if option:
        assert command("run table.csv --k 2 --out out").is_refusal(option.split()[0])
    succeed(f"run table.csv --k 2 --out out {option}")
    assert (record()["columns"][0]["high"], len(labels())) == (highest, 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["empty"]),
        ("\n \n", ["empty"]),
        (HEADER, ["no rows"]),
        (HEADER + LINES[0], ["No column is left"]),
        (HEADER + LINES[0] + "002,2020-01-01\n" + BODY, ["Line 3", "2 cells"]),
        (CLEAN + BODY * 3 + "1,2,3,4,5,6\n", ["Line 362", "6 cells"]),
        (CLEAN.replace(",Köln", ',"Köln', 1), ["quote"]),
        (CLEAN + CLEAN, ["header", "again"]),
    ],
    ids=["empty", "blank", "header only", "one row", "short line", "long line", "open quote", "joined files"],
)
def test_a_broken_file_is_refused(text, words):
    Path("table.csv").write_bytes(text.encode())
    assert command(RUN, "table.csv").is_refusal(*words)
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npy", "a.csv", "a.csv.gz", "a.npz"])
def test_bytes_of_another_format_are_refused(name):
    Path(name).write_bytes(np.random.default_rng(0).bytes(2000))
    assert command(RUN, name).is_refusal(name)


def test_other_containers():
    Path("a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    Path("a.txt").write_bytes(saved(sep="\t").encode("utf-16"))
    shop().assign(joined=pd.to_datetime(shop()["joined"])).to_parquet("a.PARQUET")
    for name in ("a.csv.gz", "a.txt", "a.PARQUET"):
        succeed(RUN, name, "--overwrite")
        assert_is_the_shop()


def test_workbooks():
    pytest.importorskip("openpyxl")
    pytest.importorskip("python_calamine")
    table = shop().assign(joined=pd.to_datetime(shop()["joined"]))
    for name, other in (("one.xlsx", pd.DataFrame({"notes": ["From the till"]})), ("two.xlsx", table[:9])):
        with pd.ExcelWriter(name, engine="openpyxl") as book:
            other.to_excel(book, sheet_name="first", index=False)
            table.to_excel(book, sheet_name="customers", index=False, startrow=2, startcol=1)
    succeed(RUN, "one.xlsx")
    assert_is_the_shop()
    assert command(RUN, "two.xlsx", "--overwrite").is_refusal("--sheet", "'customers'")
    succeed(RUN, "two.xlsx", "--overwrite", "--sheet", "customers")
    assert_is_the_shop()


def test_a_name_is_a_path_and_no_pattern():
    Path("sho[p].csv").write_bytes((HEADER + "".join(LINES[:50])).encode())
    succeed(RUN, "sho[p].csv")
    assert len(labels()) == 50
    for name in ("sh*.csv", Path("shop.csv").resolve().as_uri()):
        assert command(RUN, name, "--overwrite").code == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_need_not_be_utf_8():
    Path("caf\udce9.csv").write_bytes(CLEAN.encode())
    succeed("run caf\udce9.csv --k 3 --out \udce9t\udce9")
    assert record("\udce9t\udce9")["input"]["rows"] == len(GROUPS)


def test_lists_in_parquet_do_not_name_the_rows():
    shop().assign(id=[[number] for number in range(len(GROUPS))]).to_parquet("a.parquet")
    succeed(RUN, "a.parquet")
    assert cells("out/labels.csv")[:2] == [["row", "cluster"], ["1", str(GROUPS[0])]]


def test_an_array_of_objects_is_not_unpickled():
    np.save("objects.npy", np.array([[{}, 1]], object))
    assert command(RUN, "objects.npy").is_refusal("array of numbers")


@pytest.mark.parametrize("odd", ["0290", "+290", "0x290", "2.90", "1e3", "NA", " 290 ", "9" * 25, 'a,"b"\nc'])
def test_an_id_comes_back_as_typed(odd):
    """Also one that first departs from plain numbers below the rows that decide a column's type."""
    ids = [*map(str, range(1000, 1269)), odd]
    pd.concat([shop()] * 3).assign(id=ids).to_csv("table.csv", index=False)
    succeed(RUN, "table.csv", *["--id", "id"] * (odd not in ("0290", "+290")))
    assert [row[0] for row in cells("out/labels.csv")] == ["id", *ids]
