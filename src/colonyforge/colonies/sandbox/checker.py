"""The embedded checker, as seen from outside its process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from colonyforge.colonies.sandbox.cell import Cell
from colonyforge.colonies.sandbox.examination import Case, Findings
from colonyforge.colonies.settings import SandboxOptions
from colonyforge.errors import ColonyError
from colonyforge.models import hub

# BLAS would set memory aside for a thread on each core, which the encoder never uses.
_PROGRAM = """\
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy
os.environ.clear()
from colonyforge.colonies.sandbox.examination import serve
serve(files)
"""
_NETWORK = ["config.json", "tokenizer.json", "model.safetensors"]
_POOLING = ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]


class Checker:
    """Starts on first use, and takes one answer at a time from any event loop."""

    def __init__(self, options: SandboxOptions, project: Path | None) -> None:
        self.options = options
        self._hidden = [project] if project else []
        self._thread = ThreadPoolExecutor(1, "checker")
        self._cell: Cell | None = None

    async def examine(self, case: Case, state: Path) -> Findings:
        return await asyncio.wrap_future(self._thread.submit(self._examine, case, state))

    def stop(self) -> None:
        if self._cell:
            self._cell.stop()

    def _examine(self, case: Case, state: Path) -> Findings:
        if self._cell is None:
            self._cell = Cell(_PROGRAM, self.options, _model_files(), [*self._hidden, state])
        reply = self._cell.ask(msgspec.to_builtins(case))
        if "error" in reply:
            message = f"The sandbox's checker failed ({reply['error']}). Check `sandbox.memory`."
            raise ColonyError("colony_unavailable", message)
        return msgspec.convert(reply, Findings)


def _model_files() -> dict[str, Path]:
    """Fetched here, since the checker has no network."""
    from colonyforge.models import embeddings, entailment

    def fetch(role: str, model: str, names: list[str]) -> dict[str, Path]:
        folder, _ = hub.fetch(model, lambda _: names)
        return {f"{role}/{name}": folder / name for name in names}

    return fetch("entailment", entailment.MODEL, _NETWORK) | fetch(
        "embeddings", embeddings.ENGLISH, _POOLING + _NETWORK
    )
