"""router.yaml: read it, refuse what cannot work, and turn it into routes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from colonyforge.colonies.colony import Colony, Models
from colonyforge.colonies.control import CONTRACTS
from colonyforge.colonies.settings import Duration
from colonyforge.contracts import Contract, Schema, resolve
from colonyforge.contracts.compatibility import accepts
from colonyforge.contracts.loading import contract_in
from colonyforge.contracts.versions import FIRST, HINT, Version
from colonyforge.errors import nearest
from colonyforge.files import Source
from colonyforge.files.structured import Location
from colonyforge.forges.call import Promise
from colonyforge.forges.forge import NAME_PATTERN, Forge
from colonyforge.forges.perform import check_constraints
from colonyforge.router.endpoint import Endpoint
from colonyforge.router.routes import Intent, Route


def _checked_version(text: str | float) -> str:
    if not isinstance(text, str) or not Version.parse(text):
        raise ValueError(f"{text} is not a version. {HINT}")
    return text


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
VersionText = Annotated[str | float, AfterValidator(_checked_version)]
Url = Annotated[str, Field(pattern=r"^https?://[^/\s@]+(/\S*)?$")]


class ColonyEntry(BaseModel, extra="forbid"):
    name: Name
    forge: str | None = None
    version: VersionText | None = None
    endpoint: Url | Annotated[list[Url], Field(min_length=1)] | None = None
    token_env: str | None = None
    remote_intent: str | None = None
    input: str | dict[str, Any] | None = Field(default=None, alias="schema")
    output_schema: str | dict[str, Any] | None = None
    evidence_requirements: list[str] = []
    timeout_ms: float | None = Field(default=None, gt=0)
    fallback_colony: str | None = None
    side_effects: bool | None = None


class IntentEntry(BaseModel, extra="forbid"):
    intent: Name
    description: str = ""
    examples: list[str] = []
    min_version: VersionText | None = None
    max_version: VersionText | None = None
    side_effects: bool | None = None
    colonies: list[ColonyEntry] = Field(min_length=1)


class RouterFile(BaseModel, extra="forbid"):
    intent_mapping: list[IntentEntry] | None = None
    retention: Duration | None = None


def load_table(
    source: Source, file: RouterFile, colonies: Mapping[str, Colony], models: Models
) -> dict[str, Intent]:
    """The intents that the file offers."""
    intents: dict[str, Intent] = {}
    for index, entry in enumerate(file.intent_mapping or ()):
        at = ("intent_mapping", index)
        if entry.intent in intents:
            message = f"'{entry.intent}' is listed twice. Put all its colonies in one entry."
            raise source.error(message, (*at, "intent"))
        intents[entry.intent] = _IntentReader(source, at, entry, colonies, models).read()
        for route in (each for routes in intents[entry.intent].routes.values() for each in routes):
            # In full, so that the ledger can tell later what an edit has broken.
            contracts = route.colony.routes.setdefault(CONTRACTS, {})
            contracts[f"{route.intent}@{route.version}"] = schemas_of(route)
    return intents


def schemas_of(route: Route) -> dict[str, Schema]:
    """The contracts that callers are shown."""
    return {
        "input": (route.input or route.forge.input).schema,
        "output": (route.output or route.forge.output).schema,
    }


class _IntentReader:
    def __init__(
        self,
        source: Source,
        at: Location,
        entry: IntentEntry,
        colonies: Mapping[str, Colony],
        models: Models,
    ) -> None:
        self.source = source
        self.at = at
        self.entry = entry
        self.colonies = colonies
        self.models = models
        self.lowest = Version.parse(str(entry.min_version))
        self.highest = Version.parse(str(entry.max_version))

    def read(self) -> Intent:
        if self.lowest and self.highest and self.lowest > self.highest:
            raise self.source.error("min_version is above max_version.", (*self.at, "min_version"))
        listed = [
            (entry, at, self.routes(entry, at))
            for index, entry in enumerate(self.entry.colonies)
            for at in [(*self.at, "colonies", index)]
        ]
        self.listed = listed
        standby = set()
        for entry, at, routes in listed:
            for route in routes:
                route.fallback = self.fallback(entry, at, route, [entry.name])
                standby.add((entry.fallback_colony, route.version))
        # A fallback is listed to say where it is, and shares no load.
        serving = [
            route
            for *_, routes in listed
            for route in routes
            if (route.colony.name, route.version) not in standby
        ]
        return Intent(
            serving,
            lowest=self.lowest,
            highest=self.highest,
            description=self.entry.description,
            examples=self.entry.examples,
        )

    def routes(self, entry: ColonyEntry, at: Location) -> list[Route]:
        """One for each replica."""
        contracts = self.contract(entry.input, (*at, "schema"))
        output = self.contract(entry.output_schema, (*at, "output_schema"))
        version = Version.parse(str(entry.version))
        version = version or (
            Version.of_file(entry.input) if isinstance(entry.input, str) else None
        )
        urls = [entry.endpoint] if isinstance(entry.endpoint, str) else entry.endpoint or []
        acts = self.entry.side_effects if entry.side_effects is None else entry.side_effects
        own = self.colonies.get(entry.name)
        places: list[tuple[Colony, Forge[Any], str | None]] = []
        if urls and (entry.token_env or not (own and own.forges)):
            if acts is None and entry.fallback_colony:
                acts = False
            for url in urls:
                endpoint = Endpoint(url, entry.token_env, entry.remote_intent, acts)
                forge = endpoint.forge(self.entry.intent, self.models.pool)
                colony = own.at_endpoint(forge) if own else Colony(entry.name, [forge], self.models)
                places.append((colony, forge, None))
        elif own:
            forge = self.forge(own, entry.forge, version, (*at, "forge" if entry.forge else "name"))
            version = version or Version.parse(forge.version)
            forge = replace(forge, side_effects=True) if acts and not forge.side_effects else forge
            places = [(own, forge, url) for url in urls] or [(own, forge, None)]
        else:
            hint = nearest(entry.name, self.colonies)
            message = f"there is no colony '{entry.name}' in colonies/, and no endpoint. {hint}"
            raise self.source.error(message, (*at, "name"))

        version = version or self.highest or self.lowest or FIRST
        if not (self.lowest or version) <= version <= (self.highest or version):
            message = f"this colony implements {version}, which is outside the intent's range."
            raise self.source.error(message, (*at, "version" if entry.version else "schema"))
        return [
            Route(
                self.entry.intent,
                version,
                colony,
                forge,
                contracts,
                output,
                evidence=list(dict.fromkeys([*entry.evidence_requirements, *forge.evidence])),
                promises=[_promise(output)] if output else [],
                timeout=entry.timeout_ms and entry.timeout_ms / 1000,
                apart=url,
            )
            for colony, forge, url in places
        ]

    def contract(self, given: object, at: Location) -> Contract | None:
        return None if given is None else contract_in(self.source, at, self.source.path.parent)

    def forge(
        self, colony: Colony, named: str | None, version: Version | None, at: Location
    ) -> Forge[Any]:
        """The one named, or called after the intent and perhaps its version, or the only one."""
        intent = self.entry.intent
        for name in [named] if named else [f"{intent}_{version}", intent]:
            found = [forge for forge in colony.forges if forge.name == name]
            exact = [forge for forge in found if Version.parse(forge.version) == version]
            fitting = exact or [forge for forge in found if not (version and forge.version)]
            if fitting:
                return max(fitting, key=lambda forge: Version.parse(forge.version) or FIRST)
            if found:
                message = f"colony '{colony.name}' has no version {version} of the forge '{name}'."
                raise self.source.error(message, at)
        if len(colony.forges) == 1 and not named:
            return colony.forges[0]
        hint = nearest(named or intent, [forge.name for forge in colony.forges])
        message = f"colony '{colony.name}' has no forge '{named or intent}'. {hint}"
        raise self.source.error(f"{message} Name one with `forge:`.", at)

    def fallback(
        self, entry: ColonyEntry, at: Location, route: Route, seen: list[str]
    ) -> list[Route]:
        """The fallback's replicas, each bound by all that `route` promises."""
        if (name := entry.fallback_colony) is None:
            return []
        at = (*at, "fallback_colony")
        if name in seen:
            raise self.source.error(f"the fallbacks lead back to '{name}'.", at)
        others = [listing for listing in self.listed if listing[0].name == name]
        others = [each for each in others if each[2][0].version == route.version] or others
        if not others and name not in self.colonies:
            hint = nearest(name, {*self.colonies, *(each.name for each in self.entry.colonies)})
            raise self.source.error(f"the fallback '{name}' is not a colony. {hint}", at)
        if not others:
            bare = ColonyEntry(name=name)
            forge = self.forge(self.colonies[name], None, route.version, at)
            unlisted = Route(route.intent, route.version, self.colonies[name], forge, route.input)
            others = [(bare, at, [replace(unlisted, evidence=forge.evidence)])]

        replicas = []
        for other_entry, other_at, routes in others:
            for other in routes:
                self.check_fallback(route, other, at)
                bound = replace(
                    other,
                    version=route.version,
                    evidence=list(dict.fromkeys([*route.evidence, *other.evidence])),
                    promises=[*other.promises, *route.promises, *_promises_of(route.forge)],
                    timeout=other.timeout or route.timeout,
                )
                bound.fallback = self.fallback(other_entry, other_at, bound, [*seen, name])
                replicas.append(bound)
        return replicas

    def check_fallback(self, route: Route, other: Route, at: Location) -> None:
        if route.forge.side_effects or other.forge.side_effects:
            message = (
                f"'{route.intent}' has side effects, so it cannot have a fallback: the first "
                "attempt may have acted. Remove this line."
            )
            raise self.source.error(message, at)
        if extra := sorted(set(other.evidence) - set(route.evidence)):
            message = f"the fallback needs evidence that callers need not send: {', '.join(extra)}."
            raise self.source.error(message, at)
        sent = [_closed(each) for each in (route.input, route.forge.input) if each and each.fields]
        for reader in (other.input, other.forge.input):
            if reader and sent and (verdict := accepts(reader.schema, *sent)) != "yes":
                cannot = "cannot accept" if verdict == "no" else "cannot be shown to accept"
                message = (
                    f"the fallback '{other.colony.name}' {cannot} every input that "
                    f"'{route.colony.name}' does. Give it the same parameters."
                )
                raise self.source.error(message, at)


def _closed(contract: Contract) -> Schema:
    """Fields that a contract merely tolerates do not reach a forge, so they are left out."""
    top = resolve(contract.schema, contract.schema)
    return {"type": "object", "additionalProperties": False} | top


def _promise(contract: Contract) -> Promise:
    return lambda result, what: contract.load(result, "invalid_output", what)


def _promises_of(forge: Forge[Any]) -> list[Promise]:
    return [_promise(forge.output), partial(check_constraints, forge)]
