"""The CPU and memory that this process and its children, such as the embedded engine, use."""

import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import psutil

_SAMPLE_SECONDS = 0.25


class Watch:
    """Measures for the length of a `with` block. Memory is the most that was seen at once."""

    def __init__(self) -> None:
        self.cpu_percent = self.memory_mb = self.gpu_memory_mb = 0.0
        self.card_gb: float | None = None
        self._own_cpu = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="sizing", daemon=True)

    def __enter__(self) -> Self:
        self._nvml = _open_nvml()
        self._cpu, self._began = _cpu_seconds(), time.perf_counter()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        elapsed = time.perf_counter() - self._began
        self._stop.set()
        self._thread.join()
        self.cpu_percent = max(0, 100 * (_cpu_seconds() - self._cpu - self._own_cpu) / elapsed)
        self._sample()
        if self._nvml:
            self._nvml.nvmlShutdown()

    def _watch(self) -> None:
        while not self._stop.wait(_SAMPLE_SECONDS):
            self._sample()
        self._own_cpu = time.thread_time()

    def _sample(self) -> None:
        family, resident = _family(), 0
        for process in family:
            with suppress(psutil.Error):  # it has ended
                resident += process.memory_info().rss
        self.memory_mb = max(self.memory_mb, resident / 2**20)
        if self._nvml:
            with suppress(self._nvml.NVMLError):
                self._sample_cards(family)

    def _sample_cards(self, family: list[psutil.Process]) -> None:
        nvml, ours = self._nvml, {process.pid for process in family}
        cards = [nvml.nvmlDeviceGetHandleByIndex(at) for at in range(nvml.nvmlDeviceGetCount())]
        memories = [nvml.nvmlDeviceGetMemoryInfo(card) for card in cards]
        used = sum(
            user.usedGpuMemory or 0
            for card in cards
            for user in nvml.nvmlDeviceGetComputeRunningProcesses(card)
            if user.pid in ours
        )
        # In a container, many drivers give the host's process ids. Too much is safer than none.
        if not used and any(map(_uses_cuda, family)):
            used = sum(memory.used for memory in memories)
        self.gpu_memory_mb = max(self.gpu_memory_mb, used / 2**20)
        self.card_gb = min((memory.total / 2**30 for memory in memories), default=None)


def _uses_cuda(process: psutil.Process) -> bool:
    """Whether it has mapped CUDA's device, which asking NVML does not."""
    try:
        return b"/dev/nvidia-uvm" in Path(f"/proc/{process.pid}/maps").read_bytes()
    except OSError:
        return False


def _family() -> list[psutil.Process]:
    me = psutil.Process()
    return [me, *me.children(recursive=True)]


def _cpu_seconds() -> float:
    """A child that has ended is in its parent's times."""
    me, *children = _family()
    times = me.cpu_times()
    seconds = times.children_user + times.children_system
    for child in children:
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])
    return seconds + time.process_time()  # which is finer than the scheduler's ticks


def _open_nvml() -> Any:
    """The library, or None where it or the driver is missing."""
    try:
        nvml = import_module("pynvml")
    except ImportError:
        return None
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return None
    return nvml
