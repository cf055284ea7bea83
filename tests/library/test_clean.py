import csv
import gzip
import io
import json
import random
from pathlib import Path

import openpyxl
import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.files import streams
from colonyforge.testing import Scripted

TOWNS = [
    ("01001", "Agawam", "MA"),
    ("02108", "Boston", "MA"),
    ("97201", "Portland", "OR"),
    ("97401", "Eugene", "OR"),
    ("60601", "Chicago", "IL"),
    ("62701", "Springfield", "IL"),
]


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def addresses(count=60):
    return [["id", "zip", "town", "state"], *([str(n), *TOWNS[n % 6]] for n in range(count))]


def one_column(name, values):
    return [["id", name], *([f"r{n}", value] for n, value in enumerate(values))]


@pytest.fixture
def model(scripted):
    """It writes whatever `corrections` holds for each value, and else a wrong word."""

    def reply(request):
        lines = request["messages"][-1]["content"].splitlines()
        values = [line.split('"')[1] for line in lines if "(column" in line]
        return {"values": [started.corrections.get(value, "Boston") for value in values]}

    started = scripted(reply)
    started.corrections = {}
    return started


@pytest.fixture
async def clean(model):
    async with Runtime.open(model=model) as runtime:

        async def clean(table=None, **params):
            if table:
                params["text"] = table if isinstance(table, str) else as_csv(table)
            result = (await runtime.execute("clean", params)).result
            assert result["kept"] + result["repaired"] + result["rejected"] == result["read"]
            parts = {f"{part}_rows": rows_of(text) for part, text in result["contents"].items()}
            return result | parts

        yield clean


async def test_rows_are_repaired_from_the_rows_that_agree_and_every_change_is_listed(clean):
    dirty = addresses()
    dirty[2][2], dirty[9][1], dirty[16][3], dirty[23][2] = "Bostn", "972O1", "", " Chicago"
    dirty[30][2] = "SPRINGFIELD"
    result = await clean(dirty)
    assert result["table_rows"] == addresses()
    assert [row[:4] for row in result["changes_rows"][1:]] == [
        ["3", "town", "Bostn", "Boston"],
        ["10", "zip", "972O1", "97201"],
        ["17", "state", "", "OR"],
        ["24", "town", " Chicago", "Chicago"],
        ["31", "town", "SPRINGFIELD", "Springfield"],
    ]
    assert sum(rule["cells"] for rule in result["rules"]) == result["repaired"] == 5


async def test_a_value_that_ran_into_its_neighbour_is_moved_back(clean):
    dirty = addresses()
    for row in dirty[1:4]:
        row[2:] = [f"{row[2]}, {row[3]}", ""]
    assert (await clean(dirty))["table_rows"] == addresses()


@pytest.mark.parametrize(
    "values",
    [
        ["Gambia", "Iraq", "Austria", "Ireland"] * 20 + ["Zambia", "Iran", "Australia", "Iceland"],
        ["Mario", "Brian", "Joan"] * 20 + ["Maria", "Bryan", "John"],
        ["sulfate", "nitrate", "chloride"] * 20 + ["sulfite", "nitrite", "chlorite"] * 4,
        ["sulfate", "nitrate", "chloride"] * 20 + ["sulfite", "nitrite", "chlorite"],
        [*map(str, range(5, 35)), "70°F", "64°F"],
        ["Type A", "Ward 12", "Phase II"] * 20 + ["Type B", "Ward 13", "Phase III"],
        ["A+", "B+", "O+"] * 20 + ["A-", "AB+"],
        ["MW", "kW"] * 20 + ["mW"],
        ["US", "DE"] * 20 + ["NA", "None", "-"],
        ["007", "-5", "+44", "1e5", "0.10", "12345678901234567890", "12A", "<5"] + ["3"] * 30,
        ["$1,200.50", "$3.00", "$45.10"],
        ["5 kg", "7 lb", "9 kg"],
        ["97%", "5%", "100%"],
        ["555 123 456", "555123457", "555 123 458"],
        ["01/02/2024", "25/03/2024", "3/4/2024"],
        ["192.168.100.200", "10.100.200.100", "1234"],
        ["1.2", "1.10", "1.2.3", "2.0"],
        ['say "hi"', "a,b", "two\nlines", "@ann", "+1 (555) 010", "- point", "中文"],
    ],
)
async def test_rare_but_correct_values_pass_unchanged_with_no_model_call(clean, model, values):
    table = one_column("value", values)
    result = await clean(table)
    assert (result["table_rows"], result["rules"], model.requests) == (table, [], [])


