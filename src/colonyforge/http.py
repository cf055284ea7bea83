"""Outgoing HTTP: pooled, bounded in size, and never following a redirect."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Mapping
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from aiohttp import ClientSession

MAX_REPLY_BYTES = 32 * 2**20


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class TooLong(Exception):
    """The reply is over the limit."""


class Broken(Exception):
    """No reply came. Unless `sent` is true, the server cannot have seen the request."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.sent = sent


class Pool:
    """Connections for any number of event loops."""

    def __init__(self) -> None:
        self._sessions: dict[
            asyncio.AbstractEventLoop, tuple[ClientSession, AsyncGenerator[ClientSession]]
        ] = {}

    async def send(
        self,
        method: str,
        url: Any,
        headers: Mapping[str, str],
        body: bytes | None = None,
        limit: int = MAX_REPLY_BYTES,
    ) -> Response:
        """`exchange` through the environment's proxy, with any network fault as `Broken`."""
        import aiohttp

        try:
            proxy = proxy_for("/".join(str(url).split("/", 3)[:3]))
            return await self.exchange(
                method, url, limit=limit, headers=headers, data=body, proxy=proxy
            )
        # The causes are dropped because aiohttp's errors carry the URL and the headers.
        except aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL:
            raise Broken("it cannot be reached", sent=False) from None
        except TooLong as error:
            raise Broken(f"its reply is over {limit:,} bytes", sent=True) from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise Broken(f"the connection broke ({type(error).__name__})", sent=True) from None

    async def exchange(
        self, method: str, url: Any, *, limit: int = MAX_REPLY_BYTES, **options: Any
    ) -> Response:
        """One request, with aiohttp's options and errors."""
        entry = self._sessions.get(asyncio.get_running_loop())
        session = entry[0] if entry else await self.session()
        # Following a redirect would send the request somewhere that nobody configured.
        async with session.request(method, url, allow_redirects=False, **options) as response:
            content = bytearray()
            while chunk := await response.content.readany():
                content += chunk
                if len(content) > limit:
                    raise TooLong
            return Response(response.status, response.headers, bytes(content))

    async def session(self) -> ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for other in list(self._sessions):
                if other.is_closed():
                    self._sessions.pop(other, None)
            owner = self._own_session(loop)
            self._sessions[loop] = await anext(owner), owner
        return self._sessions[loop][0]

    async def close(self) -> None:
        """Closes the current loop's connections. A later request opens new ones."""
        if entry := self._sessions.get(asyncio.get_running_loop()):
            await entry[1].aclose()

    async def _own_session(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[ClientSession]:
        """A generator, because a loop closes those as it ends: no session outlives its loop."""
        from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector

        session = ClientSession(
            connector=TCPConnector(limit=0),
            cookie_jar=DummyCookieJar(),
            timeout=ClientTimeout(sock_connect=5),  # callers bring their own deadlines
        )
        try:
            yield session
        finally:
            self._sessions.pop(loop, None)
            await session.close()


@cache
def preload() -> None:
    """Importing the client can take longer than a call is allowed, so do it off the clock."""
    import_module("aiohttp")


@lru_cache(maxsize=256)
def proxy_for(origin: str) -> str | None:
    """The proxy for a server, found once. This machine's own servers are reached directly."""
    return None if is_loopback(urlsplit(origin).hostname or "") else find_proxy(origin)


def find_proxy(address: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(address)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc) or proxy_bypass(parts.hostname or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    from ipaddress import ip_address

    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """How many seconds a server asks to be left alone, if it says."""
    from email.utils import mktime_tz, parsedate_tz

    if re.fullmatch(r"\d{1,12}", milliseconds := headers.get("Retry-After-Ms", "").strip()):
        return int(milliseconds) / 1000
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        return float(text)
    try:
        date = parsedate_tz(text)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except ValueError, OverflowError:
        return None
