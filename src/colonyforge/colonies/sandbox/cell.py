"""A Python program in a process that can reach nothing, asked one line of JSON at a time."""

import json
import shutil
import site
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from colonyforge.colonies.settings import SandboxOptions, size_in_bytes
from colonyforge.errors import ColonyError
from colonyforge.forges.durations import seconds

_SYSTEM_LIBRARIES = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    "/etc/ld.so.cache",
)
_LONGEST_REPLY = 2**24
_NO_ISOLATION = (
    "Install bubblewrap and allow it user namespaces. Where a container already confines this "
    "process, say so in colony.yaml with `sandbox: {isolation: none}`."
)
# The limits are hard ones, and the process has no capability with which to raise them.
_PROLOGUE = """\
import json, os, resource, sys
settings = json.loads(sys.argv[1])
resource.setrlimit(resource.RLIMIT_AS, (settings["memory"],) * 2)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.environ.clear()
sys.path[:] = settings["path"]
files = settings["files"]
"""


class Cell:
    """`program` reads requests from standard input. It finds `files` by name in `files`.

    Ask from one thread that outlives it, since Linux ends the process with the thread that made it.
    """

    def __init__(
        self,
        program: str,
        options: SandboxOptions,
        files: Mapping[str, Path],
        hidden: Sequence[Path],
    ) -> None:
        self._program, self._options, self._files, self._hidden = program, options, files, hidden
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: Any) -> Any:
        """Blocking. A process that has died since the last request is replaced."""
        line = json.dumps(request).encode() + b"\n"
        reply = self._exchange(self._process, line) if self._process else None
        reply = reply or self._exchange(self._start(), line)
        if reply is None:
            message = "The sandbox's checker died. If that repeats, raise `sandbox.memory`."
            raise ColonyError("colony_unavailable", message)
        return json.loads(reply)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()

    def _exchange(self, process: subprocess.Popen[bytes], line: bytes) -> bytes | None:
        assert process.stdin and process.stdout
        allowed, late = seconds(self._options.timeout), threading.Event()

        def give_up() -> None:
            late.set()
            process.kill()

        timer, reply = threading.Timer(allowed, give_up), b""
        timer.daemon = True
        timer.start()
        with suppress(OSError, ValueError):
            process.stdin.write(line)
            process.stdin.flush()
            reply = process.stdout.readline(_LONGEST_REPLY)
        timer.cancel()
        if reply.endswith(b"\n"):
            return reply
        stopped = self._process is not process
        self.stop()
        if stopped:
            raise ColonyError("colony_unavailable", "The sandbox's checker was shut down.")
        if late.is_set():
            message = f"The sandbox's checker took over {allowed:g} s. Raise `sandbox.timeout`."
            raise ColonyError("timeout", message)
        return None

    def _start(self) -> subprocess.Popen[bytes]:
        python = Path(sys.executable).resolve()
        package = Path(__file__).resolve().parents[2]
        libraries = _libraries()
        walls, files = [], {name: str(path) for name, path in self._files.items()}
        if self._options.isolation == "bubblewrap":
            files = {name: f"/files/{name}" for name in files}
            own = Path(sys.base_prefix, "lib")  # version managers often reach it through a link
            walls = self._walls([python, own, own.resolve(), *libraries, package])
            _try_walls([*walls, str(python), "-I", "-S", "-c", ""])
        settings = {
            "memory": size_in_bytes(self._options.memory),
            "path": [*map(str, libraries), str(package.parent)],
            "files": files,
        }
        program = ["-I", "-S", "-B", "-c", _PROLOGUE + self._program, json.dumps(settings)]
        self._process = subprocess.Popen(
            [*walls, str(python), *program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
            start_new_session=True,
        )
        return self._process

    def _walls(self, needed: Sequence[Path]) -> list[str]:
        """The command that starts from an empty, read-only root and adds only what is needed."""
        if not (program := shutil.which("bwrap")):
            raise _not_isolated("bubblewrap is not installed")
        command = [program, "--unshare-all", "--die-with-parent", "--new-session"]
        command += ["--cap-drop", "ALL", "--proc", "/proc", "--remount-ro", "/proc"]
        for device in ("/dev/null", "/dev/urandom"):
            command += ["--dev-bind", device, device]
        shown: list[Path] = []
        for path in sorted({*map(Path, _SYSTEM_LIBRARIES), *needed}):
            if path.exists() and not any(map(path.is_relative_to, shown)):
                shown.append(path)
                command += ["--ro-bind", str(path), str(path)]
        # A project or its state may have been put among the libraries.
        covers: list[Path] = []
        for secret in sorted(path.resolve() for path in self._hidden if path.is_dir()):
            for path in shown:
                if secret.is_relative_to(path.resolve()):
                    cover = path / secret.relative_to(path.resolve())
                    covers += [] if any(map(cover.is_relative_to, covers)) else [cover]
        for cover in covers:
            command += ["--tmpfs", str(cover), "--remount-ro", str(cover)]
        for name, path in self._files.items():
            command += ["--ro-bind", str(path.resolve()), f"/files/{name}"]
        return [*command, "--remount-ro", "/", "--"]


def _libraries() -> list[Path]:
    """The standard library and the installed packages, but no folder that merely is on the path."""
    standard = Path(sysconfig.get_path("stdlib"))
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    compiled = [entry for entry in sys.path if entry.endswith("lib-dynload")]
    return [standard, *(Path(entry) for entry in sys.path if entry in (*installed, *compiled))]


def _try_walls(command: list[str]) -> None:
    done = subprocess.run(command, env={}, cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise _not_isolated(done.stderr.decode(errors="replace").strip()[-300:])


def _not_isolated(cause: str) -> ColonyError:
    message = f"The sandbox's checker cannot be isolated: {cause}. {_NO_ISOLATION}"
    return ColonyError("colony_unavailable", message, outage=False)
