"""Tokens. Each is a record that holds its hash, and is revoked like any other evidence."""

import asyncio
import hmac
import re
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from colonyforge.errors import ColonyError, nearest
from colonyforge.ledger import Entry, Evidence, Ledger, Record, Taken, format_time, now
from colonyforge.ledger.recall import revoke
from colonyforge.router.access import RESERVED_NAMES, Identity, Role

OPERATOR = Identity("operator", "admin")
"""Whom the link that a server prints signs in."""
LINK_SECONDS = 600
SESSION_SECONDS = 12 * 3600

_TOKENS = "tokens:"
_NAME = r"\w[\w.@+-]{0,99}"
# A process trusts a token that it has checked for this long. Revoking waits as long before it
# returns, so from then on the token works nowhere.
_TRUST_SECONDS = 0.2


class Tokens:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._trusted: dict[str, tuple[Identity, float]] = {}

    async def create(self, name: str, role: Role, *, by: str) -> str:
        """A new token for the identity `name`. It is shown this once."""
        if not re.fullmatch(_NAME, name) or name in RESERVED_NAMES:
            message = f"'{name[:100]}' cannot name a token. Use letters, digits and . @ + - _"
            raise ColonyError("invalid_input", f"{message}, and not {', '.join(RESERVED_NAMES)}.")
        token = f"cf_{secrets.token_urlsafe(32)}"
        payload = {"data": {"role": role}, "hash": _key(token)}
        record = Record("token", name, caller=by)
        await self._ledger.append(Entry(record, payload, [_TOKENS], [_key(token)]))
        return token

    def identify(self, token: str) -> Identity:
        moment = time.monotonic()
        if (trusted := self._trusted.get(token)) and moment < trusted[1]:
            return trusted[0]
        if not (found := self._find(_key(token))):
            self._trusted.pop(token, None)
            message = "Send a valid token as `Authorization: Bearer TOKEN`. See `colony token`."
            raise ColonyError("unauthenticated", message)
        identity = _holder(found)
        self._trusted[token] = identity, moment + _TRUST_SECONDS
        return identity

    def list(self) -> list[dict[str, Any]]:
        return [
            {
                "id": token.id,
                "name": token.record.name,
                "role": token.data["role"],
                "created": format_time(token.record.time),
                "state": token.state,
            }
            for token in self._ledger.under(_TOKENS)
        ]

    async def revoke(self, name_or_id: str, *, by: str) -> int:
        """Revoke one token by its id, or all of a name. Returns how many."""
        valid = [token for token in self.list() if token["state"] == "valid"]
        ids = [token["id"] for token in valid if name_or_id in (token["id"], token["name"])]
        if not ids:
            hint = nearest(name_or_id, {token["name"] for token in valid})
            raise ColonyError("not_found", f"No valid token is called '{name_or_id[:100]}'. {hint}")
        await revoke(self._ledger, ids, by=by, reason="The token was revoked.")
        await asyncio.sleep(_TRUST_SECONDS)
        return len(ids)

    def link(self) -> str:
        """A code that signs the operator in, once and soon. Making one writes nothing."""
        return self._sealed(f"{now() + LINK_SECONDS * 1000}.{secrets.token_hex(4)}")

    async def redeem(self, code: str) -> str:
        """The secret of a new session. It is listed with the tokens, so that it can be revoked."""
        terms = code.rpartition(".")[0]
        genuine = hmac.compare_digest(_key(code), _key(self._sealed(terms)))
        if genuine and now() < int(terms.partition(".")[0]):
            with suppress(Taken):
                return await self._open_session(OPERATOR, (), [_TOKENS], [f"link:{terms}"])
        message = "This link has been used or has run out. Sign in with a token."
        raise ColonyError("unauthenticated", message)

    async def sign_in(self, token: str) -> str:
        """The secret of a new session. It descends from the token, and so falls with it."""
        if not (found := self._find(_key(token))):
            message = "This token is unknown or has been revoked. Check that it is whole."
            raise ColonyError("unauthenticated", message)
        return await self._open_session(_holder(found), (found.id,))

    def signed_in(self, secret: str) -> Identity | None:
        found = self._find(_key(secret, "session"))
        return _holder(found) if found else None

    async def sign_out(self, secret: str) -> None:
        if found := self._find(_key(secret, "session")):
            await revoke(self._ledger, [found.id], by=found.record.name, reason="Signed out.")

    async def _open_session(
        self,
        who: Identity,
        parents: tuple[str, ...],
        lookups: Sequence[str] = (),
        claims: Sequence[str] = (),
    ) -> str:
        secret = secrets.token_urlsafe(32)
        key = _key(secret, "session")  # so it is no bearer token
        record = Record("token", who.name, "", who.name, parents, now() + SESSION_SECONDS * 1000)
        payload = {"data": {"role": who.role, "session": True}, "hash": key}
        await self._ledger.append(Entry(record, payload, lookups, [key, *claims]))
        return secret

    def _find(self, key: str) -> Evidence | None:
        found = self._ledger.latest(key)
        return found if found and found.state == "valid" and found.payload["hash"] == key else None

    def _sealed(self, terms: str) -> str:
        return f"{terms}.{self._ledger.key('sign-in link', terms)[1:]}"


def _holder(token: Evidence) -> Identity:
    return Identity(token.record.name, token.data["role"])


def _key(token: str, kind: str = "token") -> str:
    return f"{kind}:{sha256(token.encode(errors='replace')).hexdigest()}"
