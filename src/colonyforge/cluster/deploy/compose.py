"""A Compose file, with its own PostgreSQL."""

import json
from typing import Any

from colonyforge.cluster.deploy.plan import ENVOY_IMAGE, PORT, STOP_SECONDS, Part, Plan

_PASSWORD = "${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}"
_SIGNING_KEY = "${SIGNING_KEY:?Set SIGNING_KEY to a key from openssl genpkey -algorithm ed25519}"
_PROBE = f"import urllib.request as web; web.urlopen('http://127.0.0.1:{PORT}/healthz', timeout=3)"
_LOCKED = {"cap_drop": ["ALL"], "read_only": True, "restart": "unless-stopped"}
# Bubblewrap makes namespaces of its own, which the default profiles forbid.
_NESTING = ["seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"]


def compose(plan: Plan) -> list[dict[str, Any]]:
    services = {"postgres": _postgres()}
    for part in plan.parts:
        services[part.name] = _service(plan, part)
        if part.envoy:
            services[f"{part.name}-envoy"] = _LOCKED | {
                "image": ENVOY_IMAGE,
                "user": "101",
                "command": ["--config-yaml", json.dumps(part.envoy), "--disable-hot-restart"],
                "network_mode": f"service:{part.name}",
            }
    # Each part reaches out through a network of its own, and only the router is published.
    networks: dict[str, Any] = {"inside": {"internal": True}} | {
        part.name: {} for part in plan.parts
    }
    volumes: dict[str, Any] = {
        name: {} for name in ("postgres", *(part.name for part in plan.parts))
    }
    return [{"name": plan.name, "services": services, "networks": networks, "volumes": volumes}]


def _service(plan: Plan, part: Part) -> dict[str, Any]:
    ledger = {"COLONY_LEDGER": f"postgresql://colony:{_PASSWORD}@postgres/colony"}
    service: dict[str, Any] = _LOCKED | {
        "image": plan.image,
        "command": part.args,
        "environment": plan.environment | ledger,
        "env_file": [
            {"path": f"{name}.env", "required": False} for name in ("shared", part.secrets)
        ],
        "depends_on": {"postgres": {"condition": "service_healthy"}},
        "networks": ["inside", part.name],
        "volumes": [f"{part.name}:/state"],
        "tmpfs": ["/tmp"],
        "security_opt": ["no-new-privileges:true", *(_NESTING if part.sandbox else ())],
        "stop_grace_period": f"{STOP_SECONDS}s",
    }
    if part.role != "worker":
        service["healthcheck"] = {"test": ["CMD", "python", "-c", _PROBE], "start_period": "60s"}
    if part.role == "router":
        service["build"] = {"context": "..", "dockerfile": "deploy/Dockerfile"}
        service["environment"]["COLONY_SIGNING_KEY"] = _SIGNING_KEY
        service["ports"] = [f"127.0.0.1:{PORT}:{PORT}"]
    limits = {"cpus": part.cpus, "memory": part.limits.memory_bytes}
    resources: dict[str, Any] = {
        "limits": {name: str(value) for name, value in limits.items() if value}
    }
    if part.gpus:
        resources["reservations"] = {"devices": [{"capabilities": ["gpu"], "count": part.gpus}]}
    return service | {"deploy": {"resources": resources}}


def _postgres() -> dict[str, Any]:
    return {
        "image": "postgres:17",
        "command": ["postgres", "-N", "500"],
        "environment": {"POSTGRES_USER": "colony", "POSTGRES_PASSWORD": _PASSWORD},
        "healthcheck": {
            "test": ["CMD", "pg_isready", "-h", "127.0.0.1"],
            "interval": "2s",
            "retries": 30,
        },
        "networks": ["inside"],
        "volumes": ["postgres:/var/lib/postgresql/data"],
        "restart": "unless-stopped",
    }
