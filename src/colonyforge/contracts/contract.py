"""A compiled JSON Schema, with the Python type it came from if there is one."""

import json
from collections.abc import Callable
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import islice
from typing import Any, Literal

import jsonschema_rs
import msgspec
import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from colonyforge.contracts.faults import Fault, explain, field_name, likeliest_cause
from colonyforge.errors import Code, ColonyError
from colonyforge.files import Source

Schema = dict[str, Any] | bool

_MAX_FAULTS = 10
_CONTEXTS = {local: {"local": local} for local in (False, True)}
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)


class _Untitled(GenerateJsonSchema):
    """A title that repeats its field's name only costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Contract:
    """What a value must look like. Drafts 7 and 2020-12; the latter unless `$schema` says.

    References are never fetched from the network.
    """

    def __init__(
        self,
        schema: Schema,
        *,
        adapter: pydantic.TypeAdapter[Any] | None = None,
        retriever: Callable[[str], Any] | None = None,
    ) -> None:
        self.schema = schema
        self._adapter = adapter
        try:
            self._validator = jsonschema_rs.validator_for(
                schema, retriever=retriever, offline=retriever is None, pattern_options=_PATTERNS
            )
        except jsonschema_rs.ValidationError as error:
            where = f" at {field_name(error.instance_path)}" if error.instance_path else ""
            message = f"the schema is not valid{where}: {error.message}."
            raise ColonyError("invalid_project", message, at=error.instance_path) from None
        except (jsonschema_rs.ReferencingError, ValueError) as error:
            raise ColonyError("invalid_project", f"the schema is not valid: {error}.") from None

    @staticmethod
    def of(shape: Any, mode: Literal["validation", "serialization"] = "validation") -> Contract:
        """The contract of a type hint or a JSON Schema. Asking again costs a look-up."""
        if isinstance(shape, Contract):
            return shape
        if isinstance(shape, dict | bool):
            return _from_json(msgspec.json.encode(shape))
        try:
            return _from_type(shape, mode)
        except TypeError:  # an annotation that cannot be hashed
            return _from_type.__wrapped__(shape, mode)

    @cached_property
    def digest(self) -> str:
        """Equal for contracts with the same schema."""
        return sha256(msgspec.json.encode(self.schema)).hexdigest()[:32]

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The schema of each field of an object, by name."""
        return dict(resolve(self.schema, self.schema).get("properties", {}))

    def fits(self, value: Any) -> bool:
        """Whether the schema alone allows `value`."""
        return self._validator.is_valid(value)

    def faults(self, value: Any) -> list[Fault]:
        """The first few ways in which `value` breaks the schema or its type's own validators."""
        faults = self._schema_faults(value)
        if not faults and self._adapter:
            try:
                self.typed(value)
            except pydantic.ValidationError as error:
                return _type_faults(error)
        return faults

    def problems(self, value: Any) -> list[str]:
        """`faults` as sentences."""
        return [str(fault) for fault in self.faults(value)]

    def check(self, value: Any, code: Code, what: str) -> None:
        """Check a JSON value against the schema alone."""
        if faults := self._schema_faults(value):
            raise _broken(code, what, faults)

    def load(self, value: Any, code: Code, what: str, *, local: bool = False) -> Any:
        """Check a JSON value and return it as the contract's type. `what` names it in errors.

        Only a value from a `local` caller may name a path on this machine.
        """
        self.check(value, code, what)
        try:
            return self.typed(value, local=local)
        except pydantic.ValidationError as error:
            raise _broken(code, what, _type_faults(error)) from None

    def dump(self, value: Any, what: str) -> Any:
        """Check a Python value that code produced and return it as JSON."""
        try:
            if self._adapter is None:
                plain = to_jsonable_python(value, inf_nan_mode="null")
            else:
                plain = self._adapter.serializer.to_python(
                    value, mode="json", by_alias=True, warnings=False
                )
            faults = self._schema_faults(plain)
            if not faults and self._adapter:
                self._adapter.validator.validate_python(value, strict=False, by_name=True)
        except pydantic.ValidationError as error:
            faults = _type_faults(error)
        except (ValueError, TypeError, OverflowError) as error:
            faults = [Fault((), f"it is not JSON ({error})")]
        if faults:
            raise _broken("invalid_output", what, faults)
        return plain

    def read(self, source: Source) -> Any:
        """Load a project's file. A fault is reported with its line."""
        value = {} if source.value is None else source.value
        if faults := self.faults(value):
            fault = likeliest_cause(faults)
            raise source.error(str(fault), fault.at)
        return self.typed(value)

    def _schema_faults(self, value: Any) -> list[Fault]:
        try:
            if self._validator.is_valid(value):
                return []
            errors = list(islice(self._validator.iter_errors(value), _MAX_FAULTS))
        except ValueError as error:  # nested past the validator's limit, or text that is not UTF-8
            return [Fault((), f"it cannot be checked ({error})")]
        faults = (fault for error in errors for fault in explain(error, self.schema))
        return list(islice(faults, _MAX_FAULTS))

    def typed(self, value: Any, *, local: bool = False) -> Any:
        """A JSON value that has passed already, as the contract's type."""
        # The schema has settled the types already; strict models would refuse a date as text.
        if self._adapter is None:
            return value
        return self._adapter.validator.validate_python(
            value, strict=False, context=_CONTEXTS[local]
        )


def resolve(schema: Schema, root: Schema) -> dict[str, Any]:
    """A part of `root` as a form or a flag needs it: local `$ref` followed, "or null" dropped."""
    flat = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(16):  # references may run in a circle
        options = [option for option in flat.get("anyOf", ()) if option != {"type": "null"}]
        target: Any = root
        if flat.get("$ref", "").startswith("#/"):
            for part in flat.pop("$ref").split("/")[1:]:
                target = target.get(part, {}) if isinstance(target, dict) else {}
        elif len(options) == 1:
            del flat["anyOf"]
            target = options[0]
        else:
            break
        flat = (target if isinstance(target, dict) else {}) | flat
    return flat


def _type_faults(error: pydantic.ValidationError) -> list[Fault]:
    return [
        Fault(item["loc"], item["msg"].removeprefix("Value error, "))
        for item in error.errors()[:_MAX_FAULTS]
    ]


def _broken(code: Code, what: str, faults: list[Fault]) -> ColonyError:
    message = f"{what} breaks its contract: {'; '.join(map(str, faults))}"
    fields = [{"field": field_name(fault.at), "message": fault.message} for fault in faults]
    return ColonyError(code, message, fields=fields)


@lru_cache(maxsize=256)
def _from_json(schema: bytes) -> Contract:
    return Contract(json.loads(schema))


@lru_cache(maxsize=1024)
def _from_type(hint: Any, mode: Literal["validation", "serialization"]) -> Contract:
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(mode=mode, schema_generator=_Untitled)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise unsupported(error) from None
    return Contract(schema, adapter=adapter)


def unsupported(
    error: pydantic.PydanticUserError | pydantic.PydanticUndefinedAnnotation,
) -> ColonyError:
    reason = error.message.split(". ")[0]
    return ColonyError(
        "invalid_project", f"{reason}. Use JSON types, dataclasses or pydantic models."
    )