async def test_a_comma_in_a_table_of_one_column_does_not_make_a_header(clean):
    assert (await clean("name\nAnn\nBob, Jr\n"))["table_rows"] == [["name"], ["Ann"], ["Bob, Jr"]]


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("Dallas TX,Boston MA,Newton KS", "Dalas GA,Bosston VA,Newtown CT"),
        ("苏州市 江苏,福州市 福建,西安市 陕西,太原市 山西", "泰州市 江苏"),
    ],
)
async def test_a_real_place_that_looks_like_a_commoner_one_is_left(clean, common, rare):
    places = common.split(",") * 20 + rare.split(",") * 3
    table = [["id", "town", "region"], *([str(n), *one.split()] for n, one in enumerate(places))]
    table += [[str(100 + n), *one.split()] for n, one in enumerate(["Reno NV", "Waco TX"] * 30)]
    assert (await clean(table))["table_rows"] == table


async def test_misspellings_that_recur_in_a_long_table_are_not_taken_for_the_right_value(clean):
    right = ["Marketing", "Finance", "Research"]
    wrong = ["Markting", "Finnce", "Reserch"] * 6 + ["Markating", "Finence", "Reseorch"]
    result = await clean(one_column("team", right * 400 + wrong))
    assert result["table_rows"] == one_column("team", right * 407)


async def test_real_exceptions_to_a_dependency_are_left(clean):
    table = [["customer", "name", "town", "price"]]
    table += [[f"c{n % 9}", f"N{n % 9}", TOWNS[n % 9 % 4][1], f"{n % 9}9.99"] for n in range(90)]
    table[1][2], table[2][3] = "Eugene", "19.95"  # one moved house, and one price was cut
    result = await clean(table)
    assert result["table_rows"] == table
    assert ["2", "town", "Eugene", "Agawam"] in [row[:4] for row in result["doubts_rows"]]


@pytest.mark.parametrize(
    ("name", "dirty", "right"),
    [
        ("weight_kg", ["5", "6 kg", "7.0 KG.", "8 kilos", "n/a"], ["5", "6", "7", "8", ""]),
        ("share", ["0.1", "0.25", "0.4", "30%"], ["0.1", "0.25", "0.4", "0.30"]),
        ("price", ["1200.50", "1,300.25", "$900.00", "8"], ["1200.50", "1300.25", "900.00", "8"]),
        ("size", ["1.5", "2,5", "3.5", "1,234"], ["1.5", "2.5", "3.5", "1,234"]),
        (
            "day",
            ["2024-01-05", "2024-01-06", "7 March 2024", "25/03/2024", "03/04/2024"],
            ["2024-01-05", "2024-01-06", "2024-03-07", "2024-03-25", "03/04/2024"],
        ),
    ],
)
async def test_forms_follow_their_column_and_ambiguous_ones_are_left(clean, name, dirty, right):
    result = await clean(one_column(name, dirty))
    assert result["table_rows"] == one_column(name, right)


