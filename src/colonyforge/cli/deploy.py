"""`colony deploy`."""

import json

import click
import yaml

from colonyforge.cli.output import show
from colonyforge.cluster.deploy.compose import compose
from colonyforge.cluster.deploy.kubernetes import kubernetes
from colonyforge.cluster.deploy.plan import DOCKERFILE, DOCKERIGNORE, make_plan
from colonyforge.errors import ColonyError
from colonyforge.files.writing import replacing
from colonyforge.runtime import Runtime

_HEADER = "# Written by `colony deploy`, which overwrites this file while this line is here.\n"


@click.command("deploy")
@click.argument("system", type=click.Choice(["compose", "kubernetes"]))
@click.option("--image", help="The project's image. [default: named after its folder]")
@click.option("--envoy", is_flag=True, help="Put Envoy before each colony that has a rate limit.")
@click.option("--workers", is_flag=True, help="Add Temporal workers for each colony.")
def deploy_command(system: str, image: str | None, envoy: bool, workers: bool) -> None:
    """Write the files that run this project in containers, into its folder deploy/."""
    project = Runtime.open().project
    if project.folder is None:
        raise ColonyError(
            "invalid_project", "There is no project here. Start one with `colony init`."
        )
    plan = make_plan(project, image=image, envoy=envoy, workers=workers)
    documents = compose(plan) if system == "compose" else kubernetes(plan)
    files = {
        # Through JSON, so that parts which are shared are written out and not as aliases.
        f"{system}.yaml": yaml.safe_dump_all(json.loads(json.dumps(documents)), sort_keys=False),
        "Dockerfile": DOCKERFILE,
        "Dockerfile.dockerignore": DOCKERIGNORE,
        ".gitignore": "*.env\n",
    }
    for name, text in files.items():
        path = project.folder / "deploy" / name
        if path.exists() and not path.read_bytes().startswith(_HEADER.encode()):
            show(f"Kept {path}, which is yours")
            continue
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(_HEADER + text, encoding="utf-8")
        show(f"Wrote {path}")
