import asyncio
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

from colonyforge import ColonyError, Runtime
from colonyforge.forges.run import Mode
from colonyforge.governance import alerts
from colonyforge.router.envelope import Request
from colonyforge.server.metrics import Metrics
from colonyforge.server.tracing import trace_calls
from tests.skipping import skip_unless_required

MONITORING = Path(__file__).parents[2] / "monitoring"


@pytest.fixture(autouse=True)
def project(write, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    write(
        "colonies/front/forges/greet.py",
        """
        from colonyforge import ColonyError, Context, forge

        @forge
        async def greet(ctx: Context, text: str) -> str:
            return await ctx.call("word", text=text)

        @forge
        def flaky() -> str:
            raise ColonyError("model_unavailable", "It is down.")
        """,
    )
    write(
        "colonies/back/forges/word.py",
        """
        from colonyforge import Context, forge

        @forge
        async def word(ctx: Context, text: str) -> str:
            if text.startswith("bad"):
                raise ValueError(text)
            return await ctx.ask(text) if text == "ask" else text

        @forge
        def flaky() -> str:
            return "spare"
        """,
    )
    write(
        "router.yaml",
        """
        intent_mapping:
          - {intent: greet, colonies: [{name: front}]}
          - {intent: word, colonies: [{name: back}]}
          - {intent: flaky, colonies: [{name: front, fallback_colony: back}]}
        """,
    )


@pytest.fixture
def promtool():
    if not shutil.which("promtool"):
        skip_unless_required("install prometheus for promtool")

    def promtool(*args, **options):
        done = subprocess.run(["promtool", *args], capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    return promtool


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def total(text, name, **labels):
    found = [
        s.value for s in samples(text) if s.name == name and labels.items() <= s.labels.items()
    ]
    assert found, name
    return sum(found)


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_a_server_counts_what_it_serves_and_what_it_refuses(serve, scripted):
    server = serve(**scripted(["hello"]).env)
    usage = server.execute("greet", {"text": "ask"})[1]["usage"]
    server.execute("greet", {"text": "bad"})
    assert server.execute("flaky")[1]["result"] == "spare"
    server.execute("made-up-name")
    server.execute("greet", who=None)
    server.send("POST", "/v1/execute", b"{")
    server.send("POST", "/v1/colonies/back/freeze", {"reason": "a test"}, "admin")

    assert server.send("GET", "/metrics", who=None)[0] == 401
    status, text = server.send("GET", "/metrics", who="auditor")
    assert status == 200
    assert "made-up-name" not in text
    for colony in ("front", "back"):
        assert total(text, "colony_calls_total", colony=colony, outcome="forge_failed") == 1
        assert total(text, "colony_call_duration_seconds_count", colony=colony) == 3
    assert total(text, "colony_calls_total", outcome="ok") == 3
    assert total(text, "colony_tokens_total", kind="input") == usage["input_tokens"] > 0
    assert total(text, "colony_tokens_total", kind="output") == usage["output_tokens"] > 0
    assert total(text, "colony_fallbacks_total", colony="back") == 1
    assert total(text, "colony_fallbacks_total", colony="front") == 0
    assert total(text, "colony_nested_calls_total", caller="front", colony="back") == 2
    for code in ("not_found", "unauthenticated", "invalid_input", "forge_failed"):
        assert total(text, "colony_rejections_total", code=code) == 1
    assert total(text, "colony_frozen", colony="back") == total(text, "colony_frozen") == 1


async def test_the_summary_shows_who_calls_whom_and_leaves_out_rehearsals(runtime):
    metrics = Metrics(runtime)
    await runtime.execute("greet", {"text": "a"})
    with pytest.raises(ColonyError):
        await runtime.execute("word", {"text": "bad"})
    await runtime.router.execute(Request("greet", {"text": "a"}, mode=Mode(rehearsal=True)))
    summary = metrics.summary()
    back = summary["colonies"]["back"]
    assert (back["calls"], back["errors"]) == (2, 1)
    assert 0 < back["p50_ms"] <= back["p95_ms"]
    edges = {(edge["caller"], edge["colony"]): edge["calls"] for edge in summary["edges"]}
    assert edges == {(None, "front"): 1, ("front", "back"): 1, (None, "back"): 1}


async def test_a_stuck_ledger_shows_as_lag_and_does_not_stop_the_scrape(runtime):
    metrics, entered, release = Metrics(runtime), threading.Event(), threading.Event()
    stuck = runtime.ledger.transact(lambda _: entered.set() or release.wait())
    await asyncio.to_thread(entered.wait)
    try:
        text = (await metrics.scrape()).decode()
    finally:
        release.set()
    await stuck
    assert total(text, "colony_ledger_queue") >= 1
    assert total(text, "colony_ledger_lag_seconds") > 0


@pytest.fixture
async def exported(runtime):
    metrics = Metrics(runtime)
    await runtime.execute("greet", {"text": "a"})
    await alerts.alert(runtime.models.pool, "drift", "back", "A test.")
    return await metrics.scrape()


def test_every_metric_in_the_rules_and_the_dashboard_is_exported(exported):
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
    queries = " ".join([*dashboard_queries(), *(rule["expr"] for rule in rules)])
    named = set(re.findall(r"\bcolony_\w+", queries))
    assert len(named) > 10
    assert named <= {sample.name for sample in samples(exported.decode())}


def test_promtool_accepts_the_metrics_the_rules_and_the_dashboard(exported, promtool, write):
    promtool("check", "metrics", input=exported)
    promtool("test", "rules", MONITORING / "alerts.test.yaml")
    rules = [
        {"record": f"panel{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(dashboard_queries())
    ]
    panels = write("panels.yaml", yaml.safe_dump({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", MONITORING / "alerts.yaml", panels)


async def test_tracing_wraps_nothing_unless_it_is_configured(runtime):
    before = runtime.router.attempt
    assert not trace_calls(runtime)
    assert runtime.router.attempt is before


async def test_spans_nest_and_hold_no_content():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    async with Runtime.open() as runtime:
        trace_calls(runtime, provider)
        with provider.get_tracer("app").start_as_current_span("app") as app:
            outcome = await runtime.execute("greet", {"text": "secret"})
        with pytest.raises(ColonyError, match="secret"):
            await runtime.execute("word", {"text": "bad secret"})
    word, greet, _, failed = spans = exporter.get_finished_spans()
    assert (word.parent, greet.parent) == (greet.context, app.get_span_context())
    assert greet.attributes["colony.evidence_id"] == outcome.evidence_id
    assert (failed.attributes["error.type"], failed.status.is_ok) == ("forge_failed", False)
    assert not any("secret" in span.to_json() for span in spans)


def test_a_server_continues_each_callers_trace_and_flushes_as_it_stops(serve, background):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in batch.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        background(collector.serve_forever, 0.05)
        try:
            address = f"http://127.0.0.1:{collector.server_port}"
            settings = {"OTEL_BSP_SCHEDULE_DELAY": 600_000, "no_proxy": "127.0.0.1"}
            server = serve(OTEL_EXPORTER_OTLP_ENDPOINT=address, **settings)
            server.token()
            body = {"intent": "greet", "input": {"text": "a"}}
            traces = [f"{number:032x}" for number in range(1, 9)]
            sent = [
                background(server.send, "POST", "/v1/execute", body, traceparent=header)
                for header in [*(f"00-{trace}-{'ab' * 8}-01" for trace in traces), "nonsense"]
            ]
            assert {each.result()[0] for each in sent} == {200}
            server.stop()
        finally:
            collector.shutdown()
    assert len(spans) == 18
    for trace in traces:
        word, greet = (span for span in spans if span.trace_id.hex() == trace)
        assert (word.parent_span_id, greet.parent_span_id.hex()) == (greet.span_id, "ab" * 8)
