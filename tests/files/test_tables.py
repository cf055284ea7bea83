from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from colonyforge.errors import ColonyError
from colonyforge.files.tables import Layout, detect_layout, table_rows

ROWS = [{"item_id": "007", "name": "Tea, green"}, {"item_id": "010", "name": "Café"}]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('item_id,name\n007,"Tea, green"\n010,Café\n', [2, 3]),
        ("Item ID;NAME\r\n007;Tea, green\r\n010;Café", [2, 3]),
        ("Stock, March\n\nitem_id\tname\n007\tTea, green\n\t\n010\tCafé\n", [4, 6]),
        ('Stock,,\n,,\nitem_id, name,\n007, "Tea, green",\n010, Café,\n', [4, 5]),
        ("```csv\nitem_id;name\n007;Tea,\xa0green\n010;Café\n```", [3, 4]),
        ("sep=;\nitem_id;name\n007;Tea, green\nitem_id;name\n010;Café\n", [3, 5]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_way_of_saving_gives_the_same_rows(text, lines, encoding):
    rows = table_rows(text.encode(encoding), "a.csv")
    assert [(row.line, row.values) for row in rows] == list(zip(lines, ROWS, strict=True))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": "1,5", "b": "2,5"}),
        ("question\nWhy; really?\nHow\nWho\n", {"question": "Why; really?"}),
        ("a,b,c\n1,2\n3,4\n", {"a": "1", "b": "2", "c": ""}),
        (",a,a\nx,y,z\n", {"column_1": "x", "a": "y", "a_3": "z"}),
        ("city,2023,2024\nRome,15,16\n", {"city": "Rome", "2023": "15", "2024": "16"}),
    ],
)
def test_unusual_tables_lose_nothing(text, values):
    assert table_rows(text.encode(), "a.csv")[0].values == values


def test_a_row_knows_the_line_on_which_it_starts():
    assert [row.line for row in table_rows(b'a,b\nx,"1\n2"\ny,3\n', "a.csv")] == [2, 4]


def test_the_layout_comes_from_a_sample_that_ends_anywhere():
    assert detect_layout('Report\n\na;b\n1;2\n3;"cut') == Layout(";", 3, ("a", "b"))


def test_json_lines_keep_their_types():
    [row] = table_rows(b'\n{"Item ID": "007", "tags": [1]}\r\n', "a.jsonl")
    assert (row.line, row.values) == (2, {"item_id": "007", "tags": [1]})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", 'a,b\n1,"open\n2,3\n', "line 2: a quote is never closed"),
        ("a.csv", "a,b\nx,1,5\ny,2,5\n", "line 2: 3 cells under a header of 2"),
        ("a.csv", "A-1,Tea,2.50\nA-2,Cake,3.00\n", "line 1: this looks like data"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
        ("a.jsonl", '{"a": 1, "a": 2}', "'a' is repeated"),
        ("a.jsonl", "[1]", "not an object"),
        ("a.xlsx", "a,b", "corrupt"),
    ],
)
def test_a_doubtful_table_is_refused(name, text, cause):
    with pytest.raises(ColonyError, match=cause):
        table_rows(text.encode(), name)


def test_a_workbook_is_read_as_it_is_shown():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (
        ["Prices"],
        [],
        ["ID", "Price", "Tax", "From"],
        [7, 2.5, 0.07, datetime(2024, 2, 1)],
    ):
        sheet.append(row)
    for cell, form in zip(sheet[4], ["000", "0.00", "0%"], strict=False):
        cell.number_format = form
    other = book.create_sheet("More")
    other["B2"], other["B3"] = "Name", "Tea"
    book.save("a.xlsx")
    assert [
        (row.sheet, row.line, row.values)
        for row in table_rows(Path("a.xlsx").read_bytes(), "a.xlsx")
    ] == [
        ("Sheet", 4, {"id": "007", "price": "2.50", "tax": "7%", "from": "2024-02-01"}),
        ("More", 3, {"name": "Tea"}),
    ]

    other["B4"] = "=1+1"
    book.save("a.xlsx")
    with pytest.raises(ColonyError, match="formula in B4 has no saved value"):
        table_rows(Path("a.xlsx").read_bytes(), "a.xlsx")
