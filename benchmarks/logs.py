"""S10: mining templates from the same raw lines, held in memory."""

import time

from benchmarks.logs_scenes import FORMATS, Scene

LINES_PER_FORMAT = 50_000
BLOCK_LINES = 30_000


def _lines() -> list[str]:
    return [line for form in FORMATS for line in Scene(form, LINES_PER_FORMAT)]


def ours() -> float:
    from colonyforge.library.logs.templates import Miner

    lines, miner = _lines(), Miner()
    began = time.perf_counter()
    for start in range(0, len(lines), BLOCK_LINES):
        miner.add("\n".join([*lines[start : start + BLOCK_LINES], ""]).encode())
    assert sum(count for _, count in miner.templates()) == len(lines)
    return len(lines) / (time.perf_counter() - began)


def drain3() -> float:
    from drain3 import TemplateMiner
    from drain3.template_miner_config import TemplateMinerConfig

    lines, miner = _lines(), TemplateMiner(config=TemplateMinerConfig())
    began = time.perf_counter()
    for line in lines:
        miner.add_log_message(line)
    assert sum(cluster.size for cluster in miner.drain.clusters) == len(lines)
    return len(lines) / (time.perf_counter() - began)
