"""`colony size`."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from colonyforge.cli.backend import is_remote
from colonyforge.cli.output import count, json_option, note, show, show_json
from colonyforge.cli.run import evidence_option, model_option
from colonyforge.contracts import Contract
from colonyforge.files.writing import replacing
from colonyforge.governance.sizing import Figures, Target, report, size
from colonyforge.governance.sizing.capacity import MAX_CONCURRENCY
from colonyforge.runtime import Runtime

if TYPE_CHECKING:
    from colonyforge.governance.sizing.measure import Measurement

_FEW = 200
_FIGURES = ("cpu_percent", "memory_mb", "gpu_memory_mb", "card_gb")


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not number <= 1e9:  # true of NaN too
            self.fail(f"{value} is not a number up to 1e9.", param, ctx)
        return number


_POSITIVE = _Number(min=1e-6)
_AMOUNT = _Number(min=0)
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("size", context_settings={"show_default": True})
@click.argument("intent", required=False)
@click.option("--requests", type=_FILE, help="Inputs as JSON Lines, in place of the ledger's.")
@click.option("--count", default=1000, type=click.IntRange(1, 100_000), help="Requests to run.")
@click.option("--version", help="The version of the intent to measure.")
@evidence_option
@model_option
@click.option(
    "--concurrency",
    default=1,
    type=click.IntRange(1, MAX_CONCURRENCY),
    help="Requests that one replica serves at once.",
)
@click.option("--p95-ms", type=_POSITIVE, help="The P95 with no queue. Nothing is then measured.")
@click.option("--cpu-percent", type=_AMOUNT, help="CPU while serving; 100 is one core.")
@click.option("--memory-mb", type=_AMOUNT, help="Main memory in use.")
@click.option("--gpu-memory-mb", type=_AMOUNT, help="GPU memory in use.")
@click.option("--card-gb", type=_POSITIVE, help="The memory of one GPU.")
@click.option("--target-ms", type=_POSITIVE, help="The P95 to hold.  [default: 1.25 x the P95]")
@click.option("--rate", type=_POSITIVE, help="Requests a second to find replicas for.")
@click.option("--headroom", default=20, type=_Number(0, 99), help="Percent of memory kept free.")
@click.option("--target-cpu", default=80, type=_Number(1, 100), help="Percent of CPU at the peak.")
@click.option("--svg", type=_FILE, help="Also write the plot to this file.")
@json_option
def size_command(intent: str | None, svg: Path | None, as_json: bool, **options: Any) -> None:
    """Work out the cores, GPUs, replicas and rate limit that INTENT needs.

    It is measured on real requests, unless --p95-ms and --cpu-percent give the figures. A figure
    that is given outranks a measured one.
    """
    target = Target(
        p95_ms=options["target_ms"],
        rate_per_s=options["rate"],
        headroom_percent=options["headroom"],
        cpu_percent=options["target_cpu"],
    )
    given = {name: options[name] for name in _FIGURES if options[name] is not None}
    about: dict[str, Any] = {}
    if options["p95_ms"] is not None:
        _check_figures(given, options["requests"])
        known = {"latencies_ms": [options["p95_ms"]], "concurrency": options["concurrency"]}
    elif intent is None:
        raise click.UsageError("Name an INTENT to measure, or give --p95-ms and --cpu-percent.")
    elif is_remote():
        raise click.UsageError("This measures the machine that it runs on. Unset COLONY_URL.")
    else:
        measured = asyncio.run(_measure(intent, options))
        _describe(measured)
        known = measured.figures.model_dump()
        about = {"colony": measured.colony, "failures": measured.failures}
    figures: Figures = Contract.of(Figures).load(known | given, "invalid_input", "The figures")
    capacity = size(figures, target)
    if as_json:
        basis = {"p95_ms": figures.p95_ms, **figures.model_dump(exclude={"latencies_ms"})}
        show_json(about | {"figures": basis} | asdict(capacity))
    else:
        note(report.as_text(capacity) + "\n")
        show(report.as_yaml(capacity))
    if svg:
        with replacing(svg) as draft:
            draft.write_text(report.as_svg(capacity), encoding="utf-8")


def _check_figures(given: dict[str, float], requests: Path | None) -> None:
    if requests:
        raise click.UsageError("Give --requests to measure, or --p95-ms, not both.")
    if "cpu_percent" not in given:
        raise click.UsageError("With --p95-ms, give --cpu-percent too.")
    if "card_gb" in given and "gpu_memory_mb" not in given:
        raise click.UsageError("With --card-gb, give the GPU memory in use: --gpu-memory-mb.")


async def _measure(intent: str, options: dict[str, Any]) -> Measurement:
    from colonyforge.bars import Bar
    from colonyforge.governance.sizing.measure import measure, read_inputs

    inputs = read_inputs(options["requests"]) if options["requests"] else None
    chosen = {name: options[name] for name in ("version", "evidence", "count", "concurrency")}
    async with Runtime.open(model=options["model"]) as runtime:
        with Bar(total=options["count"], desc="Measuring", leave=False, disable=None) as bar:

            def advance(done: int) -> None:
                bar.update(done - bar.n)

            return await measure(runtime, intent, inputs, on_progress=advance, **chosen)


def _describe(measured: Measurement) -> None:
    figures = measured.figures
    gpu = f"{figures.gpu_memory_mb:.0f} MB on GPUs" if figures.card_gb else "no GPU seen"
    note(
        f"Measured {count(len(figures.latencies_ms), 'request')} ({measured.distinct:,} distinct) "
        f"in colony '{measured.colony}': P95 {report.number(figures.p95_ms)} ms, "
        f"{figures.cpu_percent:.0f}% CPU, {figures.memory_mb:.0f} MB, {gpu}."
    )
    for code, number in measured.failures.items():
        note(f"Left out: {count(number, 'request')} that failed with {code}.")
    if len(figures.latencies_ms) < _FEW:
        note(f"A P95 from fewer than {_FEW} requests is rough. Raise --count.")
