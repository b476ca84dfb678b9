"""Files as people save them read like the clean file, or are refused with the cause."""

import bz2
import gzip
import io

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbnn.tables.files import STANDARD_INPUT, read_cells
from jaxbnn.tables.reading import read_new_file, read_training_file
from jaxbnn.tables.style import Dialect
from jaxbnn.tables.training import read_training

CLEAN = """\
area,town,sold,garden,price
41.5,Zürich,2024-01-25,true,1200.5
1.125,Oslo,2024-02-03,false,980.25
77.25,Oslo,2024-03-04,true,1500.75
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines()


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def numbers(path, **dialect):
    """The inputs that a network would get, with the target last."""
    x, y, *_ = read_training_file(path, "price", Dialect(**dialect))
    encoding, training, _ = read_training(x, y)
    return np.column_stack([encoding.expand(training.codes), training.y]).tolist()


SAME_TABLE = {
    "semicolons and decimal commas": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200").replace("1500", "1.500"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaces": CLEAN.replace(",", " "),
    "R's names of rows": HEADER + "".join(f'\n"{i}",{row}' for i, row in enumerate(ROWS, 1)),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "Sales, by town\n\n" + GERMAN,
    "padded title that is the target's name": "price,,,,\n,,,,\n" + CLEAN,
    "comments above": "# Exported: 2024-05-06\nsep=,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces and capitals": CLEAN.upper().replace(",", ", "),
    "quotes and money": CLEAN.replace("1200.5", '"$1,200.50"').replace("Oslo", '"Oslo"'),
    "day first": CLEAN.replace("2024-01-25", "25/01/2024").replace("2024-02-03", "3/2/2024"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_variant_reads_like_the_clean_file(write, name):
    clean = numbers(write(CLEAN))
    assert [row[0] for row in clean] == [41.5, 1.125, 77.25] and clean[0][-1] == 1200.5
    encoding = read_training(*read_training_file(write(CLEAN), "price", Dialect())[:2])[0]
    assert numbers(write(SAME_TABLE[name])) == clean
    new = read_new_file(write(SAME_TABLE[name]), encoding, Dialect())[0]
    assert encoding.expand(encoding.read(new)[0]).tolist() == [row[:-1] for row in clean]


def test_parquet_reads_like_the_clean_file_whatever_its_name(write, tmp_path):
    query = f"SELECT * REPLACE (area::DECIMAL(9, 3) AS area) FROM '{write(CLEAN)}'"
    duckdb.sql(query).write_parquet(str(tmp_path / "a.parquet"))
    path = (tmp_path / "a.parquet").rename(tmp_path / "it's [1].PARQUET")
    assert numbers(path) == numbers(write(CLEAN))


@pytest.mark.parametrize(("name", "library"), [("a.csv.gz", gzip), ("A.CSV.BZ2", bz2)])
def test_a_compressed_file_reads_like_the_clean_one(write, name, library):
    packed = library.compress(GERMAN.encode())
    assert numbers(write(packed, name)) == numbers(write(CLEAN))
    with pytest.raises(ValueError, match="could not be read"):
        numbers(write(packed[:-20], name))


def test_standard_input_reads_like_the_clean_file(write, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert numbers(STANDARD_INPUT) == numbers(write(CLEAN))


def test_a_workbook_reads_like_the_clean_file(write, tmp_path):
    table, path = pd.read_csv(write(CLEAN), parse_dates=["sold"]), tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Cover")
        table.to_excel(book, sheet_name="2024", index=False, startrow=2, startcol=1)
        book.sheets["2024"]["A1"] = "Sales"
    assert numbers(path) == numbers(write(CLEAN))
    with pd.ExcelWriter(path, mode="a") as book:
        table[::-1].to_excel(book, sheet_name="2025", index=False)
    with pytest.raises(ValueError, match=r"'2024', '2025' all have the columns.*--sheet"):
        numbers(path)
    assert numbers(path, sheet="2025") == numbers(write(CLEAN))[::-1]


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_cell_that_is_merged_downwards_holds_for_each_row(tmp_path):
    table = pd.DataFrame({"town": ["Ayr", None, "Ely", None], "price": [3, 5, 4, 9]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        table.to_excel(book, index=False)
        for cells in "A2:A3", "A4:A5":
            book.sheets["Sheet1"].merge_cells(cells)
    x, *_ = read_training_file(tmp_path / "a.xlsx", "price", Dialect())
    assert x.cells["town"].tolist() == ["Ayr", "Ayr", "Ely", "Ely"]


def test_stray_quotes_swallow_no_rows_but_a_cell_may_have_several_lines(write):
    rows = [f"{row % 7},small,{row % 5}.5" for row in range(120)]
    rows[40], rows[70] = '1,"big,2.5', '1,big",2.5'
    with pytest.raises(ValueError, match=r'" in line 42 .* closed only in line 72'):
        numbers(write("\n".join(["a,size,price", *rows])))
    rows[40], rows[70] = '1,"big,\nwide, and\nlow",2.5', '1,5" nail,2.5'
    assert len(numbers(write("\n".join(["a,size,price", *rows])))) == 120


def test_a_file_of_nothing_but_decimal_commas(write):
    assert numbers(write("a;price\n1,5;2,5\n3,5;4,5\n")) == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize(
    ("content", "message", "flag", "first_input"),
    [
        (
            "a;price\n1.500;1\n2.250;2\n",
            "'a' has '1.500' in row 1.*--decimal",
            {"decimal": ","},
            1500,
        ),
        ('a,price\n"1,500",1\n7,2\n', "'a' has '1,500' in row 1.*--decimal", {"decimal": ","}, 1.5),
        ("a,price\n02/01/1970,1\n03/01/1970,2\n", "--dates", {"dates": "day-first"}, 86400),
        ("é,price\n5,1\n6,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, 5),
        ("a:price\n5:1\n6:2\n", "--separator", {"separator": ":"}, 5),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(
    write, content, message, flag, first_input
):
    with pytest.raises(ValueError, match=message):
        numbers(write(content))
    assert numbers(write(content), **flag)[0][0] == first_input


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.replace("price", "prize"), "a.csv", "no column 'price'. Did you mean 'prize'"),
        (CLEAN.replace("1.125", "1 kg"), "a.csv", "'area' has '1 kg' in row 2"),
        (CLEAN.replace("980.25", "high"), "a.csv", "'price' has 'high' in row 2"),
        (CLEAN.replace("77.25", "77,25"), "a.csv", "more cells in row 3 than the 5"),
        (CLEAN.replace("town", "area"), "a.csv", "Several columns are called 'area'"),
        (CLEAN.replace("Zürich", '"Zürich'), "a.csv", 'unclosed "'),
        pytest.param(
            "a,price\n" + "1,2\n" * 3000 + '"1,2\n3,4\n', "a.csv", 'unclosed "', id="late quote"
        ),
        (HEADER, "a.csv", "no rows"),
        ("", "a.csv", "no rows"),
        (CLEAN, "a.parquet", "could not be read"),
        (CLEAN, "a.xlsx", "could not be read"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(write, content, name, message):
    with pytest.raises(ValueError, match=message):
        numbers(write(content, name))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN + "5,Oslo,2024-05-05,true,n/a\n", "no value in row 4, so 1 of 4 rows are left out"),
        (CLEAN + "119.875,Total,,,3681.5\n", "other values in row 4. Such rows are no data"),
        (CLEAN + "Source: the land registry\n", "fewer cells in row 4"),
        ("Sales\n" + CLEAN, "above the header: 'Sales'"),
    ],
)
def test_no_row_is_left_out_without_a_note(write, content, note):
    _, y, notes = read_training_file(write(content), "price", Dialect())
    assert len(y) == 3 and note in notes[0]


def test_columns_can_be_ignored_or_made_categories(write):
    path = write(CLEAN.replace("1.125", "1 kg"))
    x, *_ = read_training_file(path, "price", Dialect(), ["SOLD", "town"], ["area"])
    assert list(x.cells) == ["area", "garden"] and x.cells["area"].cat.categories[0] == "1 kg"


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.lists(st.text("a1#'\",;|\\\n=", min_size=1, max_size=5), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_and_no_row_is_lost(tmp_path_factory, texts, separator):
    path = tmp_path_factory.mktemp("texts") / "data.csv"
    table = pd.DataFrame({"note": texts, "price": "1"})
    table.to_csv(path, sep=separator, index=False)
    assert read_cells(path, ["price"], Dialect())[0].cells.to_dict("list") == table.to_dict("list")
