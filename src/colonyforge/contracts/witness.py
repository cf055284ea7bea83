"""The search for a value that some schemas accept and another rejects.

Values are built from the inside out. At each place, only a few are kept for each way in which
the schemas that bear on that place can judge a value, so the search stays small. It may miss a
witness, but it cannot give a false one: the validators confirm the result.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, product
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs

from colonyforge.contracts import samples
from colonyforge.contracts.contract import Contract, Schema

_DEPTHS = (2, 4, 12)
_MAX_CHECKS = 1_000_000
_MAX_CASES = 32
_ALIKE = 3
_URI = "urn:contract"
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_DEPENDENT = ("dependencies", "dependentSchemas", "dependentRequired")


@dataclass(eq=False)
class _Part:
    """A place in a schema."""

    value: Any
    pointer: str = ""
    top: _Part | None = None
    _below: dict[str | int, _Part] = field(default_factory=dict)

    @cached_property
    def keywords(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else {}

    @cached_property
    def registry(self) -> Any:
        return jsonschema_rs.Registry([(_URI, self.value)])

    @cached_property
    def fits(self) -> Callable[[Any], bool]:
        with suppress(jsonschema_rs.ReferencingError, ValueError):
            if self.top is None or isinstance(self.value, bool):
                return Contract(self.value).fits
            draft = {key: value for key, value in self.top.keywords.items() if key == "$schema"}
            return jsonschema_rs.validator_for(
                draft | {"$ref": f"{_URI}#{self.pointer}"}, registry=self.top.registry, offline=True
            ).is_valid
        return lambda _: True

    def at(self, key: str | int) -> _Part:
        if key not in self._below:
            step = quote(str(key).replace("~", "~0").replace("/", "~1"), safe="~$")
            self._below[key] = _Part(self.value[key], f"{self.pointer}/{step}", self.top or self)
        return self._below[key]

    def under(self, *keywords: str) -> list[_Part]:
        """The schema, or the list of schemas, under each keyword."""
        found = [self.at(keyword) for keyword in keywords if keyword in self.keywords]
        return [
            each
            for part in found
            for each in (part.children() if isinstance(part.value, list) else [part])
        ]

    def children(self) -> list[_Part]:
        keys = range(len(self.value)) if isinstance(self.value, list) else self.keywords
        return [self.at(key) for key in keys]

    @cached_property
    def referred(self) -> list[_Part]:
        if not isinstance(reference := self.keywords.get("$ref"), str):
            return []
        document, _, fragment = unquote(reference).partition("#")
        found = self.top or self
        with suppress(LookupError, TypeError, ValueError, StopIteration):
            if document:
                found = next(found.named(document.rpartition("/")[2]))
            if fragment and not fragment.startswith("/"):
                return [next(found.named(fragment))]
            for step in fragment.split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found.at(int(key) if isinstance(found.value, list) else key)
            return [found]
        return []

    def named(self, name: str) -> Iterator[_Part]:
        own = self.keywords.get("$anchor") or self.keywords.get("$id")
        if isinstance(own, str) and re.split("[/#]", own)[-1] == name:
            yield self
        for child in self.children():
            yield from child.named(name)

    def for_field(self, name: str) -> list[_Part]:
        found = [self.at("properties").at(name)] if name in self.fields else []
        for pattern in self.keywords.get("patternProperties", ()):
            if Contract.of({"pattern": pattern}).fits(name):
                found.append(self.at("patternProperties").at(pattern))
        return found or self.under("additionalProperties")

    def for_item(self, index: int) -> list[_Part]:
        listed = isinstance(self.keywords.get("items"), list)
        first, rest = ("items", "additionalItems") if listed else ("prefixItems", "items")
        return self.under(first)[index : index + 1] or self.under(rest)

    @property
    def fields(self) -> dict[str, Any]:
        return dict(self.keywords.get("properties", {}))


Parts = Sequence[_Part]


def find_witness(reader: Schema, writers: Sequence[Schema]) -> list[Any]:
    """One value that fits all of `writers` and not `reader`, or none."""
    judge, musts, search = _Part(reader), [_Part(each) for each in writers], _Search()
    for depth in _DEPTHS:
        for value in search.values(musts, [judge], depth):
            if not judge.fits(value):
                return [value]
    return []


class _Search:
    def __init__(self) -> None:
        self._checks = 0
        self._known: dict[Any, list[Any]] = {}

    def values(self, musts: Parts, others: Parts, depth: int) -> list[Any]:
        """Values that fit all of `musts`, and that the `others` judge in as many ways as can be."""
        key = (tuple(musts), tuple(others), depth)
        if key not in self._known:
            self._known[key] = self._choose(musts, _reachable([*musts, *others]), depth)
        return self._known[key]

    def _choose(self, musts: Parts, near: Parts, depth: int) -> list[Any]:
        kept: dict[str, Any] = {}
        seen: Counter[Any] = Counter()
        cases = islice(_cases(list(musts), []), _MAX_CASES)
        for value in chain.from_iterable(self._candidates(case, near, depth) for case in cases):
            self._checks += 1 + len(near)
            if self._checks > _MAX_CHECKS:
                break
            with suppress(ValueError):  # a number or a string that JSON cannot hold
                if all(part.fits(value) for part in musts) and repr(value) not in kept:
                    kind = (type(value), *(part.fits(value) for part in near))
                    seen[kind] += 1
                    if seen[kind] <= _ALIKE:
                        kept[repr(value)] = value
        return list(kept.values())

    def _candidates(self, case: Parts, near: Parts, depth: int) -> Iterator[Any]:
        keywords = [part.keywords for part in near]
        for each in keywords:
            yield from each.get("enum", ())
            yield from [each["const"]] if "const" in each else ()
        yield from samples.numbers(keywords) if _allows(case, "number", "integer") else ()
        yield from samples.strings(keywords) if _allows(case, "string") else ()
        yield from (True, False, None, [], {})
        if depth and any(keywords):
            yield from self._arrays(case, near, depth - 1) if _allows(case, "array") else ()
            yield from self._objects(case, near, depth - 1) if _allows(case, "object") else ()
        for each in keywords:
            yield from each["examples"] if isinstance(each.get("examples"), list) else ()

    def _arrays(self, case: Parts, near: Parts, depth: int) -> Iterator[list[Any]]:
        places = 1 + max(len(part.under("prefixItems", "items")) for part in near)
        options = [
            self.values(
                [each for part in case for each in part.for_item(index)],
                [
                    each
                    for part in near
                    for each in (*part.for_item(index), *part.under("contains", "unevaluatedItems"))
                ],
                depth,
            )
            or [None]
            for index in range(places)
        ]
        sizes = samples.sizes([part.keywords for part in near], "minItems", "maxItems")
        for size in sorted({*sizes, *range(places + 1)}):
            columns = [options[min(index, places - 1)] for index in range(size)]
            base = [column[0] for column in columns]
            yield [column[index % len(column)] for index, column in enumerate(columns)]
            self._checks += size
            for index, column in enumerate(columns[:places]):
                yield from ([*base[:index], value, *base[index + 1 :]] for value in column)
            yield from ([value] * size for value in options[-1])

    def _objects(self, case: Parts, near: Parts, depth: int) -> Iterator[dict[str, Any]]:
        options = {}
        for name in _names(near):
            musts = [each for part in case for each in part.for_field(name)]
            others = [
                each
                for part in near
                for each in part.for_field(name) or part.under("unevaluatedProperties")
            ]
            if found := self.values(musts, others, depth):
                options[name] = found
        full = {name: found[0] for name, found in options.items()}
        needed = [name for part in case for name in part.keywords.get("required", ())]
        order = list(dict.fromkeys([*needed, *full]))
        counts = samples.sizes([part.keywords for part in near], "minProperties", "maxProperties")
        groups = [[], *(part.keywords.get("required", []) for part in near), order]
        groups += [order[:count] for count in counts]
        for names in dict.fromkeys(tuple(dict.fromkeys([*needed, *group])) for group in groups):
            base = {name: full[name] for name in names if name in full}
            yield base
            for name, found in options.items():
                yield from (base | {name: value} for value in found)
        # A condition may tie two fields together.
        least = {name: full[name] for name in needed if name in full}
        settings = [{name: value} for name, found in options.items() for value in found]
        if any(part.under(*_IN_PLACE, *_DEPENDENT) for part in near):
            yield from (least | one | two for one, two in islice(product(settings, settings), 5000))


def _names(near: Parts) -> list[str]:
    """The fields that any part speaks of, and some that none does."""
    names: list[str] = []
    for part in near:
        keywords = part.keywords
        names += [*part.fields, *keywords.get("required", ())]
        for name, needs in (item for key in _DEPENDENT for item in keywords.get(key, {}).items()):
            names += [name, *(needs if isinstance(needs, list) else ())]
        for pattern in keywords.get("patternProperties", ()):
            names += samples.matching(pattern)[:3]
        if rules := [each.keywords for each in _reachable(part.under("propertyNames"))]:
            names += samples.strings(rules)
            names += [name for rule in rules for name in rule.get("enum", ())]
    most = samples.sizes([part.keywords for part in near], "minProperties", "maxProperties")[-1]
    names += [f"other{number or ''}" for number in range(min(most, 200))]
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _reachable(parts: Parts) -> list[_Part]:
    """The parts, and all that apply to the same value through them."""
    found = list(dict.fromkeys(parts))
    for part in found:
        dependent = [each for group in part.under(*_DEPENDENT) for each in group.children()]
        inner = [*part.referred, *part.under(*_IN_PLACE), *filter(_is_schema, dependent)]
        found += [each for each in dict.fromkeys(inner) if each not in found]
    return found


def _cases(pending: list[_Part], chosen: list[_Part]) -> Iterator[list[_Part]]:
    """The ways to satisfy `pending`, each as parts that must all hold."""
    if not pending:
        yield chosen
        return
    part, *rest = pending
    if part in chosen:
        yield from _cases(rest, chosen)
        return
    choices = [[[each] for each in part.under(keyword)] or [[]] for keyword in ("anyOf", "oneOf")]
    choices.append([part.under("if", "then"), part.under("else")] if part.under("if") else [[]])
    for picked in product(*choices):
        more = [*part.referred, *part.under("allOf"), *chain.from_iterable(picked)]
        yield from _cases([*rest, *more], [*chosen, part])


def _allows(case: Parts, *types: str) -> bool:
    given = (part.keywords["type"] for part in case if "type" in part.keywords)
    return all(any(name in allowed for name in types) for allowed in given)


def _is_schema(part: _Part) -> bool:
    return isinstance(part.value, dict | bool)
