"""A project: its colonies, and the intents that lead to them."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from colonyforge.colonies.colony import Colony, Models
from colonyforge.colonies.shared import make_importable
from colonyforge.colonies.snapshot import Snapshot
from colonyforge.contracts import Contract
from colonyforge.contracts.loading import load_contract
from colonyforge.errors import ColonyError, nearest
from colonyforge.files.structured import located, read_source
from colonyforge.forges.durations import milliseconds
from colonyforge.forges.forge import Forge
from colonyforge.router.routes import Intent, Route
from colonyforge.state import is_project

BUILT_IN = "built-in"
LOOSE = "local"
"""The colony of a forge that belongs to no other."""


class Project:
    """Loading one touches neither the ledger nor a model."""

    def __init__(
        self,
        folder: Path | None,
        models: Models,
        built_ins: Mapping[str, Callable[[], Forge[Any]]],
        loose: Sequence[Forge[Any]] = (),
    ) -> None:
        self.folder = folder
        self.models = models
        self._built_ins = built_ins
        self.snapshot = Snapshot.take(folder)
        if folder and is_project(folder):
            make_importable(folder, self.snapshot.digests)
        own = list(_load_colonies(folder, models)) if folder else []
        for colony in own:
            colony.files = self.snapshot.of_colony(colony.name)
        extra = [Colony(LOOSE, loose, models)] if loose else []
        self.colonies = {colony.name: colony for colony in (*own, *extra)}
        # What each colony can call in itself, whether or not the router offers it.
        self._inner = {name: _by_name([colony]) for name, colony in self.colonies.items()}
        self.retention = {
            colony.name: milliseconds(colony.file.retention)
            for colony in own
            if colony.file.retention is not None
        }
        """How long content is kept, in milliseconds: by colony, and under "" for the rest."""
        self.intents = self._load_intents(own) | _by_name(extra)
        self.shapes = self._load_shapes()
        self.routes = _number(routes_of(self.intents.values())) | _number(
            routes_of(intent for inner in self._inner.values() for intent in inner.values()), "own:"
        )
        """Every route, fallbacks and colonies' inner ones included, by its key."""
        self._by_forge = self._index_forges()
        self._host = Colony(LOOSE, [], models)
        self._stranger = lru_cache(maxsize=256)(self._adopt)
        for colony in self.colonies.values():
            for forge in colony.forges:
                self._check_intents(forge, colony.name)
        self._check_sandboxes(own)

    def every_colony(self) -> list[Colony]:
        """Its own, and those at endpoints."""
        reached = (route.colony for route in self.routes.values())
        return list(dict.fromkeys([*self.colonies.values(), *reached]))

    def catalogue(self) -> list[Intent]:
        """Every intent that a caller can ask for."""
        intents = []
        for name in {**self.intents, **self._built_ins}:
            try:
                intents.append(self.intent(name))
            except ColonyError as error:  # one broken package must not hide the rest
                logging.getLogger("colonyforge").warning("%s", error)
        return intents

    def intent(self, target: str | Forge[Any], within: str | None = None) -> Intent:
        """The intent that a name or a forge stands for, as seen from a colony or from outside."""
        if not isinstance(target, str):
            # By file, since a module that is imported twice makes each of its forges twice.
            known = self._by_forge.get(_identity(target))
            if known and (known.newest.forge is target or known.newest.colony.folder):
                return known
            return self._stranger(target, within or LOOSE)
        if intent := self.intents.get(target):
            return intent
        inner = self._inner.get(within or "", {})
        if intent := inner.get(target):
            return intent
        if load := self._built_ins.get(target):
            return self._stranger(load(), within or BUILT_IN)
        hint = nearest(target[:100], [*self.intents, *inner, *self._built_ins])
        raise ColonyError("not_found", f"There is no intent '{target[:100]}'. {hint}")

    def host(self, colony: Colony) -> Colony:
        """A colony that can run code here, in place of one that is only an endpoint."""
        return colony if colony.folder else self._host

    def _adopt(self, forge: Forge[Any], within: str) -> Intent:
        """A forge that no colony lists runs in its caller's colony, or else in one of its own."""
        self._check_intents(forge, within)
        host = self.colonies.get(within)
        if host is None or host.folder is None:
            host = Colony(within, [forge], self.models)
        return Intent([Route.to(forge, host)])

    def _check_intents(self, forge: Forge[Any], colony: str) -> None:
        for named, fault in forge.intents.items():
            name, _, version = named.partition("@")
            try:
                if name in self.intents or name not in self._built_ins:  # those load on first use
                    self.intent(name, colony).choose(version or None)
            except ColonyError as error:
                raise fault(error.message) from None

    def _check_sandboxes(self, own: Sequence[Colony]) -> None:
        """One that guards nothing is likely misnamed, and then its endpoint goes unchecked."""
        reached = {route.colony.name for route in self.routes.values()}
        for colony in own:
            if colony.folder and colony.file.sandbox and colony.name not in reached:
                message = (
                    "this sandbox has nothing to check. Give it a forge, an adapter.yaml, "
                    f"or an endpoint under the name '{colony.name}' in router.yaml."
                )
                raise read_source(colony.folder / "colony.yaml").error(message, ["sandbox"])

    def _load_intents(self, own: Sequence[Colony]) -> dict[str, Intent]:
        if self.folder is None or not (path := self.folder / "router.yaml").exists():
            return _by_name(own)
        from colonyforge.router.table import RouterFile, load_table

        source = read_source(path)
        file: RouterFile = Contract.of(RouterFile).read(source)
        if file.retention is not None:
            self.retention[""] = milliseconds(file.retention)
        if file.intent_mapping is None:
            return _by_name(own)
        intents = load_table(source, file, {colony.name: colony for colony in own}, self.models)
        for route in routes_of(intents.values()):
            route.colony.routes[f"{route.intent}@{route.version}"] = route.terms()
        return intents

    def _index_forges(self) -> dict[tuple[str, str, str], Intent]:
        """A forge that the router offers is held to router.yaml even when it is called directly."""
        index: dict[tuple[str, str, str], Intent] = {}
        for intents in (*self._inner.values(), self.intents):
            for intent in intents.values():
                for replicas in intent.routes.values():
                    for route in replicas:
                        same = [other for other in replicas if other.colony is route.colony]
                        index[_identity(route.forge)] = Intent(same)
        return index

    def _load_shapes(self) -> dict[str, Contract]:
        """The schemas that evidence of the same name must fit."""
        if self.folder is None:
            return {}
        files = sorted(self.folder.glob("schemas/[!.]*.json"))
        return {file.stem: load_contract(file, self.folder) for file in files}


