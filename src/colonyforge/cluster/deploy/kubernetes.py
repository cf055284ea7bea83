"""Kubernetes manifests. The ledger's database is not among them."""

import json
from typing import Any

from colonyforge.cluster.deploy.plan import ENVOY_IMAGE, PORT, STOP_SECONDS, USER, Part, Plan

_LOCKED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


def kubernetes(plan: Plan) -> list[dict[str, Any]]:
    manifests = []
    for part in plan.parts:
        own = {"app.kubernetes.io/name": part.name, "app.kubernetes.io/part-of": plan.name}
        template = {"metadata": {"labels": own}, "spec": _pod(plan, part)}
        specs: dict[tuple[str, str], Any] = {
            ("apps/v1", "Deployment"): {"selector": {"matchLabels": own}, "template": template},
            ("networking.k8s.io/v1", "NetworkPolicy"): _policy(plan, part, own),
        }
        if part.role != "worker":
            specs["v1", "Service"] = {"selector": own, "ports": [{"name": "http", "port": PORT}]}
        manifests += [
            {
                "apiVersion": api,
                "kind": kind,
                "metadata": {"name": part.name, "labels": own},
                "spec": spec,
            }
            for (api, kind), spec in specs.items()
        ]
    return manifests


def _policy(plan: Plan, part: Part, own: dict[str, str]) -> dict[str, Any]:
    """Anyone may call the router, only the project's own pods a colony, and nobody a worker."""
    rule: dict[str, Any] = {"ports": [{"port": PORT}]}
    if part.role == "colony":
        rule["from"] = [{"podSelector": {"matchLabels": {"app.kubernetes.io/part-of": plan.name}}}]
    ingress = [] if part.role == "worker" else [rule]
    return {"podSelector": {"matchLabels": own}, "policyTypes": ["Ingress"], "ingress": ingress}


def _pod(plan: Plan, part: Part) -> dict[str, Any]:
    pod: dict[str, Any] = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": STOP_SECONDS,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "fsGroup": USER,
            # Bubblewrap makes namespaces of its own, which the default profile forbids.
            "seccompProfile": {"type": "Unconfined" if part.sandbox else "RuntimeDefault"},
        },
        "containers": [_container(plan, part)],
        "volumes": [{"name": name, "emptyDir": {}} for name in ("state", "tmp")],
    }
    if part.sandbox:
        pod["hostUsers"] = False
        pod["containers"][0]["securityContext"] = _LOCKED | {"procMount": "Unmasked"}
    if part.envoy:
        args = ["--config-yaml", json.dumps(part.envoy), "--disable-hot-restart"]
        sidecar = {"name": "envoy", "image": ENVOY_IMAGE, "args": args, "securityContext": _LOCKED}
        pod["initContainers"] = [sidecar | {"restartPolicy": "Always"}]  # it outlives the colony
    return pod


def _container(plan: Plan, part: Part) -> dict[str, Any]:
    wanted = {"cpu": part.cpus, "memory": part.limits.memory_bytes, "nvidia.com/gpu": part.gpus}
    resources = {name: str(value) for name, value in wanted.items() if value}
    # Without a shared ledger each pod would keep one of its own, so none starts without it.
    ledger = {"secretKeyRef": {"name": plan.name, "key": "COLONY_LEDGER"}}
    container: dict[str, Any] = {
        "name": part.role,
        "image": plan.image,
        "args": part.args,
        "env": [
            {"name": "COLONY_LEDGER", "valueFrom": ledger},
            *({"name": name, "value": value} for name, value in plan.environment.items()),
        ],
        "envFrom": [
            {"secretRef": {"name": plan.name}},
            {"secretRef": {"name": f"{plan.name}-{part.secrets}", "optional": True}},
        ],
        "resources": {"requests": resources, "limits": resources},
        "securityContext": _LOCKED,
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("state", "tmp")],
    }
    if part.role == "router":  # the only part that signs, with a key that the database never sees
        key = {"secretKeyRef": {"name": f"{plan.name}-{part.secrets}", "key": "COLONY_SIGNING_KEY"}}
        container["env"].append({"name": "COLONY_SIGNING_KEY", "valueFrom": key})
    if part.role != "worker":
        health = {"httpGet": {"path": "/healthz", "port": PORT}, "timeoutSeconds": 5}
        container["startupProbe"] = health | {"periodSeconds": 2, "failureThreshold": 60}
        container["readinessProbe"] = health
        # Restarting does not mend a database that is down, so this only asks for a connection.
        container["livenessProbe"] = {"tcpSocket": {"port": PORT}}
    return container
