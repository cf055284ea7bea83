"""What has to run, whichever system runs it."""

import json
import re
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from colonyforge.cluster.deploy.envoy import envoy_config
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
            "sandbox": bool(colony.file.sandbox),
        }
        rate = limits.rate_per_s
        sidecar = envoy_config(rate, PORT, INNER_PORT) if envoy and rate else None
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
