"""Peak memory of `colony run summarize` or `relations` as the text grows, on an instant mock model.

    COLONY_TEST_DATA=FOLDER python -m benchmarks.summaries_memory [--forge relations] [--embedded]

The text is a novel's paragraphs, shuffled anew for each copy so that no chunk repeats. `resumed` is
a run from a file that is killed after nine tenths of its calls, and then resumed by its key.
"""

import argparse
import json
import os
import random
import subprocess
import time
import urllib.request
from pathlib import Path

from benchmarks.harness import folder_on_disk, free_port, python, serving

WAYS = ("file", "stdin", "folder", "resumed")


def write_text(novel: Path, megabytes: int, folder: Path) -> Path:
    """The text as one file, and in `folder` as a file for each copy."""
    paragraphs = novel.read_bytes().split(b"\n\n")
    folder.mkdir()
    with (whole := folder.with_suffix(".txt")).open("wb") as file:
        for copy in range(max(1, round(megabytes * 10**6 / novel.stat().st_size))):
            file.write(text := b"\n\n".join([*paragraphs, b""]))
            (folder / f"{copy}.txt").write_bytes(text)
            random.Random(copy).shuffle(paragraphs)
    return whole


def kill_after(calls: float, command: list[str], environment: dict[str, str]) -> None:
    def asked() -> int:
        url = environment["OPENAI_BASE_URL"].removesuffix("v1") + "reset?latency=0"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return int(json.load(answer).get("calls", 0))

    asked()
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        while calls > 0 and process.poll() is None:
            time.sleep(0.05)
            calls -= asked()
        process.kill()


def measure(command: list[str], environment: dict[str, str], text: Path) -> tuple[int, float, int]:
    """The command's model calls, CPU seconds and peak megabytes."""
    with text.open("rb") as stdin:
        process = subprocess.Popen(command, env=environment, stdin=stdin, stdout=subprocess.PIPE)
    with process:
        assert process.stdout
        envelope = json.load(process.stdout)
        used = os.wait4(process.pid, 0)[2]
    assert envelope["status"] == "ok", envelope
    return envelope["usage"]["model_calls"], used.ru_utime + used.ru_stime, used.ru_maxrss // 1024


def report(options: argparse.Namespace, environment: dict[str, str], folder: Path) -> None:
    print("| Text, MB | From | Model calls | CPU s | Peak MB |\n|--:|---|--:|--:|--:|")
    for megabytes in options.megabytes:
        text, calls = write_text(options.file, megabytes, folder / str(megabytes)), 0
        for way in options.ways:
            given = {"stdin": "-", "folder": text.with_suffix("")}.get(way, text)
            command = python("colonyforge", "run", options.forge, "--file", given, "--json")
            command += ["--key", "memory"]
            environment["COLONY_HOME"] = str(folder / f"{megabytes}-{way}")
            if way == "resumed":
                kill_after(0.9 * calls, command, environment)
            calls, seconds, peak = measure(command, environment, text)
            size = text.stat().st_size / 10**6
            print(f"| {size:.0f} | {way} | {calls:,} | {seconds:.0f} | {peak} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.summaries_memory", description=__doc__)
    novel = Path(os.environ.get("COLONY_TEST_DATA", ""), "texts", "en", "les_miserables.txt")
    parser.add_argument("--file", type=Path, default=novel)
    parser.add_argument("--forge", choices=("summarize", "relations"), default="summarize")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[3, 100])
    parser.add_argument("--ways", choices=WAYS, nargs="+", default=WAYS)
    parser.add_argument("--embedded", action="store_true", help="use COLONY_MODEL, not the mock")
    options = parser.parse_args()
    if not options.file.is_file():
        parser.error("set COLONY_TEST_DATA to the folder of public evaluation data, or give --file")
    if "resumed" in options.ways and (options.embedded or options.ways[0] == "resumed"):
        parser.error("`resumed` needs the mock, and another way before it to count the calls")
    port = free_port()
    environment = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    if not options.embedded:
        environment |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "mock"}
        environment |= {"COLONY_MODEL": "openai:mock", "COLONY_MODEL_CONCURRENCY": "16"}
    with serving(python("benchmarks.summaries_mock", port), port), folder_on_disk() as folder:
        report(options, environment, folder)


if __name__ == "__main__":
    main()
