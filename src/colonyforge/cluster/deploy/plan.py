"""What has to run, whichever system runs it."""

import json
import re
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from colonyforge.colonies.settings import Limits
from colonyforge.router.project import BUILT_IN, LOOSE, Project

PORT = 8000
INNER_PORT = 8001
"""Where a colony listens, on loopback, when Envoy has its port."""
ENVOY_IMAGE = "envoyproxy/envoy:v1.36-latest"
USER = 10001
STOP_SECONDS = 45

DOCKERFILE = """\
FROM colonyforge
COPY . /project
"""
DOCKERIGNORE = ".colony\n.git\n.venv\n**/.env\n**/*.env\ndeploy\n"


@dataclass(frozen=True)
class Part:
    """One container."""

    name: str
    role: str
    """`router`, `colony` or `worker`."""
    args: list[str]
    limits: Limits = field(default_factory=Limits)
    secrets: str = "router"
    """Whose own secrets it gets, besides those that all share."""
    sandbox: bool = False
    envoy: dict[str, Any] | None = None

    @property
    def cpus(self) -> float | None:
        return len(self.limits.cpus) if isinstance(self.limits.cpus, list) else self.limits.cpus

    @property
    def gpus(self) -> int:
        return (
            len(self.limits.gpus) if isinstance(self.limits.gpus, list) else self.limits.gpus or 0
        )


@dataclass(frozen=True)
class Plan:
    name: str
    image: str
    parts: list[Part]
    environment: dict[str, str]


def make_plan(project: Project, *, image: str | None, envoy: bool, workers: bool) -> Plan:
    assert project.folder
    name = label(project.folder.resolve().name)
    # The router calls endpoints itself, so it is where their answers are checked.
    checks = any(each.file.sandbox and not each.folder for each in project.every_colony())
    parts = [Part(f"{name}-router", "router", ["serve", "--host", "0.0.0.0"], sandbox=checks)]
    if workers:
        parts.append(
            Part(f"{name}-worker", "worker", ["worker", "--colony", BUILT_IN, "--colony", LOOSE])
        )
    addresses = {}
    for colony in project.colonies.values():
        own, limits = label(colony.name), colony.file.limits
        traits: Any = {
            "limits": limits,
            "secrets": f"colony-{own}",
            "sandbox": bool(getattr(colony.file, "sandbox", None)),
        }
        sidecar = envoy_config(limits.rate_per_s) if envoy and limits.rate_per_s else None
        place = ["--port", str(INNER_PORT)] if sidecar else ["--host", "0.0.0.0"]
        args = ["serve", "--colony", colony.name, *place]
        parts.append(Part(f"{name}-colony-{own}", "colony", args, **traits, envoy=sidecar))
        addresses[colony.name] = f"http://{parts[-1].name}:{PORT}"
        if workers:
            args = ["worker", "--colony", colony.name]
            parts.append(Part(f"{name}-worker-{own}", "worker", args, **traits))
    environment = {"COLONY_ADDRESSES": json.dumps(addresses), "COLONY_CONTAINED": "1"}
    return Plan(name, image or name, parts, environment)


def label(name: str) -> str:
    """A name that is fit for a host. Different names stay different."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if plain == name and len(name) <= 24 and name[0].isalpha():
        return name
    stem = plain[:17].strip("-") if plain[:1].isalpha() else "x"
    return f"{stem}-{sha256(name.encode()).hexdigest()[:6]}"


def envoy_config(rate_per_s: float) -> dict[str, Any]:
    """Sheds direct calls past the rate. The router's line and the probes pass untouched."""
    types, limiter = (
        "type.googleapis.com/envoy.extensions.filters",
        "envoy.filters.http.local_ratelimit",
    )
    limit_type = {
        "@type": f"{types}.http.local_ratelimit.v3.LocalRateLimit",
        "stat_prefix": "colony",
    }
    tokens = max(1, round(rate_per_s))
    always = {
        "runtime_key": "colony",
        "default_value": {"numerator": 100, "denominator": "HUNDRED"},
    }
    bucket = {
        "max_tokens": tokens,
        "tokens_per_fill": tokens,
        "fill_interval": f"{tokens / rate_per_s:.3f}s",
    }
    limit = limit_type | {
        "token_bucket": bucket,
        "filter_enabled": always,
        "filter_enforced": dict(always),
    }
    limit["response_headers_to_add"] = [{"header": {"key": "Retry-After", "value": "1"}}]
    onward = {"cluster": "colony", "timeout": "0s"}
    routes = [
        {
            "match": {"path": "/v1/execute"},
            "route": onward,
            "typed_per_filter_config": {limiter: limit},
        },
        {"match": {"prefix": "/"}, "route": onward},
    ]
    manager = {
        "@type": f"{types}.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "colony",
        "stream_idle_timeout": "0s",
        "upgrade_configs": [{"upgrade_type": "websocket"}],
        "route_config": {"virtual_hosts": [{"name": "colony", "domains": ["*"], "routes": routes}]},
        "http_filters": [
            {"name": limiter, "typed_config": limit_type},
            {
                "name": "envoy.filters.http.router",
                "typed_config": {"@type": f"{types}.http.router.v3.Router"},
            },
        ],
    }
    chain = {
        "filters": [
            {"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}
        ]
    }
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": _address("127.0.0.1", INNER_PORT)}}]}]
    return {
        "static_resources": {
            "listeners": [{"address": _address("0.0.0.0", PORT), "filter_chains": [chain]}],
            "clusters": [
                {
                    "name": "colony",
                    "load_assignment": {"cluster_name": "colony", "endpoints": endpoints},
                }
            ],
        }
    }


def _address(host: str, port: int) -> dict[str, Any]:
    return {"socket_address": {"address": host, "port_value": port}}
