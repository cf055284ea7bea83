"""The graph as DOT. Names and relations only ever appear inside quoted labels."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping

from colonyforge.drawing import FONT, attributes

_LABELS_PER_ARROW = 3
_NAMES_PER_ROW = 6
# Ranks leave room for every label, but take minutes once hundreds of arrows cross.
_MOST_RANKED = 160
_RANKED = attributes(rankdir="LR", nodesep=0.15, ranksep=0.25, pad=0.2, nslimit=4)
_SPRUNG = attributes(layout="neato", overlap="false", sep="+14", outputorder="edgesfirst", pad=0.2)
_COLOURS = ("#1f5fa8", "#b3412c", "#2b7a3d", "#7a3fa0", "#8a6100", "#00747a")


def to_dot(mentions: Mapping[str, int], edges: Iterable[tuple[str, str, str]]) -> str:
    """One arrow from a to b, listing their relations in order. A caption names everyone else."""
    labels: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for a, b, relation in edges:
        labels[a, b].append(relation)
    linked = {name for pair in labels for name in pair}
    nodes = {name: f"p{number}" for number, name in enumerate(mentions) if name in linked}
    most = max([1, *mentions.values()])
    box = attributes(shape="box", style="rounded,filled", fillcolor="#eef3fa", fontname=FONT)
    lines = [
        "digraph relations {",
        f"  graph {_RANKED if len(labels) <= _MOST_RANKED else _SPRUNG}",
        f"  node {box}",
        f"  edge {attributes(fontname=FONT, fontsize=12, arrowsize=0.7, len=3)}",
    ]
    for name, node in nodes.items():
        size = round(14 + 12 * math.sqrt(mentions[name] / most))
        lines.append(f"  {node} {attributes(label=name, fontsize=size)}")
    for number, ((a, b), relations) in enumerate(labels.items()):
        if len(relations) > _LABELS_PER_ARROW:
            relations = [*relations[: _LABELS_PER_ARROW - 1], "…", relations[-1]]
        label = "\n".join(textwrap.fill(relation, 24) for relation in relations)
        # Where arrows crowd, colour says which label is whose.
        colour = _COLOURS[number % len(_COLOURS)]
        arrow = attributes(label=label, color=colour + "90", fontcolor=colour)
        lines.append(f"  {nodes[a]} -> {nodes[b]} {arrow}")
    # Boxes of their own would make the picture a tall column, and `pack` loses arrows' labels.
    if alone := [name for name in mentions if name not in linked]:
        rows = (alone[at : at + _NAMES_PER_ROW] for at in range(0, len(alone), _NAMES_PER_ROW))
        caption = "\n".join(["No relation found:", *(" · ".join(row) for row in rows)])
        lines.append(f"  graph {attributes(label=caption, fontname=FONT, fontsize=13)}")
    return "\n".join([*lines, "}\n"])
