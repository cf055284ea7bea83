"""HTTP to one model server: pooled, bounded in time and size, and silent about secrets."""

from __future__ import annotations

import asyncio
from base64 import b64encode
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from colonyforge.errors import ColonyError
from colonyforge.models.exchange import Busy, unavailable

if TYPE_CHECKING:
    from aiohttp import ClientSession

_PATH = "/chat/completions"
_LARGEST_REPLY = 4 << 20
# A server that has never answered is probably misnamed, so it gets little time to connect.
_FIRST_CONNECT_SECONDS, _CONNECT_SECONDS = 2, 10
_REPLY_SECONDS = 1800


class Connection:
    """Posts to a server's chat path. `direct` ignores the proxy variables."""

    def __init__(self, base_url: str, api_key: str, *, direct: bool = False) -> None:
        try:
            parts = urlsplit(base_url)
            name = (parts.hostname or "").encode("idna")
            usable = parts.scheme in ("http", "https") and name and parts.port != 0
        except ValueError:
            usable = False
        if not usable or " " in base_url or "\\" in base_url:
            raise ColonyError(
                "invalid_input", "OPENAI_BASE_URL must be a URL such as http://127.0.0.1:11434/v1."
            )
        if not (api_key.isascii() and api_key.isprintable()):
            raise ColonyError(
                "invalid_input", "OPENAI_API_KEY holds a character that no key has. Set it again."
            )
        host = parts.netloc.rpartition("@")[2]
        self.address = f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix(_PATH)}"
        self._target = self.address + _PATH + (f"?{parts.query}" if parts.query else "")
        self._secrets = [api_key, *_secrets_in(base_url)]
        self._headers = {"Content-Type": "application/json", "User-Agent": "colonyforge"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        elif parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._secrets.append(b64encode(login.encode()).decode())
            self._headers["Authorization"] = f"Basic {self._secrets[-1]}"
        self._direct = direct
        self._prepared = False
        self._reached = False
        self._sessions: dict[
            asyncio.AbstractEventLoop, tuple[ClientSession, AsyncGenerator[ClientSession, None]]
        ] = {}

    async def post(self, body: bytes) -> tuple[int, Mapping[str, str], bytes]:
        """The status, headers and body of the answer."""
        entry = self._sessions.get(asyncio.get_running_loop())
        session = entry[0] if entry else await self._open()
        try:
            # Following a redirect would send the prompt somewhere that nobody configured.
            async with session.post(
                self._url,
                data=body,
                headers=self._headers,
                proxy=self._proxy,
                timeout=self._timeouts[self._reached],
                allow_redirects=False,
            ) as response:
                self._reached = True
                content = bytearray()
                while chunk := await response.content.readany():
                    content += chunk
                    if len(content) > _LARGEST_REPLY:
                        raise ColonyError(
                            "invalid_output",
                            f"{self.address} sent a reply of over {_LARGEST_REPLY >> 20} MB. "
                            "Set max_tokens.",
                        )
                return response.status, response.headers, bytes(content)
        except self._network_errors as error:
            # The cause is dropped because aiohttp's errors carry the URL and the headers.
            raise self._failure(error) from None

    async def close(self) -> None:
        if entry := self._sessions.get(asyncio.get_running_loop()):
            await entry[1].aclose()

    def redact(self, text: str) -> str:
        """Words from the server, fit for an error: one short line with no credentials."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        line = " ".join(text[:400].split())
        return "".join(filter(str.isprintable, line)).rstrip(".")

    async def _open(self) -> ClientSession:
        if not self._prepared:
            self._prepare()
        loop = asyncio.get_running_loop()
        for other in list(self._sessions):
            if other.is_closed():
                self._sessions.pop(other, None)
        owner = self._own_session(loop)
        session = await anext(owner)
        self._sessions[loop] = session, owner
        return session

    async def _own_session(
        self, loop: asyncio.AbstractEventLoop
    ) -> AsyncGenerator[ClientSession, None]:
        """A generator, because a loop closes those as it ends: no session outlives its loop."""
        from aiohttp import ClientSession, DummyCookieJar, TCPConnector

        session = ClientSession(connector=TCPConnector(limit=0), cookie_jar=DummyCookieJar())
        try:
            yield session
        finally:
            self._sessions.pop(loop, None)
            await session.close()

    def _prepare(self) -> None:
        """Work that is too slow for import time and for each request."""
        from aiohttp import ClientError, ClientTimeout
        from aiohttp.http import HttpProcessingError
        from yarl import URL

        self._url = URL(self._target)
        proxy = None if self._direct else _proxy_for(self.address)
        try:
            self._proxy = URL(proxy) if proxy else None
            self._secrets += _secrets_in(proxy or "")
            usable = self._proxy is None or self._proxy.scheme in ("http", "https")
        except ValueError:
            usable = False
        if not usable:
            raise unavailable(
                f"The proxy for {self.address} is not an http or https URL. Correct HTTPS_PROXY, "
                "HTTP_PROXY or ALL_PROXY, or add the host to NO_PROXY.",
                outage=False,
            )
        self._timeouts = [
            ClientTimeout(total=_REPLY_SECONDS, connect=seconds)
            for seconds in (_FIRST_CONNECT_SECONDS, _CONNECT_SECONDS)
        ]
        self._network_errors = (ClientError, HttpProcessingError, OSError)
        self._prepared = True

    def _failure(self, error: Exception) -> Exception:
        import aiohttp

        if isinstance(error, aiohttp.ClientSSLError):
            return unavailable(
                f"No trusted TLS connection to {self.address}. Check the scheme in "
                "OPENAI_BASE_URL, or set SSL_CERT_FILE to the server's certificate authority.",
                outage=False,
            )
        unreachable = (
            aiohttp.ClientConnectorError,
            aiohttp.ConnectionTimeoutError,
            aiohttp.ClientHttpProxyError,
        )
        if isinstance(error, unreachable):
            message = (
                f"Cannot reach the model server at {self.address}. "
                "Start it, or correct OPENAI_BASE_URL."
            )
            if self._proxy:
                message += " A proxy is in use: check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
            failure = unavailable(message, outage=True)
            return Busy(failure) if self._reached else failure
        if isinstance(error, TimeoutError):
            return unavailable(f"{self.address} sent no reply in {_REPLY_SECONDS} s.", outage=True)
        message = f"The connection to {self.address} broke ({type(error).__name__}). Try again."
        return Busy(unavailable(message, outage=True))


def _proxy_for(address: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(address)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc) or proxy_bypass(parts.hostname or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _secrets_in(url: str) -> list[str]:
    parts = urlsplit(url)
    login = [parts.username or "", parts.password or ""]
    return [*login, *map(unquote, login), *(value for _, value in parse_qsl(parts.query))]
