"""An operation: a plain function whose signature is its contract."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from pydantic import Field

from colonyforge.contracts.signatures import Signature
from colonyforge.forges.forge import NAME_PATTERN
from colonyforge.ledger import Ledger
from colonyforge.router.access import LOCAL, Identity, Role
from colonyforge.router.runs import Runs

if TYPE_CHECKING:
    from colonyforge.runtime import Runtime

Id = Annotated[str, Field(min_length=1, max_length=100)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Reason = Annotated[str, Field(min_length=1, max_length=2000, pattern=r"\S")]
Limit = Annotated[int, Field(ge=1, le=1000)]

ANYONE: tuple[Role, ...] = ("caller", "approver", "auditor")
ADMIN: tuple[Role, ...] = ()


class Session(msgspec.Struct, frozen=True):
    """Who is asking, and of which runtime."""

    runtime: Runtime
    identity: Identity = LOCAL

    @property
    def ledger(self) -> Ledger:
        return self.runtime.ledger

    @property
    def runs(self) -> Runs:
        return Runs(self.runtime.router, self.identity)


@dataclass(frozen=True)
class Operation:
    """Arguments named in `path` come from there; the rest from the query (GET) or the body."""

    method: str
    path: str
    roles: tuple[Role, ...]
    status: int
    function: Callable[..., Awaitable[Any]]

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, self.function.__name__, skip=1)

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.function) or ""

    def __call__(self, session: Session, /, **args: Any) -> Awaitable[Any]:
        """Check the role and the JSON arguments, then do it. The result is JSON."""
        session.identity.require(*self.roles)
        return self.function(session, **self.signature.bind(args, "The request"))


OPERATIONS: list[Operation] = []


def operation(
    method: str, path: str, roles: tuple[Role, ...], status: int = 200
) -> Callable[[Callable[..., Awaitable[Any]]], Operation]:
    """Admins may use every operation, besides `roles`."""

    def register(function: Callable[..., Awaitable[Any]]) -> Operation:
        OPERATIONS.append(Operation(method, path, roles, status, function))
        return OPERATIONS[-1]

    return register
