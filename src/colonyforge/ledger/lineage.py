"""What a record came from and what came from it, folded down to a size that a person can read."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from colonyforge import drawing
from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.records import Record, decode_leaf, format_time
from colonyforge.ledger.search import Reader

MAX_NODES = 60
MAX_READS = 100_000  # in each direction

_SAMPLE = 10
_FILLS = {"valid": "#e8f3e8", "expired": "#fdf3d6", "revoked": "#f9d9d6", "erased": "#e4e4e4"}
_SHARED = ("kind", "state", "intent", "source_colony", "caller", "model", "run")

Graph = dict[str, Any]
_Node = dict[str, Any]


class _Walk(NamedTuple):
    records: dict[str, Record]
    is_whole: bool


def lineage(
    ledger: Ledger, reader: Reader, root: Record, limit: int = MAX_NODES, reach: int = MAX_READS
) -> Graph:
    """Nodes and edges around `root`, never passing through what the reader may not read.

    The walk follows `reach` links in each direction.
    """
    store = ledger.store

    def parents(record: Record, seen: dict[str, Record]) -> Iterator[Record]:
        rows = (store.row(parent) for parent in record.parents if parent not in seen)
        return (decode_leaf(row.leaf) for row in rows if row)

    def children(record: Record, _: dict[str, Record]) -> Iterator[Record]:
        return (decode_leaf(brief.leaf) for brief in store.children(record.id))

    above, below = (_walk(root, step, reader, reach) for step in (parents, children))
    records = above.records | below.records
    nodes = [_node(ledger, root, "self")]
    for side, walk in (("ancestor", above), ("descendant", below)):
        nodes += [_node(ledger, each, side) for each in walk.records.values() if each is not root]
    groups = _fold(nodes, limit)
    shown = [_merge(group) for group in groups]
    place = {
        node["id"]: merged["id"]
        for merged, group in zip(shown, groups, strict=True)
        for node in group
    }
    edges = dict.fromkeys(
        (place[parent], place[record.id])
        for record in records.values()
        for parent in record.parents
        if parent in place and place[parent] != place[record.id]
    )
    # A readable record names its parents anyway. Hidden children are not even counted.
    unseen = {parent for each in above.records.values() for parent in each.parents} - place.keys()
    return {
        "evidence_id": root.id,
        "nodes": shown,
        "edges": [{"from": source, "to": target} for source, target in edges],
        "records": len(nodes),
        "folded": sum(len(group) for group in groups if len(group) > 1),
        "unseen_parents": len(unseen),
        "truncated": not (above.is_whole and below.is_whole),
    }


def _walk(
    root: Record,
    step: Callable[[Record, dict[str, Record]], Iterator[Record]],
    reader: Reader,
    reach: int,
) -> _Walk:
    """Nearest first."""
    seen, queue, reads = {root.id: root}, deque([root]), 0
    while queue:
        for record in step(queue.popleft(), seen):
            if (reads := reads + 1) > reach:
                return _Walk(seen, False)
            if record.id not in seen and reader.may_read(record):
                seen[record.id] = record
                queue.append(record)
    return _Walk(seen, True)


def _node(ledger: Ledger, record: Record, side: str) -> _Node:
    return {
        "id": record.id,
        "side": side,
        "kind": record.kind,
        "state": ledger.state(record.id),
        "intent": record.name,
        "source_colony": record.colony or None,
        "caller": record.caller,
        "model": record.model or None,
        "run": record.run or None,
        "timestamp": format_time(record.time),
        "count": 1,
    }


def _fold(nodes: list[_Node], limit: int) -> list[list[_Node]]:
    """Group like records, the most numerous first, until they fit. States are never mixed.

    Likeness covers siblings, the links of a long chain, and the same step of many runs.
    """
    groups = {node["id"]: [node] for node in nodes}
    for fields in (("side", "kind", "state", "intent", "source_colony"), ("side", "kind", "state")):
        alike = defaultdict(list)
        for key, group in groups.items():
            alike[tuple(group[0][field] for field in fields)].append(key)
        for first, *others in sorted(alike.values(), key=len, reverse=True):
            if len(groups) > limit:
                groups[first] += [node for key in others for node in groups.pop(key)]
    return list(groups.values())


def _merge(group: list[_Node]) -> _Node:
    first = group[0]
    if len(group) == 1:
        return first
    mixed = [field for field in _SHARED if any(node[field] != first[field] for node in group)]
    sample = [node["id"] for node in group[:_SAMPLE]]
    folded = {"id": f"fold:{first['id']}", "count": len(group), "sample": sample}
    return first | dict.fromkeys(mixed) | folded


def caption(node: _Node) -> list[str]:
    """What a node is, and which it is."""
    what = " ".join(filter(None, (node["kind"], node["intent"])))
    if node["source_colony"]:
        what += f" in {node['source_colony']}"
    if node["state"] != "valid":
        what += f" [{node['state']}]"
    if node["count"] == 1:
        return [what, node["id"]]
    return [f"{node['count']:,} × {what}", f"folded, such as {node['sample'][0]}"]


def remarks(graph: Graph) -> list[str]:
    """What a view of the graph does not show."""
    said = []
    if graph["folded"]:
        said.append(f"{graph['folded']:,} of {graph['records']:,} records are folded.")
    if graph["truncated"]:
        said.append(f"Only the nearest records are here: the walk stops at {MAX_READS:,} links.")
    elif graph["unseen_parents"]:
        said.append(f"Sources left out because you may not read them: {graph['unseen_parents']:,}.")
    return said


def to_svg(graph: Graph) -> bytes:
    """A picture of what `lineage` returned. It blocks."""
    # Routing curves is what makes a dense graph slow.
    splines = "spline" if len(graph["edges"]) < 300 else "line"
    font, label = drawing.FONT, "\n".join(remarks(graph))
    whole = drawing.attributes(fontname=font, label=label, splines=splines, nslimit=5, mclimit=0.5)
    each = drawing.attributes(fontname=font, fontsize=11, shape="box", margin="0.2,0.08")
    lines = ["digraph lineage {", f"graph {whole}", f"node {each}"]
    for node in graph["nodes"]:
        looks = drawing.attributes(
            label="\n".join(caption(node)),
            style="filled,rounded" if node["count"] == 1 else "filled,dashed",
            fillcolor=_FILLS.get(node["state"], "white"),
            penwidth=3 if node["side"] == "self" else 1,
        )
        lines.append(f"{drawing.quote(node['id'])} {looks}")
    for edge in graph["edges"]:
        lines.append(f"{drawing.quote(edge['from'])} -> {drawing.quote(edge['to'])}")
    return drawing.draw("\n".join([*lines, "}"]))
