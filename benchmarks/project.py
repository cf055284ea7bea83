"""A project with an instant mock for its model, and a connection to it through each interface."""

import os
import re
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from benchmarks.harness import folder_on_disk, free_port, python, serving
from benchmarks.over_http import ECHO
from colonyforge import Client, Runtime

RELAY = """
@forge
async def relay(ctx, text: str) -> dict[str, str]:
    return await ctx.call(echo, text=text)
"""


@dataclass(frozen=True)
class Project:
    folder: Path
    runtime: Runtime
    client: Client
    tools: mcp.Client
    console: httpx2.AsyncClient
    csrf: str

    async def command(self, *args: str, stdin: str = "") -> None:
        line = python("colonyforge", *args)
        subprocess.run(
            line, input=stdin, cwd=self.folder, text=True, check=True, capture_output=True
        )


@asynccontextmanager
async def served() -> AsyncIterator[Project]:
    async with AsyncExitStack() as stack:
        home, port = stack.enter_context(folder_on_disk()), free_port()
        (forges := home / "project/colonies/echo/forges").mkdir(parents=True)
        (forges / "echo.py").write_text(ECHO + RELAY)
        stack.enter_context(serving(python("benchmarks.summaries_mock", port), port))
        os.environ |= {
            "COLONY_HOME": str(home),
            "COLONY_MODEL": "openai:mock",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
        }
        folder, port = home / "project", free_port()
        runtime = await stack.enter_async_context(Runtime.open(folder))
        token = await runtime.tokens.create("timing", "admin", by="local")
        stack.enter_context(serving(python("colonyforge", "serve", folder, "--port", port), port))
        url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
        client = await stack.enter_async_context(Client(url, token))
        http = httpx2.AsyncClient(base_url=url, headers=headers, trust_env=False, timeout=300)
        await stack.enter_async_context(http)
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        tools = await stack.enter_async_context(mcp.Client(transport))
        page = await http.post("/sign-in", data={"token": token}, follow_redirects=True)
        csrf = re.findall(r'name="csrf" value="(\w+)"', page.text)[0]
        yield Project(folder, runtime, client, tools, http, csrf)


async def milliseconds(work: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await work()
    return 1000 * (time.perf_counter() - began)