async def test_every_kind_of_broken_row_is_accounted_for_by_its_line(clean):
    text = (
        'Staff list\nname,age,note\nAnn,31,"two\nlines"\n\nBob,40,x,y\nName,Age,Note\n,,\n'
        'Cy,5,ok,,\n"Di,6,lost\nEd,7,5" nail\nFay\nGus,9,"a,b"\nTotal,,52\n'
    )
    result = await clean(text)
    assert [row[0] for row in result["table_rows"]] == ["name", "Ann", "Cy", "Ed", "Gus"]
    assert [row[:2] for row in result["rejected_rows"][1:]] == [
        ["5", "blank row"],
        ["6", "the header has 3 cells, and this row 4"],
        ["7", "repeated header"],
        ["8", "blank row"],
        ["10", "a quote is never closed"],
        ["12", "the header has 3 cells, and this row 1"],
        ["14", "a row of totals"],
    ]
    assert (result["kept"], result["repaired"]) == (3, 1)


async def test_a_stray_quote_near_the_top_does_not_split_the_evidence(clean):
    weights = ["5", '"6', *map(str, range(10, 40)), "7 kg"]
    result = await clean(
        "".join(f"{row[0]},{row[1]}\n" for row in one_column("weight_kg", weights))
    )
    assert (result["rejected"], result["table_rows"][-1]) == (1, ["r32", "7"])


async def test_a_first_cell_that_looks_like_a_compressed_stream_is_text(clean):
    result = await clean([["term", "power"], ["x^2", "two"], ["x^3", "three"]])
    assert result["contents"]["table"] == "term,power\nx^2,two\nx^3,three\n"


@pytest.mark.parametrize("quoted", [0.1, 1])
async def test_needless_quotes_do_not_reach_the_output(clean, quoted):
    table, chance = addresses(200), random.Random(0)
    table[5][2], table[9][2], table[30][2], table[199][2] = "A, B", "A\nB", 'A, "B"', "Agawam "
    table[40][0] = ""
    text = io.StringIO()
    for row in table:
        style = csv.QUOTE_ALL if chance.random() < quoted else csv.QUOTE_MINIMAL
        csv.writer(text, quoting=style).writerow(row)
    table[199][2] = "Agawam"
    written = (await clean(text=text.getvalue()))["contents"]["table"]
    assert written == as_csv(table).replace("\r\n", "\n")


async def test_any_cells_survive_being_read_in_small_windows(clean, monkeypatch, tmp_path):
    chance = random.Random(1)
    cells = ["".join(chance.choices('ab",;\né', k=9)).join("<>") for _ in range(900)]
    table = [["a", "b", "c"], *(cells[at : at + 3] for at in range(0, 900, 3))]
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(as_csv(table).encode("utf-16")))
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    assert (await clean(file="t.csv.gz"))["table_rows"] == table


SCHEMA = {
    "type": "object",
    "required": ["order_id", "count"],
    "properties": {
        "order_id": {"type": "string", "pattern": "^[0-9]{3}$"},
        "count": {"type": "integer", "minimum": 0},
        "day": {"type": "string", "format": "date"},
        "status": {"enum": ["shipped", "open"]},
    },
}


@pytest.mark.parametrize("schema", [SCHEMA, {"type": "array", "items": SCHEMA}, json.dumps(SCHEMA)])
async def test_rows_are_brought_to_the_schema_or_set_aside(clean, schema):
    text = (
        "Order ID;Count;Day;Status\n007;2.0;5 Jan 2024;Shiped\n008;-1;;open\n"
        "009;3;01/02/2024;open\n"
        "010;;;open\n011;4;2024-02-30;open\n012;5;;lost\n013;0;2024-02-03;open\n"
    )
    result = await clean(text, schema=schema)
    assert result["table_rows"] == [
        ["order_id", "count", "day", "status"],
        ["007", "2", "2024-01-05", "shipped"],
        ["013", "0", "2024-02-03", "open"],
    ]
    reasons = [row[1].split(":")[0] for row in result["rejected_rows"][1:]]
    assert reasons == ["count", "day", "count", "day", "status"]


async def test_a_schema_may_relate_cells(clean):
    schema = {"properties": {"a": {}, "b": {}}, "dependentRequired": {"a": ["b"]}}
    assert (await clean("a,b\nx,y\nz,\n", schema=schema))["table_rows"] == [["a", "b"], ["x", "y"]]


