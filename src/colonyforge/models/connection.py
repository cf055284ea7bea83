"""HTTP to one model server: pooled, bounded in time and size, and silent about secrets."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from colonyforge.errors import ColonyError
from colonyforge.http import Pool, Response, TooLong, find_proxy
from colonyforge.models.exchange import Busy, unavailable

_PATH = "/chat/completions"
_LARGEST_REPLY = 4 << 20
# A server that has never answered is probably misnamed, so it gets little time to connect.
_FIRST_CONNECT_SECONDS, _CONNECT_SECONDS = 2, 10
_REPLY_SECONDS = 1800


class Connection:
    """Posts to a server's chat path. `direct` ignores the proxy variables.

    Errors tell people to correct `url_variable` or `key_variable`.
    """

    def __init__(
        self,
        base_url: str,
        api_key: str,
        *,
        direct: bool = False,
        url_variable: str = "OPENAI_BASE_URL",
        key_variable: str = "OPENAI_API_KEY",
    ) -> None:
        self.url_variable = url_variable
        self.key_variable = key_variable
        try:
            parts = urlsplit(base_url)
            name = (parts.hostname or "").encode("idna")
            usable = parts.scheme in ("http", "https") and name and parts.port != 0
        except ValueError:
            usable = False
        if not usable or " " in base_url or "\\" in base_url:
            raise ColonyError(
                "invalid_input", f"{url_variable} must be a URL such as http://127.0.0.1:11434/v1."
            )
        if not (api_key.isascii() and api_key.isprintable()):
            raise ColonyError(
                "invalid_input", f"{key_variable} holds a character that no key has. Set it again."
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
        self._pool = Pool()

    async def post(self, body: bytes) -> Response:
        if not self._prepared:
            self._prepare()
        return await self._exchange(self._url, self._headers, body)

    async def forward(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Posts a request that an SDK has built. A signature covers the URL as it is spelt."""
        from yarl import URL

        if not self._prepared:
            self._prepare()
        return await self._exchange(URL(url, encoded=True), headers, body)

    async def _exchange(self, url: Any, headers: Mapping[str, str], body: bytes) -> Response:
        try:
            response = await self._pool.exchange(
                "POST",
                url,
                limit=_LARGEST_REPLY,
                data=body,
                headers=headers,
                proxy=self._proxy,
                timeout=self._timeouts[self._reached],
            )
        except TooLong:
            message = f"{self.address} sent a reply of over {_LARGEST_REPLY >> 20} MB."
            raise ColonyError("invalid_output", f"{message} Set max_tokens.") from None
        except self._network_errors as error:
            # The cause is dropped because aiohttp's errors carry the URL and the headers.
            raise self._failure(error) from None
        self._reached = True
        return response

    async def close(self) -> None:
        await self._pool.close()

    def redact(self, text: str) -> str:
        """Words from the server, fit for an error: one short line with no credentials."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        line = " ".join(text[:400].split())
        return "".join(filter(str.isprintable, line)).rstrip(".")

    def _prepare(self) -> None:
        """Work that is too slow for import time and for each request."""
        from aiohttp import ClientError, ClientTimeout
        from aiohttp.http import HttpProcessingError
        from yarl import URL

        self._url = URL(self._target)
        proxy = None if self._direct else find_proxy(self.address)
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
                f"{self.url_variable}, or set SSL_CERT_FILE to its certificate authority.",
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
                f"Start it, or correct {self.url_variable}."
            )
            if self._proxy:
                message += " A proxy is in use: check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
            failure = unavailable(message, outage=True)
            return Busy(failure) if self._reached else failure
        if isinstance(error, TimeoutError):
            return unavailable(f"{self.address} sent no reply in {_REPLY_SECONDS} s.", outage=True)
        message = f"The connection to {self.address} broke ({type(error).__name__}). Try again."
        return Busy(unavailable(message, outage=True))


def _secrets_in(url: str) -> list[str]:
    parts = urlsplit(url)
    login = [parts.username or "", parts.password or ""]
    return [*login, *map(unquote, login), *(value for _, value in parse_qsl(parts.query))]
