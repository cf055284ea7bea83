"""Each way of treating many cells at once agrees with treating them one by one."""

import json
from datetime import date
from functools import partial

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colonyforge.files.tables import json_row
from colonyforge.library.clean import dates, numbers
from colonyforge.library.clean.repair import Draft
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.schema import match
from colonyforge.library.clean.tidying import Tidier, by_shape

AMOUNTS = st.from_regex(
    r"[-+(]?\$?[0-9]{0,4}([., ][0-9]{3}){0,2}([.,][0-9０５]{1,3}|\.9{16})?( kg|%|\)|-)?",
    fullmatch=True,
)
SETTINGS = st.fixed_dictionaries(
    {
        "decimal": st.sampled_from(["", ".", ","]),
        "declared": st.sampled_from(["", "integer", "number"]),
        "separators": st.booleans(),
        "point_zero": st.booleans(),
        "unit": st.sampled_from(["kg", "$", "%"]),
        "hundredths": st.booleans(),
    }
)


@given(st.lists(AMOUNTS, min_size=1, max_size=30), SETTINGS)
def test_a_number_is_read_by_its_shape_as_it_would_be_by_itself(texts, settings):
    read = partial(numbers.tidy, settings=settings)
    assert by_shape(read, pl.Series(texts)).to_list() == list(map(read, texts))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y", "%Y年%m月%d日"])
def test_odd_dates_are_found_among_many_sound_ones(form):
    sound = [date.fromordinal(738_000 + n).strftime(form) for n in range(400)]
    leap = date(2024, 2, 29).strftime(form)
    odd = [leap.replace("2024", year) for year in ("2023", "0000", "+12024")]
    texts = [*sound, *odd, "7 March 2024", "2024-3-7", "soon"]
    settings = {"format": form, "settled": [form], "declared": False}
    draft = Draft.of(pl.DataFrame({"day": texts}))
    Tidier([Rule(kind="date", column="day", evidence="", settings=settings)]).apply(draft, "day")
    read = [dates.tidy(text, settings) for text in texts]
    assert draft.columns["day"].texts() == [
        new or old for old, new in zip(texts, read, strict=True)
    ]
    assert draft.doubts[0].before.texts() == [*odd, "soon"]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 2, "pattern": r"^\w+$"},
        {"type": "string", "format": "email"},
        {"type": ["string", "integer"], "maxLength": 1},
        {"type": "number", "exclusiveMinimum": 0, "maximum": 5},
        {"type": "integer", "minimum": 0, "exclusiveMaximum": 5},
    ],
)
def test_no_cell_that_breaks_its_schema_is_cleared(schema):
    [field] = match({"properties": {"x": schema}, "required": ["x"]}, ["x"]).fields.values()
    texts = [None, "a", "ab", "éé", "a@b.c", "a@b.c\n", "a\x1c@b.c", "0", "3", "4.5", "5", "-1"]
    suspects = field.suspects(pl.Series(texts)).to_list()
    cleared = [text for text, suspect in zip(texts, suspects, strict=True) if suspect is False]
    assert cleared
    assert not any(field.fault(text or "") for text in cleared)
    assert None not in suspects


@pytest.mark.parametrize(
    "line",
    [
        '{"a": 1, "a": 2}',
        '{"a": {"b": 1, "b": 1}}',
        '{"a": 1, "a": "\\u003a"}',
        '{"a":":", "a" :1}',
    ],
)
def test_a_repeated_key_is_never_overlooked(line):
    with pytest.raises(ValueError, match="repeated"):
        json_row(line)


def test_a_table_becomes_json_with_the_schemas_types(colony, write, tmp_path):
    write("t.csv", 'id,note,size,ok\n1,"a ""b"" \\ \tc\n中",007,yes\n2,,1.50,no\n3,{x},,\n')
    schema = {"properties": {"size": {"type": "number"}, "OK": {"type": "boolean"}}}
    write("row.json", json.dumps(schema))
    colony("run", "clean", "--file", "t.csv", "--out", "t.jsonl", "--schema", "row.json")
    assert [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()] == [
        {"id": "1", "note": 'a "b" \\ \tc\n中', "size": 7, "OK": True},
        {"id": "2", "note": None, "size": 1.5, "OK": False},
        {"id": "3", "note": "{x}", "size": None, "OK": None},
    ]
