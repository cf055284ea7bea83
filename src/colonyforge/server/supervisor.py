"""A process for each colony, within its own CPUs, memory and GPUs, restarted when it dies."""

import asyncio
import json
import logging
import math
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from colonyforge.colonies.colony import read_colony_file
from colonyforge.errors import ColonyError
from colonyforge.runtime import SHUTDOWN_SECONDS
from colonyforge.server.ports import answers, claim_port

ADDRESSES = "COLONY_ADDRESSES"
"""A JSON object from colony to URL, for colonies that run apart."""
_SUPERVISED = "COLONY_SUPERVISED"
_START_SECONDS = 60

log = logging.getLogger("colonyforge")


def addresses() -> dict[str, str]:
    try:
        return dict(json.loads(os.environ.get(ADDRESSES) or "{}"))
    except ValueError, TypeError:
        message = f'{ADDRESSES} must be JSON such as {{"support": "http://127.0.0.1:8001"}}.'
        raise ColonyError("invalid_input", message) from None


def confine(root: Path, name: str) -> None:
    """Bind this process to a colony's limits. Call it before the colony's code is imported.

    A count of CPUs or GPUs is dealt out to the colonies in the order of their names.
    """
    if os.environ.get("COLONY_CONTAINED"):  # the container has these limits already
        return
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    visible = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    next_cpu = next_gpu = 0
    for folder in sorted(root.glob("colonies/[!._]*/")):
        limits = read_colony_file(folder).limits
        if folder.name == name:
            break
        next_cpu += math.ceil(limits.cpus) if isinstance(limits.cpus, float) else 0
        next_gpu += limits.gpus if isinstance(limits.gpus, int) else 0
    else:
        return
    if limits.cpus:
        own = limits.cpus
        if not cpus or (isinstance(own, list) and not set(own) <= set(cpus)):
            message = f"Colony '{name}' asks for the CPUs {own}, but only {cpus} can be assigned."
            raise ColonyError("invalid_project", f"{message} Change limits.cpus.")
        if not isinstance(own, list):
            own = [cpus[(next_cpu + index) % len(cpus)] for index in range(math.ceil(own))]
        os.sched_setaffinity(0, own)
    if limits.gpus is not None:
        gpus = limits.gpus
        numbers = gpus if isinstance(gpus, list) else range(next_gpu, next_gpu + gpus)
        names = [visible[number] if number < len(visible) else str(number) for number in numbers]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names)
    if limits.memory_bytes:
        resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes, limits.memory_bytes))
    if os.environ.pop(_SUPERVISED, None):
        threading.Thread(target=_stop_with_parent, daemon=True).start()


def _stop_with_parent() -> None:
    """Standard input is a pipe from the router, which closes however the router ends."""
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def assign_ports(names: list[str]) -> dict[str, str]:
    ports: set[int] = set()
    while len(ports) < len(names):
        ports.add(claim_port("127.0.0.1", 0)[1])
    return {name: f"http://127.0.0.1:{port}" for name, port in zip(names, ports, strict=True)}


@asynccontextmanager
async def supervising(
    root: Path, places: Mapping[str, str], flags: list[str]
) -> AsyncIterator[None]:
    """Keep the colonies running for the length of the block, which starts once they all listen."""
    environment = os.environ | {ADDRESSES: json.dumps(addresses() | dict(places)), _SUPERVISED: "1"}
    keepers = []
    try:
        for name, url in places.items():
            port = url.rpartition(":")[2]
            command = ["serve", str(root), "--colony", name, "--port", port, *flags]
            keepers.append(_Keeper(name, int(port), command, environment))
        for keeper in keepers:
            await keeper.until_listening()
        yield
    finally:
        for keeper in keepers:
            keeper.task.cancel()
        await asyncio.gather(*(keeper.task for keeper in keepers), return_exceptions=True)


class _Keeper:
    def __init__(
        self, name: str, port: int, command: list[str], environment: dict[str, str]
    ) -> None:
        self._name = name
        self._port = port
        self._has_listened = False
        self.task = asyncio.create_task(self._keep(command, environment))

    async def until_listening(self) -> None:
        give_up = time.monotonic() + _START_SECONDS
        while not self.task.done() and time.monotonic() < give_up:
            if await answers("127.0.0.1", self._port):
                self._has_listened = True
                return
            await asyncio.sleep(0.05)
        message = f"Colony '{self._name}' did not start. See its message, and check its limits."
        raise ColonyError("colony_unavailable", message)

    async def _keep(self, command: list[str], environment: dict[str, str]) -> None:
        pause = 0.1
        while True:
            began = time.monotonic()
            status = await _run(command, environment)
            if not self._has_listened:
                return
            pause = 0.1 if time.monotonic() - began > 30 else min(pause * 2, 10)
            log.warning("Colony '%s' ended with status %s. Restarting it.", self._name, status)
            await asyncio.sleep(pause)


async def _run(command: list[str], environment: dict[str, str]) -> int:
    # In a session of its own, so that Ctrl-C stops the router first and its calls can finish.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "colonyforge", *command),
        env=environment,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        return await process.wait()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), SHUTDOWN_SECONDS)
            except TimeoutError:
                process.kill()
        raise
