"""These need an NVIDIA card with 2 GB free, and are skipped without one."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from colonyforge.governance.sizing.resources import Watch

pytestmark = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="no NVIDIA driver")

HOLDER = """
from ctypes import CDLL, byref, c_size_t, c_void_p
cuda, context = CDLL("libcuda.so.1"), c_void_p()
assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(byref(context), 0, 0) == 0
assert cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(2**30)) == 0
print(flush=True)
input()
"""


@contextmanager
def a_child_holding_a_gigabyte():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as child:
        assert child.stdout.readline() == b"\n"
        yield
        child.communicate(b"\n")


def watched():
    with Watch() as watch:
        pass
    return watch


def test_work_that_uses_no_gpu_needs_none():
    watch = watched()
    assert watch.gpu_memory_mb == 0
    assert watch.card_gb > 1


def test_a_childs_gpu_memory_is_counted():
    with a_child_holding_a_gigabyte():
        assert 1024 <= watched().gpu_memory_mb < 2048  # a context takes some too


def test_it_is_counted_where_the_driver_names_none_of_our_processes(monkeypatch):
    monkeypatch.setattr("pynvml.nvmlDeviceGetComputeRunningProcesses", lambda card: [])
    assert watched().gpu_memory_mb == 0
    with a_child_holding_a_gigabyte():
        assert watched().gpu_memory_mb >= 1024
