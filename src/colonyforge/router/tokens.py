"""Tokens. Each is a record that holds its hash, and is revoked like any other evidence."""

import asyncio
import re
import secrets
import time
from hashlib import sha256
from typing import Any

from colonyforge.errors import ColonyError, nearest
from colonyforge.ledger import Entry, Ledger, Record, format_time
from colonyforge.ledger.recall import revoke
from colonyforge.router.access import RESERVED_NAMES, Identity, Role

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
        found = self._ledger.latest(_key(token))
        if not found or found.state != "valid" or found.payload["hash"] != _key(token):
            self._trusted.pop(token, None)
            message = "Send a valid token as `Authorization: Bearer TOKEN`. See `colony token`."
            raise ColonyError("unauthenticated", message)
        identity = Identity(found.record.name, found.data["role"])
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


def _key(token: str) -> str:
    return f"token:{sha256(token.encode(errors='replace')).hexdigest()}"
