"""How many of the people and pairs that others have labelled does `relations` find?

    COLONY_TEST_DATA=FOLDER python -m benchmarks.relations_quality

It uses COLONY_MODEL. The labels list only some true relations, so they cannot measure precision.
"""

import csv
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import colonyforge
from colonyforge.files.documents import read_document
from colonyforge.grounding.words import words
from colonyforge.library.relations import Graph, relations

_SMALL_TALK = {"speaks to", "talks with", "meets", "follows", "accompanies", "交谈", "召见"}
_SMALL_TALK |= {"takes the arm of", "takes the hand of"}
_TITLES = {"monsieur", "m", "mr", "mademoiselle", "miss"}


class Labels(NamedTuple):
    text: str
    people: set[str]
    pairs: set[frozenset[str]]


def labelled(folder: Path) -> Iterator[Labels]:
    for table in sorted(folder.glob("massey/*.tsv")):
        rows = csv.DictReader(read_document(table).splitlines(), delimiter="\t")
        pairs = {frozenset((row["character_1"], row["character_2"])) for row in rows}
        yield Labels(f"en/{table.stem}.txt", set().union(*pairs), pairs)

    lines = read_document(folder / "knuth/jean.dat").splitlines()
    names = {
        line[:2]: re.sub(r"\\\W|\s*\(.*", "", line[3:].split(",")[0])
        for line in lines
        if re.match("[A-Z]{2} ", line)
    }
    groups = [
        group.split(",")
        for line in lines
        if line[:1].isdigit()
        for group in re.split("[:;]", line)[1:]
    ]
    pairs = {
        frozenset((names[a], names[b])) for group in groups for a in group for b in group if a < b
    }
    yield Labels("en/les_miserables.txt", set(names.values()), pairs)

    triples = csv.reader(read_document(folder / "zh/sanguo_yanyi_relations.csv").splitlines())
    pairs = {frozenset(row[:2]) for row in triples if row}
    yield Labels("zh/sanguo_yanyi.txt", set().union(*pairs), pairs)


def match(label: str, graph: Graph) -> str | None:
    """The most mentioned person with that name; else with that name but for a courtesy title."""

    def untitled(name: str) -> list[str]:
        return [word for word in words(name) if word not in _TITLES] or [name]

    for spell in (lambda name: words(name) or [name], untitled):
        for person in graph.people:
            if spell(label) in map(spell, [person.name, *person.aliases]):
                return person.name
    return None


def main() -> None:
    if not (folder := os.environ.get("COLONY_TEST_DATA")):
        sys.exit("Set COLONY_TEST_DATA to the folder of public evaluation data.")
    print("| Text | People found | Pairs joined | By more than talk | Relations | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for labels in labelled(Path(folder, "characters")):
        began = time.process_time()
        text = read_document(Path(folder, "texts", labels.text))
        graph = Graph(**colonyforge.run(relations, text=text).result)
        seconds = time.process_time() - began
        found = {label: match(label, graph) for label in labels.people}
        wanted = [{found[label] for label in pair} for pair in labels.pairs]
        joined = [{one.a, one.b} for one in graph.relations]
        close = [{one.a, one.b} for one in graph.relations if one.relation not in _SMALL_TALK]
        print(
            f"| {Path(labels.text).stem} | {sum(map(bool, found.values()))}/{len(found)} "
            f"| {sum(pair in joined for pair in wanted)}/{len(wanted)} "
            f"| {sum(pair in close for pair in wanted)} | {len(joined)} | {seconds:.0f} |"
        )


if __name__ == "__main__":
    main()
