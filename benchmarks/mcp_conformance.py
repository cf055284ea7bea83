"""Run the MCP conformance suite against a served project. It needs Node 22.

    npm install --prefix DIR @modelcontextprotocol/conformance@0.2.0-alpha.12
    python -m benchmarks.mcp_conformance DIR/node_modules/.bin/conformance [--revision 2025-11-25]

Exits with 1 if a check fails that is not listed here as not applying.
"""

import argparse
import asyncio
import json
import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer

from benchmarks.harness import free_port, python, serving
from colonyforge import Runtime

# By the start of `scenario/check`.
NOT_APPLICABLE = {
    "a forge returns JSON": (
        *("tools-call-image/", "tools-call-audio/"),
        *("tools-call-embedded-resource/", "tools-call-mixed-content/"),
    ),
    "the only resources are evidence": (
        *("resources-read-", "resources-templates-read/"),
        *("resources-subscribe/", "resources-unsubscribe/"),
    ),
    "no prompts or completions": ("prompts-", "completion-", "caching/sep-2549-prompts-"),
    "nothing is asked of the client": (
        *("input-required-", "elicitation-", "tools-call-sampling/", "tools-call-elicitation/"),
        "server-stateless/sep-2575-server-rejects-undeclared-capability",
        "server-stateless/sep-2575-missing-capability-",
        "server-stateless/sep-2575-http-server-no-independent-requests-",
    ),
    "no logging notifications": ("tools-call-with-logging", "logging-"),
    "it needs a test tool of its own": ("tools-call-with-progress",),
    "no tasks or skills": ("tasks-", "sep-2640-"),
}

FORGES = """
import logging
from typing import Annotated
from pydantic import Field
from colonyforge import forge

@forge
def test_simple_text() -> str:
    return "This is a simple text response for testing."

@forge
def test_error_handling() -> str:
    raise RuntimeError("This tool always fails.")

@forge
def test_logging_tool() -> str:
    logging.getLogger("fixture").info("This must not reach the client.")
    return "Logged."

@forge
def test_custom_headers(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
) -> str:
    return region
"""

SCHEMA_2020_12 = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
        }
    },
    "properties": {
        "name": {"type": "string"},
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        "phone": {"type": "string"},
        "email": {"type": "string"},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


def write_project(folder: Path) -> None:
    forges = folder / "colonies/fixtures/forges"
    forges.mkdir(parents=True)
    (forges / "tools.py").write_text(FORGES)
    described = {"name": "json_schema_2020_12_tool", "input": SCHEMA_2020_12, "prompt": "Hello."}
    (forges / "schema.yaml").write_text(json.dumps(described))


async def run_suite(command: list[str], port: int, token: str) -> None:
    """The suite cannot send a token, so it talks to a relay that adds one and nothing else."""

    async def relay(request: web.Request) -> web.Response:
        headers = request.headers.copy()
        headers["Authorization"] = f"Bearer {token}"
        url, body = f"http://127.0.0.1:{port}/mcp", await request.read()
        async with http.request(request.method, url, headers=headers, data=body) as reply:
            kept = {
                name: reply.headers[name] for name in ("Content-Type",) if name in reply.headers
            }
            return web.Response(status=reply.status, body=await reply.read(), headers=kept)

    app = web.Application()
    app.router.add_route("*", "/mcp", relay)
    async with ClientSession() as http, TestServer(app) as shim:
        url = f"http://127.0.0.1:{shim.port}/mcp"
        quiet = asyncio.subprocess.DEVNULL
        await (await asyncio.create_subprocess_exec(*command, "--url", url, stdout=quiet)).wait()


def report(results: Path) -> bool:
    counts: Counter[str] = Counter()
    for file in sorted(results.glob("*/checks.json")):
        scenario = file.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        for check in json.loads(file.read_text()):
            name, status = f"{scenario}/{check['id']}", check["status"]
            reasons = [why for why, names in NOT_APPLICABLE.items() if name.startswith(names)]
            if reasons:  # whatever its status: a check may pass on a refusal
                status = f"does not apply: {reasons[0]}"
            elif status in ("FAILURE", "WARNING", "SKIPPED"):
                print(status, name, check.get("errorMessage", ""))
            counts[status] += 1
    for status, count in sorted(counts.items()):
        print(f"{count:4} {status}")
    return counts["SUCCESS"] > 0 and not counts["FAILURE"]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", help="the suite's program")
    parser.add_argument("--revision", default="2026-07-28")
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        os.environ["COLONY_HOME"] = str(folder / "state")
        write_project(folder)
        async with Runtime.open(folder) as runtime:
            token = await runtime.tokens.create("suite", "caller", by="local")
        command = [args.conformance, "server", "--requirements", args.revision]
        with serving(python("colonyforge", "serve", folder, "--port", port), port):
            await run_suite([*command, "-o", str(folder / "results")], port, token)
        sys.exit(not report(folder / "results"))


if __name__ == "__main__":
    asyncio.run(main())
