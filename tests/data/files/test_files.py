import re
import sys
import warnings
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayeslin.data.files import bulk, grids
from bayeslin.data.files.readers import read
from bayeslin.errors import DataError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PLAIN = "site,dose,count\nNorth,1.5,3\nSüd,-2.25,0\nEast,1200.5,12\n"
EXPECTED = {"site": ["North", "Süd", "East"], "dose": [1.5, -2.25, 1200.5], "count": [3, 0, 12]}
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
GRID = [list(EXPECTED), *map(list, zip(*EXPECTED.values(), strict=True))]


@pytest.fixture
def parse(tmp_path):
    def parse(text, saved_as="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(saved_as))
        return read(path, **options)

    return parse


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.XLSX")
        return tmp_path / "book.XLSX"

    return workbook


SAME_TABLE = {
    "plain": PLAIN,
    "byte-order mark": "\ufeff" + PLAIN,
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "decomposed accent": PLAIN.replace("ü", "u\u0308"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces around": PLAIN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', PLAIN),
    "empty rows": PLAIN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators below the names": re.sub(r"(\d)\n", r"\1,\n", PLAIN),
    "title": "Trial results\n" + PLAIN,
    "padded title": "Trial results,,\n,,\n" + PLAIN,
    "export details": "Exported,2024-05-01\nBy,Ann\n\n" + PLAIN,
    "decimal comma": GERMAN,
    "title with a comma": "Results, final\n\n" + GERMAN,
    "thousands point": GERMAN.replace("1200", "1.200"),
    "thousands space": GERMAN.replace("1200", "1\u00a0200"),
    "thousands comma": PLAIN.replace("1200.5", '"1,200.5"'),
    "typographic minus": PLAIN.replace("-", "\u2212"),
    "currency": re.sub(r"\d+\.", r"$\g<0>", PLAIN),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(parse, form):
    assert parse(SAME_TABLE[form]).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("a,b\n", "no table"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", "row 3 has 3 .*3, 4"),
        ("a,b\n1,2,3\n4,5,6\n", "row 2 has 3"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3"),
        ("a,b,a\n1,2,3\n", "several columns the name 'a'"),
        ("1.5,2\n3.5,4\n5.5,6\n", "where the column names should be"),
        ("x\n1,5\n2,5\n3,5\n", "--sep"),
        ("a,b\nkg,m\n1,2\n3,4\n", "units"),
        ('a,b\n1,"1,234"\n2,"5,678"\n', "'b' has '1,234' in row 2.*--decimal"),
        ("a;b\n1;980\n2;1.234\n", "'b' has '1.234' in row 3.*--decimal"),
        ("a\tb\n1,5\t1.234\n2,5\t5.678\n", "--decimal"),
        (PLAIN + "Total,1199.75,15\n", "Row 5 .* --last-row 4"),
        ("a,b\n1,10\n2,30\n4,20\n7,60\n", "Row 5 looks like a total"),
        ("a,b\nx,10\ny,30\nz,20\n,60\n", "Row 5 looks like a total"),
    ],
)
def test_what_could_be_misread_is_refused(parse, text, message):
    with pytest.raises(DataError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ('x\n"1,234"\n12\n', {"decimal": "."}, [1234, 12]),
        ('x\n"1,234"\n12\n', {"decimal": ","}, [1.234, 12]),
        ("x\n1.234\n12\n", {}, [1.234, 12]),
        ("x;y\n1,234;0,5\n12;1\n", {}, [1.234, 12]),
        ("x\n1,5\n2,5\n", {"sep": ";"}, [1.5, 2.5]),
        ("x  y\n1   2\n3 4\n", {"sep": " "}, [1, 3]),
        ("g,h\nx,y\n1,2\n3,4\n", {"header_row": 2}, [1, 3]),
        ("x,2020\na,1\nb,2\n", {"header_row": 1}, ["a", "b"]),
        ("x,y\n1,2\n3,4\nSource: us\n", {"last_row": 3}, [1, 3]),
        ("x,y\n1,10\n2,30\n4,20\n7,60\n", {"last_row": 5}, [1, 2, 4, 7]),
        ("x,y\n1,0\n0,1\n0,0\n1,1\n", {}, [1, 0, 0, 1]),
        (",x\n0,5\n1,6\n", {}, [5, 6]),
        ("x\nTRUE\nfalse\n", {}, [True, False]),
        ("x\n1_2\n3_4\n", {}, ["1_2", "3_4"]),
        ("x\n12%\n7.5 %\n", {}, [12, 7.5]),
        ("x\n$12\n€7\n", {}, ["$12", "€7"]),
        ("x\n2024-01-31\n", {}, [pd.Timestamp(2024, 1, 31)]),
        ("x;y\n1,5;1\n2,5;2\nlost;3\n", {}, ["1.5", "2.5", "lost"]),
    ],
)
def test_values(parse, text, options, values):
    assert parse(text, **options)["x"].tolist() == values


def test_a_wrong_decimal_mark_is_refused(parse):
    with pytest.raises(DataError, match=r"'1\.5' in row 2"):
        parse(PLAIN, decimal=",")


def test_na_is_a_gap_among_numbers_and_a_label_among_labels(parse):
    text = "country,x\nNA,1\nDE,NA\n,3\n"
    with pytest.warns(UserWarning, match="'NA' in column 'country'"):
        frame = parse(text)
    assert frame.isna().to_dict("list") == {"country": [0, 0, 1], "x": [0, 1, 0]}
    assert parse(text, na=[""]).equals(frame)
    assert parse(text, na=["NA"])["country"].isna().tolist() == [True, False, True]


def test_the_index_holds_the_rows_of_the_file(parse):
    assert parse("Title\n\nx,y\n1,2\n\n3,4\n").index.tolist() == [4, 6]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(parse, encoding):
    with pytest.raises(DataError, match="--encoding"):
        parse(PLAIN, saved_as=encoding)
    assert parse(PLAIN, saved_as=encoding, encoding=encoding).to_dict("list") == EXPECTED


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_table_is_found_inside_a_sheet(workbook, decimal):
    path = workbook(trial=[[], [None, "Trial results"], [], *([None, *row] for row in GRID)])
    frame = read(path, decimal=decimal)
    assert frame.to_dict("list") == EXPECTED
    assert frame.index.tolist() == [5, 6, 7]


def test_one_of_several_sheets_must_be_named(workbook):
    assert read(workbook(notes=[["Read me"]], trial=GRID)).to_dict("list") == EXPECTED
    path = workbook(pilot=GRID[:2], trial=GRID)
    with pytest.raises(DataError, match="'pilot', 'trial'.*--sheet"):
        read(path)
    with pytest.raises(DataError, match="Did you mean 'trial'"):
        read(path, sheet="trail")
    assert read(path, sheet="trial").to_dict("list") == EXPECTED


def test_parquet(tmp_path):
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "table.parquet")
    assert read(tmp_path / "table.parquet").to_dict("list") == EXPECTED


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("not what it claims")
    with pytest.raises(DataError, match=name):
        read(tmp_path / name)


def test_a_missing_extra_is_named(workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(DataError, match="'excel' extra"):
        read(workbook(trial=GRID))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    values=st.lists(st.floats(allow_nan=False), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, marks):
    path, (sep, decimal) = tmp_path_factory.getbasetemp() / "numbers.csv", marks
    pd.DataFrame({"site": "a", "x": values}).to_csv(path, sep=sep, decimal=decimal, index=False)
    frame = read(path, decimal=decimal, last_row=len(values) + 1)
    np.testing.assert_array_equal(frame["x"], values)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(text=st.text('a10.,;"-$ \t\n\n', max_size=40))
def test_any_text_gives_all_its_last_rows_or_a_data_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        frame = read(path)
    except DataError:
        return
    lines = text.split("\n")
    if '"' not in text:
        filled = {row for row, line in enumerate(lines, 1) if set(line) & set("a10.-$")}
        assert {row for row in filled if row > frame.index[0]} <= set(frame.index)


ODDITIES = [
    *("", " ", "NA", "NA ", ".", "-999", "true", "lost", "Total", "2024-01-31", "$5", "inf"),
    *("1.234", "1,234", "0.5", "0,5", "1e3", "+4", " 7 ", "1 200", "−3", "1_0", "9" * 20),
    *('"6"', '""', '"a,;b"', '"a""b"', '"a"b', 'a"b', '"a\nb"', '"a', "\n", "\n\n", ",", ";"),
]
COLUMNS = ["{n}", "{n}{mark}25", "{n}{mark}125", "g{n}", '"g {n}"', "", "TRUE"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    kinds=st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=3),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    odd=st.dictionaries(
        st.tuples(st.sampled_from([3, 150, 249]), st.integers(0, 2)),
        st.sampled_from(ODDITIES),
        max_size=2,
    ),
    options=st.sampled_from([{}, {}, {"na": ["-999"]}, {"decimal": ","}, {"last_row": 230}]),
)
def test_a_long_file_reads_in_bulk_as_it_does_cell_by_cell(
    tmp_path_factory, kinds, marks, odd, options
):
    path, (sep, mark) = tmp_path_factory.getbasetemp() / "long.csv", marks
    lines = [
        sep.join(
            odd.get((row, at), kind.format(n=row % 7 + 1, mark=mark))
            for at, kind in enumerate(kinds)
        )
        for row in range(250)
    ]
    path.write_text("\n".join([sep.join("abc"[: len(kinds)]), *lines, ""]), encoding="utf-8")

    def outcome():
        try:
            with warnings.catch_warnings(action="ignore"):
                frame = read(path, sep=sep, **options)
        except DataError as error:
            return str(error)
        return frame.to_csv(), frame.dtypes.to_dict()

    with mock.patch.object(bulk, "split", return_value=None):
        expected = outcome()
    assert outcome() == expected


def test_a_long_regular_file_is_read_in_bulk_to_the_last_bit(parse):
    values = np.random.default_rng(0).normal(size=300)
    text = pd.DataFrame({"x": values, "g": "a; b"}).to_csv(sep=";", decimal=",", index=False)
    with mock.patch.object(grids, "transposed", wraps=grids.transposed) as by_cell:
        np.testing.assert_array_equal(parse(f"Title\n\n{text}\n;\n")["x"], values)
    assert by_cell.call_count == 1
