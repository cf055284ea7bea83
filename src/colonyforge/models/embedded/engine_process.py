"""The engine's child process: llama.cpp's server, behind a front that amends each request.

llama.cpp has no setting for either amendment: compact JSON, and keeping users' text from acting
as control tokens. Reads a line of settings, prints a line when ready and exits at end of input.
"""

import asyncio
import json
import os
import re
import secrets
import socket
import sys
import threading
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

_ZERO_WIDTH_SPACE = "\u200b"
# One space after a separator is free, since most tokens start with one, and it is how the model
# saw JSON in training. `lenient` skips keywords that no grammar can express; the caller checks
# every reply against the whole contract.
_COMPACT = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,
}
_COMBINES = re.compile(r'"(allOf|if|minProperties|dependen\w+)": ')
_MAY_NOT_COMPILE = re.compile(r'"(pattern\w*|\$ref|allOf|oneOf|multipleOf|\w+Properties)": [^f]')


class Front:
    def __init__(self, llama: aiohttp.ClientSession, api_key: str) -> None:
        self._llama = llama
        self._authorization = f"Bearer {api_key}".encode()
        self._compiled: dict[str, bool] = {}

    async def chat(self, request: web.Request) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(offered, self._authorization):
            return _error(401, "Invalid API key.")
        try:
            body = await request.json()
            body["messages"] = await self._as_plain_text(body["messages"])
            await self._use_compact_grammar(body)
        except ValueError, KeyError, TypeError, AttributeError:
            return _error(400, "The body is not a chat completion request.")
        async with self._llama.post("/v1/chat/completions", json=body) as answer:
            response = web.StreamResponse(status=answer.status)
            response.content_type = answer.content_type
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
            return response

    async def _as_plain_text(self, messages: Any) -> Any:
        """Breaks up text such as <|im_end|>, which would end the turn that quotes it."""
        text = json.dumps(messages, ensure_ascii=False)
        # The tokenizer is the one authority on which strings are special in this model.
        as_control = await self._tokens(text, special=True)
        as_text = await self._tokens(text, special=False)
        for number, piece in as_control.items():
            if number in as_text or not isinstance(piece, str) or len(piece) < 2:
                continue
            # The neighbours of a control token also split differently, and must be left alone.
            if await self._tokens(piece, special=True) != await self._tokens(piece, special=False):
                text = text.replace(piece, piece[0] + _ZERO_WIDTH_SPACE + piece[1:])
        return json.loads(text)

    async def _tokens(self, text: str, *, special: bool) -> dict[int, Any]:
        query = {"content": text, "parse_special": special, "with_pieces": True}
        async with self._llama.post("/tokenize", json=query) as answer:
            return {token["id"]: token["piece"] for token in (await answer.json())["tokens"]}

    async def _use_compact_grammar(self, body: dict[str, Any]) -> None:
        """The built-in grammar lets a model indent its JSON, and each blank costs a token."""
        wanted = body.get("response_format") or {}
        if wanted.get("type") != "json_schema" or body.get("tools"):
            return  # llama.cpp allows only its own grammar beside tools
        asked = wanted["json_schema"]["schema"]
        # Where schemas combine, one may need a property that another does not list.
        if not _COMBINES.search(json.dumps(asked)):
            asked = _closed(asked)
        schema = json.dumps({**asked, "x-guidance": _COMPACT})
        if _MAY_NOT_COMPILE.search(schema) and not await self._compiles(schema):
            return  # the built-in grammar takes over, or says why it cannot
        del body["response_format"]
        body["grammar"] = f"%llguidance {{}}\nstart: %json {schema}"
        # The grammar binds from the first token, so the prompt must not open a thinking block.
        body["chat_template_kwargs"] = {"enable_thinking": False}
        body["reasoning_format"] = "none"

    async def _compiles(self, schema: str) -> bool:
        """llama.cpp ignores such a grammar if it is faulty, so see whether it forces a token."""
        if schema not in self._compiled:
            grammar = f'%llguidance {{}}\nstart: "~" %json {schema}'
            probe = {"prompt": "1, 2,", "n_predict": 1, "temperature": 0, "grammar": grammar}
            async with self._llama.post("/completion", json=probe) as answer:
                forced = (await answer.json()).get("content", "").startswith("~")
            if len(self._compiled) >= 256:
                self._compiled.clear()
            self._compiled[schema] = forced
        return self._compiled[schema]


def _closed(schema: Any) -> Any:
    """A copy whose objects take only the properties that they list, unless they say otherwise.

    Left open, a small model invents one property after another.
    """
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    listed = schema.get("properties", {})
    for key in schema.keys() & {"properties", "$defs", "definitions"}:
        closed[key] = {name: _closed(child) for name, child in schema[key].items()}
    if "items" in schema:
        closed["items"] = _closed(schema["items"])
    for key in schema.keys() & {"anyOf", "oneOf"}:
        if listed:
            return schema
        closed[key] = [_closed(child) for child in schema[key]]
    if listed and listed.keys() >= set(schema.get("required", ())) and "$ref" not in schema:
        closed.setdefault("additionalProperties", False)
    return closed


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"code": status, "message": message}}, status=status)


def _threads(default: int) -> int:
    """llama.cpp counts the machine's cores. Threads beyond our share only wait for each other."""
    limits = [default]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    quota_file = Path("/sys/fs/cgroup/cpu.max")
    if quota_file.exists():
        quota, period = quota_file.read_text().split()
        if quota != "max":
            limits.append(int(quota) // int(period))
    return max(1, min(limit for limit in limits if limit >= 0))


def _load(settings: dict[str, Any]) -> Any:
    # By default a waiting thread spins for milliseconds. With another busy process on the
    # machine, that made decoding twenty times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.n_ctx = settings["context"] * settings["slots"]
    params.n_parallel = settings["slots"]
    threads = _threads(params.cpuparams.n_threads)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.cache_ram_mib = 256
    params.warmup = False
    params.fit_params = False  # it would load the model twice to fit a GPU
    params.verbosity = 1  # errors only: the parent reads them if loading fails
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [settings["api_key"]]
    params.cors_origins = "http://127.0.0.1"
    params.cors_credentials = False
    params.ui = False
    params.endpoint_slots = False
    params.offline = True
    return xllamacpp.Server(params)


async def _serve(address: str, api_key: str, report: int) -> None:
    async with aiohttp.ClientSession(
        address,
        headers={"Authorization": f"Bearer {api_key}"},
        timeout=aiohttp.ClientTimeout(total=None),
        # llama.cpp gives each open connection a thread, and closes idle ones without notice.
        connector=aiohttp.TCPConnector(force_close=True),
    ) as llama:
        async with llama.get("/props", raise_for_status=True) as answer:
            properties = await answer.json()
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_post("/v1/chat/completions", Front(llama, api_key).chat)
        # Cancelling the handler closes its connection to llama.cpp, which frees the slot.
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener).start()
        ready = {
            "base_url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1",
            "context": properties["default_generation_settings"]["n_ctx"],
            "quantisation": properties.get("model_ftype"),
        }
        os.write(report, json.dumps(ready).encode() + b"\n")
        await asyncio.Event().wait()


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    report = os.dup(1)
    os.dup2(2, 1)  # whatever llama.cpp prints must not pass for the report
    server = _load(settings)
    asyncio.run(_serve(server.listening_address, settings["api_key"], report))


if __name__ == "__main__":
    main()