def doubtful():
    table = [[*row, ["Denmark", "Gambia"][int(n / 7) % 2]] for n, row in enumerate(addresses())]
    table[0][4], table[2][2], table[5][4], table[9][4] = "origin", "Bostn", "Denmrk", "Zambia"
    return table


async def test_the_models_correction_counts_only_if_the_table_suggests_it_too(clean, model):
    model.corrections = {"Denmrk": "Denmark"}
    first, again = await clean(doubtful()), await clean([*doubtful(), ["60", *TOWNS[0], "Gambia"]])
    for result in (first, again):
        assert [result["table_rows"][at][4] for at in (5, 9)] == ["Denmark", "Zambia"]
    [request] = model.requests
    assert "Denmark" not in json.dumps(request)


async def test_a_model_that_refuses_only_leaves_doubts(scripted):
    refusing = scripted(lambda _: Scripted("no", finish_reason="content_filter"))
    async with Runtime.open(model=refusing) as runtime:
        result = (await runtime.execute("clean", {"text": as_csv(doubtful())})).result
    assert (result["repaired"], result["doubts"], len(result["notes"])) == (1, 2, 1)


async def test_remembered_rules_repeat_the_result_and_spare_another_table(clean):
    dirty = addresses()
    dirty[2][2] = "Bolton"
    assert await clean(dirty) == (first := await clean(dirty))
    assert first["repaired"] == 1
    other = [[cell.replace("Boston", "Bolton") for cell in row] for row in addresses()]
    assert (await clean(other))["table_rows"] == other


async def learn_addresses(clean):
    dirty = addresses()
    dirty[2][2] = "Bostn"
    await clean(dirty)


async def test_rules_from_an_earlier_run_repair_rows_too_few_to_prove_them(clean):
    new = [addresses()[0], *([f"7{n}", *TOWNS[n]] for n in range(4))]
    dirty = [list(row) for row in new]
    dirty[2][2], dirty[3][2] = "Bostn", "Portlnd"  # one met before, and one not
    assert (await clean(dirty))["table_rows"] == dirty
    await learn_addresses(clean)
    result = await clean(dirty)
    assert result["table_rows"] == new
    assert all("earlier rows" in rule["evidence"] for rule in result["rules"])


@pytest.mark.parametrize(
    "rows",
    [
        [("02108", "Bostn", "ZZ"), ("11111", "Leeds", "YK"), ("22222", "York", "YK")],
        [*TOWNS[2:], *[("02108", "Bostn", "MA")] * 2],
        [*TOWNS, ("99999", "Bostn", "MA")],
        [*TOWNS, ("02108", "Cambridge", "MA")],
    ],
    ids=["other things", "its own spelling", "another key", "no misspelling"],
)
async def test_remembered_rules_give_way_to_the_table_at_hand(clean, rows):
    await learn_addresses(clean)
    table = [addresses()[0], *([str(n), *row] for n, row in enumerate(rows))]
    assert (await clean(table))["table_rows"] == table


async def test_another_table_with_the_same_header_does_not_displace_the_rules(clean):
    await learn_addresses(clean)
    await clean([addresses()[0], *([str(n), *[f"x{n % 5}"] * 3] for n in range(30))])
    assert (await clean([*addresses(4), ["9", "02108", "Bostn", "MA"]]))["repaired"] == 1


@pytest.mark.parametrize(("other", "read"), [("", "2024-04-03"), ("04/25/2024", None)])
async def test_the_order_of_day_and_month_is_remembered_until_a_date_denies_it(clean, other, read):
    def table(days):
        return [["town", "day"], *([TOWNS[n % 6][1], day] for n, day in enumerate(days))]

    schema = {"properties": {"day": {"format": "date"}}}
    await clean(table(f"{n}/03/2024" for n in range(1, 29)), schema=schema)
    result = await clean(table(["03/04/2024", other, *["2024-05-01"] * 3]), schema=schema)
    assert dict(result["table_rows"]).get("Agawam") == read


