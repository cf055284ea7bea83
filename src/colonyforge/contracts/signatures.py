"""A function's parameters as a contract."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import pydantic

from colonyforge.contracts.contract import Contract, unsupported
from colonyforge.errors import ColonyError


class Signature:
    """The parameters of `function`, leaving out the first `skip`."""

    def __init__(self, function: Callable[..., Any], title: str, skip: int = 0) -> None:
        hints = hints_of(function)
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        self._names = [parameter.name for parameter in parameters]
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

    def arguments(self, loaded: pydantic.BaseModel) -> dict[str, Any]:
        """What the contract loaded, as keyword arguments."""
        return dict(zip(self._names, loaded.__dict__.values(), strict=True))


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        raise ColonyError("invalid_project", f"a type hint cannot be resolved: {error}.") from None
