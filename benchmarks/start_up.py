"""How often a second a new process can start and finish."""

import subprocess
import sys
import time
from pathlib import Path


def _rate(*command: object) -> float:
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - began)
    return 1 / sorted(seconds)[2]


def ours_help() -> float:
    return _rate(Path(sys.executable).with_name("colony"), "--help")


def ours_import() -> float:
    return _rate(sys.executable, "-c", "import colonyforge")


def openai_import() -> float:
    return _rate(sys.executable, "-c", "import openai")