async def test_a_long_table_is_repaired_alike_with_and_without_remembered_rules(clean, monkeypatch):
    dirty = addresses(30_000)
    dirty[2][2], dirty[15_003][2], dirty[29_998][2] = "Bostn", "Portlnd", "EUGENE"
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**18)
    for _ in range(2):
        assert (await clean(dirty))["table_rows"] == addresses(30_000)
    newcomers = [["n", "98101", "Seattle", "WA"]] * 5
    late = await clean([*dirty, *newcomers, ["n", "98101", "Seatle", "WA"]])
    assert late["table_rows"][-6:] == [newcomers[0]] * 6
    dirty[4][3] = ""  # no value is new, yet the row needs weighing
    assert (await clean(dirty))["table_rows"] == addresses(30_000)


@pytest.mark.parametrize(
    ("field", "dirty", "right"),
    [
        ({"type": "number"}, [".5", "+15", "$3", "1200"], ["0.5", "15", "3", "1200"]),
        ({"enum": ["on_hold", "A"]}, ["On Hold", "-", "a"], ["on_hold", "", "A"]),
        ({"format": "email"}, ["a@b.co", "N/A", "null"], ["a@b.co", "", ""]),
        ({"pattern": "^[A-Z][a-z]+$"}, ["Nan", "n/a"], ["Nan", ""]),
        ({"type": "string"}, ["NULL", "Null", "NA"], ["", "Null", "NA"]),
        (
            {"format": "date"},
            ["6 Sept 2024", "20240906", "Friday, 6 September 2024", "2024-09-06T00:00:00"],
            ["2024-09-06"] * 4,
        ),
    ],
)
async def test_a_schema_settles_how_a_cell_is_written(clean, field, dirty, right):
    result = await clean(one_column("value", dirty), schema={"properties": {"value": field}})
    assert result["table_rows"] == one_column("value", right)


async def test_copies_are_mentioned_and_set_aside_only_if_the_schema_asks(clean, monkeypatch):
    table = [*addresses(), addresses()[1]]
    result = await clean(table)
    assert (result["kept"], "line 62" in result["notes"][0]) == (61, True)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    result = await clean(table, schema={"type": "array", "uniqueItems": True})
    assert result["table_rows"] == addresses()
    assert result["rejected_rows"][1][:2] == ["62", "a copy of an earlier row"]


async def test_comments_are_set_aside_but_not_cells_that_start_with_a_hash(clean):
    result = await clean("item,size,n\n#1,s,2\n# page 2, of 3\n# of legs,m,4\n// end,,\n")
    assert [row[0] for row in result["table_rows"]] == ["item", "#1", "# of legs"]
    assert [row[1] for row in result["rejected_rows"][1:]] == ["a comment"] * 2


async def test_a_json_value_that_only_changes_type_is_listed(clean):
    schema = {"properties": {"n": {"type": "integer"}}}
    result = await clean('{"n": "2"}\n{"n": 3}\n', schema=schema, out="out.jsonl")
    assert (result["kept"], result["repaired"]) == (1, 1)
    assert rows_of(Path("out.changes.csv").read_text())[1] == ["1", "n", '"2"', "2", "type"]


async def test_formulas_are_inert_in_every_output_and_numbers_stay_numbers(clean):
    table = one_column("note", ["=1+1", "-5", "@SUM(A1)", "007"])
    result = await clean(table)
    assert [row[1] for row in result["table_rows"][1:]] == ["'=1+1", "-5", "'@SUM(A1)", "007"]
    assert result["changes_rows"][1][2] == "'=1+1"
    await clean(table, out="out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active["B"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        ("=1+1", "s"),
        (-5, "n"),
        ("@SUM(A1)", "s"),
        ("007", "s"),
    ]
    await clean(file="out.xlsx", out="back.jsonl")
    assert json.loads(Path("back.jsonl").read_text().splitlines()[0])["note"] == "=1+1"


