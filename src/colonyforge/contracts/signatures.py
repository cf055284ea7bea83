"""A function's parameters as a contract."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import pydantic

from colonyforge.contracts.contract import Contract, unsupported
from colonyforge.errors import ColonyError

_AS_JSON = (str, str | None, bool, dict[str, Any], dict[str, Any] | None)


class Signature:
    """The parameters of `function`, leaving out the first `skip`."""

    def __init__(self, function: Callable[..., Any], title: str, skip: int = 0) -> None:
        hints = hints_of(function)
        parameters = parameters_of(function)[skip:]
        self._names = [parameter.name for parameter in parameters]
        self._as_json = {name for name in self._names if hints.get(name) in _AS_JSON}
        fields: dict[str, Any] = {}
        for index, parameter in enumerate(parameters):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                message = f"'{parameter}' has no place in a contract. Name each parameter."
                raise ColonyError("invalid_project", message)
            # Through an alias, a parameter may be called `json` or `schema`, as no field can.
            hint: Any = hints.get(parameter.name, Any)
            aliased = Annotated[hint, pydantic.Field(alias=parameter.name)]
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"parameter_{index}"] = (aliased, default)
        try:
            config = pydantic.ConfigDict(extra="forbid")
            self.contract = Contract.of(pydantic.create_model(title, __config__=config, **fields))
        except pydantic.PydanticUserError as error:
            raise unsupported(error) from None

    def bind(self, given: dict[str, Any], what: str) -> dict[str, Any]:
        """Check JSON arguments, and give them as keywords. Defaults may be left to the function."""
        if given.keys() <= self._as_json:  # there is nothing to convert
            self.contract.check(given, "invalid_input", what)
            return given
        return self.arguments(self.contract.load(given, "invalid_input", what))

    def arguments(self, loaded: pydantic.BaseModel) -> dict[str, Any]:
        """What the contract loaded, as keyword arguments."""
        return dict(zip(self._names, loaded.__dict__.values(), strict=True))


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Their hints are not evaluated, since a name in one may not exist when the code runs."""
    return list(
        inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    )


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        raise ColonyError("invalid_project", f"a type hint cannot be resolved: {error}.") from None
