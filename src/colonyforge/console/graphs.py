"""Graphs as inline SVG, which the stylesheet colours. Users' text only ever goes into labels."""

import asyncio
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from markupsafe import Markup

from colonyforge import drawing
from colonyforge.errors import ColonyError

_LINE = 28
_POINTS = 10.5
_MOST_EDGES = 200

_drawing = asyncio.Semaphore(2)


class Node(NamedTuple):
    lines: list[str]
    tone: str = ""
    link: str = ""


class Edge(NamedTuple):
    source: str
    target: str
    label: str = ""
    tone: str = ""


async def picture(
    nodes: Mapping[str, Node], edges: Iterable[Edge], direction: str = "LR"
) -> Markup | None:
    """None where it cannot be drawn, as without the `graphs` extra. Pages also list its content."""
    names = {key: f"n{number}" for number, key in enumerate(nodes)}
    arrows = [edge for edge in edges if edge.source in names and edge.target in names]
    if not nodes or len(arrows) > _MOST_EDGES:
        return None
    whole = drawing.attributes(
        rankdir=direction, bgcolor="transparent", nodesep=0.25, ranksep=0.35, pad=0.1, nslimit=4
    )
    font = drawing.attributes(fontname=drawing.FONT, fontsize=_POINTS)
    lines = ["digraph {", f"graph {whole}", f"node {font}", f"edge {font}"]
    lines += [f"{names[key]} {_box(node)}" for key, node in nodes.items()]
    for edge in arrows:
        said = "\n".join(f" {line} " for line in textwrap.wrap(edge.label, 22, max_lines=3))
        looks = drawing.attributes(label=said, arrowsize=0.6, **{"class": edge.tone})
        lines.append(f"{names[edge.source]} -> {names[edge.target]} {looks}")
    try:
        async with _drawing:
            svg = (await asyncio.to_thread(drawing.draw, "\n".join([*lines, "}"]))).decode()
    except ColonyError:
        return None
    # Titles would show the generated names as tooltips.
    svg = re.sub(r"<title>.*?</title>", "", svg[svg.index("<svg") :])
    return Markup(re.sub(r'<a xlink:href=("[^"]*")[^>]*>', r"<a href=\1>", svg))


def _box(node: Node) -> str:
    lines = [line if len(line) <= _LINE else f"{line[: _LINE - 1]}…" for line in node.lines]
    # The server may lack the browser's fonts, so the width is estimated here.
    widest = max(
        sum(1 if unicodedata.east_asian_width(each) in "WF" else 0.56 for each in line)
        for line in lines
    )
    return drawing.attributes(
        label="\n".join(lines),
        shape="box",
        style="rounded,filled",
        width=round((widest * _POINTS + 22) / 72, 2),
        margin="0.12,0.1",
        **{"class": node.tone},
        **({"URL": node.link} if node.link else {}),
    )
