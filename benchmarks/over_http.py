"""S1 and S2: an echo over HTTP, loaded by wrk with 256 connections."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import PAYLOAD, SECONDS, free_port, python, serving

ECHO = """
from colonyforge import forge

@forge
async def echo(text: str) -> dict[str, str]:
    return {"text": text}
"""


def load(port: int, token: str = "") -> float:
    """Answers a second. Any status but 200, or a lost connection, spoils the measurement."""
    script = Path(os.environ["COLONY_HOME"], "request.lua")
    script.write_text(
        f"""wrk.method = "POST"
        wrk.body = [[{json.dumps({"intent": "echo", "input": PAYLOAD})}]]
        wrk.headers["Content-Type"] = "application/json"
        wrk.headers["Authorization"] = "Bearer {token}" """
    )
    for seconds in (1, SECONDS):
        options = f"-t1 -c256 -d{seconds:.0f}s --timeout 10s http://127.0.0.1:{port}/v1/execute"
        report = subprocess.check_output(["wrk", "-s", script, *options.split()], text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def _ours(*flags: str) -> float:
    project = Path(os.environ["COLONY_HOME"], "project")
    (project / "colonies/echo/forges").mkdir(parents=True)
    (project / "colonies/echo/forges/echo.py").write_text(ECHO)
    token = subprocess.check_output(python("colonyforge", "token", "create", "load"), text=True)
    port = free_port()
    with serving(python("colonyforge", "serve", project, "--port", port, *flags), port):
        return load(port, token.strip())


def ours() -> float:
    return _ours()


def ours_apart() -> float:
    return _ours("--apart")


def _peer(*apps: str) -> float:
    with ExitStack() as stack:
        for app in apps:
            port = free_port()
            options = f"--port {port} --log-level error --no-access-log --backlog 4096"
            command = [
                sys.executable,
                "-m",
                "uvicorn",
                f"benchmarks.fastapi_peer:{app}",
                *options.split(),
            ]
            stack.enter_context(serving(command, port))
            os.environ["BACKEND"] = f"http://127.0.0.1:{port}/v1/execute"
        return load(port)


def fastapi() -> float:
    return _peer("echo")


def fastapi_gateway() -> float:
    return _peer("echo", "gateway")
