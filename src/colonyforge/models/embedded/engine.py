"""The embedded engine: llama.cpp in a child process, speaking the OpenAI format on loopback.

A child, because llama.cpp aborts on some damaged files, takes over signals and cannot be stopped
in the middle of a batch. The child ends when its standard input closes, so it never outlives us.
"""

import atexit
import json
import secrets
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field

from colonyforge.errors import ColonyError
from colonyforge.models.embedded.sources import ModelFile, locate

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@dataclass(frozen=True)
class Engine:
    """A running model. `context` is the tokens that one request may use, reply included."""

    base_url: str
    api_key: str = field(repr=False)
    context: int
    name: str
    process: subprocess.Popen[bytes] = field(repr=False)

    def stop(self) -> None:
        """Frees the model's memory now. The next `start_engine` starts it again."""
        _stop(self.process)


_engines: dict[tuple[str, int, int], Engine] = {}
_starting: dict[tuple[str, int, int], threading.Lock] = {}


def start_engine(source: str, *, context: int, slots: int) -> Engine:
    """This process's engine for these settings, started now unless it is running.

    `context` is per request and `slots` requests run at once. The first call may download for
    minutes, so async callers use a daemon thread: an executor's thread would hold up Ctrl-C.
    """
    if context < 1 or slots < 1:
        raise ColonyError("invalid_input", "A model's context and concurrency must be at least 1.")
    key = (source, context, slots)
    with _starting.setdefault(key, threading.Lock()):
        engine = _engines.get(key)
        if engine is None or engine.process.poll() is not None:
            if engine is not None:
                engine.stop()
            engine = _engines[key] = _launch(locate(source), context, slots)
        return engine


def _launch(model: ModelFile, context: int, slots: int) -> Engine:
    api_key = secrets.token_urlsafe(32)
    settings = {"path": str(model.path), "context": context, "slots": slots, "api_key": api_key}
    with tempfile.TemporaryFile() as log:
        # -P keeps the working folder off the import path. Its own session keeps the terminal's
        # Ctrl-C away from the child, so that we decide when it stops.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "colonyforge.models.embedded.engine_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            start_new_session=True,
        )
        assert process.stdin is not None and process.stdout is not None
        try:
            # Through the pipe, because other users can read a command line.
            process.stdin.write(json.dumps(settings).encode() + b"\n")
            ready = json.loads(process.stdout.readline())
        except OSError, ValueError:
            _stop(process)
            log.seek(0)
            raise _load_failure(model, log.read().decode(errors="replace")) from None
        except BaseException:
            _stop(process)
            raise
    atexit.register(_stop, process)
    name = f"{model.name} ({ready['quantisation']})"
    return Engine(ready["base_url"], api_key, ready["context"], name, process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    # The child holds nothing worth saving.
    with process:
        process.kill()


def _load_failure(model: ModelFile, log: str) -> ColonyError:
    if "libgomp" in log:
        fix = "The engine needs OpenMP. Install it: apt-get install libgomp1, dnf install libgomp."
    elif "ImportError" in log or "ModuleNotFoundError" in log:
        fix = "The engine is not installed properly. Run: pip install --force-reinstall xllamacpp"
    elif "unknown model architecture" in log:
        fix = "The engine does not know its architecture. Upgrade xllamacpp, or use another model."
    elif "failed to allocate" in log or not log.strip():
        fix = (
            "It may not fit in memory. Lower COLONY_MODEL_CONTEXT or COLONY_MODEL_CONCURRENCY, "
            "or use a smaller model."
        )
    else:
        fix = "It is not a whole GGUF chat model. Delete it and fetch it again, or use another."
    return ColonyError("model_unavailable", f"Cannot load {model.path}. {fix}", log=log[-2000:])
