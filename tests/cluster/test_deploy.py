import json
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.skipping import checker

READ_AS_ENVOY = """
import sys
import envoy.extensions.filters.http.local_ratelimit.v3.local_rate_limit_pb2
import envoy.extensions.filters.http.router.v3.router_pb2
import envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2
from envoy.config.bootstrap.v3.bootstrap_pb2 import Bootstrap
from google.protobuf.json_format import Parse

Parse(sys.argv[1], Bootstrap())
"""


@pytest.fixture
def deploy(write, colony, tmp_path):
    write("colonies/fraud/colony.yaml", "limits: {rate_per_s: 1.5, cpus: 2, memory: 1Gi, gpus: 1}")
    write("colonies/售后_Desk/colony.yaml", "sandbox: true")
    write("colonies/售后_Desk/forges/reply.yaml", "prompt: Answer.")

    def deploy(system):
        done = colony("deploy", system, "--envoy", "--workers")
        assert done.returncode == 0, done.stderr
        return list(yaml.safe_load_all((tmp_path / f"deploy/{system}.yaml").read_text()))

    return deploy


def test_the_compose_file_fits_its_schema_and_publishes_only_the_router(deploy):
    (file,) = deploy("compose")
    checker = Path(sys.executable).with_name("check-jsonschema")
    subprocess.run(
        [checker, "--builtin-schema", "vendor.compose-spec", "deploy/compose.yaml"], check=True
    )
    services = file["services"]
    assert [name.rpartition("-")[2] for name, each in services.items() if "ports" in each] == [
        "router"
    ]
    signers = [
        name
        for name, each in services.items()
        if "COLONY_SIGNING_KEY" in each.get("environment", ())
    ]
    assert signers == [f"{file['name']}-router"]
    fraud = services[f"{file['name']}-colony-fraud"]
    assert fraud["deploy"]["resources"]["limits"] == {"cpus": "2.0", "memory": str(2**30)}
    hosts = [url[7:-5] for url in json.loads(fraud["environment"]["COLONY_ADDRESSES"]).values()]
    assert len(set(hosts) & services.keys()) == 2


def test_the_manifests_fit_their_schemas_and_envoy_has_the_colonys_rate(deploy):
    manifests = deploy("kubernetes")
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.35", strict=True)
    kinds = [manifest["kind"] for manifest in manifests]
    assert [kinds.count(kind) for kind in ("Deployment", "NetworkPolicy", "Service")] == [6, 6, 3]

    pods = [each["spec"]["template"]["spec"] for each in manifests if each["kind"] == "Deployment"]
    (pod,) = (pod for pod in pods if "initContainers" in pod)
    assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    config = pod["initContainers"][0]["args"][1]
    assert '"tokens_per_fill": 2, "fill_interval": "1.333s"' in config
    subprocess.run([checker("python"), "-c", READ_AS_ENVOY, config], check=True)


def test_a_file_that_was_made_ones_own_is_kept(deploy, write):
    mine = write("deploy/Dockerfile", "FROM colonyforge\nRUN true\n")
    deploy("compose")
    assert "RUN true" in mine.read_text()
