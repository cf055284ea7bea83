"""Whether a project's contracts agree: across versions, and from producer to consumer."""

import json
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from colonyforge.colonies.control import contracts_seen
from colonyforge.contracts import Contract, Schema, resolve
from colonyforge.contracts.compatibility import compare, declared, rewrite
from colonyforge.contracts.versions import Version
from colonyforge.ledger import Ledger
from colonyforge.router.project import Project, routes_of
from colonyforge.router.routes import Intent, Route
from colonyforge.router.table import schemas_of

_NEW_MAJOR = "Undo that, or give it a new major version."
_SAYS_NOTHING = {"type", "title", "description", "additionalProperties", "$schema"}


class Concern(NamedTuple):
    message: str
    fatal: bool = True


def check_contracts(project: Project, ledger: Ledger | None = None) -> list[Concern]:
    """With a ledger, each contract is also held to the one that last ran under its version."""
    found = [*_consumers(project), *_files(project)]
    for intent in project.intents.values():
        found += [*_versions(intent), *_older_callers(project, intent)]
        found += _edits(intent, ledger) if ledger else ()
    return list(dict.fromkeys(found))


def _consumers(project: Project) -> Iterator[Concern]:
    """An answer that is used as evidence must fit the schema file of that name."""
    routes = [*routes_of(project.intents.values()), *project.routes.values()]
    inputs = {each.digest for route in routes for each in (route.input, route.forge.input) if each}
    for name, shape in project.shapes.items():
        readers = sorted({route.intent for route in routes if name in route.evidence})
        stem, version = _split(name)
        if name in project.intents and (readers or shape.digest not in inputs):
            producers = routes_of([project.intents[name]])
        elif readers and version and stem in project.intents:
            offered = project.intents[stem].routes
            producers = offered[min((v for v in offered if v >= version), default=max(offered))]
        else:
            continue
        by = f", which {', '.join(map(repr, readers))} reads," if readers else ""
        for route in producers:
            yield from _consumed(route, shape, f"schemas/{name}.json{by}")


def _consumed(route: Route, shape: Contract, reader: str) -> Iterator[Concern]:
    answers = f"answer of '{route.intent}' {route.version}"
    if not (written := _outputs(route)):
        advice = "Give it a return type or an output_schema."
        yield Concern(f"{reader} cannot be checked against the {answers}. {advice}", fatal=False)
        return
    fix = "Bring the two in line, or give the new answers an intent of their own."
    yield from _held(shape.schema, written, reader, answers, fix)


def _outputs(route: Route) -> list[Schema]:
    """All that is known about a route's answers."""

    def with_defaults(part: dict[str, Any]) -> dict[str, Any]:
        fields = part.get("properties", {})
        filled = [name for name in fields if "default" in resolve(fields[name], {})]
        return part | {"required": sorted({*part.get("required", ()), *filled})} if filled else part

    own = route.forge.output.schema
    if not route.forge.schemas:  # a Python type always writes the fields that have defaults
        own = rewrite(own, with_defaults)
    known = list(filter(_says_anything, (own, route.output.schema if route.output else True)))
    return [declared(known[0]), *known[1:]] if known else []


def _says_anything(schema: Schema) -> bool:
    if not isinstance(schema, dict):
        return False
    loose = schema.get("additionalProperties", True) in (True, {})
    return not (schema.keys() <= _SAYS_NOTHING and schema.get("type") in (None, "object") and loose)


def _versions(intent: Intent) -> Iterator[Concern]:
    for old, new in combinations(routes_of([intent]), 2):
        if old.version < new.version and old.version.major == new.version.major:
            yield from _succeeds(schemas_of(old), new, str(old.version))


def _edits(intent: Intent, ledger: Ledger) -> Iterator[Concern]:
    for route in routes_of([intent]):
        for seen in contracts_seen(ledger, route.colony.name, intent.name):
            major = route.version.major
            if earlier := [each for each in seen if each.major == major and each <= route.version]:
                last = max(earlier)
                yield from _succeeds(seen[last], route, f"{last} as it last ran")
                break


def _succeeds(old: dict[str, Schema], route: Route, was: str) -> Iterator[Concern]:
    """Whoever was written for `old` can still send its inputs and read the answers."""
    new, name = schemas_of(route), f"'{route.intent}' {route.version}"
    if json.dumps(new["input"]) != json.dumps(old["input"]):
        yield from _held(new["input"], [declared(old["input"])], name, f"input of {was}")
    if json.dumps(new["output"]) != json.dumps(old["output"]):
        reader = f"A reader of {was}"
        yield from _held(old["output"], [declared(new["output"])], reader, f"answer of {name}")


def _older_callers(project: Project, intent: Intent) -> Iterator[Concern]:
    """A version in range that has no colony of its own is served by the next one up."""
    fix = "Keep a colony for the older version, or raise min_version."
    for name, shape in project.shapes.items():
        stem, version = _split(name)
        if not version or version in intent.routes:
            continue
        if not intent.lowest <= version < max(intent.routes):
            continue
        family = {each.digest for other, each in project.shapes.items() if _split(other)[0] == stem}
        for route in intent.choose(str(version)):
            serving, file = f"'{intent.name}' {route.version}", f"schemas/{name}.json"
            if route.input and route.input.digest in family:
                sent = [declared(shape.schema)]
                yield from _held(route.input.schema, sent, serving, f"input under {file}", fix)
            elif (route.output or route.forge.output).digest in family:
                yield from _held(shape.schema, _outputs(route), file, f"answer of {serving}", fix)


def _files(project: Project) -> Iterator[Concern]:
    """Schema files of one name and one major version. Those for answers may only narrow."""
    routes = routes_of(project.intents.values())
    outputs = {(route.output or route.forge.output).digest for route in routes}
    named = [(*_split(name), f"schemas/{name}.json", each) for name, each in project.shapes.items()]
    versioned = sorted((stem, v, file, each) for stem, v, file, each in named if v)
    for (stem, old, *earlier), (other, new, *later) in combinations(versioned, 2):
        if (stem, old.major) != (other, new.major):
            continue
        pair: list[Any] = [earlier, later]
        narrows = any(each.digest in outputs for _, each in pair)
        (file, reader), (written, writer) = pair if narrows else reversed(pair)
        yield from _held(reader.schema, [declared(writer.schema)], file, f"value of {written}")


def _split(name: str) -> tuple[str, Version | None]:
    """`fraud_v2` is version v2 of `fraud`."""
    version = Version.of_file(f"{name}.json")
    return (name[: max(name.rfind("_"), name.rfind("-"), 0)] if version else name), version


def _held(
    reader: Schema, writers: Sequence[Schema], who: str, what: str, fix: str = _NEW_MAJOR
) -> Iterator[Concern]:
    finding = compare(reader, *writers or [True])
    if finding.verdict == "yes":
        return
    cannot = "does not accept" if finding.verdict == "no" else "cannot be shown to accept"
    message = f"{who} {cannot} every {what}."
    for value in finding.witnesses:
        problems = "; ".join(Contract.of(reader).problems(value))
        message += f" It rejects {json.dumps(value, ensure_ascii=False)[:300]}: {problems}"
    yield Concern(f"{message.removesuffix('.')}. {fix}")
