"""OpenTelemetry spans, one for each colony's try at a call. They hold names and ids, no content.

Unless tracing is configured, nothing is imported and nothing is wrapped.
"""

import asyncio
import logging
import os
import sys
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from starlette.types import ASGIApp, Receive, Scope, Send

from colonyforge.errors import ColonyError, require_extra
from colonyforge.forges.call import Answer, Call
from colonyforge.router.routes import Route
from colonyforge.runtime import Runtime
from colonyforge.server.metrics import code_of

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, TracerProvider

_incoming: ContextVar[Context | None] = ContextVar("incoming", default=None)
_flushing: set[asyncio.Task[None]] = set()

log = logging.getLogger("colonyforge")


def trace_calls(
    runtime: Runtime, provider: TracerProvider | None = None, *, current: bool = True
) -> bool:
    """Trace a runtime's calls if there is anywhere to send spans, and say whether there is.

    With `current`, spans that a forge's own code starts nest under the call's.
    """
    if (provider := provider or _configured()) is None:
        return False
    from opentelemetry import trace

    tracer, attempt = provider.get_tracer("colonyforge"), runtime.router.attempt
    # By call, because a context variable does not follow a call onto its colony's thread.
    spans: WeakKeyDictionary[Call, Span] = WeakKeyDictionary()

    async def traced(call: Call, route: Route) -> Answer:
        above = spans.get(call.parent) if call.parent else None
        attributes: dict[str, Any] = {
            "colony.name": route.colony.name,
            "colony.intent": route.intent,
            "colony.version": route.version.text,
            "colony.fallback": ">" in route.key,
            "colony.rehearsal": call.run.mode.rehearsal,
        }
        context = trace.set_span_in_context(above) if above else _incoming.get()
        span = spans[call] = tracer.start_span(route.intent, context, attributes=attributes)
        usage = call.run.usage
        read, written = usage.input_tokens, usage.output_tokens
        # An exception's message may quote the input, so only its code is kept.
        quiet = {"record_exception": False, "set_status_on_exception": False}
        try:
            with trace.use_span(span, **quiet) if current else nullcontext():
                answer = await attempt(call, route)
            span.set_attribute("colony.evidence_id", answer.record.id)
            span.set_attribute("colony.config", answer.record.config)
            return answer
        except BaseException as error:
            if (code := code_of(error)) != "waiting":
                span.set_attribute("error.type", code)
                span.set_status(trace.StatusCode.ERROR, code)
            raise
        finally:
            if not call.parent:
                span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens - read)
                span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens - written)
            span.end()

    runtime.router.attempt = traced
    return True


def trace_requests(runtime: Runtime, handler: ASGIApp) -> ASGIApp:
    """Trace a server's calls, with `handler` continuing the trace that `traceparent` names."""
    # A colony's thread runs many requests' calls in one context, so no span is made current.
    if not trace_calls(runtime, current=False):
        return handler
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    extract = TraceContextTextMapPropagator().extract

    async def continued(scope: Scope, receive: Receive, send: Send) -> None:
        header = dict(scope["headers"]).get(b"traceparent", b"")[:200].decode("latin-1")
        token = _incoming.set(extract({"traceparent": header}))
        try:
            await handler(scope, receive, send)
        finally:
            _incoming.reset(token)

    return continued


def _configured() -> TracerProvider | None:
    """The program's own provider, or else one that the OTEL_* variables ask for."""
    setting = os.environ.get
    if setting("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if "opentelemetry.sdk.trace" in sys.modules:
        from opentelemetry import trace

        provider = trace.get_tracer_provider()
        if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return provider
    endpoint = _otlp_setting("ENDPOINT")
    exporter = setting("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    if exporter == "none":
        return None
    try:
        return _provider_for(exporter)
    except ColonyError as error:  # a platform may set these for everything that it runs
        log.warning("No spans will be sent. %s", error)
        return None


def _otlp_setting(name: str) -> str | None:
    setting = os.environ.get
    return setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or setting(f"OTEL_EXPORTER_OTLP_{name}")


def _provider_for(exporter: str) -> TracerProvider:
    if exporter != "otlp" or _otlp_setting("PROTOCOL") not in (None, "http/protobuf"):
        message = "Use the exporter otlp over http/protobuf, or run under opentelemetry-instrument."
        raise ColonyError("invalid_input", message)
    module = "opentelemetry"
    require_extra("otel", module, "Tracing")
    for part in ("exporter", "otlp", "proto", "http"):  # each parent must exist to look inside it
        require_extra("otel", module := f"{module}.{part}", "Tracing")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))

    async def flush_when_the_loop_ends() -> None:
        """A server leaves without running exit hooks."""
        try:
            await asyncio.Event().wait()
        finally:
            provider.shutdown()

    with suppress(RuntimeError):  # with no loop, the SDK's exit hook does it
        task = asyncio.get_running_loop().create_task(flush_when_the_loop_ends())
        _flushing.add(task)
        task.add_done_callback(_flushing.discard)
    return provider
