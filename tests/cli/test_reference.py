"""docs/cli.md is generated from the commands themselves."""

import os
from pathlib import Path

import click

from colonyforge.cli import colony

PAGE = Path(__file__).parents[2] / "docs/cli.md"
START = "<!-- The rest is generated. -->\n"


def rows(command, context):
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            yield from rows(inner, click.Context(inner, context, name))
        if not (context.parent and command.invoke_without_command):
            return
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    usage = " ".join([context.command_path.split(" [")[0], *arguments])
    records = filter(
        None,
        (
            param.get_help_record(context)
            for param in command.params
            if isinstance(param, click.Option)
        ),
    )
    flags = ", ".join(f"`{flag}`" for flag, _ in records)
    summary = " ".join(command.help.split("\n\n")[0].split())
    yield (
        "| "
        + " | ".join(cell.replace("|", "\\|") for cell in (f"`{usage}`", summary, flags))
        + " |"
    )


def test_the_reference_matches_the_commands():
    table = [
        "| Command | Does | Flags |",
        "|---|---|---|",
        *rows(colony, click.Context(colony, info_name="colony")),
    ]
    expected = PAGE.read_text().partition(START)[0] + START + "\n" + "\n".join(table) + "\n"
    if os.environ.get("COLONY_TEST_REWRITE"):
        PAGE.write_text(expected)
    assert PAGE.read_text() == expected
