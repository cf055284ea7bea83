"""Intents, and the routes to the colonies that implement each version."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from colonyforge.colonies.colony import Colony
from colonyforge.contracts import Contract
from colonyforge.contracts.versions import FIRST, HINT, Version
from colonyforge.errors import ColonyError
from colonyforge.forges.call import Promise
from colonyforge.forges.forge import Forge

_REST_SECONDS = 2.0


@dataclass(eq=False)
class Route:
    """One colony's, or one replica's, implementation of one version of an intent."""

    intent: str
    version: Version
    colony: Colony
    forge: Forge[Any]
    input: Contract | None = None
    """The intent's own contracts, which hold besides the forge's."""
    output: Contract | None = None
    evidence: Sequence[str] = ()
    promises: Sequence[Promise] = ()
    timeout: float | None = None
    apart: str | None = None
    """The address of the process that serves it, if that is not this one."""
    fallback: list[Route] = field(default_factory=list)
    key: str = ""
    """Names the route to the project's other processes."""
    resting_until: float = 0.0

    @classmethod
    def to(cls, forge: Forge[Any], colony: Colony) -> Route:
        """A forge as an intent under its own name."""
        version = Version.parse(forge.version) or FIRST
        return cls(forge.name, version, colony, forge, evidence=forge.evidence)

    def parameters(self, params: dict[str, Any], local: bool) -> Any:
        """Check an input against both contracts, and load it for the forge."""
        what, forge = f"The input of '{self.intent}'", self.forge
        if self.input:
            self.input.load(params, "invalid_input", what)
            if not forge.schemas:  # a function cannot take the extras that the contract tolerates
                known = self.input.fields.keys() | forge.input.fields.keys()
                params = {name: value for name, value in params.items() if name in known}
        return forge.input.load(params, "invalid_input", what, local=local)

    def terms(self) -> dict[str, Any]:
        """What router.yaml has settled about it."""
        return {
            "forge": self.forge.name,
            "input": self.input and self.input.digest,
            "output": self.output and self.output.digest,
            "evidence": list(self.evidence),
            "timeout": self.timeout,
            "fallback": [route.colony.name for route in self.fallback],
        }

    def rest(self) -> None:
        """Other replicas go first for a while. The next call after that finds out if it is back."""
        self.resting_until = time.monotonic() + _REST_SECONDS


class Intent:
    """A named request, with the range of versions that callers may ask for."""

    def __init__(
        self,
        routes: Iterable[Route],
        *,
        lowest: Version | None = None,
        highest: Version | None = None,
        description: str = "",
        examples: Sequence[str] = (),
    ) -> None:
        self.routes: dict[Version, list[Route]] = {}
        for route in sorted(routes, key=lambda route: route.version):
            self.routes.setdefault(route.version, []).append(route)
        self.lowest = lowest or min(self.routes)
        self.highest = highest or max(self.routes)
        self._newest = self.routes[max(self.routes)]
        self.name = self.newest.intent
        self.description = description or self.newest.forge.description
        self.examples = [*examples, *self.newest.forge.examples]
        self.versioned = bool(lowest or highest or self.newest.input or self.newest.forge.version)
        """Whether anyone has said what its version is."""
        self._turn = 0

    @property
    def newest(self) -> Route:
        return self._newest[0]

    @property
    def versions(self) -> list[str]:
        return [str(version) for version in sorted({*self.routes, self.lowest})]

    def describe(self) -> dict[str, Any]:
        """The intent as a catalogue lists it, with its newest contracts."""
        route = self.newest
        colonies = {route.colony.name: None for routes in self.routes.values() for route in routes}
        return {
            "intent": self.name,
            "description": self.description,
            "versions": self.versions,
            "colonies": list(colonies),
            "side_effects": route.forge.side_effects,
            "evidence": list(route.evidence),
            "input": (route.input or route.forge.input).schema,
            "output": (route.output or route.forge.output).schema,
        }

    def choose(self, version: str | None) -> list[Route]:
        """The replicas for a version, in the order to try them."""
        replicas = self._newest if version is None else self._implementing(version)
        if len(replicas) == 1:
            return replicas
        moment = time.monotonic()
        awake = [route for route in replicas if route.resting_until <= moment]
        self._turn += 1
        first = self._turn % (len(awake) or 1)
        return [*awake[first:], *awake[:first], *(r for r in replicas if r not in awake)]

    def _implementing(self, text: str) -> list[Route]:
        """A version in range that has no colony of its own is served by the next one up."""
        wanted = Version.parse(text)
        if wanted and self.lowest <= wanted <= self.highest:
            for version, replicas in self.routes.items():
                if version >= wanted:
                    return replicas
        problem = f"'{self.name}' has no version {text}." if wanted else HINT
        message = f"{problem} Supported versions: {', '.join(self.versions)}."
        raise ColonyError("unsupported_version", message, supported=self.versions)