async def test_json_lines_keep_their_types_and_untouched_lines(clean, write):
    lines = ['{"n":1.50,"tags":["a"]}', '{"n": 2, "who": " Ann "}', "{broken", '{"who":"007"}']
    write("in.jsonl", "\n".join(lines))
    assert (await clean(file="in.jsonl", out="out.jsonl"))["rejected"] == 1
    written = Path("out.jsonl").read_text().splitlines()
    assert written == [lines[0], '{"n": 2, "who": "Ann"}', lines[3]]


async def test_the_input_and_an_earlier_output_survive_a_failure(clean, write, tmp_path):
    source, earlier = write("in.changes.csv", "a,b\nx,y\n"), write("out.xlsx", "earlier")
    (tmp_path / "link.csv").symlink_to(source)
    for out in ("link.csv", "in.csv"):
        with pytest.raises(ColonyError, match="overwrite the input"):
            await clean(file=str(source), out=out)
    with pytest.raises(ColonyError, match="cannot hold"):
        await clean("a,b\n" + "x,y\n" * 99 + "x,\x07\n", out="out.xlsx")
    assert (source.read_text(), earlier.read_text()) == ("a,b\nx,y\n", "earlier")
    assert {path.name for path in tmp_path.iterdir()} == {
        source.name,
        "out.xlsx",
        "link.csv",
        "state",
    }


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({}, "--file or --text"),
        ({"text": " \n"}, "is empty"),
        ({"text": "1,2\n3,4\n"}, "Add a header"),
        ({"text": "a,b\nx,y", "out": "t.parquet"}, "Cannot write a .parquet"),
        ({"text": "cont,order_id\nx,y", "schema": SCHEMA}, "Did you mean 'cont'"),
        ({"text": "a,b\nx,y", "schema": {"type": "tabel"}}, "not valid"),
        ({"text": "a,b\n" + f"x,{'y' * 9000}\n" * 300}, "Give --out"),
    ],
)
async def test_unusable_input_is_refused_with_its_cause(clean, params, cause):
    with pytest.raises(ColonyError, match=cause):
        await clean(**params)


def test_the_command_reads_a_schema_file_and_names_what_it_wrote(colony, write):
    write("in.csv", "order_id,count\n007,2.0\n8,1\n")
    write("row.json", json.dumps(SCHEMA))
    done = colony("run", "clean", "--file", "in.csv", "--out", "o.csv", "--schema", "row.json")
    assert "0 kept, 1 repaired, 1 rejected" in done.stdout
    assert "o.rejected.csv" in done.stdout
    assert Path("o.csv").read_text() == "order_id,count\n007,2\n"


def test_a_remote_caller_can_name_no_path(serve, write):
    served, path = serve(), str(write("row.json", json.dumps(SCHEMA)))
    table = {"text": "order_id,count\n007,2\n"}
    for named in ({"schema": path}, {"schema": {"path": path}}, {"out": path + ".csv"}):
        assert served.execute("clean", table | named)[0] == 400
    answer = served.execute("clean", table | {"schema": SCHEMA})[1]
    assert answer["result"]["contents"]["table"] == table["text"]


@pytest.mark.parametrize("name", ["hospital", "beers"])
async def test_public_tables_are_repaired_and_their_clean_versions_untouched(clean, data, name):
    dirty, right = (data / "tables" / name / f"{kind}.csv" for kind in ("dirty", "clean"))
    assert (await clean(file=str(right)))["rules"] == []
    cleaned = (await clean(file=str(dirty)))["table_rows"]
    tables = (rows_of(dirty.read_text()), cleaned, rows_of(right.read_text()))
    cells = [
        cell for rows in list(zip(*tables, strict=True))[1:] for cell in zip(*rows, strict=True)
    ]
    mended = sum(before != after == truth for before, after, truth in cells)
    assert mended >= 0.98 * sum(before != after for before, after, _ in cells)
    assert mended >= 0.85 * sum(before != truth for before, _, truth in cells)