def _identity(forge: Forge[Any]) -> tuple[str, str, str]:
    return forge.file, forge.name, forge.version


def _number(routes: Iterable[Route], prefix: str = "") -> dict[str, Route]:
    keyed: dict[str, Route] = {}
    for route in routes:
        route.key = f"{prefix}{route.colony.name}/{route.intent}@{route.version}"
        keyed |= {route.key: route} | _number(route.fallback, f"{route.key}>")
    return keyed


def routes_of(intents: Iterable[Intent]) -> list[Route]:
    return [route for intent in intents for routes in intent.routes.values() for route in routes]


def _load_colonies(folder: Path, models: Models) -> Iterable[Colony]:
    for path in sorted(folder.glob("colonies/[!._]*/")):
        if path.name in (BUILT_IN, LOOSE):
            raise ColonyError(
                "invalid_project", f"{path}: this name is reserved. Rename the folder."
            )
        yield Colony.load(path, folder, models)


def _by_name(colonies: Iterable[Colony]) -> dict[str, Intent]:
    """Each forge as an intent under its own name."""
    routes: dict[str, list[Route]] = {}
    for colony in colonies:
        for forge in colony.forges:
            route = Route.to(forge, colony)
            for other in routes.setdefault(forge.name, []):
                if other.version == route.version:
                    message = (
                        f"the forge '{forge.name}' is also in {other.forge.file}. Rename one, "
                        "give them different versions, or say in router.yaml which serves it."
                    )
                    raise located(Path(forge.file), forge.line, message)
            routes[forge.name].append(route)
    return {name: Intent(versions) for name, versions in routes.items()}
