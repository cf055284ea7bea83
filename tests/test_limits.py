"""Every stated limit refuses quickly, in a process with little memory and little CPU time."""

import gzip
import json
import resource
import sys
import zipfile

import pytest

FORGES = """
from typing import Annotated
from pydantic import Field
from colonyforge import Context, Document, forge

@forge
async def length(text: Document) -> int:
    return len(text)

@forge
async def anything(value=None) -> int:
    return 1

@forge
async def again(ctx: Context) -> int:
    return await ctx.call(again)
"""


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def huge_file(folder):
    with (folder / "x").open("wb") as file:
        file.truncate(8 << 30)
    return "f.py:length --file x", "is over 256 MB"


def zip_bomb(folder):
    with (
        zipfile.ZipFile(folder / "x.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as part,
    ):
        for _ in range(260):
            part.write(b" " * 2**20)
    return "f.py:length --file x.docx", "unpacks to over"


def gzip_bomb(folder):
    pytest.importorskip("polars")
    (folder / "x.gz").write_bytes(gzip.compress(b"a" * 2**24) * 500)
    return "logs --file x.gz", "x.gz"


def nesting(folder):
    (folder / "x.json").write_text('{"value": ' + "[" * 200 + "]" * 200 + "}")
    return "f.py:anything --input x.json", "nested"


def yaml_aliases(folder):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 30)]
    (folder / "x.yaml").write_text("\n".join(["k0: &k0 [x]", *levels]))
    return "x.yaml", "expands to more than"


def schema_pattern(folder):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": r"^(a*)*\1b$"}}}
    (folder / "x.yaml").write_text(json.dumps({"prompt": "{{ a }}", "input": schema}))
    return f"x.yaml --a {'a' * 5000}", "breaks its contract"


def call_depth(folder):
    return "f.py:again", "forges deep"


def plan_size(folder):
    plan = [{"name": f"t{n}", "goal": "g"} for n in range(5000)]
    (folder / "x.yaml").write_text(json.dumps({"prompt": "p", "plan": plan}))
    return "x.yaml", "tasks"


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.parametrize(
    "case",
    [huge_file, zip_bomb, gzip_bomb, nesting, yaml_aliases, schema_pattern, call_depth, plan_size],
)
def test_input_past_a_limit_is_refused_by_name(colony, write, tmp_path, case):
    write("f.py", FORGES)
    arguments, message = case(tmp_path)
    done = colony("run", *arguments.split(), "--model", "openai:none", preexec_fn=capped)
    assert done.returncode in (1, 2)
    assert message in done.stderr
    assert len(done.stderr) < 1000
