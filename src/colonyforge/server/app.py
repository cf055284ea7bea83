"""The ASGI application."""

import asyncio
import hmac
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from colonyforge.api import OPERATIONS, calls, traffic
from colonyforge.console import console_routes
from colonyforge.errors import ColonyError
from colonyforge.router import apart
from colonyforge.router.shipping import Shipment
from colonyforge.runtime import Runtime
from colonyforge.server.mcp.http import McpHandler
from colonyforge.server.metrics import CONTENT_TYPE, Metrics
from colonyforge.server.openapi import document
from colonyforge.server.tracing import trace_requests
from colonyforge.server.wire import STATUS_OF, Handler, authenticate, bearer


class App:
    """`busy` counts the calls under way, which a graceful stop waits for."""

    def __init__(self, runtime: Runtime) -> None:
        self.busy = 0
        self.stopping = False
        self._runtime = runtime
        self.metrics = Metrics(runtime)
        traffic.watch(runtime, self.metrics.summary)
        execute = Handler(runtime, calls.execute, self.metrics.count_refusal)
        self._execute = trace_requests(runtime, execute)
        routes: list[BaseRoute] = [
            *(
                Route(each.path, Handler(runtime, each), methods=[each.method])
                for each in OPERATIONS
            ),
            Route("/mcp", _Counted(self, McpHandler(runtime))),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Route("/openapi.json", self._openapi),
            Route("/v1/colonies/{name}/openapi.json", self._openapi),
            WebSocketRoute(apart.PATH, self._take_calls),
            *console_routes(runtime),
        ]
        handlers = {ColonyError: _refusal, HTTPException: _refusal}
        self._rest = Starlette(routes=routes, exception_handlers=handlers)  # type: ignore[arg-type]
        self._rest.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/v1/execute" or scope.get("method") != "POST":
            await self._rest(scope, receive, send)
            return
        self.busy += 1
        try:
            # The busy path skips the framework.
            await self._execute(scope, receive, send)
        finally:
            self.busy -= 1

    async def _health(self, request: Request) -> Response:
        if self.stopping:
            raise ColonyError("colony_unavailable", "The server is stopping.")
        self._runtime.ledger.store.size()
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        authenticate(self._runtime, dict(request.scope["headers"]))
        return Response(await self.metrics.scrape(), media_type=CONTENT_TYPE)

    async def _openapi(self, request: Request) -> Response:
        """Contracts describe a business, so without a token only the envelope is shown."""
        headers = dict(request.scope["headers"])
        known = b"authorization" in headers and authenticate(self._runtime, headers)
        colony = request.path_params.get("name", self._runtime.placement.only)
        return JSONResponse(document(self._runtime.project if known else None, colony))

    async def _take_calls(self, socket: WebSocket) -> None:
        """Serve the calls that another process of this project sends."""
        given = bearer(dict(socket.scope["headers"])).encode()
        if not hmac.compare_digest(given, apart.password(self._runtime.ledger).encode()):
            await socket.close()
            return
        await socket.accept()
        outbox = apart.Outbox()
        tasks = {-1: asyncio.create_task(outbox.flush_to(socket.send_bytes))}

        async def answer(number: int, shipment: Shipment) -> None:
            self.busy += 1
            try:
                outbox.put((number, await self._runtime.router.receive(shipment)))
            finally:
                self.busy -= 1
                tasks.pop(number, None)

        try:
            async for message in socket.iter_bytes():
                for number, shipment in apart.decode_shipments(message):
                    if shipment:
                        tasks[number] = asyncio.create_task(answer(number, shipment))
                    elif abandoned := tasks.pop(number, None):
                        abandoned.cancel()
        finally:
            for task in list(tasks.values()):
                task.cancel()


@dataclass(frozen=True)
class _Counted:
    """A handler whose requests a graceful stop waits for."""

    app: App
    handler: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.app.busy += 1
        try:
            await self.handler(scope, receive, send)
        finally:
            self.app.busy -= 1


def _refusal(request: Request, error: ColonyError | HTTPException) -> Response:
    if isinstance(error, ColonyError):
        return JSONResponse(error.envelope(), STATUS_OF[error.code])
    message = f"There is no {request.method} on this path. /openapi.json lists what there is."
    return JSONResponse(
        ColonyError("not_found", message).envelope(), error.status_code, error.headers
    )
