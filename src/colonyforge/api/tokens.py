"""Tokens."""

from typing import Any

from colonyforge.api.operations import ADMIN, ANYONE, Id, Session, operation
from colonyforge.router.access import Role


@operation("GET", "/v1/me", ANYONE)
async def who_am_i(session: Session) -> dict[str, Any]:
    """The name and role that this token proves."""
    return session.identity._asdict()


@operation("POST", "/v1/tokens", ADMIN, 201)
async def create_token(session: Session, name: Id, role: Role) -> dict[str, Any]:
    """Make a token. Only its hash is kept, so it is shown this once."""
    return {"token": await session.runtime.tokens.create(name, role, by=session.identity.name)}


@operation("GET", "/v1/tokens", ("auditor",))
async def list_tokens(session: Session) -> dict[str, Any]:
    """List every token that was made."""
    return {"tokens": session.runtime.tokens.list()}


@operation("POST", "/v1/tokens/{name}/revoke", ADMIN)
async def revoke_token(session: Session, name: Id) -> dict[str, Any]:
    """Revoke all the tokens of a name, or one by its id."""
    return {"revoked": await session.runtime.tokens.revoke(name, by=session.identity.name)}
