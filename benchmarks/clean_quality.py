"""Precision and recall of `clean` on the Raha tables, and its changes to their clean versions.

COLONY_TEST_DATA=FOLDER python -m benchmarks.clean_quality
"""

import csv
import os
import tempfile
from pathlib import Path

import colonyforge


def _rows(path: Path | str) -> list[list[str]]:
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def score(source: Path, truth: Path, folder: Path) -> tuple[int, int, int]:
    """Cells that were wrong, that were changed, and that were changed to the right value."""
    out = folder / "out.csv"
    colonyforge.run("clean", file=str(source), out=str(out))
    tables = zip(_rows(source), _rows(out), _rows(truth), strict=True)
    cells = [cell for rows in tables for cell in zip(*rows, strict=True)]
    return (
        sum(before != right for before, _, right in cells),
        sum(before != after for before, after, _ in cells),
        sum(before != after == right for before, after, right in cells),
    )


def main() -> None:
    print("| Table | Wrong cells | Changed | Precision | Recall | Changed in the clean table |")
    print("|---|--:|--:|--:|--:|--:|")
    for table in sorted(Path(os.environ["COLONY_TEST_DATA"], "tables").iterdir()):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["COLONY_HOME"] = folder
            wrong, changed, right = score(table / "dirty.csv", table / "clean.csv", Path(folder))
            harmed = score(table / "clean.csv", table / "clean.csv", Path(folder))[1]
        rates = f"{right / changed:.1%} | {right / wrong:.1%}"
        print(f"| {table.name} | {wrong:,} | {changed:,} | {rates} | {harmed} |")


if __name__ == "__main__":
    main()
