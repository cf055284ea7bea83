"""How well `logs` groups lines and finds intrusions, and the memory that it takes."""

import argparse
import csv
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks import logs_products
from benchmarks.harness import python
from benchmarks.logs_cases import CASES, write_case
from benchmarks.logs_scenes import FORMATS, Scene

SAMPLES = ("Apache", "BGL", "HDFS", "Linux", "OpenSSH")

# Logs, and the stage that each line of the intrusion tells, by line number.
Written = tuple[list[str], dict[int, str]]


def accuracy(found: list[Hashable], truth: list[Hashable]) -> float:
    """The share of lines whose group holds exactly the lines of their true group."""

    def groups(labels: list[Hashable]) -> set[frozenset[int]]:
        members = defaultdict(set)
        for line, label in enumerate(labels):
            members[label].add(line)
        return {frozenset(group) for group in members.values()}

    return sum(map(len, groups(found) & groups(truth))) / len(truth)


def our_groups(lines: list[str]) -> list[Hashable]:
    from colonyforge.library.logs.templates import Miner

    miner = Miner()
    ids = miner.add("\n".join([*lines, ""]).encode())["pattern"]
    return [miner.clusters[number].root.template for number in ids]


def drain_groups(lines: list[str], *, masked: bool) -> list[Hashable]:
    from drain3 import TemplateMiner
    from drain3.masking import MaskingInstruction
    from drain3.template_miner_config import TemplateMinerConfig

    config = TemplateMinerConfig()
    if masked:
        patterns = (r"blk_-?\d+", r"(\d+\.){3}\d+(:\d+)?", r"\b0x[0-9a-f]+\b", r"\b\d+\b")
        config.masking_instructions = [MaskingInstruction(pattern, "*") for pattern in patterns]
    miner = TemplateMiner(config=config)
    return [miner.add_log_message(line)["cluster_id"] for line in lines]


def grouping() -> None:
    folder = Path(os.environ["COLONY_TEST_DATA"], "logs")
    print("| Sample | Input | Ours | Drain3 | Drain3 with masks |\n|---|---|--:|--:|--:|")
    for name in SAMPLES:
        with (folder / f"{name}_structured.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        raw = (folder / f"{name}.log").read_text(encoding="utf-8").splitlines()
        if name == "BGL":  # its first field is a label
            raw = [line.partition(" ")[2] for line in raw]
        for form, lines in (("messages", [row["Content"] for row in rows]), ("raw lines", raw)):
            found = [our_groups(lines), *(drain_groups(lines, masked=on) for on in (False, True))]
            scores = [accuracy(groups, [row["EventId"] for row in rows]) for groups in found]
            print(f"| {name} | {form} |", " | ".join(f"{score:.3f}" for score in scores), "|")


def verdict(scene: Scene, findings: Iterable[dict[str, Any]]) -> str:
    """The rank of the finding that names the intruder and cites the login, and its stages."""
    for rank, finding in enumerate(findings, 1):
        cited = set(finding["lines"])
        if scene.intruder in finding["entities"] and cited & set(scene.planted["login"]):
            stages = sum(bool(cited & set(lines)) for lines in scene.planted.values())
            return f"rank {rank}, {stages}/5 stages"
    return "missed"


def survey(*texts: str) -> list[Any]:
    from colonyforge import File
    from colonyforge.library.logs.survey import Survey

    with closing(Survey([File(text=text) for text in texts])) as reader:
        list(reader.read_all())
        return reader.findings()


def alarms(findings: list[Any]) -> int:
    return sum(finding.severity in ("high", "critical") for finding in findings)


def chains(size: int, seed: int) -> None:
    print("| Format | One address | Many addresses | No intrusion |\n|---|---|---|---|")
    for form in FORMATS:
        cells = []
        for intrusion in ("one", "many", "none"):
            scene = Scene(form, size, seed, intrusion=intrusion)
            findings = survey("\n".join(scene))
            found = verdict(scene, [finding.model_dump() for finding in findings])
            cells.append(f"{alarms(findings)} alarms" if intrusion == "none" else found)
        print(f"| {form} |", " | ".join(cells), "|", flush=True)


def score(names: Iterable[str], write: Callable[[str, bool], Written]) -> None:
    print("| Case | Rank | Severity | Stages cited | Alarms if benign |\n|---|--:|---|--:|--:|")
    for name in names:
        texts, planted = write(name, True)
        found = survey(*texts)
        cited = [{planted[line] for line in one.lines if line in planted} for one in found]
        best = max(range(len(found)), key=lambda rank: len(cited[rank]), default=None)
        cells = "missed | | 0"
        if best is not None and cited[best]:
            cells = f"{best + 1} | {found[best].severity} | {len(cited[best])}"
        false = alarms(survey(*write(name, False)[0]))
        print(f"| {name} | {cells}/{len(set(planted.values()))} | {false} |", flush=True)


def cases() -> None:
    def write(name: str, attack: bool) -> Written:
        with tempfile.TemporaryDirectory() as folder:
            paths, planted = write_case(name, Path(folder), attack=attack)
            return [Path(path).read_text(encoding="utf-8") for path in paths], planted

    score(CASES, write)


def products(size: int, seed: int) -> None:
    def write(name: str, attack: bool) -> Written:
        text, planted = logs_products.tell(name, size, attack=attack, seed=seed)
        return [text], planted

    score(logs_products.FORMATS, write)


def scale(form: str, size: int, seed: int) -> None:
    """The real command, with a model that calls everything routine."""
    from colonyforge.testing import ScriptedModel

    def dismiss(request: dict[str, Any]) -> dict[str, str]:
        return dict.fromkeys(json.loads(request["messages"][-1]["content"]), "routine")

    scene = Scene(form, size, seed)
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(dismiss) as model:
        path = Path(folder, "large.log")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in scene)
        command = python("colonyforge", "run", "logs", "--file", path, "--json")
        environment = os.environ | model.env | {"COLONY_HOME": f"{folder}/state"}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
        answer = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
        print(
            f"{form}: {size:,} lines, {path.stat().st_size / 1e6:,.0f} MB;",
            f"peak {usage.ru_maxrss / 1024:.0f} MB; {usage.ru_utime + usage.ru_stime:.0f} CPU s;",
            f"{answer['usage']['model_calls']} model calls;",
            verdict(scene, answer["result"]["findings"]),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["grouping", "chains", "cases", "products", "scale"])
    parser.add_argument("--lines", type=int, default=20_000)
    parser.add_argument("--format", choices=list(FORMATS), default="cloud")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.run == "grouping":
        grouping()
    elif options.run == "chains":
        chains(options.lines, options.seed)
    elif options.run == "cases":
        cases()
    elif options.run == "products":
        products(options.lines, options.seed)
    else:
        scale(options.format, options.lines, options.seed)
