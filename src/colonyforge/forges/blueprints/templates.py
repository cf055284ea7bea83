"""Prompts as sandboxed Jinja templates. Parameters are only ever values, never template text."""

from collections.abc import Collection, Mapping
from typing import Any

import jinja2
import jinja2.meta
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from colonyforge.errors import ColonyError, nearest
from colonyforge.files import Source


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` means the field, where there is one, and not the method of dict."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _as_text(value: Any) -> Any:
    if value is None:
        return ""
    if isinstance(value, dict | list | bool):
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return value


_ENVIRONMENT = _Environment(undefined=jinja2.StrictUndefined, finalize=_as_text)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


class Template:
    """One prompt of a forge."""

    def __init__(self, text: str) -> None:
        self.names = jinja2.meta.find_undeclared_variables(_ENVIRONMENT.parse(text))
        self._template = _ENVIRONMENT.from_string(text)

    @classmethod
    def of(cls, text: str | Template) -> Template:
        """A template that code gives."""
        try:
            return text if isinstance(text, Template) else cls(text)
        except jinja2.TemplateSyntaxError as error:
            message = f"The template {text!r:.60} is not valid: {error.message}"
            raise ColonyError("invalid_project", message) from None

    @classmethod
    def at(
        cls, source: Source, at: tuple[str | int, ...], text: str, known: Collection[str] | None
    ) -> Template:
        """The template at a place in a file. With `known`, it may use no other names."""
        try:
            template = cls(text)
        except jinja2.TemplateSyntaxError as error:
            raise source.error(f"the template is not valid: {error.message}", at) from None
        if known is not None:
            for name in sorted(template.names.difference(known)):
                raise source.error(f"'{name}' is not a parameter. {nearest(name, known)}", at)
        return template

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            return self._template.render(values)
        except jinja2.TemplateError as error:
            raise ColonyError("forge_failed", f"A prompt cannot be filled in: {error}.") from None
