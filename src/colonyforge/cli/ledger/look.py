"""Finding and reading evidence."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click

from colonyforge.api import evidence, search
from colonyforge.cli.backend import ask, ask_existing
from colonyforge.cli.output import json_option, note, show, show_fields, show_json, show_rows
from colonyforge.errors import ColonyError
from colonyforge.ledger import Kind, lineage
from colonyforge.ledger.records import State

_COLUMNS = "evidence_id timestamp kind source_colony intent caller state"
_LATEST = 20
_WAIT_SECONDS = 20


@click.command("show")
@click.argument("evidence_id", metavar="[ID]", required=False)
@json_option
def show_command(evidence_id: str | None, as_json: bool) -> None:
    """Show one record in full, or list the latest."""
    if evidence_id is None:
        show_rows(list(_stream(last=_LATEST, content=as_json)), _COLUMNS, as_json)
    else:
        (show_json if as_json else show_fields)(ask(evidence.get_evidence, id=evidence_id))


@click.command("search")
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--colony", help="The colony that made the record.")
@click.option("--intent", help="The intent, or the name that evidence was recorded under.")
@click.option("--caller", help="Who asked.")
@click.option("--kind", type=click.Choice(get_args(Kind)), metavar="KIND", help="Such as answer.")
@click.option("--model", help="The model that answered.")
@click.option("--state", type=click.Choice(get_args(State)))
@click.option("--since", metavar="TIME", help="From this date or time (UTC unless it says).")
@click.option("--until", metavar="TIME", help="Before this date or time.")
@click.option("--limit", default=_LATEST, show_default=True, help="Records on a page.")
@click.option("--cursor", help="Where the previous page ended.")
@json_option
def search_command(words: tuple[str, ...], as_json: bool, **filters: Any) -> None:
    """Find records that have every word of TEXT, newest first."""
    page = ask_existing(search.search_evidence, text=" ".join(words), **filters)
    if as_json:
        show_json(page)
    elif not page["evidence"]:
        note("No record matches.")
    else:
        show_rows(page["evidence"], f"{_COLUMNS} excerpt", as_json=False)
        if page["cursor"]:
            note(f"There are more. Add --cursor {page['cursor']}")


@click.command("lineage")
@click.argument("evidence_id", metavar="ID")
@click.option("--svg", type=click.Path(dir_okay=False, path_type=Path), help="Draw it to a file.")
@click.option("--limit", default=lineage.MAX_NODES, show_default=True, help="Fold past this many.")
@json_option
def lineage_command(evidence_id: str, svg: Path | None, limit: int, as_json: bool) -> None:
    """Show what a record came from, and what came from it."""
    graph = ask_existing(search.get_lineage, id=evidence_id, limit=limit)
    if svg:
        try:
            svg.write_bytes(lineage.to_svg(graph))
        except OSError as error:
            message = f"Cannot write {svg}: {error.strerror}. Choose another path."
            raise ColonyError("invalid_input", message) from None
        note(f"Wrote {svg}.")
    if as_json:
        show_json(graph)
    elif not svg:
        show(_line(lineage.caption(graph["nodes"][0])))
        for title, near, far in (("Came from", "to", "from"), ("Led to", "from", "to")):
            branches = list(_tree(graph, near, far))
            show("\n".join([f"{title}:", *branches]) if branches else f"{title}: nothing")
        for remark in lineage.remarks(graph):
            show(remark)


@click.command("tail")
@click.option("--follow", "-f", is_flag=True, help="Keep printing records as they are written.")
@click.option("--after", metavar="CURSOR", help="Print all records after this one; 0 is the start.")
@click.option("--content", is_flag=True, help="Print JSON with content. Erasure cannot reach it.")
@json_option
def tail_command(follow: bool, after: str | None, content: bool, as_json: bool) -> None:
    """Print the latest records, one a line, each with the cursor to resume from."""
    start = {"last": _LATEST} if after is None else {"after": after}
    for record in _stream(follow=follow, content=content, **start):
        if as_json or content:
            show_json(record, indent=None)
        else:
            show(_line([record[name] or "-" for name in (*_COLUMNS.split(), "cursor")]))


def _stream(*, content: bool, follow: bool = False, **start: Any) -> Iterator[dict[str, Any]]:
    page = ask_existing(search.read_feed, limit=1000, content=content, **start)
    yield from page["evidence"]
    while follow or page["more"]:
        wait = _WAIT_SECONDS if follow else 0
        page = ask(search.read_feed, after=page["cursor"], limit=1000, wait=wait, content=content)
        yield from page["evidence"]


def _tree(graph: lineage.Graph, near: str, far: str) -> Iterator[str]:
    """One side of the graph. A node that several lead to is spelled out once."""
    nodes = {node["id"]: node for node in graph["nodes"]}
    branches = defaultdict(list)
    for edge in graph["edges"]:
        branches[edge[near]].append(edge[far])
    seen = {graph["evidence_id"]}
    stack = [(graph["evidence_id"], "")]
    while stack:
        node_id, indent = stack[-1]
        if not branches[node_id]:
            stack.pop()
            continue
        branch = branches[node_id].pop(0)
        joint, rail = ("├─ ", "│  ") if branches[node_id] else ("└─ ", "   ")
        if branch in seen:
            yield f"{indent}{joint}(see {branch.removeprefix('fold:')} above)"
        else:
            seen.add(branch)
            stack.append((branch, indent + rail))
            yield indent + joint + _line(lineage.caption(nodes[branch]))


def _line(parts: list[str]) -> str:
    return "  ".join(parts).replace("\n", "\\n")


COMMANDS = [show_command, search_command, lineage_command, tail_command]
