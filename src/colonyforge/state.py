"""Where the project and its state folder lie."""

import os
from pathlib import Path

import platformdirs


def is_project(folder: Path) -> bool:
    return (folder / "colonies").is_dir() or (folder / "router.yaml").is_file()


def find_project(start: Path) -> Path | None:
    """The project that `start` lies in, if any."""
    if is_project(start):
        return start
    # Further up, a folder that merely happens to be called `colonies` is not enough.
    for folder in start.parents:
        if (folder / "router.yaml").is_file() or any(folder.glob("colonies/*/forges")):
            return folder
    return None


def state_folder(project: Path | None) -> Path:
    """The ledger's folder: COLONY_HOME, else the project's `.colony`, else the user's own."""
    if home := os.environ.get("COLONY_HOME"):
        return Path(home).expanduser().absolute()
    if project:
        return (project / ".colony").absolute()
    return platformdirs.user_state_path("colonyforge")
