"""YAML and JSON files as JSON values that remember the line of every key."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from colonyforge.errors import ColonyError
from colonyforge.files.text import MAX_FILE_BYTES, read_text

MAX_YAML_BYTES = 4 * 2**20
MAX_YAML_VALUES = 200_000  # counted after aliases are expanded
MAX_NESTING = 64

Location = tuple[str | int, ...]

# YAML 1.2's scalars. Under the older rules `no` is false, `010` is eight and `12:30` is 750.
_NULL = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99})")
_FLOAT = re.compile(r"[-+]?(\.\d+|(0|[1-9]\d*)(\.\d*)?)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Source:
    """A parsed file, able to say where in it a fault lies."""

    path: Path
    value: Any
    lines: dict[Location, int]

    def error(self, message: str, at: Sequence[str | int] = ()) -> ColonyError:
        """An error that points at the line of `at`, or of the closest thing that holds it."""
        holders = (tuple(at[:length]) for length in range(len(at), 0, -1))
        line = next((self.lines[holder] for holder in holders if holder in self.lines), 1)
        return located(self.path, line, message)

    @contextmanager
    def faults_at(self, *at: str | int) -> Iterator[None]:
        """Give a fault the file and the line of `at`, unless it has its own."""
        try:
            yield
        except ColonyError as error:
            if "line" in error.details:
                raise
            raise self.error(error.message, (*at, *error.details.get("at", ()))) from None


def located(path: Path, line: int, message: str) -> ColonyError:
    """A fault in a project's file."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return ColonyError("invalid_project", f"{path}:{line}: {message}", file=str(path), line=line)


def read_source(path: Path) -> Source:
    """Parse a `.json` file as JSON and any other as YAML. A repeated key is an error."""
    if path.suffix.lower() == ".json":
        return _parse_json(path, read_text(path, limit=MAX_FILE_BYTES))
    return parse_yaml(path, read_text(path, limit=MAX_YAML_BYTES))


def _parse_json(path: Path, text: str) -> Source:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        if len(value) < len(pairs):
            # JSON is YAML too, and only that parser knows the line.
            parse_yaml(path, text.expandtabs())
            raise located(path, 1, "a key is repeated. Keep one.")
        return value

    def refuse(constant: str) -> None:
        line = text.count("\n", 0, text.find(constant)) + 1
        raise located(path, line, f"{constant} is not a JSON value.")

    try:
        value = json.loads(text, object_pairs_hook=without_repeats, parse_constant=refuse)
    except json.JSONDecodeError as error:
        raise located(path, error.lineno, f"this is not valid JSON: {error.msg}.") from None
    except RecursionError, ValueError:
        raise located(path, 1, "a value is nested too deeply, or a number is too long.") from None
    return Source(path, value, {})


def parse_yaml(path: Path, text: str) -> Source:
    walk = _Walk(path)
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        return Source(path, None if root is None else walk.value(root, ()), walk.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Put quotes around text that starts with {{ or holds ': '."
        raise located(path, line, f"this is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise located(path, 1, f"this is not valid YAML: {str(error).splitlines()[0]}.") from None
    except ValueError, OverflowError:
        raise located(path, 1, "an escape stands for no character.") from None
    except RecursionError:
        raise located(path, 1, f"values are nested more than {MAX_NESTING} deep.") from None


class _Walk:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Location, int] = {}
        self.visited = 0

    def value(self, node: yaml.Node, at: Location) -> Any:
        self.visited += 1
        if self.visited > MAX_YAML_VALUES:
            raise self.error(node, f"the file expands to more than {MAX_YAML_VALUES:,} values.")
        if len(at) > MAX_NESTING:
            raise self.error(node, f"values are nested more than {MAX_NESTING} deep.")
        self.lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, at)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*at, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        return self.text(node) if node.style else _plain_scalar(node.value)

    def text(self, node: yaml.ScalarNode) -> str:
        """Escapes may spell a character as two surrogates, as in JSON, but not half of one."""
        try:
            return str(node.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeError:
            raise self.error(node, "an escape stands for half a character.") from None

    def mapping(self, node: yaml.MappingNode, at: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(key, "a key must be text. Put quotes around a {{ template }}.")
            key.value = self.text(key)
            if key.value == "<<" and isinstance(item, yaml.MappingNode):
                merged |= self.value(item, (*at, "<<"))
                continue
            if key.value in own:
                first = self.lines[(*at, key.value)]
                raise self.error(key, f"'{key.value}' is repeated from line {first}. Keep one.")
            self.lines[(*at, key.value)] = key.start_mark.line + 1
            own[key.value] = self.value(item, (*at, key.value))
        return merged | own

    def error(self, node: yaml.Node, message: str) -> ColonyError:
        return located(self.path, node.start_mark.line + 1, message)


def _plain_scalar(text: str) -> Any:
    if text in _NULL:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return _BOOLEANS.get(text.lower(), text)


def check_nesting(value: Any, encoded: bytes, limit: int = MAX_NESTING) -> None:
    """Refuse a value that is nested past the limit. Most have too few brackets to need a walk."""
    if encoded.count(b"[") + encoded.count(b"{") <= limit:
        return
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            return
    raise too_deep()


def too_deep() -> ColonyError:
    return ColonyError("too_large", f"The input is nested more than {MAX_NESTING} levels deep.")
