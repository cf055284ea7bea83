"""Field mappings in JMESPath. The file holds the expressions; a caller only ever gives values."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import quote

import jmespath
from jmespath.exceptions import JMESPathError

from colonyforge.errors import Code, ColonyError, nearest
from colonyforge.files import Source
from colonyforge.files.structured import Location

_PLACEHOLDER = re.compile(r"{([^{}]+)}")
# Nodes whose later children look at what the first one found, and not at the input.
_CHAINS = (
    "subexpression",
    "index_expression",
    "projection",
    "filter_projection",
    "value_projection",
    "pipe",
)


class Mapping:
    """Objects and lists keep their shape, text is an expression, and anything else is itself.

    A field whose expression finds nothing is left out. With `known`, those are the input's names.
    """

    def __init__(
        self, source: Source, at: Location, spec: Any, known: Collection[str] | None
    ) -> None:
        self._source = source
        self._known = known
        self._evaluate = self._compile(spec, at)

    def apply(self, value: Any, code: Code) -> Any:
        try:
            return self._evaluate(value)
        except (JMESPathError, TypeError, ValueError) as error:
            message = f"A mapping in {self._source.path.name} does not fit: {str(error)[:300]}"
            raise ColonyError(code, message) from None

    def _compile(self, spec: Any, at: Location) -> Callable[[Any], Any]:
        if isinstance(spec, dict):
            fields = {name: self._compile(part, (*at, name)) for name, part in spec.items()}
            return lambda value: {
                name: found for name, field in fields.items() if (found := field(value)) is not None
            }
        if isinstance(spec, list):
            items = [self._compile(part, (*at, index)) for index, part in enumerate(spec)]
            return lambda value: [item(value) for item in items]
        if not isinstance(spec, str):
            return lambda _: spec
        try:
            expression = jmespath.compile(spec)
        except JMESPathError:
            message = f"{spec!r} is not a JMESPath expression. Write fixed text as \"'text'\"."
            raise self._source.error(message, at) from None
        for name in _names(expression.parsed):
            if self._known is not None and name not in self._known:
                hint = f"{nearest(name, self._known)} Write fixed text as \"'{name}'\"."
                raise self._source.error(f"the input has no field '{name}'. {hint}", at)
        return expression.search


class PathTemplate:
    """A path with `{expression}` parts. A value stays within its own segment."""

    def __init__(
        self, source: Source, at: Location, text: str, known: Collection[str] | None
    ) -> None:
        fixed = _PLACEHOLDER.sub("", text)
        if text and (not text.startswith("/") or re.search(r"[?#{}\s]", fixed)):
            raise source.error("a path starts with / and has no query. Use `query:` for that.", at)
        self._text = text
        self._parts = {
            spec: Mapping(source, at, spec, known) for spec in _PLACEHOLDER.findall(text)
        }

    def fill(self, values: Any) -> str:
        pieces = _PLACEHOLDER.split(self._text)
        return "".join(
            self._segment(piece, values) if index % 2 else quote(piece, safe="/%:@,;=")
            for index, piece in enumerate(pieces)
        )

    def _segment(self, spec: str, values: Any) -> str:
        value = self._parts[spec].apply(values, "invalid_input")
        text = str(value) if type(value) in (str, int, float) else ""
        # Escaping is not enough: some servers decode a path, even twice, before they route it.
        if not text.strip(". ") or re.search(r"[/\\;\x00-\x1f]|%(2e|2f|5c|25)", text, re.I):
            message = f"'{spec}' goes into a path, so it must be a name or a number with no slash."
            raise ColonyError("invalid_input", message)
        return quote(text, safe="")


def _names(node: Any) -> Iterator[str]:
    """The fields of the input that an expression reads."""
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] not in ("expref", "slice"):
        for child in node["children"][: 1 if node["type"] in _CHAINS else None]:
            yield from _names(child)
