"""Between HTTP and operations: tokens, bodies, limits and statuses."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from colonyforge.api import Operation, Session
from colonyforge.contracts import resolve
from colonyforge.errors import Code, ColonyError
from colonyforge.files.parameters import File
from colonyforge.files.structured import MAX_NESTING, check_nesting, too_deep
from colonyforge.runtime import Runtime

MAX_BODY_BYTES = 10 * 2**20
_ENVELOPE_LEVELS = 3  # around the data of an attachment

STATUS: dict[int, tuple[Code, ...]] = {
    202: ("waiting",),
    400: ("invalid_input", "unsupported_version", "invalid_project"),
    401: ("unauthenticated",),
    403: ("forbidden",),
    404: ("not_found",),
    409: ("idempotency_conflict", "outcome_unknown", "config_conflict", "cancelled", "declined"),
    410: ("evidence_erased",),
    413: ("too_large",),
    422: ("evidence_missing", "evidence_stale", "evidence_revoked", "intent_unclear", "rejected"),
    429: ("rate_limited",),
    502: (
        "invalid_output",
        "model_truncated",
        "model_refused",
        "model_unavailable",
        "forge_failed",
    ),
    503: ("colony_frozen", "colony_unavailable", "ledger_unavailable"),
    504: ("timeout",),
}
STATUS_OF = {code: status for status, codes in STATUS.items() for code in codes}

HEADER_ARGUMENTS = {
    b"idempotency-key": "key",
    b"colony-timeout-ms": "timeout_ms",
    b"colony-parent": "upstream",
    b"last-event-id": "after",
    b"colony-hops": "hops",
}

_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(dict[str, Any]).decode
log = logging.getLogger("colonyforge")


class Handler:
    """One operation as a plain ASGI application."""

    def __init__(
        self,
        runtime: Runtime,
        operation: Operation,
        on_refusal: Callable[[ColonyError], None] | None = None,
    ) -> None:
        self._on_refusal = on_refusal
        self._runtime = runtime
        self._operation = operation
        contract = operation.signature.contract
        self._types = {
            name: resolve(schema, contract.schema).get("type")
            for name, schema in contract.fields.items()
        }
        self._headers = {key: name for key, name in HEADER_ARGUMENTS.items() if name in self._types}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        operation, headers = self._operation, dict(scope["headers"])
        try:
            session = authenticate(self._runtime, headers)
            session.identity.require(*operation.roles)  # before a stranger's body is read
            if operation.method == "GET":
                args = self._typed(parse_qsl(scope["query_string"].decode("latin-1")))
            else:
                body = await read_body(headers, receive)
                if headers.get(b"content-type", b"").startswith(b"multipart/"):
                    args = await with_uploads(scope, body)
                else:
                    args = parse(body)
            for key, name in self._headers.items():
                if key in headers:
                    args |= self._typed([(name, headers[key].decode("latin-1"))])
            if "path_params" in scope:
                args |= scope["path_params"]
            result = await operation(session, **args)
            if isinstance(result, dict):
                await respond(
                    send, 202 if result.get("status") == "started" else operation.status, result
                )
            else:
                await stream(send, receive, result)
        except ColonyError as error:
            if self._on_refusal:
                self._on_refusal(error)
            await refuse(send, error)

    def _typed(self, pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """Text from a query or a header, as the number or boolean that is wanted."""
        args: dict[str, Any] = {}
        for name, text in pairs:
            try:
                is_text = self._types.get(name) not in ("integer", "number", "boolean")
                args[name] = text if is_text else msgspec.json.decode(text)
            except ValueError:
                args[name] = text  # the contract will name the fault
        return args


def authenticate(runtime: Runtime, headers: Mapping[bytes, bytes]) -> Session:
    return Session(runtime, runtime.tokens.identify(bearer(headers)))


def bearer(headers: Mapping[bytes, bytes]) -> str:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def read_body(headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
    length = -1 if b"transfer-encoding" in headers else int(headers.get(b"content-length", -1))
    too_large = length > MAX_BODY_BYTES
    parts, size = [], 0
    while not too_large:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ColonyError("invalid_input", "The request was cut short.")
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        too_large = size > MAX_BODY_BYTES
        # Waiting to be told that there is no more would cost a sixth of a short call.
        if not too_large and (size == length or not message.get("more_body")):
            return b"".join(parts)
    await _discard(receive)
    raise ColonyError(
        "too_large", f"The body is over {MAX_BODY_BYTES >> 20} MB. Send less at once."
    )


async def _discard(receive: Receive) -> None:
    """A client that is still sending when the connection closes may never see the refusal."""
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            while (await receive()).get("more_body"):
                pass


def parse(body: bytes) -> dict[str, Any]:
    try:
        args = _decode(body.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        message = f"The body must be a JSON object in UTF-8: {error}."
        raise ColonyError("invalid_input", message) from None
    check_nesting(args, body, MAX_NESTING + _ENVELOPE_LEVELS)
    return args


async def with_uploads(scope: Scope, body: bytes) -> dict[str, Any]:
    """A form whose `request` is the JSON body, and whose files fill the input's fields.

    A field that is sent several times, or whose name ends in `[]`, becomes a list.
    """
    async with read_form(scope, body) as form:
        request = form.get("request", "{}")
        args = parse(request.encode() if isinstance(request, str) else await request.read())
        if not isinstance(params := args.setdefault("input", {}), dict):
            raise ColonyError("invalid_input", "`input` must be an object.")
        for field in form.keys() - {"request"}:
            files = []
            for part in form.getlist(field):
                if isinstance(part, str):
                    message = f"'{field[:100]}' is not a file. Put it in the JSON under `request`."
                    raise ColonyError("invalid_input", message)
                file = File.of((part.filename or "")[-255:], await part.read())
                files.append(file.model_dump(exclude_none=True))
            params[field.removesuffix("[]")] = (
                files if files[1:] or field.endswith("[]") else files[0]
            )
    return args


@asynccontextmanager
async def read_form(scope: Scope, body: bytes) -> AsyncIterator[FormData]:
    async def replay() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    try:
        form = await Request(scope, replay).form(max_part_size=MAX_BODY_BYTES)
    except MultiPartException, HTTPException, ValueError:
        raise ColonyError("invalid_input", "The form cannot be read.") from None
    try:
        yield form
    finally:
        await form.close()


async def respond(send: Send, status: int, value: Any, *headers: tuple[bytes, bytes]) -> None:
    body = _encode(value)
    await send({"type": "http.response.start", "status": status, "headers": (_JSON, *headers)})
    await send({"type": "http.response.body", "body": body})


async def stream(send: Send, receive: Receive, events: AsyncIterator[dict[str, Any]]) -> None:
    """Server-sent events, until they end or the client leaves."""

    async def relay() -> None:
        try:
            async for event in events:
                head = f"event: {event['event']}\n" + (
                    f"id: {event['index']}\n" if "index" in event else ""
                )
                await write(b"%sdata: %s\n\n" % (head.encode(), _encode(event)))
        except ColonyError as error:
            await write(b"event: error\ndata: %s\n\n" % _encode(error.envelope()))

    async def write(body: bytes, more: bool = True) -> None:
        await send({"type": "http.response.body", "body": body, "more_body": more})

    async def departure() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    tasks = [asyncio.create_task(relay()), asyncio.create_task(departure())]
    try:
        # A client that has gone is only noticed by writing to it.
        with suppress(RuntimeError):
            while not (await asyncio.wait(tasks, timeout=10, return_when="FIRST_COMPLETED"))[0]:
                await write(b": still here\n\n")
            await write(b"", more=False)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def refuse(send: Send, error: ColonyError) -> None:
    status, headers = STATUS_OF[error.code], []
    if status == 429:
        wait = error.details.get("retry_after")
        headers.append((b"retry-after", b"%d" % (wait if isinstance(wait, int) else 1)))
    elif status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    elif error.code == "ledger_unavailable":
        log.error("%s", error.message)
    await respond(send, status, error.envelope(), *headers)
